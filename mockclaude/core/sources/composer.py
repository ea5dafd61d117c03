"""From what a script chose to the API's message, with all that the server adds by itself."""

from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass, replace

from ...api.blocks import CALLS, token_of
from ...api.stream import DELTA_OF, streamed_text
from ...checks.echo.ledger import UNKNOWN_RUN
from ...checks.rule import Hit, hit
from ...common.bounded import newest
from ...common.stable import stable_bytes
from ...common.values import Json, as_dict, as_list, as_str, digest, to_bytes
from ...conversation.edits import Seen
from ...conversation.prompt_cache import PromptCache
from ...conversation.request import Request
from ...journal.received import ReceivedRequest
from ...platforms.platform import Platform
from ...replies import compose
from ...replies.agent_steps import loading_call
from ...replies.asked import Asked
from ...replies.builders import to_blocks
from ...replies.delivery import deliver
from ...replies.script import Choice, Failure, Reply
from ..context import context_fields, seen_in
from ..interfaces import Answer, Call, Offer
from ..pipeline import Pipeline
from . import compaction, resumption
from .resumption import Rest


@dataclass(eq=False)
class Postponed:
    """The cursor of a call that loads tools. It holds the scripted reply that needs them."""

    choice: Choice
    has_failed: bool = False  # it had a fault, so a retry gets the script's next reply

    def note_given(self) -> None:
        self.has_failed = isinstance(self.choice.script, Reply) and self.choice.script.fault is not None


class Composer:
    def __init__(self, pipeline: Pipeline) -> None:
        self._settings, self._journal, self._cache = pipeline.settings, pipeline.journal, PromptCache()
        self._attempts: MutableMapping[bytes, int] = newest(pipeline.settings.history)
        self._rests: MutableMapping[str, Rest] = newest(pipeline.settings.history)  # by resumption token

    def asked(self, call: Call) -> Asked:
        return Asked(call.review.request, ReceivedRequest(call.entry), self._journal)

    def offer(self, call: Call, choice: Choice, *, may_load: bool = True) -> Offer | None:
        """None if the server would only write a summary, and the script is for the turn after that."""
        request, settings, script = call.review.request, self._settings, choice.script
        if isinstance(script, Failure):
            return Offer(choice.name, lambda: choice.take() or Answer(script.result(call.request_id)))
        content = to_blocks(script.content(ReceivedRequest(call.entry))) if callable(script.content) else script.content
        called = [block["name"] for block in content if block["type"] == "tool_use"]
        if called and may_load and (loading := loading_call(request, called)):
            waiting = Postponed(choice._replace(script=replace(script, content=content)))
            step = Reply([loading], shape="plain", automatic=True)
            return self.offer(call, Choice(step, f"loading the tools of {choice.name}", choice.take, waiting))
        seen = seen_in(call.review)
        if compaction.wants_only_a_summary(seen) and not compaction.scripts_a_summary(script, content):
            return None
        content, left_out = _as_shown(call.operation.platform, content)
        # Ids follow from the conversation and not from the order of arrival, so threads get the same bytes each run.
        asked = (request.history.digest, request.system.digest, request.tools.digest)
        key = digest(*asked, stable_bytes([settings.seed, request.model_name, content]))
        attempt = self._attempts.get(key, 0)
        source = digest(key, b"%d" % attempt)
        reply = replace(script, pace=settings.pace) if settings.pace and not script.pace else script
        draft = compose.draft(request, reply, content, settings.shape, source)
        if id_prefixes := call.operation.platform.id_prefixes:
            draft = draft._replace(id_prefixes=id_prefixes)

        def take() -> Answer:
            choice.take()
            self._attempts[key] = attempt + 1
            whole = draft.limited.content
            if draft.limited.stop_reason == "max_tokens" and resumption.resumes(request):
                unlimited = request.with_fields(max_tokens=None, stop_sequences=None)
                whole = compose.draft(unlimited, replace(reply, shape="plain"), content, None, source).limited.content
            if compaction.compacts(seen) and not compaction.scripts_a_summary(script, content):
                summary, limited = compaction.summary_block(request), draft.limited
                limited = limited._replace(content=[summary, *limited.content], tokens=[0, *limited.tokens])
                summarised = draft._replace(limited=limited)
                return self._finish(call, seen, Rest(summarised, [summary, *whole], choice.cursor), source)
            return self._finish(call, seen, Rest(draft, whole, choice.cursor), source)

        return Offer(choice.name, take, draft.hits if script.automatic else [*left_out, *draft.hits])

    def offer_the_rest(self, call: Call) -> Offer | None:
        """Of the reply that the request resumes, if `max_tokens` cut it."""
        request = call.review.request
        token = as_str(as_dict(request.fields.get("resumption")).get("token")) if self._rests else ""
        if not token or (rest := self._rests.get(token)) is None:
            return None
        rest, source = rest._replace(draft=rest.next_draft(request)), digest(to_bytes(token))
        return Offer("the rest of a resumed reply", lambda: self._finish(call, seen_in(call.review), rest, source))

    def _finish(self, call: Call, seen: Seen, rest: Rest, source: bytes) -> Answer:
        review, request, draft = call.review, call.review.request, rest.draft
        pauses = draft.limited.stop_reason == "max_tokens" and resumption.resumes(request) and not draft.reply.fault
        incomplete = pauses and _ends_inside_a_block(rest)
        content, seals = compose.finish_content(review, draft, source)
        message = self._message(call, seen, rest, content, source)
        if resumption.is_part_of_a_turn(request, message):  # a run of thinking may span the responses
            seals = {token: seal._replace(length=UNKNOWN_RUN) for token, seal in seals.items()}
        result, notices = deliver(message, draft, request.stream, source, call.request_id)
        if rest.spent and result.events:
            result = result._replace(events=resumption.mark_replayed(result.events, rest.sent))
        if pauses:
            left = Rest(draft, rest.content[len(content) - incomplete :], rest.cursor)
            if incomplete:
                scripted = draft.limited.content[-1]  # only this has a call's unfinished JSON
                text = streamed_text(scripted if scripted["type"] in CALLS else content[-1])
                result = resumption.leave_incomplete(result, text)
                again = left.content[0] | ({"id": content[-1]["id"]} if "id" in content[-1] else {})
                left = left._replace(content=[again, *left.content[1:]], spent=draft.limited.tokens[-1], sent=len(text))
            self._rests[resumption.token_for(source)] = left
        sent = result.body if result.status == 200 else None
        if sent is not message:  # only part of it got through
            seals = {token: seals[token] for token in map(token_of, as_dict(sent).get("content", ())) if token in seals}
        return Answer(result, sent, seals, rest.cursor, notices)

    def _message(self, call: Call, seen: Seen, rest: Rest, content: list[Json], source: bytes) -> Json:
        request, draft = call.review.request, rest.draft
        cache = self._cache.use(seen.request, seen.tokens, call.arrived_at)
        if any(cache):
            self._journal.amend(call.entry, cache=cache)
        usage = compose.build_usage(request, draft.limited, seen.tokens, cache)
        usage["output_tokens"] -= rest.spent
        usage |= compaction.usage_by_iteration(seen, content, usage) | resumption.credit_usage(request)
        message = compose.build_message(call.review, draft, content, source, {**usage, **draft.reply.usage})
        added = context_fields(seen, self._journal) | resumption.stop_fields(request, message, source)
        added |= _safeguard_fields(request, content)
        return _merged(message, added, compose.scripted_fields(draft, message)) if added else message


