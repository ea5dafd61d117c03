"""Message batches. Each entry goes through the double as a request of its own.

An entry is checked when its batch is created, and answered when the batch ends, so a canceled one uses up no reply.
In between, the replies that were queued for it are kept from other requests.
"""

import re
from collections import deque
from collections.abc import Callable
from urllib.parse import parse_qsl

from ...api import listings
from ...api.http import BATCHES, HttpRequest
from ...api.results import Result, error_result
from ...api.signatures import make_id
from ...api.values import Json, as_dict, to_bytes
from ...checks.rules.batches import check_batch
from ..batch_entries import BATCH_PATHS, FollowedBatches, id_and_action, open_entries
from ..responder import Forwarding, Outcome, Responder
from ..state import Call, Handled, State
from .batch import LIFETIME, Batch, Plan, entry_result
from .route import Route

_RESULTS_URL = re.compile(rb'("results_url": ?")[^"]*?(?=/v1/messages/batches/)')


def _own_url(sent: HttpRequest) -> str:
    """Where the client reaches us. The SDK fetches `results_url` as it stands, so that must never be the live API's."""
    headers = sent.headers
    return sent.base_url or f"http://{headers.get('host', '')}{headers.get('x-forwarded-prefix', '')}"


def _due(batch: Batch) -> list[tuple[str, Call]]:
    """The entries that are to get a reply."""
    plan = batch.plan
    return [(id, inner) for id, inner in batch.waiting.items() if id not in plan.expired and id not in plan.canceled]


