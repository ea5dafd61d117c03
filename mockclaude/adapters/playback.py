"""Acting out a response: its chunks, and the pauses and lost connections between them."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from ..api.http import Chunk, Drop, Forward, Pause, Response

if TYPE_CHECKING:
    from .relay import Relay

_A_DAY = 86_400


class Socket(NamedTuple):
    """How the socket that a client thinks it has would behave."""

    timeout: float | None  # of one read
    timed_out: Callable[[], Exception]
    dropped: Callable[[], Exception]
    wait: Callable[[float], object] | None = None  # in the place of `time.sleep`


class Playback:
    """A response of the double or of the upstream, as a client reads it. Sync or async: `start`, then `read`."""

    def __init__(self, source: "Response | Relay", socket: Socket) -> None:
        self.status = source.status
        self.headers = source.headers
        self.length: int | None = None  # of a body that comes in one piece
        self._socket = socket
        self._relay: Relay | None = None
        self._before: Iterable[Pause | Drop] = ()
        self._chunks: Iterator[Chunk]
        if isinstance(source, Response):
            self._before = source.before
            self._chunks = _chunks_of(source)
            if source.whole is not None:
                self.length = len(source.whole)
        else:
            self._relay = source
            self._chunks = iter(source.read, None)

    @classmethod
    def start(cls, outcome: Response | Forward, socket: Socket) -> "Playback":
        """Returns once the status line would have arrived."""
        if isinstance(outcome, Forward):
            from . import relay  # it imports httpx, which only recording needs

            playback = cls(relay.send(outcome), socket)
        else:
            playback = cls(outcome, socket)
        for step in playback._before:
            playback._act(step)
        return playback

    @classmethod
    async def start_async(cls, outcome: Response | Forward, socket: Socket) -> "Playback":
        if isinstance(outcome, Forward):
            from . import relay

            playback = cls(await relay.in_thread(relay.send, outcome), socket)
        else:
            playback = cls(outcome, socket)
        for step in playback._before:
            await playback._act_async(step)
        return playback

    def read(self) -> bytes:
        """The next chunk, which is empty only at the end."""
        for chunk in self._chunks:
            if not isinstance(chunk, bytes):
                self._act(chunk)
            elif chunk:
                return chunk
        return b""

    async def read_async(self) -> bytes:
        while True:
            if self._relay:
                from . import relay

                chunk = await relay.in_thread(next, self._chunks, None)
            else:
                chunk = next(self._chunks, None)
            if chunk is None:
                return b""
            if not isinstance(chunk, bytes):
                await self._act_async(chunk)
            elif chunk:
                return chunk

    def close(self) -> None:
        self._chunks = iter(())
        if self._relay:
            self._relay.close()

    def _plan(self, step: Pause | Drop) -> tuple[float, Exception | None]:
        """How long a socket would keep the client waiting, and what it would then raise."""
        if isinstance(step, Drop):
            return 0, self._socket.dropped()
        limit = self._socket.timeout
        if limit is None:
            limit = math.inf
        if step.seconds < limit:
            return min(step.seconds, _A_DAY), None
        return min(limit, _A_DAY), self._socket.timed_out()

    def _act(self, step: Pause | Drop) -> None:
        seconds, error = self._plan(step)
        wait = self._socket.wait or time.sleep
        wait(seconds)
        if error:
            raise error

    async def _act_async(self, step: Pause | Drop) -> None:
        import anyio  # works under asyncio and trio

        seconds, error = self._plan(step)
        await anyio.sleep(seconds)
        if error:
            raise error


def _chunks_of(response: Response) -> Iterator[Chunk]:
    yield from response.chunks[:-1]
    if response.on_last_chunk:
        response.on_last_chunk()
    yield from response.chunks[-1:]
