"""All that a double remembers between requests, and the steps that change it.

Theory of operation
-------------------
A request becomes a `Call`, and goes through four steps, whoever answers it:

    open     reads the body into a `Request`, with any thread rebuilt, and starts its record in the journal
    check    gives a message or a token count a `Review`: the rules that it breaks, and the reply that it answers
    commit   remembers the reply, so that it is known when it comes back
    close    records the result, and puts it in the platform's wire format

In place of `commit`, a call can be refused. For a reply that someone else gave, `learn` is `commit` without `close`.

`State` calls no route and no source, and no step waits: delays and faults are data in the result.
"""

import time
from collections.abc import MutableMapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from cachetools import FIFOCache

from ..api.blocks import token_of
from ..api.catalog.clients import client_of, own_parts, sub_agent_id
from ..api.conversation.files import Files
from ..api.conversation.history import History
from ..api.conversation.parsing import BodyParser
from ..api.conversation.request import Request
from ..api.conversation.threads import Threads
from ..api.conversation.weight import Scale
from ..api.exceptions import InvalidValue
from ..api.http import COUNT_TOKENS, MESSAGES, Progress, Response
from ..api.results import Result, error_result
from ..api.signatures import Seal, make_id
from ..api.stream import broken_calls
from ..api.tables import newest
from ..api.values import Json, as_dict, as_list, as_str, digest, stable_bytes, to_bytes
from ..cassette.exchange import Exchange, as_result
from ..checks.echo.ledger import GivenReply
from ..checks.findings import Finding, as_our_error, to_findings
from ..checks.journal import Entry, Journal, Record, Sent
from ..checks.review import Review, Reviewer
from ..checks.rule import Hit
from ..checks.rules.messages import check_found, is_recovered_from
from ..checks.table import RULES
from ..platforms.platform import Operation
from .settings import Settings

_FROZEN_AT = 1_767_225_600.0  # 2026-01-01: any fixed time gives the same bytes on every run
_LONGEST_ADVANCE = 1e9  # seconds
_MOST_REFUSALS_KEPT = 1000
_WHOLE = Progress(1.0, ended=True)


class Call(NamedTuple):
    """One request on its way through a double."""

    operation: Operation
    entry: Entry  # its line in the journal
    request_id: str
    arrived_at: float
    review: Review  # it has hits only after `State.check`

    @property
    def request(self) -> Request:
        return self.review.request


class Answer(NamedTuple):
    """A reply that is ready to be sent."""

    result: Result
    response: Json | None = None  # if it is a message, the ledger learns it
    seals: dict[str, Seal] | None = None  # by signature; None where the API signed it
    notices: Sequence[Hit] = ()

    @classmethod
    def recorded(cls, exchange: Exchange, *, stream: bool) -> "Answer":
        result = as_result(exchange, stream)
        if exchange.status == 200 and exchange.route == MESSAGES:
            return cls(result, exchange.message or None)
        return cls(result, as_dict(exchange.response) or None)


class Handled(NamedTuple):
    """A call's result, which has no wire format yet."""

    result: Result
    given: Sequence[GivenReply] = ()  # the forms in which its reply may come back


class _Refusal(NamedTuple):
    rule: str
    message: str
    details: Json | None
    is_final: bool  # what the client leaves out of a retry would hide the fault, not mend it


class Clock:
    """The time that cache entries and threads live by. It stands still in tests, and runs in a standalone server."""

    def __init__(self, real_time: bool) -> None:
        self._real_time = real_time
        self._offset = 0.0
        self._started_at = time.monotonic()

    def now(self) -> float:
        if self._real_time:
            return time.time() + self._offset
        return _FROZEN_AT + self._offset

    def elapsed(self) -> float:
        """Seconds since the start, with those that really passed. No reply may depend on it."""
        return time.monotonic() - self._started_at + self._offset

    def skip(self, seconds: float) -> None:
        """Counts a wait as if it had really passed. Its length is random, so `now` stays as it is."""
        self._started_at -= seconds

    def advance(self, seconds: float) -> None:
        if not 0 <= seconds <= _LONGEST_ADVANCE - self._offset:
            raise InvalidValue(f"the clock moves forward, by at most a billion seconds in all; got {seconds!r}")
        self._offset += seconds


