"""The one way from an operation to its result.

Theory of operation
-------------------
    adapter -> platform.decode -> route -> open -> check -> answer -> close -> platform.encode -> adapter

A platform turns HTTP into an `Operation`, in the Messages API's own words, and a route decides which steps it takes:

    open     reads the body into a `Request`, with any thread rebuilt, and starts its record in the journal
    check    gives the call a `Review`: the rules that it breaks, and the reply that it answers
    answer   refuses it, or takes the offer of the first source that has one and commits the reply to the ledger
    close    records the `Result`, which has no wire format yet

An offer uses nothing up until it is taken, so a refused request leaves every script where it was. The upstream is a
source too. Its outcome is a `Forward`, which the adapter performs, and its answer comes back through `learn`.

Traffic that someone else answers takes the same steps with nothing refused: `observe`, then `learn`.

Every step runs inside `locked`, and none waits: delays and faults are data in the result, for the adapter to act out.
"""

import time
from collections.abc import Callable, MutableMapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import filterfalse
from pathlib import Path
from threading import RLock
from traceback import extract_tb

from ..api.blocks import token_of
from ..api.endpoints import COUNT_TOKENS, MESSAGES
from ..api.ids import make_id
from ..api.result import Result, error_result
from ..api.stream import broken_calls
from ..cassette.exchange import Exchange
from ..cassette.misses import ending_of
from ..cassette.playback import as_result
from ..checks.echo.ledger import Issued
from ..checks.findings import Finding
from ..checks.review import Review, Reviewer, to_findings
from ..checks.rule import Hit, hit
from ..checks.rules.threads import check_found, is_recovered_from
from ..checks.table import RULES
from ..common.bounded import newest
from ..common.http import Forward, Response
from ..common.values import as_dict, as_list, as_str, digest, to_bytes
from ..conversation.files import Files
from ..conversation.history import History
from ..conversation.parsing import BodyParser
from ..conversation.request import Request
from ..conversation.threads import Threads
from ..journal.journal import Journal
from ..journal.records import Record, Sent
from ..platforms.platform import Operation
from .clock import Clock
from .interfaces import Answer, Call, Offer, Outcome, Source
from .refusals import Refusal, Refusals
from .settings import Settings

OBSERVED = object()  # the cursor of a reply that someone else gave


