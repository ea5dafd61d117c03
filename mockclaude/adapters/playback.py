"""Acting out a response: its chunks, and the pauses and lost connections between them."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from ..api.http import Chunk, Drop, Forward, Pause, Progress, Response

if TYPE_CHECKING:
    from .relay import Relay

_A_DAY = 86_400
_SLOW_PACE = 0.05  # seconds, in which a client that has left a socket is seen to be gone
_UNMETERED = Response(200, [], [])  # a relay reports for itself


class Socket(NamedTuple):
    """How the socket that a client thinks it has would behave."""

    timeout: float | None  # of one read
    timed_out: Callable[[], Exception]
    dropped: Callable[[], Exception]
    wait: Callable[[float], object] | None = None  # in the place of `time.sleep`
    is_real: bool = False  # what is read goes into a socket's buffer, and not straight to the client


class Meter:
    """Tells the double how far a response has got, each time before the client can act on it."""

    def __init__(self, response: Response, *, over_a_socket: bool) -> None:
        self._report = response.on_progress
        self._buffered = over_a_socket and not _is_slow(response)
        self._chunks_left = len(response.chunks)
        self._length = sum(len(chunk) for chunk in response.chunks if isinstance(chunk, bytes))
        self._sent = 0

    def begin(self) -> None:
        """The status line is about to go out."""
        if not self._chunks_left:
            self._tell(ended=True)

    def count(self, chunk: Chunk) -> None:
        """The chunk is about to go out."""
        self._chunks_left -= 1
        if isinstance(chunk, bytes):
            self._sent += len(chunk)
            self._tell(ended=not self._chunks_left)

    def drop(self) -> None:
        """The connection is lost, which is not the client's doing."""
        self._report = None

    def close(self) -> None:
        """The client has left. After the end, that means nothing."""
        self._tell(closed=True)

    def _tell(self, *, ended: bool = False, closed: bool = False) -> None:
        report = self._report
        if report is None:
            return
        if ended or closed:
            self._report = None
        share = self._sent / max(1, self._length)
        report(Progress(share, ended, closed, self._buffered))


class Playback:
    """A response of the double or of the upstream, as a client reads it. Sync or async: `start`, then `read`."""

    def __init__(self, source: "Response | Relay", socket: Socket) -> None:
        self.status = source.status
        self.headers = source.headers
        self.length: int | None = None  # of a body that comes in one piece
        self._socket = socket
        self._relay: Relay | None = None
        self._meter = Meter(_UNMETERED, over_a_socket=False)
        self._before: Iterable[Pause | Drop] = ()
        self._chunks: Iterator[Chunk]
        if isinstance(source, Response):
            self._before = source.before
            self._meter = Meter(source, over_a_socket=socket.is_real)
            self._chunks = iter(source.chunks)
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
        playback._meter.begin()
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
        playback._meter.begin()
        return playback

    def read(self) -> bytes:
        """The next chunk, which is empty only at the end."""
        for chunk in self._chunks:
            self._meter.count(chunk)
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
            self._meter.count(chunk)
            if not isinstance(chunk, bytes):
                await self._act_async(chunk)
            elif chunk:
                return chunk

    def close(self) -> None:
        self._chunks = iter(())
        self._meter.close()
        if self._relay:
            self._relay.close()

    def _plan(self, step: Pause | Drop) -> tuple[float, Exception | None]:
        """How long a socket would keep the client waiting, and what it would then raise."""
        if isinstance(step, Drop):
            self._meter.drop()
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
        with self._closing_on_error():
            wait(seconds)
            if error:
                raise error

    async def _act_async(self, step: Pause | Drop) -> None:
        import anyio  # works under asyncio and trio

        seconds, error = self._plan(step)
        with self._closing_on_error():
            await anyio.sleep(seconds)
            if error:
                raise error

    @contextmanager
    def _closing_on_error(self) -> Iterator[None]:
        """A client that times out, or is cancelled while it waits, gives up its connection."""
        try:
            yield
        except BaseException:
            self._meter.close()
            raise


def _is_slow(response: Response) -> bool:
    """A client that stays to the end of such a stream has kept up with it."""
    return any(isinstance(chunk, Pause) and chunk.seconds >= _SLOW_PACE for chunk in response.chunks)
