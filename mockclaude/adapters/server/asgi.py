"""The double as an ASGI application."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from typing import Any

from ...api.http import Chunk, Drop, Forward, HttpRequest, Pause, Response, max_body_bytes
from ...double.double import Double
from ..intercept.transport import encoded, headers_of
from . import control
from .access import Access, cors_headers
from .inspector import Inspector, is_for_a_person
from .sessions import Sessions

Receive = Callable[[], Awaitable[dict[str, Any]]]
Send = Callable[[dict[str, Any]], Awaitable[None]]

_SESSION_PATH = re.compile(r"/_session/([^/]*)(/.*|)", re.DOTALL)
_SESSION_NAME = re.compile(r"[\w.-]{0,64}", re.ASCII)
_CHUNKS_BETWEEN_TURNS = 256  # so that one long stream does not hold up the others


class App:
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

    async def __call__(self, scope: dict[str, Any], receive: Receive, send: Send) -> None:
        headers = headers_of(scope["headers"])
        declared = int(headers.get("content-length", 0))
        limit = max_body_bytes(scope["path"])
        body = b"" if declared > limit else await _read(receive, limit)
        if body is None:
            return
        path, session = scope["path"], headers.get("x-mockclaude-session", "")
        raw_path = (scope.get("raw_path") or b"").decode("latin-1")
        if prefixed := _SESSION_PATH.fullmatch(path):
            session, path = prefixed.groups()
            headers["x-forwarded-prefix"] = f"/_session/{session}"  # for URLs that must lead back to it
            raw_path = raw[2] if (raw := _SESSION_PATH.fullmatch(raw_path)) else ""
        too_large = max(declared, len(body)) > limit
        query = scope["query_string"].decode("latin-1")
        request = HttpRequest(scope["method"], path, query, headers, body, None, too_large, raw_path=raw_path)

        extra: list[tuple[str, str]] = []
        outcome = self._route(request, session, extra)
        if callable(outcome):
            outcome = await _off_the_loop(outcome)
        if isinstance(outcome, Response) and (whole := outcome.whole) is not None:
            if outcome.on_last_chunk:
                outcome.on_last_chunk()
            await _start(send, outcome.status, [*outcome.headers, *extra, ("content-length", str(len(whole)))])
            await send({"type": "http.response.body", "body": whole})
        else:
            await _Connection(receive, send, extra).deliver(outcome)

    def _route(
        self, request: HttpRequest, session: str, extra: list[tuple[str, str]]
    ) -> Response | Forward | Callable[[], Response]:
        """What may be slow to render comes as a function, so that it can run off the event loop."""
        is_control = request.path.startswith(control.PREFIX)
        if is_control and (refused := self._access.refuse_control(request.headers, request.query)):
            return control.error(*refused)
        if not is_control and "origin" in request.headers:
            if (allowed := cors_headers(request.headers)) is None:
                return control.error(403, "only pages on localhost may call this server")
            extra += allowed
            if request.method == "OPTIONS":
                return Response(200, [], [b""])
        if session and not _SESSION_NAME.fullmatch(session):
            return control.error(400, "a session's name is up to 64 letters, digits, dots, dashes or underscores")
        reads = request.method == "GET"
        if reads and not is_control and is_for_a_person(request):
            return self._inspector.point_the_way(request)
        is_page = reads and self._inspector.takes(request.path)
        if self._sessions and is_page:
            return partial(self._inspector.handle, request, self._sessions.real_name(session), self._sessions.doubles())
        double = self._sessions.read(session) if self._sessions and reads and is_control else self.double_for(session)
        if double is None:
            return control.error(400, "the test that this server belonged to has ended")
        if not is_control:
            return double.handle(request)
        if is_page:
            return partial(self._inspector.handle, request, "", {"": double})
        return partial(control.handle, double, request) if reads else control.handle(double, request)


async def _off_the_loop(render: Callable[[], Response]) -> Response:
    try:
        rendering = asyncio.get_running_loop().run_in_executor(None, render)
    except RuntimeError:  # an open page goes on polling while Python exits
        return control.error(503, "the server is stopping")
    return await rendering


async def _read(receive: Receive, limit: int) -> bytes | None:
    """The body, up to just past the limit; None if the client left."""
    parts, size = [], 0
    while (message := await receive())["type"] == "http.request":
        parts.append(message["body"])
        size += len(parts[-1])
        if not message["more_body"] or size > limit:
            return b"".join(parts)
    return None


async def _start(send: Send, status: int, headers: Iterable[tuple[str, str]]) -> None:
    await send({"type": "http.response.start", "status": status, "headers": list(map(encoded, headers))})


class _Connection:
    """Delivers a response that comes in parts, for as long as the client stays."""

    def __init__(self, receive: Receive, send: Send, extra: list[tuple[str, str]]) -> None:
        self._receive, self._send, self._extra = receive, send, extra

    async def deliver(self, outcome: Response | Forward) -> None:
        # Once the body is read, the only message left to receive is the disconnect.
        gone = asyncio.ensure_future(self._receive())
        work = asyncio.ensure_future(self._relay(outcome) if isinstance(outcome, Forward) else self._play(outcome))
        try:
            await asyncio.wait([gone, work], return_when=asyncio.FIRST_COMPLETED)
            if work.done():
                work.result()
        finally:
            gone.cancel()
            work.cancel()

    async def _play(self, response: Response) -> None:
        await self._perform(response.before)
        await _start(self._send, response.status, [*response.headers, *self._extra])
        await self._perform(response.chunks[:-1])
        if response.on_last_chunk:
            response.on_last_chunk()
        await self._perform(response.chunks[-1:])
        await self._send({"type": "http.response.body"})

    async def _relay(self, forward: Forward) -> None:
        from .. import relay  # it imports httpx, which only recording needs

        answer = await relay.in_thread(relay.send, forward)
        if self._extra:
            answer.headers = [header for header in answer.headers if not header[0].startswith("access-control-")]
        if isinstance(answer, Response):
            await self._play(answer)
            return
        try:
            await _start(self._send, answer.status, [*answer.headers, *self._extra])
            while (chunk := await relay.in_thread(answer.read)) is not None:
                await self._perform([chunk])
            await self._send({"type": "http.response.body"})
        finally:
            answer.close()

    async def _perform(self, chunks: Sequence[Chunk]) -> None:
        for count, chunk in enumerate(chunks, 1):
            if isinstance(chunk, Pause):
                await asyncio.sleep(min(chunk.seconds, 86_400))
            elif isinstance(chunk, Drop):
                # ASGI has no way to drop a connection; an exception would send a 500 and log a traceback.
                self._send.__self__.transport.close()  # type: ignore[attr-defined]
                await asyncio.Event().wait()
            else:
                await self._send({"type": "http.response.body", "body": chunk, "more_body": True})
                if count % _CHUNKS_BETWEEN_TURNS == 0:
                    await asyncio.sleep(0)
