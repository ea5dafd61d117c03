"""How a request differs from a recorded one: in its question, which is a miss, or elsewhere, which is drift."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from ...api.blocks import blocks_of, canonical, text_of
from ...api.catalog.clients import (
    RUN_FIELDS,
    Client,
    client_of,
    instructions_in,
    is_attribution,
    own_part,
    own_parts,
    without_run_details,
)
from ...api.conversation.history import History, PlacedBlock, Turn, placed_blocks_of, turns_of, with_nested
from ...api.conversation.request import Request, definition
from ...api.values import ABSENT, Json, as_dict, as_int, as_str
from ..exchange import STORED_HEADER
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
    old = turns_of(recorded.history.links())[agreed:]
    new = turns_of(live.history.links())[agreed:]
    shift = _messages_shift(_links_of(old), _links_of(new), _own_message, same_text)
    if shift:
        return shift
    if not (old and new):
        return None
    if old[0].role != new[0].role:
        return changed("role changed", f"{new[0].links[0].path}.role", old[0].role, new[0].role)
    return blocks_change(old[0].placed_blocks, new[0].placed_blocks, same_text)


def _links_of(turns: Sequence[Turn]) -> list[History]:
    return [link for turn in turns for link in turn.links]


def _own_message(link: History) -> Json:
    blocks = own_parts(link.message.blocks)
    return {"role": link.message.role, "content": [_asked(block) for block in blocks]}


def _whole_message(link: History) -> Json:
    return {"role": link.message.role, "content": [canonical(block) for block in link.message.blocks]}


def _messages_shift(
    old: list[History], new: list[History], as_compared: Callable[[History], Json], same_text: SameText
) -> Change | None:
    """Whole messages that were added, removed or reordered."""
    before = [as_compared(link) for link in old]
    after = [as_compared(link) for link in new]
    shift = shift_between(before, after, same_text)
    if shift is None:
        return None
    links = old if shift.verb == "removed" else new
    return shifted(shift, "message", links[shift.start].path, before, after)


def placed_blocks_in(links: Iterable[History]) -> list[PlacedBlock]:
    return [placed for link in links for placed in placed_blocks_of(link)]


def own_placed_blocks(placed_blocks: Sequence[PlacedBlock]) -> list[PlacedBlock]:
    """Without the context that the client added."""
    kept = []
    for placed in placed_blocks:
        own = own_part(placed.block)
        if own:
            kept.append(placed._replace(block=own))
    return kept


def blocks_change(old: Sequence[PlacedBlock], new: Sequence[PlacedBlock], same_text: SameText) -> Change | None:
    old = own_placed_blocks(old)
    new = own_placed_blocks(new)

    def path_at(index: int) -> str:
        if index < len(new):
            return new[index].path
        return old[index].path

    before = [_asked(placed.block) for placed in old]
    after = [_asked(placed.block) for placed in new]
    return Comparer(same_text).lists(before, after, "block", path_at)


def _asked(block: Json) -> Json:
    """What a tool returned is no part of the question."""
    if block["type"] == "tool_result":
        return {"type": "tool_result"}
    return canonical(block)


def drift(recorded: Request, live: Request, same_text: SameText) -> list[Change]:
    """What has changed, beside the question, that could change the answer."""
    client = client_of(live.headers, live.system.blocks)
    compare = _comparer_for(client, same_text)
    if STORED_HEADER in recorded.headers:
        return _drift_from_stored(recorded, live, compare)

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
        old = recorded.history.links()
        new = live.history.links()
        found += _results_changes(old, new, compare)
        found.append(_context_change(old, new, client, Comparer(same_text)))
        if not (client and client.writes_system_messages):
            found.append(_system_messages_change(old, new, compare.same_text))
    return list(filter(None, found))


def _drift_from_stored(recorded: Request, live: Request, compare: Comparer) -> list[Change]:
    """A stored conversation holds only a part of each request, and only that part can have changed."""
    found: list[Change | None] = []
    if recorded.model_name and recorded.model.id != live.model.id:
        found.append(Comparer(fits).values(recorded.model_name, live.model_name, "model", "model"))
    if "system" in recorded.fields:
        found += _system_changes(recorded, live, compare)
    if "tools" in recorded.fields:
        found += _tools_changes(_tools_by_name(recorded), _tools_by_name(live), compare)
    found += _results_changes(recorded.history.links(), live.history.links(), compare)
    return list(filter(None, found))


def result_change(stored: Json, live: PlacedBlock, request: Request, same_text: SameText) -> Change | None:
    """How a tool result of the request differs from a stored one, whatever their ids."""
    client = client_of(request.headers, request.system.blocks)
    compare = _comparer_for(client, same_text)
    now = {key: value for key, value in live.block.items() if key in ("type", "content", "is_error")}
    return compare.values(_returned(stored), _returned(now), live.path, "tool result")


def length_change(recorded: Request, live: Request, reply: Json | None) -> Change | None:
    """The model does not see `max_tokens`, so it matters only where it cut the reply, or would now."""
    if recorded.max_tokens == live.max_tokens or live.max_tokens is None:
        return None
    if STORED_HEADER in recorded.headers:  # it does not say what the limit was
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
    before = [canonical(block) for block in recorded.system.blocks]
    after = [canonical(block) for block in live.system.blocks]
    if _starts_with_attribution(before) != _starts_with_attribution(after):
        before = [block for block in before if not is_attribution(block)]
        after = [block for block in after if not is_attribution(block)]

    if len(before) != len(after) or shift_between(before, after, compare.same_text):
        yield within("the system prompt", compare.values(before, after, "system", "system"))
        return
    for index, (old, new) in enumerate(zip(before, after, strict=True)):
        yield within("the system prompt", compare.values(old, new, f"system.{index}", "block"))


def _starts_with_attribution(blocks: list[Json]) -> bool:
    return any(map(is_attribution, blocks[:1]))


def _parameter_changes(before: Json, after: Json, compare: Comparer) -> Iterator[Change | None]:
    for name in {**before, **after}:
        yield compare.values(before.get(name, ABSENT), after.get(name, ABSENT), name, name)


def _betas_change(recorded: Request, live: Request) -> Change | None:
    if not recorded.headers:  # its recorder kept none
        return None
    before = _betas_that_matter(recorded)
    after = _betas_that_matter(live)
    if before == after:
        return None
    return changed("the betas changed", "anthropic-beta", before, after)


def _betas_that_matter(request: Request) -> list[str]:
    return sorted(beta for beta in request.betas if not beta.startswith(_INERT_BETAS))


def _context_change(old: list[History], new: list[History], client: Client | None, compare: Comparer) -> Change | None:
    """Of an agent program's context, only the user's instructions count. Any other app wrote all of its own."""
    if client:
        place = "the program's instructions"
        before = _instructions(old, client)
        after = _instructions(new, client)
    else:
        place = "the context added to the user's words"
        before = _context(old)
        after = _context(new)
    return within(place, compare.lists(before, after, "text", lambda index: "messages"))


def _context(links: list[History]) -> list[str]:
    texts: list[str] = []
    for link in links:
        if link.message.role == "user":
            texts += Request.context_of(link)
    return texts


def _instructions(links: list[History], client: Client) -> list[str]:
    """Which block holds them depends on the model, and a nested file's arrive in a tool result."""
    texts: set[str] = set()
    for link in links:
        if link.message.role == "assistant":
            continue
        for block in with_nested(link.message.blocks):
            texts.update(instructions_in(client, as_str(block.get("text"))))
    return sorted(texts)


