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
    if isinstance(value, dict):
        for key, item in value.items():
            if key not in _OPAQUE or not isinstance(item, str) or " " in item:
                yield from _strings(item)
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item)
    elif value is not None:
        yield str(value)


class Search:
    """For one phrase, in any case. What requests share is read once."""

    def __init__(self, phrase: str) -> None:
        self.phrase, self._folded = phrase, phrase.casefold()
        self._shared: WeakKeyDictionary[object, bool] = WeakKeyDictionary()

    def finds(self, record: Record) -> bool:
        request, response = record.request, record.response or {}
        own = [record.method, path_of(record), request.model_name, record.part, record.source, outcome_of(record)]
        findings = [[finding.rule, finding.message] for finding in record.findings]
        return (
            self._in([own, findings, response.get("id"), response.get("content")])
            or self._in_shared(request.system, request.system.blocks)
            or self._in_shared(request.tools, request.tools.raw)
            or self._in_history(request.history)
            or (record.result is not None and not response and self._in(_id_of(record.result.body)))
        )

    def _in(self, value: Any) -> bool:
        # What is hidden must not be found, or a search would spell it out.
        return any(
            self._folded in each.casefold() and self._folded in hide_keys(each).casefold() for each in _strings(value)
        )

    def _in_shared(self, owner: object, value: Any) -> bool:
        if owner not in self._shared:
            self._shared[owner] = self._in(value)
        return self._shared[owner]

    def _in_history(self, history: History) -> bool:
        unread, found = [], False
        for link in history.backwards():
            if link in self._shared:
                found = self._shared[link]
                break
            unread.append(link)
        for link in reversed(unread):
            found = self._shared[link] = found or self._in(link.message.blocks)
        return found


def _id_of(body: Any) -> Any:
    """Only the id of another route's answer is searched: the rest may hold credentials that no request has used."""
    return body.get("id") if isinstance(body, dict) else None
