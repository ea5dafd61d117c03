"""Why a request did not read from the prompt cache what the one before it left there."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..api.blocks import canonical
from ..api.conversation import prompt_cache
from ..api.conversation.request import Request, definition
from ..api.values import ABSENT, Difference, as_dict, as_int, dumps, first_difference
from .findings import contrast
from .journal import Record


class _Part(NamedTuple):
    """One piece of what the cache is keyed by."""

    path: str  # empty for the settings that go with the next section
    value: Any
    is_marked: bool = False


class _Comparison(NamedTuple):
    unchanged: int  # how many parts of the cached prefix are the same
    edit: Difference | None  # the first that is not


def _read(record: Record) -> int:
    return as_int(record.usage.get("cache_read_input_tokens")) or 0


def _cached(record: Record) -> int:
    """The tokens that are in the cache after this request."""
    written = as_int(record.usage.get("cache_creation_input_tokens")) or 0
    return _read(record) + written


def explain_miss(request: Record, earlier: Sequence[Record]) -> str | None:
    """None if it was a hit."""
    previous = _predecessor(request, earlier)
    read = _read(request)
    if read and (previous is None or read >= _cached(previous)):
        return None
    if not request.usage:
        return f"it was not answered with a message (status {request.status})"
    if not request.request.uses_cache:
        return "it has no cache_control marker"
    if previous is None:
        return _why_nothing_was_cached(request.request, earlier)
    shortfall = f"it read {read} of the {_cached(previous)} tokens that request {previous.number} cached"
    return f"{shortfall}: {_why_less_was_read(request, previous)}"


def _predecessor(record: Record, earlier: Sequence[Record]) -> Record | None:
    """Of the requests that used the cache, the one that it has most in common with; of those, the latest."""

    def in_common(other: Record) -> int:
        return _compare(other.request, record.request).unchanged

    candidates = [each for each in reversed(earlier) if _cached(each)]
    return max(candidates, key=in_common, default=None)


def _why_nothing_was_cached(request: Request, earlier: Sequence[Record]) -> str:
    marked = max((each.cache.marked for each in earlier), default=0)
    if not marked:
        return "no earlier request wrote to the cache"
    minimum = f"{request.model_name} caches from {request.model.min_cacheable}"
    return f"nothing was cached before it: the marked prefix was about {marked} tokens, and {minimum}"


def _why_less_was_read(record: Record, previous: Record) -> str:
    edit = _compare(previous.request, record.request).edit
    if edit:
        return "\n".join([f"{edit.path} changed", *contrast(edit, "was", "now")])
    context_management = as_dict(as_dict(record.response).get("context_management"))
    if context_management.get("applied_edits"):
        return "context editing cleared a part of that prefix"
    if record.request.history.summary() != previous.request.history.summary():
        return "a summary took the place of that prefix"
    if record.cache.expired:
        return "the entry had expired"
    return "none of its markers is at the end of that prefix, or within 20 blocks after it"


def _parts(request: Request) -> Iterator[_Part]:
    """In the order in which the cache reads them."""
    for_tools, for_system, for_messages = prompt_cache.settings(request)
    yield _Part("", for_tools)
    for index, tool in enumerate(request.tools.items):
        yield _Part(f"tools.{index}", definition(tool), bool(tool.get("cache_control")))

    yield _Part("", for_system)
    for index, block in prompt_cache.cached_system(request):
        yield _Part(f"system.{index}", canonical(block), bool(block.get("cache_control")))

    yield _Part("", for_messages)
    for link in request.history.links():
        is_automatic = link is request.history and request.fields.get("cache_control")
        for index, block in enumerate(link.message.blocks):
            path = f"{link.path}.content.{index}"
            is_marked = bool(block.get("cache_control") or is_automatic)
            yield _Part(path, canonical(block), is_marked)
            for inner, keys in prompt_cache.key_order(block.get("input")):
                yield _Part(f"the order of the keys in {path}.{inner}", dumps(keys), is_marked)


def _cached_parts(request: Request) -> list[_Part]:
    """Up to the last marker."""
    parts = list(_parts(request))
    marked = [index for index, part in enumerate(parts) if part.is_marked]
    if marked:
        return parts[: marked[-1] + 1]
    return parts


def _compare(before: Request, now: Request) -> _Comparison:
    old_parts = _cached_parts(before)
    new_parts = _parts(now)
    for index, old in enumerate(old_parts):
        new = next(new_parts, _Part(old.path, ABSENT))
        if new.path and not old.path:  # a section has grown
            edit: Difference | None = Difference(new.path, ABSENT, new.value)
        elif old.path and not new.path:  # or shrunk
            edit = Difference(old.path, old.value, ABSENT)
        else:
            edit = first_difference(old.value, new.value, new.path)
        if edit:
            return _Comparison(index, edit)
    return _Comparison(len(old_parts), None)
