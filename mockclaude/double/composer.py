"""From a scripted reply to the API's message, with all that the server adds by itself.

Theory of operation
-------------------
Composing has two halves, since a request may yet be refused for what the first one finds:

    draft    fits the reply to the request: leaves out what its settings rule out, gives it its shape, and cuts it at
             its limits. It changes nothing, and says what is unrealistic about the script
    finish   signs it, gives it ids and usage, and plans its delivery. This uses the prompt cache, and counts an attempt

Ids and signatures follow from the conversation and the attempt, never from the order of arrival, so concurrent tests
get the same bytes on every run.
"""

from collections.abc import Mapping, MutableMapping
from dataclasses import replace
from typing import NamedTuple

from ..api.blocks import CALLS, streamed_text, token_of
from ..api.conversation.prompt_cache import CacheUse, PromptCache, cache_miss_reason
from ..api.conversation.request import Request
from ..api.conversation.tokens import Seen, seen_by_model
from ..api.stream import DELTA_OF
from ..api.tables import newest
from ..api.values import Json, as_dict, as_list, digest, stable_bytes, to_bytes
from ..checks.echo.ledger import UNKNOWN_RUN
from ..checks.journal import Journal
from ..checks.review import Review
from ..checks.rule import Hit, hit
from ..platforms.platform import Platform
from ..replies import compaction, compose, resumption
from ..replies.compose import Draft
from ..replies.resumption import Remainder
from ..replies.script import Reply
from .settings import Settings
from .state import Answer, Call

# A request with none of these has nothing for the server to compact, clear, resume or credit.
_SERVER_FIELDS = frozenset({"compaction", "context_management", "resumption", "fallback_credit_token", "diagnostics"})


class Composition(NamedTuple):
    """A reply that has been drafted, and is yet to be finished."""

    draft: Draft
    hits: list[Hit]
    content: list[Json]  # as scripted, less what the platform cannot show
    key: bytes  # of the request and the content
    attempt: int  # how often that key has been answered before

    @property
    def source(self) -> bytes:
        """What its ids are made from."""
        return digest(self.key, b"%d" % self.attempt)


class Finished(NamedTuple):
    answer: Answer
    remainder: Remainder | None = None  # what `max_tokens` kept back for the request that resumes it


class Composer:
    def __init__(self, settings: Settings, journal: Journal) -> None:
        self._seed = settings.seed
        self._journal = journal
        self._cache = PromptCache()
        self._attempts: MutableMapping[bytes, int] = newest(settings.history)

    def draft(self, call: Call, reply: Reply, shape: str | None) -> Composition:
        """`shape` is for a reply that has none of its own."""
        request, platform = call.request, call.operation.platform
        content, left_out = _as_shown(platform, reply.blocks)
        asked = (request.history.digest, request.system.digest, request.tools.digest)
        key = digest(*asked, stable_bytes([self._seed, request.model_name, content]))
        attempt = self._attempts.get(key, 0)
        draft = compose.draft(request, reply, content, shape, digest(key, b"%d" % attempt))
        if platform.id_prefixes:
            draft = draft._replace(id_prefixes=platform.id_prefixes)
        hits = draft.hits if reply.automatic else [*left_out, *draft.hits]
        return Composition(draft, hits, content, key, attempt)

    def finish(self, call: Call, composition: Composition) -> Finished:
        request, draft, source = call.request, composition.draft, composition.source
        self._attempts[composition.key] = composition.attempt + 1
        seen = seen_in(call.review)
        whole = draft.limited.content
        if draft.limited.stop_reason == "max_tokens" and resumption.resumes(request):
            unlimited = request.with_fields(max_tokens=None, stop_sequences=None)
            plain = replace(draft.reply, shape="plain")
            whole = compose.draft(unlimited, plain, composition.content, None, source).limited.content
        is_due = seen.due_compaction is not None and compaction.compacts(seen)
        if is_due and not compaction.scripts_a_summary(draft.reply, composition.content):
            summary, limited = compaction.summary_block(request), draft.limited
            limited = limited._replace(content=[summary, *limited.content], tokens=[0, *limited.tokens])
            draft = draft._replace(limited=limited)
            whole = [summary, *whole]
        return self._finish(call, seen, Remainder(draft, whole), source)

    def resume(self, call: Call, remainder: Remainder) -> Finished:
        """Goes on with a reply that `max_tokens` cut."""
        remainder = remainder._replace(draft=remainder.next_draft(call.request))
        return self._finish(call, seen_in(call.review), remainder, digest(to_bytes(remainder.token)))

    def _finish(self, call: Call, seen: Seen, whole: Remainder, source: bytes) -> Finished:
        request, draft = call.request, whole.draft
        content, seals = compose.finish_content(call.review, draft, source)
        message = self._message(call, seen, whole, content, source)
        resumes = "resumption" in request.fields and resumption.resumes(request)
        if resumes and resumption.is_part_of_a_turn(request, message):  # a run of thinking may span the responses
            seals = {token: seal._replace(length=UNKNOWN_RUN) for token, seal in seals.items()}

        result, notices = compose.deliver(message, draft, request.stream, source, call.request_id)
        if whole.spent and result.events:
            result = result._replace(events=resumption.mark_replayed(result.events, whole.sent))
        remainder = None
        if resumes and draft.limited.stop_reason == "max_tokens" and not draft.reply.fault:
            remainder = _remainder_after(whole, content, resumption.token_for(source))
            if _ends_inside_a_block(whole):
                result = resumption.leave_incomplete(result, _text_so_far(draft, content))

        sent = result.body if result.status == 200 else None
        if sent is not message:  # only part of it got through
            tokens = map(token_of, as_dict(sent).get("content", ()))
            seals = {token: seals[token] for token in tokens if token in seals}
        return Finished(Answer(result, sent, seals, notices), remainder)

    def _message(self, call: Call, seen: Seen, whole: Remainder, content: list[Json], source: bytes) -> Json:
        request, draft = call.request, whole.draft
        cache = CacheUse()
        if seen.request.uses_cache:
            cache = self._cache.use(seen.request, seen.tokens, call.arrived_at)
        if any(cache):
            self._journal.amend(call.entry, cache=cache)

        usage = compose.build_usage(request, draft.limited, seen.tokens, cache)
        usage["output_tokens"] -= whole.spent
        asks_the_server = not _SERVER_FIELDS.isdisjoint(request.fields)
        if asks_the_server:
            usage |= compaction.usage_by_iteration(seen, content, usage) | resumption.credit_usage(request)
        message = compose.build_message(call.review, draft, content, source, {**usage, **draft.reply.usage})

        added = _context_fields(seen, self._journal)
        if asks_the_server or message["stop_reason"] == "refusal":
            added |= resumption.stop_fields(request, message, source)
        added |= _safeguard_fields(request, content)
        if added:
            return _merged(message, added, compose.scripted_fields(draft, message))
        return message


