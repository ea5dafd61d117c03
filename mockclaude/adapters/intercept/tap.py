"""Looking at requests on their way to whatever answers them, and changing no byte."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import cache, partial, wraps
from threading import Lock
from typing import Any
from weakref import WeakKeyDictionary

from ...api.http import BATCHES, COUNT_TOKENS, MESSAGES, HttpRequest
from ...checks.findings import describe
from ...checks.rule import hit
from ...double.double import Double
from ...double.observing import MOST_BYTES, Reading
from . import boto_tap, targets
from .hooks import client_module, libraries
from .patching import Patch, patch_modules
from .transport import to_core

_observers: list[tuple[Double, Callable[[], object]]] = []
_sending = ContextVar("sending", default=False)  # a transport may pass a request on through a client of its own
_readings: WeakKeyDictionary[Any, Reading] = WeakKeyDictionary()  # by response, which stays as it is
_lock, _patches = Lock(), ExitStack()


@contextmanager
def tapping(observer: Double, wanted: Callable[[], object] = lambda: True) -> Iterator[None]:
    """`send` is above every transport, and above what vcrpy, respx and pytest-httpx replace."""
    with _lock:
        if not _observers:
            patch_modules(_patches, _patch_table())
        _observers.append((observer, wanted))
    try:
        yield
    finally:
        with _lock:
            _observers.remove((observer, wanted))
            if not _observers:
                _patches.close()


@cache
def _patch_table() -> dict[str, list[Patch]]:
    of_httpx: list[Patch] = [
        ("Client", "send", _tapped),
        ("AsyncClient", "send", _tapped_async),
        ("Response", "iter_bytes", _tapped_body),
        ("Response", "aiter_bytes", _tapped_body),
    ]
    return {client_module(library): of_httpx for library in libraries()} | boto_tap.patches_for(_observed)


def _for_claude(client: Any, request: Any) -> HttpRequest | None:
    """None unless it asks Claude for messages. A mock or a gateway may be at any host, and is known by its header."""
    url, path = request.url, request.url.path
    reads_results = request.method == "GET" and f"{BATCHES}/" in path and path.endswith("/results")
    if not (request.method == "POST" or reads_results) or hasattr(client, "bypasses_mockclaude"):
        return None
    base_path = targets.by_path(path)
    if reads_results or path.endswith((MESSAGES, COUNT_TOKENS, BATCHES)):
        platform = targets.claimant(url.host, path)
        if platform or "anthropic-version" in request.headers:
            # A cloud is known by the start of its paths.
            base_path = path.rpartition(MESSAGES)[0] if platform in (None, "anthropic") else ""
    return None if base_path is None else to_core(request, base_path)


@contextmanager
def _observed(for_claude: Callable[[], HttpRequest | None]) -> Iterator[Reading | None]:
    """Gives where to note the response; None if no one is looking."""
    reading, seen = Reading(), False
    for observer, wanted in () if _sending.get() else tuple(_observers):
        try:
            if wanted() and (http := for_claude()):
                observer.observe(http, reading)
                seen = True
        except Exception as error:  # none may reach the app, and none may pass for a clean check
            observer.add_findings([describe(hit("watch-incomplete", reason=repr(error)))])
    token = _sending.set(seen or _sending.get())
    try:
        yield reading if seen else None
    except BaseException:
        reading.ended = True
        raise
    finally:
        _sending.reset(token)


def _tapped(original: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(original)
    def send(client: Any, request: Any, **options: Any) -> Any:
        with _observed(partial(_for_claude, client, request)) as reading:
            response = original(client, request, **options)
            return _follow(response, reading) if reading else response

    return send


def _tapped_async(original: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(original)
    async def send(client: Any, request: Any, **options: Any) -> Any:
        with _observed(partial(_for_claude, client, request)) as reading:
            response = await original(client, request, **options)
            return _follow(response, reading) if reading else response

    return send


def _follow(response: Any, reading: Reading) -> Any:
    with suppress(Exception):  # a test's stand-in for a response may lack any of this
        reading.status, reading.headers = response.status_code, dict(response.headers.items())
        if response.is_closed and response.content.lstrip().startswith(b"{"):
            reading.body, reading.exhausted = bytearray(response.content), True
        else:
            _readings[response] = reading
    return response


def _tapped_body(original: Callable[..., Any]) -> Callable[..., Any]:
    """Every way to read a body goes through `iter_bytes` or `aiter_bytes`, also where a mock has loaded it already."""

    @wraps(original)
    def chunks(response: Any, *options: Any, **named: Any) -> Any:
        found, reading = original(response, *options, **named), _readings.get(response)
        return _Chunks(found, reading) if reading else found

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
            self._reading.exhausted, self._reading.ended = isinstance(ending, StopIteration), True
            raise

    async def __anext__(self) -> bytes:
        try:
            return self._note(await anext(self._chunks))
        except BaseException as ending:
            self._reading.exhausted, self._reading.ended = isinstance(ending, StopAsyncIteration), True
            raise

    def _note(self, chunk: bytes) -> bytes:
        reading = self._reading
        reading.body += chunk if len(reading.body) <= MOST_BYTES else b""
        # A client may stop at the last event. It has then read everything, unless that came with more content.
        if b"event: message_stop" in chunk and chunk.endswith(b"\n\n") and b"content_block_delta" not in chunk:
            reading.exhausted = True
        return chunk