def _as_shown(platform: Platform, content: list[Json]) -> tuple[list[Json], list[Hit]]:
    """The blocks that the platform has a form for, and a notice of the others."""
    if platform.as_seen(content) is content:
        return content, []
    kinds = ", ".join(dict.fromkeys(block["type"] for block in content if not platform.as_seen([block])))
    text = f"{platform.title} has no form for these scripted blocks, so they were left out: {kinds}"
    shown = [block for block in content if platform.as_seen([block])]
    return shown, [hit("block-left-out", text=text)] if kinds else []


def _safeguard_fields(request: Request, content: list[Json]) -> Json:
    """Asked to judge the reply's tool calls, the double flags none."""
    safeguards = request.fields.get("safeguards")
    if not safeguards or all(as_dict(each).get("type") != "dangerous_tool_use" for each in as_list(safeguards)):
        return {}
    calls = {x["id"]: {"type": "evaluated", "outcome": "not_flagged"} for x in content if x["type"] == "tool_use"}
    return {"safeguard_results": [{"type": "dangerous_tool_use", "status": {"type": "available", "tool_uses": calls}}]}


def _ends_inside_a_block(rest: Rest) -> bool:
    limited = rest.draft.limited
    if not limited.content or limited.content[-1]["type"] not in DELTA_OF:
        return False
    return limited.content[-1] != rest.content[len(limited.content) - 1]


def _merged(message: Json, added: Json, scripted: Mapping[str, object]) -> Json:
    """What a script sets wins, key by key: a scripted refusal's category does not cost it its token."""
    for name, value in added.items():
        wanted = scripted.get(name, value)
        both = isinstance(value, dict) and isinstance(wanted, dict)
        message[name] = {**as_dict(message.get(name)), **value, **as_dict(wanted)} if both else wanted
    return message
