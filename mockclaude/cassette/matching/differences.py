"""How a request differs from a recorded one: in its question, which is a miss, or elsewhere, which is drift."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

from ...api.blocks import blocks_of, canonical, text_of
from ...api.clients import (
    RUN_FIELDS,
    Client,
    client_of,
    instructions_in,
    is_attribution,
    own_part,
    own_parts,
    without_run_details,
)
from ...api.conversation.history import History, PlacedBlock, placed_blocks_of, turns_of, with_nested
from ...api.conversation.request import Request, definition
from ...api.values import ABSENT, Json, as_dict, as_int, as_str
from ..placeholders import fits
from .changes import Change, Comparer, SameText, Words, changed, shift_between, shifted

_NEVER_DRIFT = {"stream", "metadata", "cache_control", "thread", "diagnostics", *RUN_FIELDS}
_DEFAULTS = {"stop_sequences": [], "tool_choice": {"type": "auto"}}  # to send one is the same as to leave it out
_COMPARED_APART = {"messages", "system", "tools", "model", "max_tokens"}
# These are about how a request gets there, and no model sees them. The SDK adds some by itself.
_INERT_BETAS = (
    *("message-threads-", "prompt-caching-", "extended-cache-ttl-", "cache-diagnosis-", "token-counting-"),
    *("message-batches-", "files-api-", "oauth-", "pdfs-", "structured-outputs-"),
)


def question_change(recorded: Request, live: Request, agreed: int, same_text: SameText) -> Change | None:
    """What happened to the conversation after its first `agreed` turns."""
    old, new = (turns_of(request.history.links())[agreed:] for request in (recorded, live))
    old_links, new_links = ([link for turn in turns for link in turn.links] for turns in (old, new))
    before, after = (
        [{"role": link.message.role, "content": list(map(_asked, own_parts(link.message.blocks)))} for link in links]
        for links in (old_links, new_links)
    )
    if shift := shift_between(before, after, same_text):
        link = (old_links if shift.verb == "removed" else new_links)[shift.start]
        return shifted(shift, "message", link.path, before, after)
    if not (old and new):
        return None
    if old[0].role != new[0].role:
        return changed("role changed", f"{new_links[0].path}.role", old[0].role, new[0].role)
    return blocks_change(old[0].placed_blocks, new[0].placed_blocks, same_text)


def own_placed_blocks(placed_blocks: Sequence[PlacedBlock]) -> list[PlacedBlock]:
    """Without the context that the client added."""
    return [placed._replace(block=own) for placed in placed_blocks if (own := own_part(placed.block))]


def blocks_change(old: Sequence[PlacedBlock], new: Sequence[PlacedBlock], same_text: SameText) -> Change | None:
    old, new = own_placed_blocks(old), own_placed_blocks(new)
    before, after = ([_asked(placed.block) for placed in placed_blocks] for placed_blocks in (old, new))
    return Comparer(same_text).lists(before, after, "block", lambda i: (new if i < len(new) else old)[i].path)


def _asked(block: Json) -> Json:
    """What a tool returned is no part of the question."""
    return {"type": "tool_result"} if block["type"] == "tool_result" else canonical(block)


def drift(recorded: Request, live: Request, same_text: SameText) -> list[Change]:
    """What has changed, beside the question, that could change the answer."""
    client = client_of(live.headers, live.system.blocks)
    compare = Comparer(_in_any_run(client, same_text) if client else same_text)
    found: list[Change | None] = []
    if recorded.model.id != live.model.id:
        found.append(Comparer(fits).values(recorded.model_name, live.model_name, "model", "model"))
    if recorded.system.digest != live.system.digest:
        found += _system_changes(recorded, live, compare)
    if recorded.tools.digest != live.tools.digest:
        found += _tools_changes(_tools_by_name(recorded), _tools_by_name(live), compare)
    found += _parameter_changes(parameters(recorded), parameters(live), compare)
    if recorded.betas != live.betas and not client:  # an agent program's follow its log-in
        found.append(_betas_change(recorded, live))
    if recorded.history.digest != live.history.digest:
        old, new = recorded.history.links(), live.history.links()
        found += _results_changes(old, new, compare)
        found.append(_context_change(old, new, client, Comparer(same_text)))
        if not (client and client.writes_system_messages):
            found.append(_system_messages_change(old, new, compare.same_text))
    return list(filter(None, found))


def length_change(recorded: Request, live: Request, reply: Json | None) -> Change | None:
    """The model does not see `max_tokens`, so it matters only where it cut the reply, or would now."""
    if recorded.max_tokens == live.max_tokens or live.max_tokens is None:
        return None
    if reply is None:
        what = "max_tokens changed"
    elif reply.get("stop_reason") == "max_tokens":
        what = "the old limit cut the recorded reply"
    elif live.max_tokens < min(output_tokens(reply), recorded.max_tokens or math.inf):
        what = f"the recorded reply took {output_tokens(reply)} tokens, and would now be cut"
    else:
        return None
    return changed(what, "max_tokens", recorded.max_tokens, live.max_tokens)


def output_tokens(reply: Json) -> int:
    """A gateway may report no usage, or a false one, but no text has fewer tokens than words."""
    reported = as_int(as_dict(reply.get("usage")).get("output_tokens")) or 0
    return max(reported, len(text_of(reply["content"]).split()))


def _system_changes(recorded: Request, live: Request, compare: Comparer) -> Iterator[Change | None]:
    before, after = (list(map(canonical, request.system.blocks)) for request in (recorded, live))
    if any(map(is_attribution, before[:1])) != any(map(is_attribution, after[:1])):
        before, after = ([block for block in blocks if not is_attribution(block)] for blocks in (before, after))
    if len(before) != len(after) or shift_between(before, after, compare.same_text):
        yield within("the system prompt", compare.values(before, after, "system", "system"))
        return
    for index, (old, new) in enumerate(zip(before, after, strict=True)):
        yield within("the system prompt", compare.values(old, new, f"system.{index}", "block"))


def _parameter_changes(before: Json, after: Json, compare: Comparer) -> Iterator[Change | None]:
    for name in {**before, **after}:
        yield compare.values(before.get(name, ABSENT), after.get(name, ABSENT), name, name)


def _betas_change(recorded: Request, live: Request) -> Change | None:
    if not recorded.headers:  # its recorder kept none
        return None
    before, after = (sorted(x for x in each.betas if not x.startswith(_INERT_BETAS)) for each in (recorded, live))
    return changed("the betas changed", "anthropic-beta", before, after) if before != after else None


def _context_change(old: list[History], new: list[History], client: Client | None, compare: Comparer) -> Change | None:
    """Of an agent program's context, only the user's instructions count. Any other app wrote all of its own."""

    def texts(links: list[History]) -> list[str]:
        if client is None:
            return [text for link in links if link.message.role == "user" for text in Request.context_of(link)]
        # Which block holds them depends on the model, and a nested file's arrive in a tool result.
        messages = [link.message for link in links if link.message.role != "assistant"]
        blocks = (block for message in messages for block in with_nested(message.blocks))
        return sorted({text for block in blocks for text in instructions_in(client, as_str(block.get("text")))})

    change = compare.lists(texts(old), texts(new), "text", lambda index: "messages")
    return within("the program's instructions" if client else "the context added to the user's words", change)


def _in_any_run(client: Client, same_text: SameText) -> SameText:
    steady = partial(without_run_details, client)
    return lambda recorded, live: same_text(recorded, live) or same_text(steady(recorded), steady(live))


def within(place: str, change: Change | None) -> Change | None:
    return change and changed(f"{change.what} in {place}", *change)


def _tools_by_name(request: Request) -> Json:
    return {as_str(tool.get("name") or tool.get("type")): definition(tool) for tool in request.tools.items}


def _tools_changes(before: Json, after: Json, compare: Comparer) -> Iterator[Change | None]:
    """Their order is no drift: many clients keep tools in a set, or get them from several servers."""
    removed = [name for name in before if name not in after]
    added = [name for name in after if name not in before]
    if removed or added:
        lists = [(verb, names) for verb, names in (("removed", removed), ("added", added)) if names]
        what = "; ".join(f"tool{'s' * (len(names) > 1)} {verb}: {repr(names)[1:-1]}" for verb, names in lists)
        yield changed(what, f"tools.{(removed or added)[0]}", list(before), list(after))
    for name in before:
        if name in after:
            yield within(f"the tool {name!r}", compare.values(before[name], after[name], f"tools.{name}", name))


def parameters(request: Request) -> Json:
    """The fields, other than those compared apart, that the answer may depend on."""
    ignored = _NEVER_DRIFT | _COMPARED_APART
    fields = ((name, value) for name, value in request.fields.items() if name not in ignored)
    return {name: value for name, value in fields if value not in (None, _DEFAULTS.get(name))}


def _results(links: list[History]) -> Iterator[PlacedBlock]:
    """Each message's by id, since parallel tools finish in any order."""
    for link in links:
        if "tool_result" in link.message.features:
            results = (placed for placed in placed_blocks_of(link) if placed.block["type"] == "tool_result")
            yield from sorted(results, key=lambda placed: as_str(placed.block.get("tool_use_id")))


