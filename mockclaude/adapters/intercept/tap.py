"""Looking at requests on their way to whatever answers them, and changing no byte."""

import os
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial, wraps
from itertools import count
from typing import Any, Protocol
from weakref import WeakKeyDictionary

from ...api.http import BATCHES, COUNT_TOKENS, MESSAGES, HttpRequest
from ...checks.findings import Finding, describe
from ...checks.rule import hit
from ...double.observing import MOST_BYTES, Reading
from . import boto_wire, claims, transport
from .forks import ForkSafe
from .patching import Method
from .targets import Outgoing, Url, by_path

_Key = tuple[int, int]  # a process, and the number of one of its requests


class Onlooker(Protocol):
    """What is shown the requests: a `Double`, or something that chooses one."""

    def observe(self, http: HttpRequest, reading: Reading) -> None: ...

    def add_findings(self, findings: Sequence[Finding]) -> None: ...


class _Tap:
    """Shows requests to a double. A forked child also shows them to its parent's, and sends its responses after."""

    def __init__(self, double: Onlooker, wanted: Callable[[], object]) -> None:
        self.wanted = wanted
        self.add_findings = ForkSafe(double.add_findings, also_in_child=True)
        self._double = double
        self._process = os.getpid()
        self._numbers = count()
        self._open: dict[_Key, Reading] = {}  # the children's responses that are still being read
        self._observe_in_parent = ForkSafe(self._observe_childs)
        self._update_in_parent = ForkSafe(self._update_childs)

    def observe(self, http: HttpRequest, reading: Reading) -> None:
        self._double.observe(http, reading)
        if os.getpid() != self._process:
            self.tell_parent()
            key = (os.getpid(), next(self._numbers))
            self._observe_in_parent(http, key)
            self._open[key] = reading

    def tell_parent(self) -> None:
        if os.getpid() == self._process:
            return
        for key, reading in list(self._open.items()):
            if key[0] == os.getpid():
                self._update_in_parent(key, reading)
            if reading.ended or reading.exhausted:
                self._open.pop(key, None)

    def _observe_childs(self, http: HttpRequest, key: _Key) -> None:
        self._open[key] = Reading()
        self._double.observe(http, self._open[key])

    def _update_childs(self, key: _Key, childs: Reading) -> None:
        reading = self._open.get(key)
        if reading is not None:
            vars(reading).update(vars(childs))
        if childs.ended or childs.exhausted:
            self._open.pop(key, None)


_taps: list[_Tap] = []
_sending = ContextVar("sending", default=False)  # a transport may pass a request on through a client of its own
_readings: WeakKeyDictionary[Any, Reading] = WeakKeyDictionary()  # by response, which stays as it is


@contextmanager
def tapping(observer: Onlooker, wanted: Callable[[], object] = lambda: True) -> Iterator[None]:
    """Shows `observer` each request for Claude that is sent while `wanted()` is true."""
    from . import table  # it names this module's wrappers

    tap = _Tap(observer, wanted)
    with table.watching():
        _taps.append(tap)
        try:
            yield
        finally:
            _taps.remove(tap)


@contextmanager
def observed(for_claude: Callable[[], HttpRequest | None]) -> Iterator[Reading | None]:
    """Gives where to note the response; None if no one is looking."""
    reading = Reading()
    looking = _show(for_claude, reading)
    if not looking:
        yield None
        return
    token = _sending.set(True)
    try:
        yield reading
    except BaseException:
        reading.ended = True
        raise
    finally:
        _sending.reset(token)
        for tap in looking:
            with suppress(OSError, EOFError):  # the parent has ended
                tap.tell_parent()


def _show(for_claude: Callable[[], HttpRequest | None], reading: Reading) -> list[_Tap]:
    if _sending.get() or claims.relaying.get():
        return []
    looking = []
    for tap in tuple(_taps):
        try:
            http = for_claude() if tap.wanted() else None
            if http:
                tap.observe(http, reading)
                looking.append(tap)
        except Exception as error:  # none may reach the app, and none may pass for a clean check
            with suppress(OSError, EOFError):
                tap.add_findings([describe(hit("watch-incomplete", reason=repr(error)))])
    return looking


def is_watched(method: str, path: str) -> bool:
    """Whether a request, if it is for Claude, holds messages or fetches replies."""
    if method == "GET":
        return f"{BATCHES}/" in path and path.endswith("/results")
    if method == "POST":
        return path.endswith((MESSAGES, COUNT_TOKENS, BATCHES)) or by_path(path) is not None
    return False


# httpx


def _of_httpx(request: Any) -> HttpRequest | None:
    """None unless it asks Claude for messages."""
    if not is_watched(request.method, request.url.path):
        return None
    target = claims.find(transport.outgoing(request), watching=True)
    if target is None:
        return None
    return transport.to_core(request, target.base_path)


