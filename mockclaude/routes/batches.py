"""Message batches. Each entry goes through the pipeline as a request of its own.

An entry is checked when its batch is created, and answered when the batch ends, so a canceled one uses up no reply.
In between, the replies that were queued for it are kept from other requests.
"""

import re
from collections import deque
from collections.abc import Callable
from urllib.parse import parse_qsl

from ..api import paging
from ..api.endpoints import BATCHES
from ..api.ids import make_id
from ..api.result import Result, error_result
from ..checks.rules.batches import check_batch
from ..common.http import Forward, HttpRequest, UpstreamResponse
from ..common.values import Json, as_dict, to_bytes
from ..core.batch_entries import BATCH_PATHS, FollowedBatches, id_and_action, open_entries
from ..core.interfaces import Call, Outcome
from ..core.pipeline import Pipeline
from ..core.sources import Sources
from ..core.sources.scripted import QueueSource
from .batch import LIFETIME, Batch, Plan, entry_result
from .route import Route

_RESULTS_URL = re.compile(rb'("results_url": ?")[^"]*?(?=/v1/messages/batches/)')
_NOT_YET = Result(202)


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

    def __init__(self, pipeline: Pipeline, sources: Sources) -> None:
        super().__init__(pipeline, sources)
        self.plans: deque[Plan] = deque()
        self._batches: dict[str, Batch] = {}
        self._reservations: dict[str, Callable[[], None]] = {}  # each gives a batch's replies back
        self._followed = FollowedBatches(pipeline)
        self._last_state: dict[str, Result] = {}  # of each of those

    def handle(self, call: Call) -> Outcome:
        operation = call.operation
        if (no_key := self.missing_key(call)) is not None:
            return self.pipeline.refuse(call, [no_key])
        id, _ = id_and_action(call)
        outcome = self.own_answer(call) if id in self._batches else super().handle(call)
        base_url = to_bytes(_own_url(operation.sent))
        if isinstance(outcome, Forward):

            def finished(response: UpstreamResponse) -> None:
                outcome.finished(response)
                with self.pipeline.locked():
                    self._follow(call, operation.platform.read(operation, response))

            return outcome._replace(
                finished=finished, rewrite=lambda body: _RESULTS_URL.sub(lambda m: m[1] + base_url, body)
            )
        if call.entry.record.source:
            self._follow(call, outcome)
        return outcome._replace(body=self._with_own_urls(call, outcome.body))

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
        pipeline = self.pipeline
        if fault := pipeline.unreadable(call) or check_batch(call.operation.json or {}):
            return pipeline.refuse(call, [fault])
        id, plan = make_id("msgbatch_01", to_bytes(call.request_id)), self.plans.popleft() if self.plans else Plan()
        batch = self._batches[id] = Batch(id, call.arrived_at, plan, {})
        for custom_id, inner in open_entries(pipeline, call, id, recorded=False):
            batch.results[custom_id] = None
            obstacle = pipeline.unreadable(inner)
            inner = inner if obstacle else pipeline.check(inner)
            if obstacle or any(map(pipeline.policy.refuses, inner.review.hits)):
                self._close(
                    batch, custom_id, inner, pipeline.refuse(inner, [obstacle] if obstacle else inner.review.hits)
                )
            else:
                pipeline.note(inner, inner.review.hits)
                batch.waiting[custom_id] = inner._replace(review=inner.review._replace(hits=()))
        if len(self._batches) > (pipeline.settings.history or len(self._batches)):
            self._release(self._batches.pop(next(iter(self._batches))))
        self._reserve(batch)
        return self._described(call, batch)

    def _reserve(self, batch: Batch) -> None:
        source = next(source for source in self.sources.all if isinstance(source, QueueSource))
        asked = (source.composer.asked(inner) for _, inner in _due(batch))
        self._reservations[batch.id] = source.queue.reserve(asked)

    def _release(self, batch: Batch) -> None:
        if give_back := self._reservations.pop(batch.id, None):
            give_back()

    def _close(self, batch: Batch, custom_id: str, inner: Call, result: Result) -> None:
        batch.results[custom_id] = entry = entry_result(result, inner.request_id)
        self.pipeline.journal.amend(inner.entry, response=entry.get("message"), result=result)

    def _run(self, batch: Batch, *, only_if_scripted: bool = False) -> None:
        sources = [source for source in self.sources.all if source not in self.sources.upstream]
        self._release(batch)
        for custom_id, inner in _due(batch):
            result = self.pipeline.answer(inner, sources, (lambda call: _NOT_YET) if only_if_scripted else None)
            if isinstance(result, Result) and result is not _NOT_YET:
                self._close(batch, custom_id, batch.waiting.pop(custom_id), result)

    def _end(self, batch: Batch, fate: str | None = None) -> None:
        """Entries that are still waiting meet the `fate`, or else get their replies."""
        self._release(batch)
        if fate is None:
            self._run(batch)
        for custom_id, inner in batch.waiting.items():
            kind = fate or ("expired" if custom_id in batch.plan.expired else "canceled")
            batch.results[custom_id] = {"type": kind}
            self.pipeline.journal.amend(inner.entry, source=f"none: it was {kind}")
        batch.waiting.clear()
        batch.end(self.pipeline.clock.now())

    def _expire(self, batch: Batch) -> None:
        if batch.ended_at is None and self.pipeline.clock.now() >= batch.created_at + LIFETIME:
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
            return Result(200, paging.page(list(reversed(self._batches)), query, describe, "batch"))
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

    def _follow(self, call: Call, result: Result) -> None:
        self._followed.follow(call, result, predicted=bool(self.sources.upstream))
        (id, action), method = id_and_action(call), call.operation.sent.method
        if result.status == 200 and id and not action:
            self._last_state |= {id: result} if method == "GET" else {}
            if method == "DELETE":
                self._last_state.pop(id, None)
