"""Looking at what botocore and aiobotocore send to Claude, above their event handlers and whatever vcrpy replaces."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import Any

from ...api.http import HttpRequest
from ...double.observing import MOST_BYTES, Reading
from . import targets
from .boto_wire import to_core
from .patching import Method, Patch

Observe = Callable[[Callable[[], HttpRequest | None]], AbstractContextManager[Reading | None]]


def _for_claude(request: Any, operation: Any) -> HttpRequest | None:
    if operation.service_model.service_name != "bedrock-runtime":
        return None
    base_path = targets.by_path(targets.Url.parse(request.url).path)
    return None if base_path is None else to_core(request, base_path)


def _follow(outcome: Any, reading: Reading | None) -> Any:
    """`outcome` is botocore's pair of a response and an exception."""
    if reading is None:
        return outcome
    reading.ended = True
    with suppress(Exception):  # there is no response, or it is a test's stand-in
        response, parsed = outcome[0]
        reading.status = response.status_code
        reading.headers = {name.lower(): value for name, value in response.headers.items()}
        for body in (value for value in parsed.values() if hasattr(value, "_raw_stream")):
            body._raw_stream, reading.ended = _Tee(body._raw_stream, reading), False
        if reading.ended:
            reading.body, reading.exhausted = bytearray(response._content), True
    return outcome


class _Tee:
    """A response of urllib3, aiohttp or httpx, which notes what is read from it."""

    def __init__(self, raw: Any, reading: Reading) -> None:
        self._raw, self._reading = raw, reading

    def __getattr__(self, name: str) -> Any:
        return getattr(self._raw, name)

    def _note(self, chunk: bytes, *, is_last: bool = False) -> bytes:
        reading = self._reading
        reading.body += chunk if len(reading.body) <= MOST_BYTES else b""
        reading.exhausted = reading.exhausted or is_last
        return chunk

    def _note_read(self, chunk: bytes, size: int | None) -> bytes:
        is_whole = str(len(self._reading.body) + len(chunk)) == self._reading.headers.get("content-length")
        return self._note(chunk, is_last=is_whole or size is None or size < 0 or (size > 0 and not chunk))

    def read(self, size: int | None = None) -> Any:
        return self._note_read(self._raw.read(size), size)

    def readinto(self, buffer: Any) -> int:
        count: int = self._raw.readinto(buffer)
        self._note_read(bytes(buffer[:count]), len(buffer))
        return count

    def stream(self, *options: Any, **named: Any) -> Iterator[bytes]:
        yield from map(self._note, self._raw.stream(*options, **named))
        self._reading.exhausted = True

    async def aiter_raw(self) -> AsyncIterator[bytes]:
        async for chunk in self._raw.aiter_raw():
            yield self._note(chunk)
        self._reading.exhausted = True

    @property
    def content(self) -> "_AsyncTee":
        return _AsyncTee(self._raw.content, self._reading)


class _AsyncTee(_Tee):
    async def read(self, size: int | None = -1) -> bytes:
        return self._note_read(await self._raw.read(size), size)

    async def iter_chunks(self) -> AsyncIterator[tuple[bytes, bool]]:
        async for chunk, is_end in self._raw.iter_chunks():
            yield self._note(chunk), is_end
        self._reading.exhausted = True


def _tapped(observe: Observe, original: Method) -> Method:
    def _do_get_response(endpoint: Any, request: Any, operation: Any, *rest: Any) -> Any:
        with observe(partial(_for_claude, request, operation)) as reading:
            return _follow(original(endpoint, request, operation, *rest), reading)

    return _do_get_response


def _tapped_async(observe: Observe, original: Method) -> Method:
    async def _do_get_response(endpoint: Any, request: Any, operation: Any, *rest: Any) -> Any:
        with observe(partial(_for_claude, request, operation)) as reading:
            return _follow(await original(endpoint, request, operation, *rest), reading)

    return _do_get_response


def patches_for(observe: Observe) -> dict[str, list[Patch]]:
    return {
        "botocore.endpoint": [("Endpoint", "_do_get_response", partial(_tapped, observe))],
        "aiobotocore.endpoint": [("AioEndpoint", "_do_get_response", partial(_tapped_async, observe))],
    }