class Pipeline:
    def __init__(self, settings: Settings, *, recorded: bool = False) -> None:
        """`recorded`: the real API answers this traffic, or did."""
        self.settings, self.policy, self._recorded = settings, settings.policy, recorded
        self.journal = Journal(settings.policy, settings.history)
        self._lock = RLock()
        self.reset()

    def reset(self) -> None:
        settings = self.settings
        self.journal.clear()
        self.root = History()
        self.parser = BodyParser(self.root)
        self.clock, self._threads = Clock(settings.real_time), Threads(settings.history)
        self.reviewer = Reviewer(settings.policy, settings.strict_models, settings.history, Files(self.clock.now))
        self._occurrences: MutableMapping[bytes, int] = newest(settings.history)
        self._refusals = Refusals()
        self._in_transit: Sequence[Issued] = ()  # the streamed reply that `answer` committed, until `close`

    def locked(self) -> AbstractContextManager[None]:
        """For whatever reads or changes the state, or puts any of it into words."""
        return self.settings.secrets.in_force(self._lock)

    def open(self, operation: Operation, request: Request | None = None) -> Call:
        """Takes the `request` where it has been read already."""
        request, method = request or self._prepare(operation), operation.sent.method
        self.settings.secrets.note(operation.sent.headers, operation.sent.query, request.fields)
        record = Record(
            self.journal.next_number(), method, operation.path, request, self.settings.secrets, operation.platform.name
        )
        entry = self.journal.open(self._as_sent(record, operation))
        # The id follows from what was asked, not from the order of arrival, so threads get the same bytes each run.
        small = {name: value for name, value in request.fields.items() if name not in ("system", "tools")}
        asked = ascii((self.settings.seed, method, operation.target, small)).encode()
        key = digest(request.history.digest, request.system.digest, request.tools.digest, asked)
        self._occurrences[key] = count = self._occurrences.get(key, 0) + 1
        request_id = make_id("req_011C", b"%b%d" % (key, count))
        return Call(operation, entry, request_id, self.clock.now(), Review(request, self.reviewer.ledger))

    def _as_sent(self, record: Record, operation: Operation) -> Record:
        """What only the inspector and the log need. A body is kept where the `Request` cannot give it back."""
        if not self.settings.real_time and operation.sent.base_url:  # nothing shows an intercepted request
            return record
        differs = operation.json is None or operation.sent.path != operation.path
        sent = None if operation.within else Sent.of(operation.sent, keep_body=differs)
        return record._replace(sent=sent, arrived_at=time.time() if self.settings.real_time else 0)

    def _prepare(self, operation: Operation) -> Request:
        body, counting = operation.json or {}, operation.path == COUNT_TOKENS
        if operation.model_id in self.settings.models:  # the user has described it under the cloud's name
            body = {**body, "model": operation.model_id}
        thread = self._threads.find(body, self.clock.now()) if "thread" in body else None
        history = (thread.history if thread else self.root).extend(as_list(body.get("messages")))
        headers, models = operation.headers, self.settings.models
        recorded, batched = self._recorded or operation.recorded, bool(operation.within)
        return Request(
            body, headers, models, history, thread=thread, counting=counting, recorded=recorded, batched=batched
        )

    def unreadable(self, call: Call) -> Hit | None:
        """Why there is no conversation to check or to answer."""
        return call.operation.body if isinstance(call.operation.body, Hit) else check_found(call.review.request)

    def check(self, call: Call) -> Call:
        request, operation = call.review.request, call.operation
        objections = operation.platform.objections(operation, request)
        review = self.reviewer.review(request, call.entry.record.number, objections)
        return Call(operation, call.entry, call.request_id, call.arrived_at, review)

    def answer(self, call: Call, sources: Sequence[Source], own: Callable[[Call], Result] | None = None) -> Outcome:
        """`own` is the route's answer, for when no source has one."""
        hits, refuses = call.review.hits, self.policy.refuses
        if (first := self._refusals.retried_by(call.review.request)) and first.is_final:
            return _refusal(call, first)
        if any(map(refuses, hits)) and all(any(map(refuses, source.standing(call))) for source in sources):
            return self.refuse(call, hits)
        try:
            found = _first_offer(call, sources)
        except Exception as error:  # the user's own code; raising here would reach them as a connection error
            frame = extract_tb(error.__traceback__)[-1]
            text = f"choosing or computing the reply raised {error!r} at {Path(frame.filename).name}:{frame.lineno}"
            return self.refuse(call, [hit("reply-failed", text=text), *hits])
        if found is None:
            if own is None:
                return self.refuse(call, [_no_reply(call, sources), *hits])
            self.note(call, hits)
            return own(call)
        source, offer = found
        hits = [*source.standing(call), *filterfalse(self.policy.waives, offer.hits)]
        if any(map(refuses, hits)):
            return self.refuse(call, hits)
        self.note(call, hits)
        self.journal.amend(call.entry, source=offer.name)
        answer = offer.take()
        if isinstance(answer, Forward):
            return answer
        self.note(call, list(filterfalse(self.policy.waives, answer.notices)))
        forms = self._commit(call, answer)
        self._in_transit = forms if answer.result.events is not None else ()
        return answer.result

    def _commit(self, call: Call, answer: Answer) -> list[Issued]:
        self.journal.amend(call.entry, response=answer.response)
        request, message, seals = call.review.request, answer.response or {}, answer.seals
        content = message.get("content")
        if call.operation.path != MESSAGES or answer.result.status != 200 or not isinstance(content, list):
            return []
        seen = call.operation.platform.as_seen(content)
        if seals is None:  # the API's own signatures are bound to this request as ours would be
            tokens = list(map(token_of, seen))
            by_index = call.review.seal(seen, digest(to_bytes("".join(tokens))))
            seals = {tokens[index]: seal for index, seal in by_index.items() if tokens[index]}
        self._threads.store(request, message, self.clock.now())
        self.reviewer.checkpoints.note_reply(content)
        stop_reason = as_str(message.get("stop_reason")) or None
        forms = self.reviewer.ledger.remember(request, seen, seals, stop_reason, answer.cursor)
        if answer.result.events and any("input" in block for block in content):
            for issued in forms:
                issued.broken_calls = broken_calls(answer.result.events)
        return forms

    def close(self, call: Call, result: Result) -> Response:
        self.journal.amend(call.entry, result=result)
        response = call.operation.platform.encode(call.operation, result, call.request_id, call.arrived_at)
        forms, self._in_transit = self._in_transit, ()

        def mark(undelivered: bool = False) -> None:
            for issued in forms:
                issued.undelivered = undelivered

        if forms:  # a user can stop a stream and keep the part that had arrived
            mark(undelivered=True)
            response.on_last_chunk = mark
        return response

    def observe(self, call: Call) -> Call:
        """Checks a call that someone else answers."""
        call = call if self.unreadable(call) else self.check(call)
        self.note(call, call.review.hits)
        return call

    def learn(self, call: Call, exchange: Exchange, *, delivered: bool = True) -> None:
        """Commits and closes a call with someone else's answer, which the client may not have read whole."""
        answer = recorded_answer(exchange, exchange.events is not None)
        for issued in self._commit(call, answer._replace(cursor=OBSERVED)):
            issued.undelivered = not delivered
        self.journal.amend(call.entry, result=answer.result)

    def note(self, call: Call, hits: Sequence[Hit], *, predicted: bool = False) -> None:
        """Where the upstream's answer stands, a rejection is only `predicted`. A changed echo still counts."""
        if not hits or self._refusals.retried_by(call.review.request):
            return
        for group in [[each] for each in hits] if predicted else [hits]:
            findings = _findings(call, group)
            if predicted and findings[0].verdict == "rejected":
                findings = [replace(findings[0], verdict="notice")]
            self.journal.add(call.entry, findings)

    def refuse(self, call: Call, hits: Sequence[Hit]) -> Result:
        if earlier := self._refusals.retried_by(call.review.request):
            return _refusal(call, earlier)
        hits = sorted(hits, key=lambda found: not self.policy.refuses(found))
        first, *rest = _findings(call, hits)
        # A request that cannot be answered at all is refused even where its rule is off.
        waived = self.policy.waives(hits[0]) or (self.policy.mode == "off" and first.verdict == "rejected")
        recovered = is_recovered_from(first.rule, call.operation.headers)
        self.journal.add(call.entry, rest if waived or recovered else [first, *rest])
        self.journal.refused_any |= not recovered
        message = first.summary if first.verdict == "rejected" else f"mockclaude: {first.message} [{first.rule}]"
        others = {each.rule: each for each in reversed(rest) if each.verdict == first.verdict == "altered"}
        message += "".join(
            f"\nAlso: {each.summary} [{id}]" for id, each in reversed(others.items()) if id != first.rule
        )
        refusal = Refusal(first.rule, message, first.details, is_final=first.verdict == "altered")
        self._refusals.add(call.review.request, refusal)
        return _refusal(call, refusal)