class State:
    """What one double knows, from its start or its last reset."""

    def __init__(self, settings: Settings, journal: Journal, *, recorded: bool) -> None:
        """`recorded`: the real API answers this traffic, or did."""
        self.settings = settings
        self.policy = settings.policy
        self.journal = journal
        self.clock = Clock(settings.real_time)
        self.files = Files(self.clock.now)
        self.reviewer = Reviewer(settings.policy, settings.strict_models, settings.history, self.files)
        self.root = History()
        self.parser = BodyParser(self.root)
        self._recorded = recorded
        self._threads = Threads(settings.history)
        self._times_asked: MutableMapping[bytes, int] = newest(settings.history)
        self._refusals: MutableMapping[bytes, _Refusal] = FIFOCache(_MOST_REFUSALS_KEPT)

    def open(self, operation: Operation, request: Request | None = None) -> Call:
        """Takes the `request` where it has been read already."""
        request = request or self._read(operation)
        request = request.sent_to(operation.platform.cloud)
        sent = operation.sent
        secrets = self.settings.secrets
        secrets.note(sent.headers, sent.query, request.fields)
        record = Record(
            number=self.journal.next_number(),
            method=sent.method,
            path=operation.path,
            request=request,
            secrets=secrets,
            platform=operation.platform.name,
            cloud_model=operation.model_id,
            sent=self._wire_form(operation),
            arrived_at=time.time() if self.settings.real_time else 0,
        )
        entry = self.journal.open(record, self.clock.elapsed())
        review = Review(request, self.reviewer.ledger)
        request_id = self._request_id(operation, request)
        return Call(operation, entry, request_id, self.clock.now(), review)

    def _read(self, operation: Operation) -> Request:
        body = operation.json or {}
        if operation.model_id in self.settings.models:  # the user has described it under the cloud's name
            body = {**body, "model": operation.model_id}
        thread = None
        if "thread" in body:
            thread = self._threads.find(body, self.clock.now())
        start = self.root
        if thread:
            start = thread.history
        return Request(
            body,
            operation.headers,
            self.settings.models,
            start.extend(as_list(body.get("messages"))),
            thread=thread,
            counting=operation.path == COUNT_TOKENS,
            recorded=self._recorded or operation.recorded,
            batched=bool(operation.within),
        )

    def _wire_form(self, operation: Operation) -> Sent | None:
        """Only the inspector and the log need it, and neither shows an intercepted request."""
        is_intercepted = operation.sent.base_url and not self.settings.real_time
        if is_intercepted or operation.within:
            return None
        # The body is kept only where the `Request` cannot give it back.
        differs = operation.json is None or operation.sent.path != operation.path
        return Sent.of(operation.sent, keep_body=differs)

    def _request_id(self, operation: Operation, request: Request) -> str:
        """It follows from what was asked, not from the order of arrival, so threads get the same bytes on each run."""
        asked = ascii((self.settings.seed, operation.sent.method, operation.target, request.small_fields())).encode()
        key = digest(request.history.digest, request.system.digest, request.tools.digest, asked)
        count = self._times_asked.get(key, 0) + 1
        self._times_asked[key] = count
        return make_id("req_011C", b"%b%d" % (key, count))

    def lighten(self, kept: Scale) -> None:
        """Forgets whatever is not for one of the `kept` requests."""
        self.reviewer.ledger.keep_only(kept)
        self.reviewer.checkpoints.keep_only(kept)
        self._threads.keep_only(kept)

    def why_unreadable(self, call: Call) -> Hit | None:
        """Why there is no conversation to check or to answer."""
        if isinstance(call.operation.body, Hit):
            return call.operation.body
        if "thread" in call.request.fields:
            return check_found(call.request)
        return None

    def check(self, call: Call) -> Call:
        objections = call.operation.platform.objections(call.operation, call.request)
        review = self.reviewer.review(call.request, call.entry.record.number, objections)
        if review.answers and self.policy.mode != "off":
            self.journal.echoes += 1
        return call._replace(review=review)

    def commit(self, call: Call, answer: Answer, *, is_live: bool = False) -> list[GivenReply]:
        """`is_live`: it has just come from the API, or from whatever a watch is looking at."""
        self.journal.amend(call.entry, response=answer.response)
        request = call.request
        message = answer.response or {}
        content = message.get("content")
        is_reply = call.operation.path == MESSAGES and answer.result.status == 200
        if not is_reply or not isinstance(content, list):
            return []
        if "thread" in request.fields:
            self._threads.store(request, message, self.clock.now())
        self.reviewer.checkpoints.note_reply(content)

        seen = call.operation.platform.as_seen(content)
        seals = answer.seals
        if seals is None:
            seals = _seals_of_the_api(call.review, seen)
        stop_reason = as_str(message.get("stop_reason")) or None
        given = self.reviewer.ledger.remember(request, seen, seals, stop_reason, is_live=is_live)
        if answer.result.events and any("input" in block for block in content):
            for form in given:
                form.broken_calls = broken_calls(answer.result.events)
        return given

    def close(self, call: Call, handled: Handled) -> Response:
        result = handled.result
        self.journal.amend(call.entry, result=result)
        response = call.operation.platform.encode(call.operation, result, call.request_id, call.arrived_at)
        if result.events is None and response.whole is not None:
            call.entry.progress = _WHOLE
        else:  # a user can stop it, and keep the part that had arrived
            response.on_progress = partial(_note_progress, call.entry, handled.given, result.delivery.share)
            response.on_progress(Progress())
        return response

    def learn(self, call: Call, exchange: Exchange, *, delivered: bool = True) -> None:
        """Ends a call with someone else's answer, which the client may not have read whole."""
        answer = Answer.recorded(exchange, stream=exchange.events is not None)
        given = self.commit(call, answer, is_live=True)
        for form in given:
            form.undelivered = not delivered
        if delivered and not exchange.dropped:
            call.entry.progress = _WHOLE
        else:  # how long the whole would have been is not known
            call.entry.progress = Progress(closed=not delivered)
        self.journal.amend(call.entry, result=answer.result)

    def note(self, call: Call, hits: Sequence[Hit]) -> None:
        """Records the findings of a call that is answered all the same."""
        if hits and not self._earlier_refusal(call):
            self.journal.add(call.entry, self._findings(call, hits))

    def note_predicted(self, call: Call, hits: Sequence[Hit]) -> None:
        """The same where the upstream's answer stands. A rejection is then a notice. A changed echo still counts."""
        if not hits or self._earlier_refusal(call):
            return
        for found in hits:
            [finding] = self._findings(call, [found])
            if finding.verdict == "rejected":
                finding = replace(finding, verdict="notice")
            self.journal.add(call.entry, [finding])

    def refuse(self, call: Call, hits: Sequence[Hit]) -> Result:
        if earlier := self._earlier_refusal(call):
            return _refusal_result(call, earlier)
        hits = sorted(hits, key=lambda found: not self.policy.refuses(found))
        first, *rest = self._findings(call, hits)

        # A request that cannot be answered at all is refused even where its rule is off.
        is_off = self.policy.mode == "off" and first.verdict == "rejected"
        is_waived = self.policy.waives(hits[0]) or is_off
        is_recovered = is_recovered_from(first.rule, call.operation.headers)
        if first.rule == "thread-not-found" and self._threads.forgot(call.request.fields, call.arrived_at):
            is_recovered = True  # no fault of the caller, whom the error tells how to go on
        if is_waived or is_recovered:
            self.journal.add(call.entry, rest)
        else:
            self.journal.add(call.entry, [first, *rest])
        if not is_recovered:
            self.journal.refused_any = True

        message = _refusal_message(first, rest)
        refusal = _Refusal(first.rule, message, first.details, is_final=first.verdict == "altered")
        if question := _kept_by_every_retry(call.request):
            self._refusals[question] = refusal
        return _refusal_result(call, refusal)

    def repeated_refusal(self, call: Call) -> Result | None:
        """For the retry of a request whose refusal was final."""
        earlier = self._earlier_refusal(call)
        if earlier and earlier.is_final:
            return _refusal_result(call, earlier)
        return None

    def _findings(self, call: Call, hits: Sequence[Hit]) -> list[Finding]:
        """Puts hits into the words of the platform that the call came to."""
        operation = call.operation
        record = call.entry.record
        origin = None
        if operation.sent.locate:
            origin = operation.sent.locate()
        explained = [self.policy.explained(found) for found in hits]
        vocabulary = operation.platform.vocabulary(operation)
        findings = to_findings(explained, record.number, origin, vocabulary)
        if not operation.within:
            return findings

        in_the_batch = []
        for finding in findings:
            path = f"{operation.within}.{finding.path}".rstrip(".")
            in_the_batch.append(replace(finding, path=path, part=record.part))
        return in_the_batch

    def _earlier_refusal(self, call: Call) -> _Refusal | None:
        """Some clients answer a refusal by sending the request again with less in it. Only the first cause is told."""
        if not self._refusals:
            return None
        return self._refusals.get(_kept_by_every_retry(call.request))


