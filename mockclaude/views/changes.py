"""What a request changed since the one before it in its conversation, beyond adding messages."""

from collections.abc import Iterator
from typing import Any

from ..api.blocks import canonical, text_of
from ..api.conversation.history import History
from ..api.conversation.request import Request, definition
from ..api.values import ABSENT, Difference, Json, as_str, first_difference
from ..checks.journal import Record
from .wire import scrubbed

_SHOWN_APART = ("messages", "system", "tools")


def parameters(record: Record) -> Json:
    """The request's fields, apart from those that are long enough to be shown on their own."""
    fields = {name: value for name, value in record.request.fields.items() if name not in _SHOWN_APART}
    safe: Json = scrubbed(record, fields)
    return safe


def changes(before: Record, now: Record) -> list[Difference]:
    old = before.request
    new = now.request
    found = list(_leaves(parameters(before), parameters(now), ""))
    if old.betas != new.betas:
        found.append(Difference("anthropic-beta", _betas(old), _betas(new)))
    if old.system.digest != new.system.digest:
        found.append(Difference("system", _system(old), _system(new)))
    if old.tools.digest != new.tools.digest:
        found += _changed_tools(old, new)
    found += _rewritten(old.history, new.history)
    return found


def _betas(request: Request) -> object:
    return ", ".join(sorted(request.betas)) or ABSENT


def _system(request: Request) -> object:
    return text_of(request.system.blocks) or ABSENT


def _changed_tools(old: Request, new: Request) -> list[Difference]:
    before = _tools(old)
    after = _tools(new)
    changed = list(_leaves(before, after, "tools"))
    if changed:
        return changed
    return [Difference("the order of tools", ", ".join(before), ", ".join(after))]


def _tools(request: Request) -> Json:
    """Their definitions, by name."""
    tools = {}
    for index, tool in enumerate(request.tools.items):
        name = as_str(tool.get("name")) or str(index)
        tools[name] = definition(tool)
    return tools


def _rewritten(old: History, new: History) -> Iterator[Difference]:
    """Earlier messages that are gone or different. Moving a cache marker is no change."""
    prefix = next((link for link in new.backwards() if link.length <= old.length), new)
    if prefix.digest == old.digest:
        return
    pairs = list(zip(old.links(), new.links(), strict=False))
    same_roles = all(was.message.role == now.message.role for was, now in pairs)
    if new.length <= old.length or not same_roles:
        yield from _removed(old, new)
        return
    for was, now in pairs:
        if was.message.digest != now.message.digest:
            yield from _leaves(_content(was), _content(now), f"{now.path}.content")


def _removed(old: History, new: History) -> Iterator[Difference]:
    kept = {link.message.digest for link in new.links()}
    for link in old.links():
        if link.message.digest not in kept:
            said = text_of(link.message.blocks) or _content(link)
            yield Difference(link.path, said, ABSENT)


def _content(link: History) -> list[Json]:
    return list(map(canonical, link.message.blocks))


def _leaves(before: Any, after: Any, path: str) -> Iterator[Difference]:
    """Each value that differs. A list that changed its length is one value."""
    if isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        before = dict(enumerate(before))
        after = dict(enumerate(after))
    if isinstance(before, dict) and isinstance(after, dict):
        for key in {**before, **after}:
            inner = f"{path}.{key}" if path else str(key)
            yield from _leaves(before.get(key, ABSENT), after.get(key, ABSENT), inner)
    elif first_difference(before, after, path):
        yield Difference(path, before, after)