def _first_offer(call: Call, sources: Sequence[Source]) -> tuple[Source, Offer] | None:
    for source in sources:
        if offer := source.offer(call):
            return source, offer
    return None


def _refusal(call: Call, refusal: Refusal) -> Result:
    result = error_result(RULES[refusal.rule].status, refusal.message, call.request_id, details=refusal.details)
    return result._replace(headers={"x-should-retry": "false", "x-mockclaude-rule": refusal.rule})


def _findings(call: Call, hits: Sequence[Hit]) -> list[Finding]:
    operation = call.operation
    findings = to_findings(hits, call.entry.record.number, operation.sent.locate)
    if within := operation.within:
        findings = [
            replace(each, path=f"{within}.{each.path}".rstrip("."), part=call.entry.record.part) for each in findings
        ]
    return [operation.platform.reword(finding, operation) for finding in findings]


def recorded_answer(exchange: Exchange, stream: bool) -> Answer:
    error = as_dict(exchange.response) if exchange.status != 200 or exchange.route != MESSAGES else None
    return Answer(as_result(exchange, stream), exchange.message or error or None)


def _no_reply(call: Call, sources: Sequence[Source]) -> Hit:
    request = call.review.request
    ending = ending_of(request)
    reasons = list(filter(None, (source.explain_miss(call) for source in sources))) or ["No reply was queued."]
    if request.headers.get("x-stainless-retry-count", "0") != "0":
        reasons.append(
            "This is the SDK's retry of a call that failed. Queue a reply for it too, or pass max_retries=0."
        )
    return hit("no-reply", text="\n".join([f"there is no reply for this request, which ends with {ending}", *reasons]))