class BatchesRoute(Route):
    paths = BATCH_PATHS

    def __init__(self, state: State, responder: Responder) -> None:
        super().__init__(state, responder)
        self.plans: deque[Plan] = deque()
        self._batches: dict[str, Batch] = {}
        self._reservations: dict[str, Callable[[], None]] = {}  # each gives a batch's replies back
        self._followed = FollowedBatches(state)
        self._last_state: dict[str, Result] = {}  # of each of those

    def handle(self, call: Call) -> Outcome:
        if no_key := self.missing_key(call):
            return Handled(self.state.refuse(call, [no_key]))
        id, _ = id_and_action(call)
        outcome = Handled(self.own_answer(call)) if id in self._batches else super().handle(call)
        if isinstance(outcome, Forwarding):
            return outcome
        result = outcome.result
        if call.entry.record.source:  # a cassette answered
            self.follow(call, result)
        return Handled(result._replace(body=self._with_own_urls(call, result.body)))

    def rewriter(self, call: Call) -> Callable[[bytes], bytes]:
        base_url = to_bytes(_own_url(call.operation.sent))
        return lambda body: _RESULTS_URL.sub(lambda match: match[1] + base_url, body)

    def _with_own_urls(self, call: Call, body: object) -> object:
        if isinstance(body, dict) and isinstance(body.get("data"), list):
            return {**body, "data": [self._with_own_urls(call, each) for each in body["data"]]}
        if isinstance(body, dict) and body.get("results_url"):
            return {**body, "results_url": f"{_own_url(call.operation.sent)}{BATCHES}/{body.get('id')}/results"}
        return body

    def own_answer(self, call: Call) -> Result:
        (id, action), method = id_and_action(call), call.operation.sent.method
        if not id:
            return (
                self._create(call)
                if method == "POST"
                else self._list(call)
                if method == "GET"
                else super().own_answer(call)
            )
        if (method, action) == ("GET", "") and id in self._last_state:  # one more poll than was recorded
            return self._last_state[id]
        handlers = {("GET", ""): self._poll, ("GET", "/results"): self._results}
        handlers |= {("POST", "/cancel"): self._cancel, ("DELETE", ""): self._delete}
        if (method, action) not in handlers or (id not in self._batches and id in self._followed):
            return super().own_answer(call)
        if id not in self._batches:
            return error_result(404, f"No message batch has the id {id[:100]}.", call.request_id)
        self._expire(self._batches[id])
        return handlers[method, action](call, self._batches[id])

    def _create(self, call: Call) -> Result:
        state = self.state
        if fault := state.why_unreadable(call) or check_batch(call.operation.json or {}):
            return state.refuse(call, [fault])
        id, plan = make_id("msgbatch_01", to_bytes(call.request_id)), self.plans.popleft() if self.plans else Plan()
        batch = self._batches[id] = Batch(id, call.arrived_at, plan, {})
        for custom_id, inner in open_entries(state, call, id, recorded=False):
            batch.results[custom_id] = None
            obstacle = state.why_unreadable(inner)
            inner = inner if obstacle else state.check(inner)
            if obstacle or any(map(state.policy.refuses, inner.review.hits)):
                self._close(batch, custom_id, inner, state.refuse(inner, [obstacle] if obstacle else inner.review.hits))
            else:
                state.note(inner, inner.review.hits)
                batch.waiting[custom_id] = inner._replace(review=inner.review._replace(hits=()))
        if len(self._batches) > (state.settings.history or len(self._batches)):
            self._release(self._batches.pop(next(iter(self._batches))))
        self._reserve(batch)
        return self._described(call, batch)

    def _reserve(self, batch: Batch) -> None:
        self._reservations[batch.id] = self.responder.script.reserve(inner for _, inner in _due(batch))

    def _release(self, batch: Batch) -> None:
        if give_back := self._reservations.pop(batch.id, None):
            give_back()

    def _close(self, batch: Batch, custom_id: str, inner: Call, result: Result) -> None:
        batch.results[custom_id] = entry = entry_result(result, inner.request_id)
        self.state.journal.amend(inner.entry, response=entry.get("message"), result=result)

    def _run(self, batch: Batch, *, only_if_scripted: bool = False) -> None:
        self._release(batch)
        for custom_id, inner in _due(batch):
            outcome = self.responder.answer(inner, live=False)
            if outcome is None and not only_if_scripted:
                outcome = self.responder.refuse_unanswered(inner)
            if isinstance(outcome, Handled):
                self._close(batch, custom_id, batch.waiting.pop(custom_id), outcome.result)

    def _end(self, batch: Batch, fate: str | None = None) -> None:
        """Entries that are still waiting meet the `fate`, or else get their replies."""
        self._release(batch)
        if fate is None:
            self._run(batch)
        for custom_id, inner in batch.waiting.items():
            kind = fate or ("expired" if custom_id in batch.plan.expired else "canceled")
            batch.results[custom_id] = {"type": kind}
            self.state.journal.amend(inner.entry, source=f"none: it was {kind}")
        batch.waiting.clear()
        batch.end(self.state.clock.now())

    def _expire(self, batch: Batch) -> None:
        if batch.ended_at is None and self.state.clock.now() >= batch.created_at + LIFETIME:
            self._end(batch, "canceled" if batch.cancel_initiated_at else "expired")

    def conclude(self) -> None:
        """A test may create a batch and never look at it again. The replies that it scripted then count as used."""
        for batch in self._batches.values():
            if not batch.cancel_initiated_at:
                self._run(batch, only_if_scripted=True)

    def _described(self, call: Call, batch: Batch) -> Result:
        return Result(200, batch.describe(call.arrived_at, f"{BATCHES}/{batch.id}/results"))

    def _poll(self, call: Call, batch: Batch) -> Result:
        batch.polls += 1
        if batch.ended_at is None and (batch.cancel_initiated_at or batch.polls > batch.plan.polls):
            self._end(batch, "canceled" if batch.cancel_initiated_at else None)
        return self._described(call, batch)

    def _list(self, call: Call) -> Result:
        def describe(id: str) -> Json:
            batch = self._batches[id]
            self._expire(batch)
            batch.listings += 1  # an app may poll by listing, so every listing but the first counts as one
            return as_dict((self._poll if batch.listings > 1 else self._described)(call, batch).body)

        query = dict(parse_qsl(call.operation.sent.query))
        try:
            return Result(200, listings.page(list(reversed(self._batches)), query, describe, "batch"))
        except ValueError as error:
            return error_result(400, str(error), call.request_id)

    def _cancel(self, call: Call, batch: Batch) -> Result:
        if batch.ended_at is not None:
            return error_result(400, f"Message Batch {batch.id} has ended, so it cannot be canceled.", call.request_id)
        batch.cancel_initiated_at = batch.cancel_initiated_at or call.arrived_at
        self._release(batch)
        return self._described(call, batch)

    def _delete(self, call: Call, batch: Batch) -> Result:
        if batch.ended_at is None:
            return error_result(400, f"Message Batch {batch.id} cannot be deleted until it has ended.", call.request_id)
        del self._batches[batch.id]
        # Recordings have `id`, and the SDK's type has `message_batch_id`.
        return Result(200, {"id": batch.id, "message_batch_id": batch.id, "type": "message_batch_deleted"})

    def _results(self, call: Call, batch: Batch) -> Result:
        if batch.ended_at is None or batch.is_archived(call.arrived_at):
            return error_result(404, f"Message Batch {batch.id} has no available results.", call.request_id)
        return Result(200, batch.lines(), None, {"content-type": "application/x-jsonl"})

    def follow(self, call: Call, result: Result) -> None:
        self._followed.follow(call, result, predicted=self.responder.upstream is not None)
        (id, action), method = id_and_action(call), call.operation.sent.method
        if result.status == 200 and id and not action:
            self._last_state |= {id: result} if method == "GET" else {}
            if method == "DELETE":
                self._last_state.pop(id, None)
