"""Noting a response's body as the client reads it, and no sooner.

A tee passes for the stream that it wraps, also to `isinstance`. It reads nothing of its own accord.
"""

import re
import zlib
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Self

from wrapt import ObjectProxy

from ...api.values import to_bytes
from ...double.observing import MOST_BYTES, Reading

_GZIP = b"\x1f\x8b"
_LAST_EVENT = re.compile(rb'"message_stop"\s*}\s*\n$')
_TAIL = 64  # bytes, which hold the data of a stream's last event


class _Notes:
    """Fills a `Reading` from pieces of any size. For a body that is loaded already, only how far the client has got."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self._is_loaded = bool(reading.body)
        self._count = 0
        self._tail = b""
        self._unzipper: Any = None

    def add(self, chunk: bytes) -> None:
        if not chunk:
            return
        reading = self.reading
        if not self._count and chunk.startswith(_GZIP):  # urllib leaves that to its caller
            self._unzipper = zlib.decompressobj(wbits=31)
        self._count += len(chunk)
        if "content-encoding" not in reading.headers and str(self._count) == reading.headers.get("content-length"):
            reading.ended = True
        if len(reading.body) > MOST_BYTES:
            return
        if self._unzipper:
            with suppress(zlib.error):
                chunk = self._unzipper.decompress(chunk, MOST_BYTES + 1)
        if not self._is_loaded:
            reading.body += chunk
        # A client may stop at the last event. It has then read everything, unless that came with more content.
        self._tail = (self._tail + chunk[-_TAIL:])[-_TAIL:]
        reading.exhausted = bool(_LAST_EVENT.search(self._tail)) and b"content_block_delta" not in chunk

    def add_read(self, chunk: Any, size: int | None = 1) -> None:
        """What a read of `size` bytes gave. With no size, that is all that was left."""
        if isinstance(chunk, str):  # requests has decoded it
            chunk = to_bytes(chunk)
        if not isinstance(chunk, bytes | bytearray):  # a test's stand-in may give anything
            return
        self.add(bytes(chunk))
        if size is None or size < 0 or (size > 0 and not chunk):
            self.reading.exhausted = True

    @contextmanager
    def ending_on_error(self) -> Iterator[None]:
        try:
            yield
        except (StopIteration, StopAsyncIteration):
            self.reading.exhausted = True
            raise
        except TimeoutError:  # the client may try again
            raise
        except Exception:
            self.reading.ended = True
            raise


def _size(arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """The libraries have three names for it."""
    if arguments:
        return arguments[0]
    return options.get("amt", options.get("size", options.get("n")))


class _Tee(ObjectProxy):  # type: ignore[type-arg]
    """A method `_noting_NAME` takes the place of the stream's `NAME`, if it has one."""

    def __init__(self, stream: Any, reading: Reading) -> None:
        super().__init__(stream)
        self._self_notes = _Notes(reading)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.__wrapped__, name)
        noting = getattr(type(self), f"_noting_{name}", None)
        if noting is None:
            return found
        return partial(noting, self, found)


class FileTee(_Tee):
    """A response of http.client or urllib3, or a mock's file."""

    def __enter__(self) -> Self:
        self.__wrapped__.__enter__()
        return self

    def __exit__(self, *error: Any) -> Any:
        self._self_notes.reading.ended = True
        return self.__wrapped__.__exit__(*error)

    def __iter__(self) -> Iterator[bytes]:
        return _Chunks(iter(self.__wrapped__), self._self_notes)

    def __next__(self) -> Any:
        return self._noting_readline(partial(next, self.__wrapped__))

    def _noting_read(self, read: Any, *arguments: Any, **options: Any) -> Any:
        with self._self_notes.ending_on_error():
            chunk = read(*arguments, **options)
        self._self_notes.add_read(chunk, _size(arguments, options))
        return chunk

    def _noting_readline(self, read: Any, *arguments: Any, **options: Any) -> Any:
        with self._self_notes.ending_on_error():
            chunk = read(*arguments, **options)
        if _size(arguments, options) != 0:
            self._self_notes.add_read(chunk)
        return chunk

    _noting_read1 = _noting_readline

    def _noting_readlines(self, read: Any, hint: int | None = -1) -> Any:
        with self._self_notes.ending_on_error():
            lines = read(hint)
        self._self_notes.add_read(b"".join(lines), hint or None)
        return lines

    def _noting_readinto(self, read: Any, buffer: Any) -> Any:
        with self._self_notes.ending_on_error():
            count = read(buffer)
        if count is not None:
            self._self_notes.add_read(bytes(buffer[:count]), len(buffer))
        return count

    _noting_readinto1 = _noting_readinto

    def _noting_stream(self, stream: Any, *arguments: Any, **options: Any) -> Iterator[bytes]:
        return _Chunks(iter(stream(*arguments, **options)), self._self_notes)

    _noting_read_chunked = _noting_stream

    def _noting_close(self, close: Any) -> Any:
        self._self_notes.reading.ended = True
        return close()


class StreamReaderTee(_Tee):
    """The `content` of a response of aiohttp."""

    def __aiter__(self) -> AsyncIterator[bytes]:
        return _AsyncChunks(aiter(self.__wrapped__), self._self_notes)

    def _noting_iter_any(self, iterate: Any, *arguments: Any, **options: Any) -> AsyncIterator[Any]:
        return _AsyncChunks(iterate(*arguments, **options), self._self_notes)

    _noting_iter_chunked = _noting_iter_any
    _noting_iter_chunks = _noting_iter_any

    async def _noting_read(self, read: Any, *arguments: Any, **options: Any) -> Any:
        with self._self_notes.ending_on_error():
            chunk = await read(*arguments, **options)
        self._self_notes.add_read(chunk, _size(arguments, options))
        return chunk

    _noting_readexactly = _noting_read

    async def _noting_readline(self, read: Any, *arguments: Any, **options: Any) -> Any:
        with self._self_notes.ending_on_error():
            chunk = await read(*arguments, **options)
        self._self_notes.add_read(chunk)
        return chunk

    _noting_readany = _noting_readline
    _noting_readuntil = _noting_readline

    async def _noting_readchunk(self, read: Any) -> Any:
        with self._self_notes.ending_on_error():
            chunk, is_boundary = await read()
        if chunk or not is_boundary:
            self._self_notes.add_read(chunk)
        return chunk, is_boundary

    def _noting_read_nowait(self, read: Any, *arguments: Any, **options: Any) -> Any:
        chunk = read(*arguments, **options)
        self._self_notes.add(chunk)
        return chunk


def noting_chunks(chunks: Iterator[Any], reading: Reading) -> Iterator[Any]:
    return _Chunks(chunks, _Notes(reading))


class _Chunks:
    """Not a generator, whose clean-up would run whenever the collector chose."""

    def __init__(self, chunks: Iterator[Any], notes: _Notes) -> None:
        self._chunks = chunks
        self._notes = notes

    def __getattr__(self, name: str) -> Any:
        return getattr(self._chunks, name)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        with self._notes.ending_on_error():
            chunk = next(self._chunks)
        if chunk:
            self._notes.add_read(chunk)
        return chunk


class _AsyncChunks:
    """One of aiohttp's iterators."""

    def __init__(self, chunks: AsyncIterator[Any], notes: _Notes) -> None:
        self._chunks = chunks
        self._notes = notes

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        with self._notes.ending_on_error():
            item = await anext(self._chunks)
        if isinstance(item, tuple):  # with whether it ends a chunk of HTTP
            self._notes.add(item[0])
        else:
            self._notes.add(item)
        return item