def seen_in(review: Review) -> Seen:
    """What the model would see of a request."""
    dropped = [each.placed.block for each in review.transformations if each.type == "thinking_dropped"]
    return seen_by_model(review.request, dropped)


def _as_shown(platform: Platform, content: list[Json]) -> tuple[list[Json], list[Hit]]:
    """The blocks that the platform has a form for, and a notice of the others."""
    if platform.as_seen(content) is content:
        return content, []
    shown = [block for block in content if platform.as_seen([block])]
    if len(shown) == len(content):
        return shown, []
    kinds = ", ".join(dict.fromkeys(block["type"] for block in content if block not in shown))
    text = f"{platform.title} has no form for these scripted blocks, so they were left out: {kinds}"
    return shown, [hit("block-left-out", text=text)]


def _ends_inside_a_block(whole: Remainder) -> bool:
    sent = whole.draft.limited.content
    if not sent or sent[-1]["type"] not in DELTA_OF:
        return False
    return sent[-1] != whole.content[len(sent) - 1]


def _text_so_far(draft: Draft, content: list[Json]) -> str:
    """Of the block that was cut. Only the draft has a call's unfinished JSON."""
    drafted = draft.limited.content[-1]
    if drafted["type"] in CALLS:
        return streamed_text(drafted)
    return streamed_text(content[-1])


def _remainder_after(whole: Remainder, content: list[Json], token: str) -> Remainder:
    draft = whole.draft
    if not _ends_inside_a_block(whole):
        return Remainder(draft, whole.content[len(content) :], token)
    cut, *later = whole.content[len(content) - 1 :]
    if "id" in content[-1]:
        cut = {**cut, "id": content[-1]["id"]}
    return Remainder(draft, [cut, *later], token, draft.limited.tokens[-1], len(_text_so_far(draft, content)))


def _context_fields(seen: Seen, journal: Journal) -> Json:
    """What a reply reports about the context that the model saw."""
    fields: Json = {}
    if seen.applied_edits:
        fields["context_management"] = {"applied_edits": list(seen.applied_edits)}
    previous_id = as_dict(seen.request.fields.get("diagnostics")).get("previous_message_id")
    if previous_id and (reason := _why_the_cache_missed(seen.request, previous_id, journal)):
        fields["diagnostics"] = {"cache_miss_reason": reason}
    return fields


def _why_the_cache_missed(request: Request, previous_id: object, journal: Journal) -> Json | None:
    for record in reversed(journal.records()):
        if as_dict(record.response).get("id") == previous_id:
            return cache_miss_reason(seen_by_model(record.request).request, request)
    return {"type": "previous_message_not_found"}


def _safeguard_fields(request: Request, content: list[Json]) -> Json:
    """Asked to judge the reply's tool calls, the double flags none."""
    kinds = [as_dict(each).get("type") for each in as_list(request.fields.get("safeguards"))]
    if "dangerous_tool_use" not in kinds:
        return {}
    calls = [block["id"] for block in content if block["type"] == "tool_use"]
    outcomes = {id: {"type": "evaluated", "outcome": "not_flagged"} for id in calls}
    status = {"type": "available", "tool_uses": outcomes}
    return {"safeguard_results": [{"type": "dangerous_tool_use", "status": status}]}


def _merged(message: Json, added: Json, scripted: Mapping[str, object]) -> Json:
    """What a script sets wins, key by key: a scripted refusal's category does not cost it its token."""
    for name, value in added.items():
        wanted = scripted.get(name, value)
        if isinstance(value, dict) and isinstance(wanted, dict):
            message[name] = {**as_dict(message.get(name)), **value, **wanted}
        else:
            message[name] = wanted
    return message
