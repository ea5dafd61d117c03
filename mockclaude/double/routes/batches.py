"""Message batches. Each entry goes through the double as a request of its own.

An entry is checked when its batch is created, and answered when the batch ends, so a canceled one uses up no reply.
In between, the replies that were queued for it are kept from other requests.
"""

import re
from collections import deque
from collections.abc import Callable, Iterator
from urllib.parse import parse_qsl

from ...api.catalog import listings
from ...api.conversation.weight import Scale, weight_of
from ...api.http import BATCHES, HttpRequest
from ...api.results import Result, error_result
from ...api.signatures import make_id
from ...api.values import Json, as_dict, to_bytes
from ...checks.rules.files_and_batches import check_batch
from ..batch_entries import BATCH_PATHS, FollowedBatches, id_and_action, open_entries
from ..responder import Forwarding, Outcome, Responder
from ..state import Call, Handled, State
from .batch import LIFETIME, Batch, Plan, entry_result
from .packing import Packer, pack_result, repack, unpack
from .route import Route

_RESULTS_URL = re.compile(rb'("results_url": ?")[^"]*?(?=/v1/messages/batches/)')


def _own_url(sent: HttpRequest) -> str:
    """Where the client reaches us. The SDK fetches `results_url` as it stands, so that must never be the live API's."""
    if sent.base_url:
        return sent.base_url
    host = sent.headers.get("host", "")
    prefix = sent.headers.get("x-forwarded-prefix", "")
    return f"http://{host}{prefix}"


def _with_own_urls(call: Call, body: object) -> object:
    """For a batch, or a page of them."""
    if not isinstance(body, dict):
        return body
    if isinstance(body.get("data"), list):
        return {**body, "data": [_with_own_urls(call, batch) for batch in body["data"]]}
    if body.get("results_url"):
        base_url = _own_url(call.operation.sent)
        return {**body, "results_url": f"{base_url}{BATCHES}/{body.get('id')}/results"}
    return body


