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
_DOWNLOAD = [("content-type", "application/yaml"), ("content-disposition", "attachment"), *PRIVATE]
_HTML = [("content-type", "text/html; charset=utf-8"), ("x-frame-options", "DENY"), *PRIVATE]


def _from_a_browser(request: HttpRequest) -> bool:
    return request.headers.get("accept", "").startswith("text/html")


def is_for_a_person(request: HttpRequest) -> bool:
    """Whether a GET comes from an address bar or a probe, and so is no traffic to keep."""
    if request.path in ("", "/", "/favicon.ico"):
        return True
    return _from_a_browser(request) and "/v1/" not in request.path


def _redirect(location: str, request: HttpRequest) -> Response:
    if request.query:
        location += f"?{request.query}"
    return Response(307, [("location", location)], [b""])


class Inspector:
    """The page of one server, and the parts that it polls for."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._view: LiveView | None = None
        self._is_watched = False

    def lighten(self) -> None:
        """Its copies of the journals hold what they have forgotten. A page that is open renews them by polling."""
        if not self._is_watched:
            self._view = None
        self._is_watched = False

    def takes(self, path: str) -> bool:
        return path in _PATHS

    def point_the_way(self, request: HttpRequest) -> Response:
        if request.path not in ("", "/") or not _from_a_browser(request):
            return error(404, f"the API is under /v1/, and the inspector at {PREFIX}/")
        prefix = request.headers.get("x-forwarded-prefix", "")
        if not prefix.startswith("/_session/"):  # a caller may have sent any header
            prefix = ""
        return _redirect(f"{prefix}{PREFIX}/", request)

    def handle(self, request: HttpRequest, session: str, doubles: Mapping[str, Double]) -> Response:
        from ...views import live, page  # a server that nobody looks at never needs them

        route = request.path.removeprefix(PREFIX)
        if not route:
            return _redirect(f"{PREFIX[1:]}/", request)
        if route == "/":
            return Response(200, _HTML, [to_bytes(page.live_page(session))])

        with self._lock, _secrets_of(doubles).in_force():
            self._is_watched = True
            view = self._view or live.LiveView()
            self._view = view
            journals = {name: double.journal(view.journal_of(name)) for name, double in doubles.items()}
            view.catch_up(journals)
            try:
                return _render(view, route, session, request)
            except live.NotFound as problem:
                return error(404, str(problem))


def _secrets_of(doubles: Mapping[str, Double]) -> Secrets:
    """A server's sessions share theirs."""
    for double in doubles.values():
        return double.settings.secrets
    return Secrets()


def _render(view: "LiveView", route: str, session: str, request: HttpRequest) -> Response:
    query = dict(parse_qsl(request.query, keep_blank_values=True))
    if route == "/view":
        return json_response(200, view.page(session, query), PRIVATE)
    if route == "/part":
        host = request.headers.get("host", "")
        html = view.part(session, query, f"http://{host}")
        return json_response(200, {"html": html}, PRIVATE)
    scenario = view.scenario(session, query)
    return Response(200, _DOWNLOAD, [to_bytes(scenario)])
