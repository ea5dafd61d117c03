"""What a request changed since the one before it in its conversation, beyond adding messages."""

from collections.abc import Iterator
from typing import Any

from ..api.blocks import canonical, text_of
from ..api.conversation.history import History
from ..api.conversation.request import definition
from ..api.values import ABSENT, Difference, Json, as_str, first_difference
from ..checks.journal import Record
from .wire import scrubbed

_SHOWN_APART = ("messages", "system", "tools")


def parameters(record: Record) -> Json:
    fields: Json = scrubbed(record, {k: v for k, v in record.request.fields.items() if k not in _SHOWN_APART})
    return fields


def changes(before: Record, now: Record) -> list[Difference]:
    old, new = before.request, now.request
    found = list(_leaves(parameters(before), parameters(now), ""))
    if old.betas != new.betas:
        found.append(Difference("anthropic-beta", *(", ".join(sorted(each.betas)) or ABSENT for each in (old, new))))
    if old.system.digest != new.system.digest:
        found.append(Difference("system", *(text_of(each.system.blocks) or ABSENT for each in (old, new))))
    if old.tools.digest != new.tools.digest:
        tools = _tools(before), _tools(now)
        found += list(_leaves(*tools, "tools")) or [Difference("the order of tools", *map(", ".join, tools))]
    return found + list(_rewritten(old.history, new.history))


def _tools(record: Record) -> Json:
    tools = enumerate(record.request.tools.items)
    return {as_str(tool.get("name")) or str(index): definition(tool) for index, tool in tools}


def _rewritten(old: History, new: History) -> Iterator[Difference]:
    """Earlier messages that are gone or different. Moving a cache marker is no change."""
    prefix = next((link for link in new.backwards() if link.length <= old.length), new)
    if prefix.digest == old.digest:
        return
    were, are = old.links(), new.links()
    kept = {link.message.digest for link in are}
    if new.length <= old.length or any(a.message.role != b.message.role for a, b in zip(were, are, strict=False)):
        gone = [link for link in were if link.message.digest not in kept]
        yield from (Difference(link.path, text_of(link.message.blocks) or _content(link), ABSENT) for link in gone)
        return
    for was, link in zip(were, are, strict=False):
        if was.message.digest != link.message.digest:
            yield from _leaves(_content(was), _content(link), f"{link.path}.content")


def _content(link: History) -> list[Json]:
    return list(map(canonical, link.message.blocks))


def _leaves(before: Any, after: Any, path: str) -> Iterator[Difference]:
    if isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        before, after = dict(enumerate(before)), dict(enumerate(after))
    if isinstance(before, dict) and isinstance(after, dict):
        for key in {**before, **after}:
            yield from _leaves(before.get(key, ABSENT), after.get(key, ABSENT), f"{path}.{key}" if path else str(key))
    elif first_difference(before, after, path):
        yield Difference(path, before, after)
