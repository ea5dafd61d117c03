"""The path of a request: read it, rebuild its thread, check it, find a reply, and answer or refuse."""

from dataclasses import replace
from pathlib import Path
from traceback import extract_tb
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl

from ..api import catalogue
from ..api.errors import envelope
from ..api.http import Forward, HttpRequest, Response, Seen, json_response
from ..api.ids import make_id
from ..api.request import COUNT_TOKENS, MESSAGES, Request
from ..api.values import Json, as_dict
from ..cassette.exchange import REQUEST_HEADERS, RESPONSE_HEADERS, Exchange, allowed, answer_fields, to_text
from ..cassette.playback import play
from ..cassette.recorder import Recorder
from ..cassette.replay import Recording
from ..checks import threads as thread_rules
from ..checks.context import Context
from ..checks.envelope import check_auth
from ..checks.review import review, to_findings
from ..checks.rule import Hit, hit
from ..checks.table import RULES
from ..replies.builders import to_blocks
from ..replies.compose import count_input
from ..replies.delivery import failure_response
from ..replies.received import ReceivedRequest
from ..replies.script import Failure, Reply
from .headers import refusal, success_headers

if TYPE_CHECKING:
    from .engine import Engine

_MODELS = "/v1/models"


class Call:
    """One request, from its arrival to its answer."""

    def __init__(self, engine: "Engine", http: HttpRequest, parsed: Json | Hit) -> None:
        self.engine, self.http, self.parsed = engine, http, parsed
        self.settings, self.journal, self.sources = engine.settings, engine.journal, engine.sources
        self.body = as_dict(parsed)
        self.thread = engine.responder.find_thread(self.body)
        self.request = Request(
            self.body,
            http.headers,
            self.settings.models,
            stored=self.thread.stored if self.thread else None,
            counting=http.path == COUNT_TOKENS,
            recorded=engine.recorder is not None,
        )
        self.journal.count += 1
        self.received = ReceivedRequest(self.journal.count, http.method, http.path, self.request)
        self.journal.requests.append(self.received)
        self.request_id = make_id("req_011C", b"%d %d" % (self.settings.seed, self.journal.count))
        self.target = f"{http.path}?{http.query}" if http.query else http.path
        self.json_body = parsed if isinstance(parsed, dict) and http.body else None

    def answer(self) -> Response | Forward:
        http, policy = self.http, self.settings.policy
        if http.method != "POST" or http.path not in (MESSAGES, COUNT_TOKENS):
            return self._other_route()
        unreadable = self.parsed if isinstance(self.parsed, Hit) else thread_rules.check_found(self.body, self.thread)
        if unreadable and self.engine.recorder and unreadable.rule != "body-too-large":
            return self._forward(self.engine.recorder, None, [])
        if policy.mode != "off" and "auth-missing" not in policy.allow and not self.engine.recorder:
            unreadable = check_auth(http.headers) or unreadable
        if unreadable:
            return self._refuse([unreadable])
        context = Context(self.request, self.engine.ledger, self.thread, self.settings.strict_models)
        hits = review(context, policy)
        return self._count(context, hits) if self.request.counting else self._message(context, hits)

    def _blocks(self, found: Hit) -> bool:
        verdict = RULES[found.rule].verdict
        return verdict in ("rejected", "unmatched") or (verdict == "altered" and self.settings.policy.mode == "strict")

    def _message(self, context: Context, hits: list[Hit]) -> Response | Forward:
        recorder, responder = self.engine.recorder, self.engine.responder
        if any(map(self._blocks, hits)) and not recorder:
            if not self._was_answered_anyway(context, hits[0]):
                return self._refuse(hits)
            hits = hits[1:]
        try:
            offer = self.sources.offer(context, self.received)
            answer = offer.answer if offer else None
            content = answer.content if isinstance(answer, Reply) else []
            blocks = to_blocks(content(self.received)) if callable(content) else content
        except Exception as error:  # the user's own code; raising here would reach them as a connection error
            frame = extract_tb(error.__traceback__)[-1]
            text = f"choosing or computing the reply raised {error!r} at {Path(frame.filename).name}:{frame.lineno}"
            return self._refuse([hit("reply-failed", text=text), *hits])
        if offer is None:
            if recorder:
                return self._forward(recorder, context, hits)
            return self._refuse([hit("no-reply", text=self.sources.explain_miss(context, self.received)), *hits])

        draft = responder.draft(context, answer, blocks) if isinstance(answer, Reply) else None
        allow = self.settings.policy.allow
        hits = [*hits, *(found for found in (*offer.hits, *(draft.hits if draft else ())) if found.rule not in allow)]
        if any(map(self._blocks, hits)):
            return self._refuse(hits)
        offer.take()
        self._note(hits)
        if draft:
            response, notices = responder.scripted(context, draft, offer.cursor, self.received, self.request_id)
            self._note([found for found in notices if found.rule not in allow])
            return response
        if isinstance(answer, Failure):
            return failure_response(answer, self.request_id)
        assert isinstance(answer, Recording)
        return responder.recorded(context, answer.exchange, self.received, self.request_id)

    def _was_answered_anyway(self, context: Context, rejection: Hit) -> bool:
        """In api mode a recording outranks a rule that its own request breaks too."""
        offer = self.sources.replay.offer(self.request) if self.sources.replay else None
        if self.settings.policy.mode != "api" or offer is None or offer.answer.request is None:
            return False
        recorded = offer.answer.request
        twin = Request(
            recorded.fields,
            self.http.headers,
            self.settings.models,
            stored=self.thread.stored if self.thread else None,
            history=recorded.history,
            counting=recorded.counting,
        )
        twin_hits = review(Context(twin, context.ledger, self.thread, context.strict_models), self.settings.policy)
        return bool(twin_hits) and twin_hits[0].rule == rejection.rule

    def _count(self, context: Context, hits: list[Hit]) -> Response | Forward:
        offer = self.sources.replay.offer(self.request) if self.sources.replay else None
        if self.engine.recorder and offer is None:
            return self._forward(self.engine.recorder, None, hits)
        if any(map(self._blocks, hits)):
            if not self._was_answered_anyway(context, hits[0]):
                return self._refuse(hits)
            hits = hits[1:]
        self._note(hits)
        if offer:
            offer.take()
            return play(offer.answer.exchange, False, success_headers(self.request_id))
        self.received.response = {"input_tokens": count_input(context)}
        return json_response(200, self.received.response, success_headers(self.request_id))

    def _other_route(self) -> Response | Forward:
        http, models, headers = self.http, self.settings.models, success_headers(self.request_id)
        if self.sources.replay and (
            recording := self.sources.replay.offer_route(http.method, self.target, self.json_body)
        ):
            recording.take()
            return play(recording.exchange, recording.exchange.events is not None, headers)
        if self.engine.recorder:
            return self._forward(self.engine.recorder, None, [])
        if http.path in (MESSAGES, COUNT_TOKENS):
            return json_response(
                405, envelope(405, "Method Not Allowed", None), [("allow", "POST"), ("x-should-retry", "false")]
            )
        if http.method == "GET" and http.path == _MODELS:
            try:
                return json_response(200, catalogue.page(models.listed(), dict(parse_qsl(http.query))), headers)
            except ValueError as error:
                return failure_response(Failure(400, str(error)), self.request_id)
        if http.method == "GET" and http.path.startswith(f"{_MODELS}/"):
            model = models.get(name := http.path.removeprefix(f"{_MODELS}/"))
            if model.lifecycle in ("unknown", "retired"):
                return failure_response(Failure(404, f"model: {name}"), self.request_id)
            return json_response(200, catalogue.describe(model), headers)
        if "/v1/" not in http.path and http.method != "POST":  # a browser or a health probe, and no client's mistake
            return failure_response(Failure(404), self.request_id)
        return self._refuse([hit("route-unsupported", route=f"{http.method} {http.path[:200]}")])

    def _note(self, hits: list[Hit]) -> None:
        if hits:
            self.journal.add(to_findings(hits, self.received.number, self.http.locate), self.received)

    def _refuse(self, hits: list[Hit]) -> Response:
        hits = sorted(hits, key=lambda found: not self._blocks(found))
        first, *rest = to_findings(hits, self.received.number, self.http.locate)
        policy = self.settings.policy
        # A request that cannot be answered at all is refused even where its rule is off.
        waived = first.rule in policy.allow or (policy.mode == "off" and first.verdict == "rejected")
        recovered = thread_rules.is_recovered_from(first.rule, self.http.headers)
        self.journal.add(rest if waived or recovered else [first, *rest], self.received)
        self.journal.refused_any |= not recovered
        return refusal(first, self.request_id)

    def _forward(self, recorder: Recorder, context: Context | None, hits: list[Hit]) -> Forward:
        # The upstream's answer stands, so a rejection is only a prediction; a changed echo still counts.
        for found in hits:
            [finding] = to_findings([found], self.received.number, self.http.locate)
            self.journal.add(
                [replace(finding, verdict="notice") if finding.verdict == "rejected" else finding], self.received
            )

        def finished(seen: Seen) -> None:
            exchange = Exchange(
                method=self.http.method,
                path=self.target,
                request_headers=allowed(self.http.headers, REQUEST_HEADERS),
                request=self.json_body,
                status=seen.status,
                response_headers=allowed(seen.headers, RESPONSE_HEADERS),
                dropped=seen.dropped,
                **answer_fields(to_text(seen.body)),
            )
            with self.engine.lock:
                if context:
                    self.engine.responder.note_recorded(context, exchange, self.received)
                recorder.add(exchange)
                self.journal.answered(self.received, seen.status)

        def unreachable(reason: str) -> Response:
            with self.engine.lock:
                recorder.note_unreachable(self.json_body)
                response = self._refuse([hit("upstream-unreachable", text=reason)])
                self.journal.answered(self.received, response.status)
                return response

        return Forward(recorder.upstream, self.http, finished, unreachable)
