"""From a scripted reply to the API's message, with all that the server adds by itself.

Theory of operation
-------------------
`replies/compose.py` has the steps, and keeps no state. A `Composer` runs them in two halves, since a request may yet be
refused for what the first one finds:

    draft    fits the reply to the request: leaves out what its settings rule out, gives it its shape, and cuts it at
             its limits. It changes nothing, and says what is unrealistic about the script
    finish   signs it, gives it ids and usage, and plans its delivery. This uses the prompt cache, and counts an attempt

Finishing also does the server's part, for a request that asks for it: it writes a summary when compaction is due, and
keeps back what `max_tokens` cut, so that `resume` can go on with it.

Ids and signatures follow from the conversation and the attempt, never from the order of arrival, so concurrent tests
get the same bytes on every run.
"""

from collections.abc import Mapping, MutableMapping
from dataclasses import replace
from typing import NamedTuple

from ..api.blocks import token_of
from ..api.conversation.prompt_cache import CacheUse, PromptCache, cache_miss_reason
from ..api.conversation.request import Request
from ..api.conversation.tokens import Seen, seen_by_model
from ..api.signatures import Seal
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
_SERVER_FIELDS = frozenset(
    {
        "compaction",
        "context_management",
        "resumption",
        "fallback_credit_token",
        "diagnostics",
    }
)


class Composition(NamedTuple):
    """A reply that has been drafted, and is yet to be finished."""

    draft: Draft
    hits: list[Hit]
    content: list[Json]  # as scripted, less what the platform cannot show
    key: bytes  # of the request and the content
    attempt: int  # how often that key has been answered before
    id_seed: bytes  # from the key and the attempt


class Finished(NamedTuple):
    """A reply that is ready to be committed and sent."""

    answer: Answer
    remainder: Remainder | None = None  # what `max_tokens` kept back for the request that resumes it


class Composer:
    """Composes one double's scripted replies, and holds what they share: the prompt cache and the attempts so far."""

    def __init__(self, settings: Settings, journal: Journal) -> None:
        self._seed = settings.seed
        self._journal = journal
        self._cache = PromptCache()
        self._attempts: MutableMapping[bytes, int] = newest(settings.history)

    def draft(self, call: Call, reply: Reply, shape: str | None) -> Composition:
        """`shape` is for a reply that has none of its own."""
        request = call.request
        platform = call.operation.platform
        content, left_out = _as_shown(platform, reply.blocks)
        key = digest(
            request.history.digest,
            request.system.digest,
            request.tools.digest,
            stable_bytes([self._seed, request.model_name, content]),
        )
        attempt = self._attempts.get(key, 0)
        id_seed = digest(key, b"%d" % attempt)

        draft = compose.draft(request, reply, content, shape, id_seed)
        if platform.id_prefixes:
            draft = draft._replace(id_prefixes=platform.id_prefixes)
        hits = draft.hits
        if not reply.automatic:
            hits = left_out + hits
        return Composition(draft, hits, content, key, attempt, id_seed)

    def finish(self, call: Call, composition: Composition) -> Finished:
        request = call.request
        draft = composition.draft
        self._attempts[composition.key] = composition.attempt + 1
        seen = seen_in(call.review)

        unsent = Remainder(draft, draft.limited.content)
        if draft.limited.stop_reason == "max_tokens" and _resumes(request):
            unsent = Remainder(draft, _uncut_content(request, composition))
        is_compacting = seen.due_compaction is not None and compaction.compacts(seen)
        if is_compacting and not compaction.scripts_a_summary(draft.reply, composition.content):
            unsent = _opening_with(compaction.summary_block(request), unsent)
        return self._send(call, seen, unsent, composition.id_seed)

    def resume(self, call: Call, remainder: Remainder) -> Finished:
        """Goes on with a reply that `max_tokens` cut."""
        unsent = remainder.fitted_to(call.request)
        id_seed = digest(to_bytes(remainder.token))
        return self._send(call, seen_in(call.review), unsent, id_seed)

    def _send(self, call: Call, seen: Seen, unsent: Remainder, id_seed: bytes) -> Finished:
        """Makes a response of as much of the reply as its draft holds."""
        request = call.request
        draft = unsent.draft
        content, seals = compose.finish_content(call.review, draft, id_seed)
        usage = self._usage(call, seen, unsent, content)
        message = compose.build_message(call.review, draft, content, id_seed, usage)
        if added := self._added_fields(request, seen, message, content, id_seed):
            _merge_into(message, added, compose.scripted_fields(draft, message))

        result, notices = compose.deliver(message, draft, request.stream, id_seed, call.request_id)
        if unsent.tokens_sent and result.events:
            events = resumption.mark_replayed(result.events, unsent.characters_sent)
            result = result._replace(events=events)

        remainder = None
        if _resumes(request):
            if resumption.is_part_of_a_turn(request, message):  # a run of thinking may span the responses
                seals = {token: seal._replace(length=UNKNOWN_RUN) for token, seal in seals.items()}
            if draft.limited.stop_reason == "max_tokens" and not draft.reply.fault:
                remainder = unsent.after(content, resumption.token_for(id_seed))
                if unsent.is_cut_inside_a_block():
                    result = resumption.leave_incomplete(result, unsent.text_so_far(content))

        sent = result.body if result.status == 200 else None
        if sent is not message:  # only part of it got through
            seals = _seals_within(as_dict(sent), seals)
        return Finished(Answer(result, sent, seals, notices), remainder)

    def _usage(self, call: Call, seen: Seen, unsent: Remainder, content: list[Json]) -> Json:
        request = call.request
        cache = CacheUse()
        if seen.request.uses_cache:
            cache = self._cache.use(seen.request, seen.tokens, call.arrived_at)
        if any(cache):
            self._journal.amend(call.entry, cache=cache)

        usage = compose.build_usage(request, unsent.draft.limited, seen.tokens, cache)
        usage["output_tokens"] -= unsent.tokens_sent
        if _asks_the_server(request):
            usage |= compaction.usage_by_iteration(seen, content, usage)
            usage |= resumption.credit_usage(request)
        scripted = unsent.draft.reply.usage
        usage.update(scripted)
        return compose.within_window(usage, request.context_window, scripted)

    def _added_fields(
        self,
        request: Request,
        seen: Seen,
        message: Json,
        content: list[Json],
        id_seed: bytes,
    ) -> Json:
        """What the server says beside the content, about the context, the stop and the calls."""
        added = _context_fields(seen, self._journal)
        if _asks_the_server(request) or message["stop_reason"] == "refusal":
            added |= resumption.stop_fields(request, message, id_seed)
        if "safeguards" in request.fields:
            added |= _safeguard_fields(request, content)
        return added


