"""The double as an ASGI application."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterable
from contextlib import closing
from functools import partial
from typing import Any

from ...api.http import Chunk, Drop, Forward, HttpRequest, Pause, Response, max_body_bytes
from ...double.double import Double
from ..intercept.transport import encoded, headers_of
from ..playback import Meter
from . import control
from .access import Access, cors_headers
from .inspector import Inspector, is_for_a_person
from .readers import Readers
from .sessions import Sessions

Receive = Callable[[], Awaitable[dict[str, Any]]]
Send = Callable[[dict[str, Any]], Awaitable[None]]
Headers = list[tuple[str, str]]

_SESSION_PATH = re.compile(r"/_session/([^/]*)(/.*|)", re.DOTALL)
_SESSION_NAME = re.compile(r"[\w.-]{0,64}", re.ASCII)
_LONGEST_PAUSE = 86_400  # seconds
_CHUNKS_BETWEEN_TURNS = 256  # so that one long stream does not hold up the others


class App:
    """Turns ASGI's messages into requests for a double, a control route or the inspector.

    `double_for` takes the name of a session. It gives None if the server belongs to no double any longer.
    """

    def __init__(
        self,
        double_for: Callable[[str], Double | None],
        access: Access | None = None,
        sessions: Sessions | None = None,
    ) -> None:
        self.double_for = double_for
        self._access = access or Access()
        self._sessions = sessions
        self._inspector = Inspector()
        self._readers = Readers()

    async def __call__(self, scope: dict[str, Any], receive: Receive, send: Send) -> None:
        request = await _read_request(scope, receive)
        if request is None:
            return
        session, request = _take_session(request)
        connection = send.__self__.flow  # type: ignore[attr-defined]  # ASGI names none, but uvicorn has one for each
        self._readers.note_request(connection)

        if self._sessions:
            self._make_room(self._sessions, request)

        cors: Headers = []
        if "origin" in request.headers and not _is_control(request):
            cors = cors_headers(request.headers) or []
        outcome = self._answer_early(request, session, cors) or self._route(request, session)
        if callable(outcome):
            outcome = await _off_the_loop(outcome)

        if isinstance(outcome, Response):
            self._readers.note_response(connection, request, outcome)
        if isinstance(outcome, Response) and (body := outcome.whole) is not None:
            if outcome.on_progress:
                Meter(outcome, over_a_socket=True).count(body)
            length = ("content-length", str(len(body)))
            await _start(send, outcome.status, [*outcome.headers, *cors, length])
            await send({"type": "http.response.body", "body": body})
        else:
            await _Connection(receive, send, cors).deliver(outcome)

    def _make_room(self, sessions: Sessions, request: HttpRequest) -> None:
        if sessions.memory.may_be_full:
            sessions.memory.make_room(sessions.doubles().values())
            self._inspector.lighten()
        sessions.memory.note_request(request.body)

    def _answer_early(self, request: HttpRequest, session: str, cors: Headers) -> Response | None:
        """For what is not allowed, or is no traffic for any double."""
        is_control = _is_control(request)
        if is_control:
            refusal = self._access.refuse_control(request.headers, request.query)
            if refusal:
                return control.error(refusal.status, refusal.message)
        elif "origin" in request.headers:
            if not cors:
                return control.error(403, "only pages on localhost may call this server")
            if request.method == "OPTIONS":
                return Response(200, [], [b""])

        if session and not _SESSION_NAME.fullmatch(session):
            return control.error(400, "a session's name is up to 64 letters, digits, dots, dashes or underscores")
        if request.method == "GET" and not is_control and is_for_a_person(request):
            return self._inspector.point_the_way(request)
        return None

    def _route(self, request: HttpRequest, session: str) -> Response | Forward | Callable[[], Response]:
        """What may be slow to render comes as a function, so that it can run off the event loop."""
        only_looks = request.method == "GET" and _is_control(request)
        is_page = only_looks and self._inspector.takes(request.path)
        sessions = self._sessions
        if sessions and is_page:
            return partial(self._inspector.handle, request, sessions.real_name(session), sessions.doubles())

        double_for = self.double_for
        if sessions and only_looks:  # that must not start a session, which could evict another
            double_for = sessions.read
        double = double_for(session)
        if double is None:
            return control.error(400, "the test that this server belonged to has ended")

        if is_page:
            return partial(self._inspector.handle, request, "", {"": double})
        if only_looks:
            return partial(control.handle, double, request)
        if _is_control(request):
            return control.handle(double, request)
        return double.handle(request)


def _is_control(request: HttpRequest) -> bool:
    return request.path.startswith(control.PREFIX)


async def _read_request(scope: dict[str, Any], receive: Receive) -> HttpRequest | None:
    """None if the client left."""
    headers = headers_of(scope["headers"])
    declared = int(headers.get("content-length", 0))
    limit = max_body_bytes(scope["path"])
    body: bytes | None = b""
    if declared <= limit:
        body = await _read_body(receive, limit)
    if body is None:
        return None

    too_large = max(declared, len(body)) > limit
    query = scope["query_string"].decode("latin-1")
    raw_path = (scope.get("raw_path") or b"").decode("latin-1")
    return HttpRequest(scope["method"], scope["path"], query, headers, body, too_large=too_large, raw_path=raw_path)


def _take_session(request: HttpRequest) -> tuple[str, HttpRequest]:
    """The session's name, and the request without the prefix that may have given it."""
    prefixed = _SESSION_PATH.fullmatch(request.path)
    if prefixed is None:
        return request.headers.get("x-mockclaude-session", ""), request

    session, path = prefixed.groups()
    raw_path = ""
    if raw := _SESSION_PATH.fullmatch(request.raw_path):
        raw_path = raw[2]
    # For URLs that must lead back to the session.
    headers = {**request.headers, "x-forwarded-prefix": f"/_session/{session}"}
    return session, request._replace(path=path, raw_path=raw_path, headers=headers)