def _comparer_for(client: Client | None, same_text: SameText) -> Comparer:
    """For an agent program, it overlooks what differs from run to run."""
    if client is None:
        return Comparer(same_text)
    steady = partial(without_run_details, client)
    return Comparer(lambda recorded, live: same_text(recorded, live) or same_text(steady(recorded), steady(live)))


def within(place: str, change: Change | None) -> Change | None:
    if change is None:
        return None
    return changed(f"{change.what} in {place}", *change)


def _tools_by_name(request: Request) -> Json:
    return {as_str(tool.get("name") or tool.get("type")): definition(tool) for tool in request.tools.items}


def _tools_changes(before: Json, after: Json, compare: Comparer) -> Iterator[Change | None]:
    """Their order is no drift: many clients keep tools in a set, or get them from several servers."""
    removed = [name for name in before if name not in after]
    added = [name for name in after if name not in before]
    if removed or added:
        phrases = []
        for verb, names in (("removed", removed), ("added", added)):
            if names:
                noun = "tools" if len(names) > 1 else "tool"
                phrases.append(f"{noun} {verb}: {', '.join(map(repr, names))}")
        first = (removed or added)[0]
        yield changed("; ".join(phrases), f"tools.{first}", list(before), list(after))

    for name in before:
        if name in after:
            yield within(f"the tool {name!r}", compare.values(before[name], after[name], f"tools.{name}", name))


def parameters(request: Request) -> Json:
    """The fields, other than those compared apart, that the answer may depend on."""
    kept = {}
    for name, value in request.fields.items():
        if name in _NEVER_DRIFT or name in _COMPARED_APART:
            continue
        if value is not None and value != _DEFAULTS.get(name):
            kept[name] = value
    return kept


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
    before = [link for link in old if link.message.role == "system"]
    after = [link for link in new if link.message.role == "system"]
    change = blocks_change(placed_blocks_in(before), placed_blocks_in(after), same_text)
    if change:
        return _messages_shift(before, after, _whole_message, same_text) or within("a system message", change)

    # Only where the conversations are alike in length is a new index a new place.
    if len(old) != len(new) or len(before) != len(after):
        return None
    for was, now in zip(before, after, strict=True):
        if was.length != now.length:
            return changed("system message moved", now.path, Words(f"at {was.path}"), Words(f"at {now.path}"))
    return None