def seen_in(review: Review) -> Seen:
    """What the model would see of a request."""
    dropped = []
    for transformation in review.transformations:
        if transformation.type == "thinking_dropped":
            dropped.append(transformation.placed.block)
    return seen_by_model(review.request, dropped)


def _asks_the_server(request: Request) -> bool:
    return not _SERVER_FIELDS.isdisjoint(request.fields)


def _resumes(request: Request) -> bool:
    return "resumption" in request.fields and resumption.resumes(request)


def _as_shown(platform: Platform, content: list[Json]) -> tuple[list[Json], list[Hit]]:
    """The blocks that the platform has a form for, and a notice of the others."""
    if platform.as_seen(content) is content:
        return content, []
    shown = [block for block in content if platform.as_seen([block])]
    if len(shown) == len(content):
        return shown, []
    left_out = [block["type"] for block in content if block not in shown]
    kinds = ", ".join(dict.fromkeys(left_out))
    text = f"{platform.title} has no form for these scripted blocks, so they were left out: {kinds}"
    return shown, [hit("block-left-out", text=text)]


def _uncut_content(request: Request, composition: Composition) -> list[Json]:
    """What the draft would hold if the request had no limits."""
    unlimited = request.with_fields(max_tokens=None, stop_sequences=None)
    plain = replace(composition.draft.reply, shape="plain")
    draft = compose.draft(unlimited, plain, composition.content, None, composition.id_seed)
    return draft.limited.content


def _opening_with(summary: Json, unsent: Remainder) -> Remainder:
    """A summary is written in an iteration of its own, so it takes none of the reply's tokens."""
    limited = unsent.draft.limited
    limited = limited._replace(
        content=[summary, *limited.content],
        tokens=[0, *limited.tokens],
    )
    return Remainder(unsent.draft._replace(limited=limited), [summary, *unsent.content])


def _seals_within(message: Json, seals: dict[str, Seal]) -> dict[str, Seal]:
    tokens = map(token_of, message.get("content", ()))
    return {token: seals[token] for token in tokens if token in seals}


def _context_fields(seen: Seen, journal: Journal) -> Json:
    """What a reply reports about the context that the model saw."""
    fields: Json = {}
    if seen.applied_edits:
        fields["context_management"] = {"applied_edits": list(seen.applied_edits)}
    diagnostics = as_dict(seen.request.fields.get("diagnostics"))
    if previous_id := diagnostics.get("previous_message_id"):
        reason = _why_the_cache_missed(seen.request, previous_id, journal)
        if reason:
            fields["diagnostics"] = {"cache_miss_reason": reason}
    return fields


def _why_the_cache_missed(request: Request, previous_id: object, journal: Journal) -> Json | None:
    for record in reversed(journal.records()):
        if as_dict(record.response).get("id") == previous_id:
            previous = seen_by_model(record.request).request
            return cache_miss_reason(previous, request)
    return {"type": "previous_message_not_found"}


def _safeguard_fields(request: Request, content: list[Json]) -> Json:
    """Asked to judge the reply's tool calls, the double flags none."""
    safeguards = map(as_dict, as_list(request.fields["safeguards"]))
    if all(safeguard.get("type") != "dangerous_tool_use" for safeguard in safeguards):
        return {}
    outcomes = {}
    for block in content:
        if block["type"] == "tool_use":
            outcomes[block["id"]] = {"type": "evaluated", "outcome": "not_flagged"}
    status = {"type": "available", "tool_uses": outcomes}
    return {"safeguard_results": [{"type": "dangerous_tool_use", "status": status}]}


def _merge_into(message: Json, added: Json, scripted: Mapping[str, object]) -> None:
    """What a script sets wins, key by key: a scripted refusal's category does not cost it its token."""
    for name, value in added.items():
        wanted = scripted.get(name, value)
        if isinstance(value, dict) and isinstance(wanted, dict):
            message[name] = as_dict(message.get(name)) | value | wanted
        else:
            message[name] = wanted