async def _off_the_loop(render: Callable[[], Response]) -> Response:
    try:
        rendering = asyncio.get_running_loop().run_in_executor(None, render)
    except RuntimeError:  # an open page goes on polling while Python exits
        return control.error(503, "the server is stopping")
    return await rendering


async def _read_body(receive: Receive, limit: int) -> bytes | None:
    """The body, up to just past the limit; None if the client left."""
    parts = []
    size = 0
    while True:
        message = await receive()
        if message["type"] != "http.request":
            return None
        parts.append(message["body"])
        size += len(message["body"])
        if not message["more_body"] or size > limit:
            return b"".join(parts)


async def _start(send: Send, status: int, headers: Iterable[tuple[str, str]]) -> None:
    raw_headers = [encoded(header) for header in headers]
    await send({"type": "http.response.start", "status": status, "headers": raw_headers})


class _Connection:
    """Delivers a response that comes in parts, for as long as the client stays."""

    def __init__(self, receive: Receive, send: Send, cors: Headers) -> None:
        self._receive = receive
        self._send = send
        self._cors = cors

    async def deliver(self, outcome: Response | Forward) -> None:
        # Once the body is read, the only message left to receive is the disconnect.
        gone = asyncio.ensure_future(self._receive())
        if isinstance(outcome, Forward):
            work = asyncio.ensure_future(self._relay(outcome))
        else:
            work = asyncio.ensure_future(self._play(outcome))
        try:
            await asyncio.wait([gone, work], return_when=asyncio.FIRST_COMPLETED)
            if work.done():
                work.result()
        finally:
            gone.cancel()
            work.cancel()

    async def _play(self, response: Response) -> None:
        meter = Meter(response, over_a_socket=True)
        with closing(meter):  # this task is cancelled when the client leaves
            for step in response.before:
                await self._perform(step, meter.drop)
            meter.begin()
            await _start(self._send, response.status, [*response.headers, *self._cors])
            for count, chunk in enumerate(response.chunks, 1):
                meter.count(chunk)
                await self._perform(chunk, meter.drop)
                if count % _CHUNKS_BETWEEN_TURNS == 0:
                    await asyncio.sleep(0)
            await self._send({"type": "http.response.body"})

    async def _relay(self, forward: Forward) -> None:
        from .. import relay  # it imports httpx, which only recording needs

        answer = await relay.in_thread(relay.send, forward)
        if self._cors:
            answer.headers = [header for header in answer.headers if not header[0].startswith("access-control-")]
        if isinstance(answer, Response):
            await self._play(answer)
            return
        try:
            await _start(self._send, answer.status, [*answer.headers, *self._cors])
            while (chunk := await relay.in_thread(answer.read)) is not None:
                await self._perform(chunk)
            await self._send({"type": "http.response.body"})
        finally:
            answer.close()

    async def _perform(self, chunk: Chunk, on_drop: Callable[[], None] | None = None) -> None:
        if isinstance(chunk, Pause):
            await asyncio.sleep(min(chunk.seconds, _LONGEST_PAUSE))
        elif isinstance(chunk, Drop):
            if on_drop:
                on_drop()
            # ASGI has no way to drop a connection; an exception would send a 500 and log a traceback.
            self._send.__self__.transport.close()  # type: ignore[attr-defined]
            await asyncio.Event().wait()
        else:
            await self._send({"type": "http.response.body", "body": chunk, "more_body": True})
