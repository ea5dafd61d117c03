"""Checking live traffic that something else answers.

The client's side only collects bytes, in a `Reading`. A few requests wait too, since checking them in a row takes half
as long as checking each between two calls of an SDK. They wait only while every earlier response has been read, so each
is judged by what the client had when it sent it.
"""

from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from ..api.result import Result
from ..cassette.exchange import exchange_of
from ..checks.findings import describe
from ..checks.rule import hit
from ..common.http import HttpRequest, UpstreamResponse
from ..core.batch_entries import BATCH_PATHS, FollowedBatches
from ..core.interfaces import Call
from .engine import Engine

_MOST_OPEN = 256
_MOST_WAITING, _LARGEST_BACKLOG = 10, 512 << 10  # requests, and bytes: the call that ends the wait pays for all
MOST_BYTES = 32 << 20  # of one response


@dataclass
class Reading:
    """A response, as far as the client has been handed it."""

    status: int = 0  # 0 until it starts
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytearray = field(default_factory=bytearray)
    ended: bool = False  # no more will come
    exhausted: bool = False  # the client has read past all of the content
    learned: int = 0  # of a batch's results: the bytes whose replies are known

    @property
    def is_over(self) -> bool:
        return self.ended or self.exhausted


class Observer:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._pipeline = engine, engine.pipeline
        self._open: dict[int, tuple[Call, Reading]] = {}
        self._waiting: deque[tuple[HttpRequest, Reading]] = deque()
        self._bytes_waiting = 0
        self._batches = FollowedBatches(self._pipeline)

    def see(self, http: HttpRequest, reading: Reading) -> None:
        origin = http.locate() if http.locate else None  # now, while that code is on the stack
        with self._engine.locked():
            earlier = [self._waiting[-1]] if self._waiting else self._open.values()
            # A function in `allow` may go by what the app is doing now.
            may_wait = all(each.is_over for _, each in earlier) and not self._pipeline.policy.functions
            self._bytes_waiting += len(http.body) + sum(len(each.body) for _, each in earlier)
            self._waiting.append((http._replace(locate=partial(str, origin) if origin else None), reading))
            if not may_wait or len(self._waiting) >= _MOST_WAITING or self._bytes_waiting > _LARGEST_BACKLOG:
                self._check_waiting()

    def reset(self) -> None:
        with self._engine.locked():
            self._waiting.clear()
            self._open.clear()
            self._engine.reset()
            self._batches = FollowedBatches(self._pipeline)

    def catch_up(self) -> None:
        """Call it before reading the journal."""
        with self._engine.locked():
            self._check_waiting()
            self._learn_finished()

    def _check_waiting(self) -> None:
        self._bytes_waiting = 0
        while self._waiting:
            with self.never_raising():
                self._check(*self._waiting.popleft())

    def _check(self, http: HttpRequest, reading: Reading) -> None:
        self._learn_finished()
        call = self._pipeline.open(self._engine.decode(http))
        # The client may have stopped a stream, and kept the part that had arrived.
        history = call.review.request.history
        sides = {link.user_side for link in history.backwards()} - {history.user_side} if self._open else ()
        for earlier, its_reading in self._open.values():
            if earlier.operation.path.endswith("/results"):
                self._learn_results_so_far(earlier, its_reading)
            elif earlier.review.request.history.user_side in sides:
                self._learn(earlier, its_reading)
        is_batch = BATCH_PATHS.fullmatch(call.operation.path)  # its entries are checked once it is known to exist
        self._open[id(reading)] = call if is_batch else self._pipeline.observe(call), reading
        if len(self._open) > _MOST_OPEN:
            self._learn(*self._open.pop(next(iter(self._open))))

    def _learn_results_so_far(self, call: Call, reading: Reading) -> None:
        """An app may follow up each result as it reads it."""
        start, reading.learned = reading.learned, reading.body.rfind(b"\n") + 1
        self._batches.follow(call, Result(reading.status, bytes(reading.body[start : reading.learned])))

    def _learn_finished(self) -> None:
        for key in [key for key, (_, reading) in self._open.items() if reading.is_over]:
            self._learn(*self._open.pop(key))

    def _learn(self, call: Call, reading: Reading) -> None:
        with self.never_raising():
            if len(reading.body) > MOST_BYTES:
                raise ValueError(f"its reply is over {MOST_BYTES >> 20} MB")
            if reading.status:
                response = UpstreamResponse(reading.status, reading.headers, bytes(reading.body))
                result = call.operation.platform.read(call.operation, response)
                exchange = exchange_of(call.operation, result)
                self._pipeline.learn(call, exchange, delivered=reading.exhausted or exchange.events is None)
                self._batches.follow(call, result)

    @contextmanager
    def never_raising(self) -> Iterator[None]:
        """No error of ours may reach the app, and none may pass for a clean check."""
        try:
            yield
        except Exception as error:
            with self._engine.locked():
                self._engine.journal.add(None, [describe(hit("watch-incomplete", reason=repr(error)))])
