"""Why a request did not read from the prompt cache what the one before it left there."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..api.blocks import canonical
from ..api.conversation import prompt_cache
from ..api.conversation.request import Request, definition
from ..api.values import ABSENT, Difference, as_dict, as_int, dumps, first_difference
from .findings import contrast
from .journal import Record


def _tokens(request: Record, *names: str) -> int:
    return sum(as_int(request.usage.get(f"cache_{name}_input_tokens")) or 0 for name in names)


def explain_miss(request: Record, earlier: Sequence[Record]) -> str | None:
    """None if it was a hit."""
    now = request.request
    cached = [each for each in earlier if _tokens(each, "read", "creation")]
    # The one that it has most in common with; of those, the latest.
    previous = max(reversed(cached), key=lambda each: _first_edit(each.request, now)[0], default=None)
    read = _tokens(request, "read")
    edit = _first_edit(previous.request, now)[1] if previous else None
    if read and (previous is None or read >= _tokens(previous, "read", "creation")):
        return None
    if not request.usage:
        return f"it was not answered with a message (status {request.status})"
    if not now.uses_cache:
        return "it has no cache_control marker"
    if previous is None:
        marked = max((each.cache.marked for each in earlier), default=0)
        if marked:
            minimum = f"{now.model_name} caches from {now.model.min_cacheable}"
            return f"nothing was cached before it: the marked prefix was about {marked} tokens, and {minimum}"
        return "no earlier request wrote to the cache"
    got = f"it read {read} of the {_tokens(previous, 'read', 'creation')} tokens that request {previous.number} cached"
    if edit:
        return "\n".join([f"{got}: {edit.path} changed", *contrast(edit, "was", "now")])
    if as_dict(as_dict(request.response).get("context_management")).get("applied_edits"):
        return f"{got}: context editing cleared a part of that prefix"
    if now.history.summary() != previous.request.history.summary():
        return f"{got}: a summary took the place of that prefix"
    if request.cache.expired:
        return f"{got}: the entry had expired"
    return f"{got}: none of its markers is at the end of that prefix, or within 20 blocks after it"


def _parts(request: Request) -> Iterator[tuple[str, Any, bool]]:
    """The cached prefix in order: each part's path, its value, and whether it is marked."""
    for_tools, for_system, for_messages = prompt_cache.settings(request)
    yield "", for_tools, False
    for index, tool in enumerate(request.tools.items):
        yield f"tools.{index}", definition(tool), bool(tool.get("cache_control"))
    yield "", for_system, False
    for index, block in prompt_cache.cached_system(request):
        yield f"system.{index}", canonical(block), bool(block.get("cache_control"))
    yield "", for_messages, False
    for link in request.history.links():
        for index, block in enumerate(link.message.blocks):
            automatic = link is request.history and request.fields.get("cache_control")
            path, marked = f"{link.path}.content.{index}", bool(block.get("cache_control") or automatic)
            yield path, canonical(block), marked
            for inner, keys in prompt_cache.key_order(block.get("input")):
                yield f"the order of the keys in {path}.{inner}", dumps(keys), marked


def _first_edit(before: Request, now: Request) -> tuple[int, Difference | None]:
    """How many parts of the prefix that `before` cached are unchanged, and the first that is not."""
    old, new = list(_parts(before)), list(_parts(now))
    end = max((index + 1 for index, (_, _, marked) in enumerate(old) if marked), default=len(old))
    for index, (old_path, value, _) in enumerate(old[:end]):
        path, new_value, _ = new[index] if index < len(new) else (old_path, ABSENT, False)
        if bool(path) != bool(old_path):  # one list is longer than the other
            return index, Difference(path, ABSENT, new_value) if path else Difference(old_path, value, ABSENT)
        if found := first_difference(value, new_value, path):
            return index, found
    return end, None