def _seals_of_the_api(review: Review, content: list[Json]) -> dict[str, Seal]:
    """The API's own signatures are bound to their request as ours would be."""
    tokens = [token_of(block) for block in content]
    source = digest(to_bytes("".join(tokens)))
    seals = {}
    for index, seal in review.seal(content, source).items():
        if tokens[index]:
            seals[tokens[index]] = seal
    return seals


def _note_progress(entry: Entry, given: Sequence[GivenReply], share: float, progress: Progress) -> None:
    """`share` is how much of the reply the response holds."""
    entry.progress = progress._replace(delivered=progress.delivered * share)
    is_a_stream = entry.record.request.stream
    for form in given:
        form.undelivered = not progress.ended
        form.may_be_unread = progress.buffered and is_a_stream


def _refusal_message(first: Finding, rest: Sequence[Finding]) -> str:
    if first.verdict == "rejected":
        return first.summary
    lines = [as_our_error(first)]
    told = {first.rule}
    for other in rest:
        if other.verdict == first.verdict == "altered" and other.rule not in told:
            told.add(other.rule)
            lines.append(f"Also: {other.summary} [{other.rule}]")
    return "\n".join(lines)


def _refusal_result(call: Call, refusal: _Refusal) -> Result:
    status = RULES[refusal.rule].status
    result = error_result(status, refusal.message, call.request_id, details=refusal.details)
    headers = {"x-should-retry": "false", "x-mockclaude-rule": refusal.rule}
    return result._replace(headers=headers, rule=refusal.rule)


def _kept_by_every_retry(request: Request) -> bytes:
    """Empty for a client that takes a refusal as final."""
    client = client_of(request.headers, request.system.blocks)
    if client is None or not client.retries_refusals or request.counting:
        return b""
    session = request.headers.get(client.session_header)
    if not session:
        return b""
    said = []
    for link in request.history.links():
        if link.message.role == "user":
            for block in own_parts(link.message.blocks):
                said.append(as_str(block.get("tool_use_id") or block.get("text")).strip())
    return digest(stable_bytes([session, sub_agent_id(request.headers), list(filter(None, said))]))