def send(original: Method) -> Method:
    @wraps(original)
    def send(client: Any, request: Any, **options: Any) -> Any:
        with observed(partial(_of_httpx, request)) as reading:
            response = original(client, request, **options)
            if reading:
                _follow(response, reading)
            return response

    return send


def send_async(original: Method) -> Method:
    @wraps(original)
    async def send(client: Any, request: Any, **options: Any) -> Any:
        with observed(partial(_of_httpx, request)) as reading:
            response = await original(client, request, **options)
            if reading:
                _follow(response, reading)
            return response

    return send


def _follow(response: Any, reading: Reading) -> None:
    with suppress(Exception):  # a test's stand-in for a response may lack any of this
        reading.status = response.status_code
        reading.headers = dict(response.headers.items())
        if response.is_closed and response.content.lstrip().startswith(b"{"):
            reading.body = bytearray(response.content)
            reading.exhausted = True
        else:
            _readings[response] = reading


def body(original: Method) -> Method:
    """Every way to read a body goes through `iter_bytes` or `aiter_bytes`, also where a mock has loaded it already."""

    @wraps(original)
    def chunks(response: Any, *options: Any, **named: Any) -> Any:
        found = original(response, *options, **named)
        reading = _readings.get(response)
        if reading is None:
            return found
        return _Chunks(found, reading)

    return chunks


class _Chunks:
    """An iterator of either kind. Not a generator, whose clean-up would run whenever the collector chose."""

    def __init__(self, chunks: Any, reading: Reading) -> None:
        self._chunks = chunks
        self._reading = Reading() if reading.body else reading  # a loaded body can be read twice

    def __getattr__(self, name: str) -> Any:
        return getattr(self._chunks, name)

    def __iter__(self) -> Iterator[bytes]:
        return self

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    def __next__(self) -> bytes:
        try:
            return self._note(next(self._chunks))
        except BaseException as ending:
            self._reading.exhausted = isinstance(ending, StopIteration)
            self._reading.ended = True
            raise

    async def __anext__(self) -> bytes:
        try:
            return self._note(await anext(self._chunks))
        except BaseException as ending:
            self._reading.exhausted = isinstance(ending, StopAsyncIteration)
            self._reading.ended = True
            raise

    def _note(self, chunk: bytes) -> bytes:
        reading = self._reading
        if len(reading.body) <= MOST_BYTES:
            reading.body += chunk
        # A client may stop at the last event. It has then read everything, unless that came with more content.
        if b"event: message_stop" in chunk and chunk.endswith(b"\n\n") and b"content_block_delta" not in chunk:
            reading.exhausted = True
        return chunk


# botocore and aiobotocore, above their event handlers


def _of_botocore(request: Any, operation: Any) -> HttpRequest | None:
    if operation.service_model.service_name != "bedrock-runtime":
        return None
    url = Url.parse(request.url)
    target = claims.find(Outgoing(url, {}), watching=True) or by_path(url.path)  # the client says that it is Bedrock
    if target is None:
        return None
    return boto_wire.to_core(request, target.base_path)


def botocore_response(original: Method) -> Method:
    def _do_get_response(endpoint: Any, request: Any, operation: Any, *rest: Any) -> Any:
        with observed(partial(_of_botocore, request, operation)) as reading:
            outcome = original(endpoint, request, operation, *rest)
            return _follow_botocore(outcome, reading)

    return _do_get_response


def aiobotocore_response(original: Method) -> Method:
    async def _do_get_response(endpoint: Any, request: Any, operation: Any, *rest: Any) -> Any:
        with observed(partial(_of_botocore, request, operation)) as reading:
            outcome = await original(endpoint, request, operation, *rest)
            return _follow_botocore(outcome, reading)

    return _do_get_response


def _follow_botocore(outcome: Any, reading: Reading | None) -> Any:
    """`outcome` is botocore's pair of a response and an exception."""
    if reading is None:
        return outcome
    reading.ended = True
    with suppress(Exception):  # there is no response, or it is a test's stand-in
        response, parsed = outcome[0]
        reading.status = response.status_code
        reading.headers = {name.lower(): value for name, value in response.headers.items()}
        for value in parsed.values():
            if hasattr(value, "_raw_stream"):
                value._raw_stream = _Tee(value._raw_stream, reading)
                reading.ended = False
        if reading.ended:
            reading.body = bytearray(response._content)
            reading.exhausted = True
    return outcome


class _Tee:
    """A response of urllib3, aiohttp or httpx, which notes what is read from it."""

    def __init__(self, raw: Any, reading: Reading) -> None:
        self._raw = raw
        self._reading = reading

    def __getattr__(self, name: str) -> Any:
        return getattr(self._raw, name)

    def _note(self, chunk: bytes, *, is_last: bool = False) -> bytes:
        reading = self._reading
        if len(reading.body) <= MOST_BYTES:
            reading.body += chunk
        if is_last:
            reading.exhausted = True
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
