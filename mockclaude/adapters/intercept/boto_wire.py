"""botocore's and aiobotocore's requests and responses, to and from the core's. Faults raise what a socket would."""

import math
import time
from collections.abc import AsyncIterator, Iterator
from importlib import import_module
from io import RawIOBase
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import unquote, urlsplit

from ...api.http import Chunk, Drop, HttpRequest, Pause, Response
from ...api.values import to_bytes
from .caller import locate_caller
from .transport import chunks_of

if TYPE_CHECKING:
    from ..relay import Relay

_A_DAY = 86_400


def to_core(request: Any, base_path: str) -> HttpRequest:
    url = urlsplit(request.url)
    body: Any = request.body or b""
    if hasattr(body, "read"):
        start, content = body.tell(), body.read()
        body.seek(start)
        body = content
    headers = {
        name.lower(): value.decode("latin-1") if isinstance(value, bytes) else str(value)
        for name, value in request.headers.items()
    }
    path, raw_path = unquote(url.path).removeprefix(base_path), url.path.removeprefix(base_path)
    content, base_url = to_bytes(body) if isinstance(body, str) else bytes(body), f"{url.scheme}://{url.netloc}"
    return HttpRequest(
        request.method, path, url.query, headers, content, locate_caller, False, base_url + base_path, raw_path
    )


def _plan(step: Pause | Drop, timeout: float | None) -> tuple[float, type[OSError] | None]:
    """How long a socket would keep the client waiting, and how it would then fail."""
    if isinstance(step, Drop):
        return 0, ConnectionError
    limit = math.inf if timeout is None else timeout
    return (step.seconds, None) if step.seconds < limit else (min(limit, _A_DAY), TimeoutError)


def _as_botocores(request: Any, error: Exception, *, timed_out: bool) -> Any:
    errors = import_module("botocore.exceptions")
    if timed_out:
        return errors.ReadTimeoutError(endpoint_url=request.url, error=error)
    return errors.ConnectionClosedError(error=error, request=request, endpoint_url=request.url)


class _Body(RawIOBase):
    """What botocore uses of a urllib3 response."""

    def __init__(self, source: "Response | Relay", url: str, timeout: float | None) -> None:
        self._source, self._url, self._timeout = source, url, timeout
        self._chunks, self._unread = chunks_of(source), b""

    def act(self, step: Pause | Drop) -> None:
        seconds, failure = _plan(step, self._timeout)
        time.sleep(seconds)
        errors = import_module("urllib3.exceptions")
        if failure is TimeoutError:
            raise errors.ReadTimeoutError(None, self._url, "Read timed out.")
        if failure:
            raise errors.ProtocolError("Response ended prematurely")

    def stream(self, *_: Any, **__: Any) -> Iterator[bytes]:
        for chunk in self._chunks:
            if self.closed:
                return
            if not isinstance(chunk, bytes):
                self.act(chunk)
            elif chunk:
                yield chunk

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            content, self._unread = self._unread + b"".join(self.stream()), b""
        else:
            self._unread = self._unread or next(self.stream(), b"")
            content, self._unread = self._unread[:size], self._unread[size:]
        return content

    def readinto(self, buffer: Any) -> int:
        content = self.read(len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def close(self) -> None:
        super().close()
        if not isinstance(self._source, Response):
            self._source.close()


class _AsyncBody:
    """What aiobotocore uses of an aiohttp response, and of its `content`."""

    def __init__(self, source: "Response | Relay", url: str, timeout: float | None) -> None:
        self._source, self.url, self._timeout = source, url, timeout
        self._chunks, self._unread, self._ended = chunks_of(source), b"", False

    @property
    def content(self) -> Self:
        return self

    async def act(self, step: Pause | Drop) -> None:
        import anyio

        seconds, failure = _plan(step, self._timeout)
        await anyio.sleep(seconds)
        if failure is TimeoutError:
            raise import_module("aiohttp").ServerTimeoutError("Timeout on reading data from socket")
        if failure:
            raise import_module("aiohttp").ClientPayloadError("Response payload is not completed")

    async def _next(self) -> bytes:
        while not self._ended:
            chunk: Chunk | None
            if isinstance(self._source, Response):
                chunk = next(self._chunks, None)
            else:
                from .. import relay

                chunk = await relay.in_thread(self._source.read)
            if chunk is None:
                self._ended = True
            elif not isinstance(chunk, bytes):
                await self.act(chunk)
            elif chunk:
                return chunk
        return b""

    async def iter_chunks(self) -> AsyncIterator[tuple[bytes, bool]]:
        while chunk := await self._next():
            yield chunk, True

    async def read(self, size: int = -1) -> bytes:
        while (size < 0 or not self._unread) and (chunk := await self._next()):
            self._unread += chunk
        size = len(self._unread) if size < 0 else size
        content, self._unread = self._unread[:size], self._unread[size:]
        return content

    def at_eof(self) -> bool:
        return self._ended and not self._unread

    def close(self) -> None:
        self._ended = True
        if not isinstance(self._source, Response):
            self._source.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()


def _headers(source: "Response | Relay") -> dict[str, str]:
    whole = source.whole if isinstance(source, Response) else None
    return dict(source.headers) | ({} if whole is None else {"content-length": str(len(whole))})


def to_botocore(request: Any, source: "Response | Relay", timeout: float | None = None) -> Any:
    body, errors = _Body(source, request.url, timeout), import_module("urllib3.exceptions")
    response = import_module("botocore.awsrequest").AWSResponse(request.url, source.status, _headers(source), body)
    try:
        for step in source.before if isinstance(source, Response) else ():
            body.act(step)
        if not request.stream_output:
            _ = response.content  # botocore retries a failure that comes this early
    except errors.HTTPError as error:
        raise _as_botocores(request, error, timed_out=isinstance(error, errors.ReadTimeoutError)) from error
    return response


async def to_aiobotocore(request: Any, source: "Response | Relay", timeout: float | None = None) -> Any:
    body, awsrequest = _AsyncBody(source, request.url, timeout), import_module("aiobotocore.awsrequest")
    response = awsrequest.AioAWSResponse(request.url, source.status, _headers(source), body)
    try:
        for step in source.before if isinstance(source, Response) else ():
            await body.act(step)
        if not request.stream_output:
            await response.content
    except import_module("aiohttp").ClientError as error:
        raise _as_botocores(request, error, timed_out=isinstance(error, TimeoutError)) from error
    return response
