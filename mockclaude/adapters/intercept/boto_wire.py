"""botocore's and aiobotocore's requests and responses, to and from the core's. Faults raise what a socket would."""

from collections.abc import AsyncIterator, Iterator
from functools import partial
from importlib import import_module
from io import RawIOBase
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from ...api.http import Forward, HttpRequest, Response
from ...api.values import to_bytes
from ...checks.user_code import locate_caller
from ..playback import Playback, Socket


def to_core(request: Any, base_path: str) -> HttpRequest:
    url = urlsplit(request.url)
    headers = {}
    for name, value in request.headers.items():
        if isinstance(value, bytes):
            value = value.decode("latin-1")
        headers[name.lower()] = str(value)
    return HttpRequest(
        method=request.method,
        path=unquote(url.path).removeprefix(base_path),
        query=url.query,
        headers=headers,
        body=_content(request.body or b""),
        locate=locate_caller,
        base_url=f"{url.scheme}://{url.netloc}{base_path}",
        raw_path=url.path.removeprefix(base_path),
    )


def _content(body: Any) -> bytes:
    if hasattr(body, "read"):
        file = body
        start = file.tell()
        body = file.read()
        file.seek(start)
    if isinstance(body, str):
        return to_bytes(body)
    return bytes(body)


class _Body(RawIOBase):
    """What botocore uses of a urllib3 response."""

    def __init__(self, playback: Playback) -> None:
        self._playback = playback
        self._unread = b""

    def stream(self, *_: Any, **__: Any) -> Iterator[bytes]:
        return iter(self._playback.read, b"")

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            self._unread += b"".join(self.stream())
            size = len(self._unread)
        elif not self._unread:
            self._unread = self._playback.read()
        content = self._unread[:size]
        self._unread = self._unread[size:]
        return content

    def readinto(self, buffer: Any) -> int:
        content = self.read(len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def close(self) -> None:
        super().close()
        self._playback.close()


class _AsyncBody:
    """What aiobotocore uses of an aiohttp response, and of its `content`."""

    def __init__(self, playback: Playback, url: str) -> None:
        self.url = url
        self._playback = playback
        self._unread = b""
        self._ended = False

    @property
    def content(self) -> Self:
        return self

    async def _next(self) -> bytes:
        chunk = await self._playback.read_async()
        self._ended = not chunk
        return chunk

    async def iter_chunks(self) -> AsyncIterator[tuple[bytes, bool]]:
        while chunk := await self._next():
            yield chunk, True

    async def read(self, size: int = -1) -> bytes:
        if size < 0:
            while not self._ended:
                self._unread += await self._next()
            size = len(self._unread)
        elif not self._unread:
            self._unread = await self._next()
        content = self._unread[:size]
        self._unread = self._unread[size:]
        return content

    def at_eof(self) -> bool:
        return self._ended and not self._unread

    def close(self) -> None:
        self._ended = True
        self._playback.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()


def _headers(playback: Playback) -> dict[str, str]:
    headers = dict(playback.headers)
    if playback.length is not None:
        headers["content-length"] = str(playback.length)
    return headers


def _as_botocores(request: Any, error: Exception, *, timed_out: bool) -> Any:
    errors = import_module("botocore.exceptions")
    if timed_out:
        return errors.ReadTimeoutError(endpoint_url=request.url, error=error)
    return errors.ConnectionClosedError(error=error, request=request, endpoint_url=request.url)


def to_botocore(request: Any, outcome: Response | Forward, timeout: float | None) -> Any:
    errors = import_module("urllib3.exceptions")
    response_class = import_module("botocore.awsrequest").AWSResponse
    socket = Socket(
        timeout,
        timed_out=partial(errors.ReadTimeoutError, None, request.url, "Read timed out."),
        dropped=partial(errors.ProtocolError, "Response ended prematurely"),
    )
    try:
        playback = Playback.start(outcome, socket)
        response = response_class(request.url, playback.status, _headers(playback), _Body(playback))
        if not request.stream_output:
            _ = response.content  # botocore retries a failure that comes this early
    except errors.HTTPError as error:
        raise _as_botocores(request, error, timed_out=isinstance(error, errors.ReadTimeoutError)) from error
    return response


async def to_aiobotocore(request: Any, outcome: Response | Forward, timeout: float | None) -> Any:
    aiohttp = import_module("aiohttp")
    response_class = import_module("aiobotocore.awsrequest").AioAWSResponse
    socket = Socket(
        timeout,
        timed_out=partial(aiohttp.ServerTimeoutError, "Timeout on reading data from socket"),
        dropped=partial(aiohttp.ClientPayloadError, "Response payload is not completed"),
    )
    try:
        playback = await Playback.start_async(outcome, socket)
        response = response_class(request.url, playback.status, _headers(playback), _AsyncBody(playback, request.url))
        if not request.stream_output:
            await response.content
    except aiohttp.ClientError as error:
        raise _as_botocores(request, error, timed_out=isinstance(error, TimeoutError)) from error
    return response