class BatchesRoute(Route):
    """The Message Batches API. It runs batches of its own, and follows those that a cassette or the upstream runs."""

    paths = BATCH_PATHS

    def __init__(self, state: State, responder: Responder) -> None:
        super().__init__(state, responder)
        self.plans: deque[Plan] = deque()
        self._batches: dict[str, Batch] = {}
        self._reservations: dict[str, Callable[[], None]] = {}  # each gives a batch's replies back
        self._followed = FollowedBatches(state)
        self._last_polls: dict[str, Result] = {}  # of the batches that are followed

    def handle(self, call: Call) -> Outcome:
        if no_key := self.missing_key(call):
            return Handled(self.state.refuse(call, [no_key]))
        outcome = self._outcome(call)
        if isinstance(outcome, Forwarding):
            return outcome
        result = outcome.result
        if call.entry.record.source:  # a cassette answered
            self.follow(call, result)
        body = _with_own_urls(call, result.body)
        return Handled(result._replace(body=body))

    def _outcome(self, call: Call) -> Outcome:
        id, _ = id_and_action(call)
        if id in self._batches:  # no other source can know it
            return Handled(self.own_answer(call))
        return super().handle(call)

    def rewriter(self, call: Call) -> Callable[[bytes], bytes]:
        base_url = to_bytes(_own_url(call.operation.sent))
        return lambda body: _RESULTS_URL.sub(lambda match: match[1] + base_url, body)

    def follow(self, call: Call, result: Result) -> None:
        self._followed.follow(call, result, predicted=self.responder.upstream is not None)
        id, action = id_and_action(call)
        if result.status != 200 or not id or action:
            return
        method = call.operation.sent.method
        if method == "GET":
            self._last_polls[id] = result
        elif method == "DELETE":
            self._last_polls.pop(id, None)

    def conclude(self) -> None:
        """A test may create a batch and never look at it again. The replies that it scripted then count as used."""
        for batch in self._batches.values():
            if not batch.cancel_initiated_at:
                self._run(batch, only_if_scripted=True)

    def lighten(self, kept: Scale) -> None:
        """A batch goes only once its results were read, and no request that is kept has asked for it."""
        self._followed.keep_only(kept)
        paths = {record.path for record in self.state.journal.records()}
        asked_for = {match[1] for match in map(BATCH_PATHS.fullmatch, paths) if match}
        for batch in list(self._batches.values()):
            if batch.was_read and batch.id not in asked_for:
                del self._batches[batch.id]
                continue
            kept.total += weight_of(batch.results)
            for call in batch.waiting.values():
                kept.add(unpack(call).request)

    def own_answer(self, call: Call) -> Result:
        id, action = id_and_action(call)
        method = call.operation.sent.method
        if not id:
            if method == "POST":
                return self._create(call)
            if method == "GET":
                return self._list(call)
            return super().own_answer(call)
        if method == "GET" and not action and id in self._last_polls:  # one more poll than was recorded
            return self._last_polls[id]

        handlers = {
            ("GET", ""): self._poll,
            ("GET", "/results"): self._results,
            ("POST", "/cancel"): self._cancel,
            ("DELETE", ""): self._delete,
        }
        handler = handlers.get((method, action))
        batch = self._batches.get(id)
        if handler is None or (batch is None and id in self._followed):
            return super().own_answer(call)
        if batch is None:
            return error_result(404, f"No message batch has the id {id[:100]}.", call.request_id)
        self._expire(batch)
        return handler(call, batch)

    # The operations

    def _create(self, call: Call) -> Result:
        state = self.state
        obstacle = state.why_unreadable(call) or check_batch(call.operation.json or {})
        if obstacle:
            return state.refuse(call, [obstacle])
        id = make_id("msgbatch_01", to_bytes(call.request_id))
        plan = self.plans.popleft() if self.plans else Plan()
        batch = Batch(id, call.arrived_at, plan, {})
        self._batches[id] = batch
        packer = Packer(state, call)
        for custom_id, entry_call in open_entries(state, call, id, recorded=False):
            self._admit(batch, custom_id, entry_call, packer)

        most_kept = state.settings.history
        if most_kept and len(self._batches) > most_kept:
            oldest_id = next(iter(self._batches))
            self._release(self._batches.pop(oldest_id))
        self._reserve(batch)
        return self._described(call, batch)

    def _poll(self, call: Call, batch: Batch) -> Result:
        batch.polls += 1
        if batch.ended_at is None:
            if batch.cancel_initiated_at:
                self._end(batch, "canceled")
            elif batch.polls > batch.plan.polls:
                self._end(batch)
        return self._described(call, batch)

    def _list(self, call: Call) -> Result:
        def describe(id: str) -> Json:
            batch = self._batches[id]
            self._expire(batch)
            batch.listings += 1
            if batch.listings > 1:  # an app may poll by listing
                return as_dict(self._poll(call, batch).body)
            return as_dict(self._described(call, batch).body)

        query = dict(parse_qsl(call.operation.sent.query))
        newest_first = list(reversed(self._batches))
        try:
            return Result(200, listings.page(newest_first, query, describe, "batch"))
        except ValueError as error:
            return error_result(400, str(error), call.request_id)

    def _cancel(self, call: Call, batch: Batch) -> Result:
        if batch.ended_at is not None:
            message = f"Message Batch {batch.id} has ended, so it cannot be canceled."
            return error_result(400, message, call.request_id)
        if not batch.cancel_initiated_at:
            batch.cancel_initiated_at = call.arrived_at
        self._release(batch)
        return self._described(call, batch)

    def _delete(self, call: Call, batch: Batch) -> Result:
        if batch.ended_at is None:
            message = f"Message Batch {batch.id} cannot be deleted until it has ended."
            return error_result(400, message, call.request_id)
        del self._batches[batch.id]
        # Recordings have `id`, and the SDK's type has `message_batch_id`.
        body = {"id": batch.id, "message_batch_id": batch.id, "type": "message_batch_deleted"}
        return Result(200, body)

    def _results(self, call: Call, batch: Batch) -> Result:
        if batch.ended_at is None or batch.is_archived(call.arrived_at):
            message = f"Message Batch {batch.id} has no available results."
            return error_result(404, message, call.request_id)
        batch.was_read = True
        return Result(200, batch.lines(), None, {"content-type": "application/x-jsonl"})

    def _described(self, call: Call, batch: Batch) -> Result:
        results_path = f"{BATCHES}/{batch.id}/results"
        return Result(200, batch.describe(call.arrived_at, results_path))

    # The life of a batch

    def _admit(self, batch: Batch, custom_id: str, call: Call, packer: Packer) -> None:
        """Checks an entry. One that is refused has its result at once, and any other waits."""
        state = self.state
        batch.results[custom_id] = None
        if obstacle := state.why_unreadable(call):
            self._close(batch, custom_id, call, state.refuse(call, [obstacle]))
            return
        call = state.check(call)
        hits = call.review.hits
        if any(map(state.policy.refuses, hits)):
            self._close(batch, custom_id, call, state.refuse(call, hits))
            return
        state.note(call, hits)
        already_noted = call.review._replace(hits=())
        batch.waiting[custom_id] = packer.pack(call._replace(review=already_noted))

    def _reserve(self, batch: Batch) -> None:
        def calls() -> Iterator[Call]:
            for custom_id in batch.due():
                call = unpack(batch.waiting[custom_id])
                yield call
                repack(call)

        self._reservations[batch.id] = self.responder.script.reserve(calls())

    def _release(self, batch: Batch) -> None:
        if give_back := self._reservations.pop(batch.id, None):
            give_back()

    def _run(self, batch: Batch, *, only_if_scripted: bool = False) -> None:
        self._release(batch)
        for custom_id in batch.due():
            call = unpack(batch.waiting[custom_id])
            outcome = self.responder.answer(call, live=False)
            if outcome is None and not only_if_scripted:
                outcome = self.responder.refuse_unanswered(call)
            if isinstance(outcome, Handled):
                del batch.waiting[custom_id]
                self._close(batch, custom_id, call, outcome.result)
            else:
                repack(call)

    def _close(self, batch: Batch, custom_id: str, call: Call, result: Result) -> None:
        shown = entry_result(result, call.request_id)
        message = shown.get("message")
        if message:  # so that only this copy is kept
            result = result._replace(body=message)
        self.state.journal.amend(call.entry, response=message, result=result)
        batch.results[custom_id] = pack_result(self.state, call, shown)

    def _expire(self, batch: Batch) -> None:
        """Ends the batch if its time is up."""
        if batch.ended_at is not None or self.state.clock.now() < batch.created_at + LIFETIME:
            return
        if batch.cancel_initiated_at:
            self._end(batch, "canceled")
        else:
            self._end(batch, "expired")

    def _end(self, batch: Batch, fate: str | None = None) -> None:
        """Entries that are still waiting meet the `fate`. With none, they get their replies, or what the plan says."""
        self._release(batch)
        if fate is None:
            self._run(batch)
        for custom_id, call in batch.waiting.items():
            if fate:
                kind = fate
            elif custom_id in batch.plan.expired:
                kind = "expired"
            else:
                kind = "canceled"
            batch.results[custom_id] = {"type": kind}
            self.state.journal.amend(call.entry, source=f"none: it was {kind}")
            repack(call)
        batch.waiting.clear()
        batch.end(self.state.clock.now())
