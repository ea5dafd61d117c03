"""Checking traffic that something else answers, without holding it up.

The client's side only collects bytes, in a `Reading`. They are parsed when the next request or a verdict needs them.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from ..api.conversation.request import Request
from ..api.exceptions import InvalidValue
from ..api.http import BATCHES, COUNT_TOKENS, MESSAGES, HttpRequest, UpstreamResponse
from ..api.results import Result
from ..api.values import as_dict
from ..cassette.exchange import STORED_HEADER, UNANSWERED, Exchange
from ..checks.findings import describe
from ..checks.journal import Record
from ..checks.rule import hit
from ..platforms import decode
from ..platforms.anthropic import ANTHROPIC
from ..platforms.platform import Operation
from .batch_entries import FollowedBatches
from .exchanges import cloud_operation, exchange_of
from .state import Call, State

MOST_BYTES = 32 << 20  # of one response
_MOST_OPEN = 256


@dataclass(eq=False)
class Reading:
    """A response, as far as the client has been handed it."""

    status: int = 0  # 0 until it starts
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytearray = field(default_factory=bytearray)
    ended: bool = False  # no more will come
    exhausted: bool = False  # the client has read past all of the content


@dataclass
class _Awaited:
    """A call whose response has not been read to its end."""

    call: Call
    reading: Reading
    learned: int = 0  # of a batch's results: the bytes whose replies are known


class Observer:
    """Takes each request through the same steps as one that the double answers, with nothing refused."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._awaited: list[_Awaited] = []
        self._batches = FollowedBatches(state)

    def see(self, http: HttpRequest, reading: Reading) -> None:
        """A request that is on its way, whose response will arrive in `reading`."""
        with self.never_raising():
            operation = decode(http, self._state.parser)
            is_question = operation.path.endswith((MESSAGES, COUNT_TOKENS))
            if not is_question:  # a batch's entries are checked later, once it is known to exist
                operation = operation._replace(sent=operation.sent.located())
            self.catch_up()
            call = self._state.open(operation)
            self._learn_what_it_may_follow(call)
            if is_question:
                call = self._check(call)
            self._awaited.append(_Awaited(call, reading))
            if len(self._awaited) > _MOST_OPEN:
                self._learn_from(self._awaited.pop(0))

    def see_recorded(self, exchange: Exchange, request: Request | None) -> tuple[Record, bool]:
        """A whole exchange, with its request read already. Also says whether the rules could judge it."""
        call = self._state.open(cloud_operation(exchange) or _operation_of(exchange), request)
        if exchange.status == UNANSWERED:
            return call.entry.record, True
        if request and STORED_HEADER not in request.headers:  # those are for `stored.py` to judge
            call = self._check(call)
        entries = self._learn(call, exchange)
        record = call.entry.record
        if entries:
            # A request's number is its exchange's, so a batch's entries have none of their own.
            findings = []
            for inner in entries:
                for finding in inner.entry.record.findings:
                    findings.append(replace(finding, request=record.number))
            record = record._replace(findings=tuple(findings))
            self._state.journal.count = record.number
        was_judged = request is not None and self._state.why_unreadable(call) is None
        return record, was_judged

    def catch_up(self) -> None:
        """Learns the responses that have ended."""
        still_open = []
        for awaited in self._awaited:
            if awaited.reading.ended or awaited.reading.exhausted:
                self._learn_from(awaited)
            else:
                still_open.append(awaited)
        self._awaited = still_open

    def _learn_what_it_may_follow(self, call: Call) -> None:
        """The client may have stopped a stream and kept what had arrived, or follow up each result of a batch."""
        if not self._awaited:
            return
        history = call.request.history
        earlier_questions = {link.user_side for link in history.backwards()} - {history.user_side}
        for awaited in self._awaited:
            if awaited.call.operation.path.endswith("/results"):
                self._learn_results_so_far(awaited)
            elif awaited.call.request.history.user_side in earlier_questions:
                self._learn_from(awaited)

    def _learn_results_so_far(self, awaited: _Awaited) -> None:
        reading = awaited.reading
        end = reading.body.rfind(b"\n") + 1
        new_lines = bytes(reading.body[awaited.learned : end])
        awaited.learned = end
        self._batches.follow(awaited.call, Result(reading.status, new_lines))

    def _check(self, call: Call) -> Call:
        if self._state.why_unreadable(call) is None:
            call = self._state.check(call)
        self._state.note(call, call.review.hits)
        return call

    def _learn_from(self, awaited: _Awaited) -> None:
        operation = awaited.call.operation
        reading = awaited.reading
        with self.never_raising():
            if len(reading.body) > MOST_BYTES:
                raise InvalidValue(f"its reply is over {MOST_BYTES >> 20} MB")
            if reading.status:
                response = UpstreamResponse(reading.status, reading.headers, bytes(reading.body))
                result = operation.platform.read(operation, response)
                exchange = exchange_of(operation, result)
                delivered = reading.exhausted or exchange.events is None  # only a stream can be read in part
                self._learn(awaited.call, exchange, delivered=delivered)

    def _learn(self, call: Call, exchange: Exchange, *, delivered: bool = True) -> list[Call]:
        """Returns the entries, if the call made a batch."""
        self._state.learn(call, exchange, delivered=delivered)
        return self._batches.follow(call, call.entry.record.result or Result())

    @contextmanager
    def never_raising(self) -> Iterator[None]:
        """No error of ours may reach the app, and none may pass for a clean check."""
        try:
            yield
        except Exception as error:
            self._state.journal.add(None, [describe(hit("watch-incomplete", reason=repr(error)))])


def _operation_of(exchange: Exchange) -> Operation:
    sent = HttpRequest(exchange.method, exchange.route, "", exchange.request_headers, b"")
    body = None
    if sent.method == "POST" and sent.path == BATCHES:
        body = as_dict(exchange.request)
    return Operation(ANTHROPIC, sent, sent.path, sent.headers, body)
