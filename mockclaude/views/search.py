"""Finding the requests that hold some text."""

from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

from ..api.conversation.history import History
from ..api.secrets.hiding import hide_keys
from ..checks.journal import Record
from .outcomes import outcome_of, path_of

_OPAQUE = ("signature", "data", "encrypted_content", "encrypted_index")


def _strings(value: Any) -> Iterator[str]:
    """All that a person could read in it, numbers too."""
    if isinstance(value, dict):
        for key, item in value.items():
            is_opaque = key in _OPAQUE and isinstance(item, str) and " " not in item
            if not is_opaque:
                yield from _strings(item)
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item)
    elif value is not None:
        yield str(value)


class Search:
    """A search for one phrase, in any case. What requests share is read once."""

    def __init__(self, phrase: str) -> None:
        self.phrase = phrase
        self._folded = phrase.casefold()
        self._shared: WeakKeyDictionary[object, bool] = WeakKeyDictionary()

    def finds(self, record: Record) -> bool:
        request = record.request
        return (
            self._in(_own_values(record))
            or self._in_shared(request.system, request.system.blocks)
            or self._in_shared(request.tools, request.tools.raw)
            or self._in_history(request.history)
        )

    def _in(self, value: Any) -> bool:
        for each in _strings(value):
            # What is hidden must not be found, or a search would spell it out.
            if self._folded in each.casefold() and self._folded in hide_keys(each).casefold():
                return True
        return False

    def _in_shared(self, owner: object, value: Any) -> bool:
        if owner not in self._shared:
            self._shared[owner] = self._in(value)
        return self._shared[owner]

    def _in_history(self, history: History) -> bool:
        """Each link keeps the answer for all the messages up to it."""
        unread = []
        found = False
        for link in history.backwards():
            if link in self._shared:
                found = self._shared[link]
                break
            unread.append(link)
        for link in reversed(unread):
            found = found or self._in(link.message.blocks)
            self._shared[link] = found
        return found


def _own_values(record: Record) -> list[Any]:
    """What it shares with no other request."""
    values: list[Any] = [
        record.method,
        path_of(record),
        record.request.model_name,
        record.part,
        record.source,
        outcome_of(record),
    ]
    for finding in record.findings:
        values += [finding.rule, finding.message]
    if record.response:
        values += [record.response.get("id"), record.response.get("content")]
    elif record.result and isinstance(record.result.body, dict):
        # The rest of another route's answer may hold credentials that no request has used.
        values.append(record.result.body.get("id"))
    return values
