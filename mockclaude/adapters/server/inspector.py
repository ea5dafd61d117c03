"""The inspector's routes. They only read, and run off the event loop."""

from collections.abc import Mapping
from threading import Lock
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl

from ...api.http import HttpRequest, Response, json_response
from ...api.secrets.hiding import Secrets
from ...api.values import to_bytes
from ...double.double import Double
from .control import PREFIX, PRIVATE, error

if TYPE_CHECKING:
    from ...views.live import LiveView

_PATHS = frozenset(PREFIX + route for route in ("", "/", "/view", "/part", "/scenario"))
_HTML = [("content-type", "text/html; charset=utf-8"), ("x-frame-options", "DENY"), *PRIVATE]


def _from_a_browser(request: HttpRequest) -> bool:
    return request.headers.get("accept", "").startswith("text/html")


def is_for_a_person(request: HttpRequest) -> bool:
    """Whether a GET comes from an address bar or a probe, and so is no traffic to keep."""
    return request.path in ("", "/", "/favicon.ico") or (_from_a_browser(request) and "/v1/" not in request.path)


def _redirect(location: str, request: HttpRequest) -> Response:
    return Response(307, [("location", f"{location}{'?' * bool(request.query)}{request.query}")], [b""])


class Inspector:
    def __init__(self) -> None:
        self._lock = Lock()
        self._view: LiveView | None = None

    def takes(self, path: str) -> bool:
        return path in _PATHS

    def point_the_way(self, request: HttpRequest) -> Response:
        if request.path in ("", "/") and _from_a_browser(request):
            prefix = request.headers.get("x-forwarded-prefix", "")
            return _redirect(f"{prefix if prefix.startswith('/_session/') else ''}{PREFIX}/", request)
        return error(404, f"the API is under /v1/, and the inspector at {PREFIX}/")

    def handle(self, request: HttpRequest, session: str, doubles: Mapping[str, Double]) -> Response:
        from ...views import live, page  # a server that nobody looks at never needs them

        route, query = request.path.removeprefix(PREFIX), dict(parse_qsl(request.query, keep_blank_values=True))
        if not route:
            return _redirect(f"{PREFIX[1:]}/", request)
        if route == "/":
            return Response(200, _HTML, [to_bytes(page.live_page(session))])
        secrets = next((double.settings.secrets for double in doubles.values()), Secrets())
        with self._lock, secrets.in_force():
            view = self._view = self._view or live.LiveView()
            view.catch_up({name: double.journal(view.journal_of(name)) for name, double in doubles.items()})
            try:
                if route == "/view":
                    return json_response(200, view.page(session, query), PRIVATE)
                if route == "/part":
                    origin = f"http://{request.headers.get('host', '')}"
                    return json_response(200, {"html": view.part(session, query, origin)}, PRIVATE)
                headers = [("content-type", "application/yaml"), ("content-disposition", "attachment"), *PRIVATE]
                return Response(200, headers, [to_bytes(view.scenario(session, query))])
            except live.NotFound as problem:
                return error(404, str(problem))