def _returned(result: Json) -> Json:
    """A tool result without the context that the client appended."""
    return canonical({**result, "content": own_parts(blocks_of(result.get("content")))})


def _results_changes(old: list[History], new: list[History], compare: Comparer) -> Iterator[Change | None]:
    for before, after in zip(_results(old), _results(new), strict=False):
        if before.link.message.digests[before.position] == after.link.message.digests[after.position]:
            continue
        change = compare.values(_returned(before.block), _returned(after.block), after.path, "tool result")
        if change and change.path == f"{after.path}.is_error":
            yield change
        else:
            yield within("a tool result", change)


def _system_messages_change(old: list[History], new: list[History], same_text: SameText) -> Change | None:
    was, now = ([link for link in links if link.message.role == "system"] for links in (old, new))
    before, after = ([placed for link in links for placed in placed_blocks_of(link)] for links in (was, now))
    if change := blocks_change(before, after, same_text):
        messages = [
            [{"role": "system", "content": list(map(canonical, link.message.blocks))} for link in links]
            for links in (was, now)
        ]
        if shift := shift_between(messages[0], messages[1], same_text):
            return shifted(shift, "message", (was if shift.verb == "removed" else now)[shift.start].path, *messages)
        return within("a system message", change)
    # Only where the conversations are alike in length is a new index a new place.
    for one, other in zip(was, now, strict=True) if len(old) == len(new) and len(was) == len(now) else ():
        if one.length != other.length:
            return changed("system message moved", other.path, Words(f"at {one.path}"), Words(f"at {other.path}"))
    return None
