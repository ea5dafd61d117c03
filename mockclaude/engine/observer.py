"""Checking live traffic that something else answers, without holding it up.

The client's side only collects bytes, in a `Reading`. They are parsed when the next request or a verdict needs them.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from ..api.endpoints import COUNT_TOKENS, MESSAGES
from ..api.result import Result
from ..cassette.exchange import exchange_of
from ..checks.findings import describe
from ..checks.rule import hit
from ..common.http import HttpRequest, UpstreamResponse
from ..core.batch_entries import FollowedBatches
from ..core.interfaces import Call
from .engine import Engine

_MOST_OPEN = 256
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


class Observer:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._pipeline = engine, engine.pipeline
        self._open: dict[int, tuple[Call, Reading]] = {}
        self._batches = FollowedBatches(self._pipeline)

    def see(self, http: HttpRequest, reading: Reading) -> None:
        with self.never_raising():
            operation = self._engine.decode(http)
            is_question = operation.path.endswith((MESSAGES, COUNT_TOKENS))
            if not is_question:  # a batch's entries are checked later, once it is known to exist
                operation = operation._replace(sent=operation.sent.located())
            with self._engine.locked():
                self.catch_up()
                call = self._pipeline.open(operation)
                # The client may have stopped a stream, and kept the part that had arrived.
                history = call.review.request.history
                sides = {link.user_side for link in history.backwards()} - {history.user_side} if self._open else ()
                for earlier, its_reading in self._open.values():
                    if earlier.operation.path.endswith("/results"):
                        self._learn_results_so_far(earlier, its_reading)
                    elif earlier.review.request.history.user_side in sides:
                        self._learn(earlier, its_reading)
                self._open[id(reading)] = self._pipeline.observe(call) if is_question else call, reading
                if len(self._open) > _MOST_OPEN:
                    self._learn(*self._open.pop(next(iter(self._open))))

    def reset(self) -> None:
        with self._engine.locked():
            self._open.clear()
            self._engine.reset()
            self._batches = FollowedBatches(self._pipeline)

    def catch_up(self) -> None:
        with self._engine.locked():
            for key in [key for key, (_, reading) in self._open.items() if reading.ended or reading.exhausted]:
                self._learn(*self._open.pop(key))

    def _learn_results_so_far(self, call: Call, reading: Reading) -> None:
        """An app may follow up each result as it reads it."""
        start, reading.learned = reading.learned, reading.body.rfind(b"\n") + 1
        self._batches.follow(call, Result(reading.status, bytes(reading.body[start : reading.learned])))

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
