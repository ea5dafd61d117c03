"""Keeping the entries of a large batch small, until something looks at one.

Theory of operation
-------------------
A `Request`, with its history, weighs several times as much as the params that it was read from, and the request that
created the batch holds those anyway. A reply's message weighs twice as much as its bytes. So a packed entry has no
`Request`, and has its result as bytes. Three things would keep them alive, and each lets go:

    the journal   has a `PackedEntry`, whose `record` is rebuilt when it is read, and then kept
    the batch     has a call without its request. `unpack` gives it back for one step, and `repack` ends that step
    the ledger    sets the reply aside, and asks the entry for its request once a turn is looked up

The checkpoints hold histories too. They only save time, so they are dropped every so often.
"""

import marshal
from dataclasses import dataclass
from typing import NamedTuple, cast

from ...api.conversation.history import History
from ...api.conversation.request import Request
from ...api.conversation.weight import Scale
from ...api.values import Json, as_list
from ...checks.journal import Entry, Record
from ...platforms.platform import Operation
from ..state import Call, State

LARGE = 1000  # entries
_ABSENT = cast(Request, None)


class _Reader(NamedTuple):
    """What it takes to read a batch's entries again. Like any part of an entry, it must not lead to the double."""

    creation: Request
    root: History

    def read(self, params: Json) -> Request:
        creation = self.creation
        history = self.root.extend(as_list(params.get("messages")))
        request = Request(params, creation.headers, creation.models, history, recorded=creation.recorded, batched=True)
        return request.sent_to(creation.cloud)


@dataclass(slots=True)
class _PackedRecord:
    """A record at one step of its call."""

    rest: Record  # with no request, and with no message if there is a `result`
    result: bytes | None  # as the batch's results show it
    whole: Record | None = None


class PackedEntry(Entry):
    """A line of the journal that can do without its request and its message."""

    __slots__ = ("_held", "_params", "_reader")

    def __init__(self, entry: Entry, params: Json, reader: _Reader) -> None:
        super().__init__(entry.record, entry.arrived_at)
        self._params = params
        self._reader = reader

    @property
    def record(self) -> Record:
        """A test reads it without the double's lock, so reading never replaces what is held."""
        held = self._held
        if not isinstance(held, _PackedRecord):
            return held
        if held.whole is None:
            held.whole = self._rebuild(held)
        return held.whole

    @record.setter
    def record(self, record: Record) -> None:
        self._held: Record | _PackedRecord = record

    def request(self) -> Request:
        return self.record.request

    def pack(self, result: bytes | None = None) -> None:
        rest = self.record._replace(request=_ABSENT)
        if result and rest.result:
            rest = rest._replace(response=None, result=rest.result._replace(body=None))
        self._held = _PackedRecord(rest, result)

    def _rebuild(self, packed: _PackedRecord) -> Record:
        record = packed.rest._replace(request=self._reader.read(self._params))
        if packed.result and record.result:
            message = unpack_result(packed.result)["message"]
            record = record._replace(response=message, result=record.result._replace(body=message))
        return record


class Packer:
    """Packs the entries of one batch as they are admitted, if it is large."""

    def __init__(self, state: State, creation: Call) -> None:
        self._state = state
        self._reader = _Reader(creation.request, state.root)
        self._count = 0
        is_large = len(creation.request.fields["requests"]) >= LARGE
        # With a limit on history, the ledger files each reply at once, and most entries are soon forgotten.
        self._is_on = is_large and state.settings.history is None

    def pack(self, call: Call) -> Call:
        """For the newest call, which has been checked and is to wait."""
        if not self._is_on or not _follows_from_its_params(call.operation):
            return call
        entry = PackedEntry(call.entry, call.operation.json or {}, self._reader)
        self._state.journal.replace_newest(entry)
        entry.pack()

        self._count += 1
        if self._count % LARGE == 0:
            self._state.reviewer.checkpoints.keep_only(Scale())
        return call._replace(entry=entry, review=call.review._replace(request=_ABSENT))


def _follows_from_its_params(operation: Operation) -> bool:
    """A thread moves on, and a cloud's name for the model is not in the params."""
    return "thread" not in (operation.json or {}) and not operation.model_id


def unpack(call: Call) -> Call:
    """A waiting call with its request, whether or not it was packed."""
    if not isinstance(call.entry, PackedEntry):
        return call
    return call._replace(review=call.review._replace(request=call.entry.request()))


def repack(call: Call) -> None:
    """After a step that gave the call no reply."""
    if isinstance(call.entry, PackedEntry):
        call.entry.pack()


def pack_result(state: State, call: Call, shown: Json) -> Json | bytes:
    """After the call's last step. Returns what the batch is to keep of the result that it shows."""
    entry = call.entry
    if not isinstance(entry, PackedEntry):
        return shown
    state.reviewer.ledger.set_aside(call.request, entry.request)
    result = _success_as_bytes(shown)
    entry.pack(result)
    return result or shown


def _success_as_bytes(shown: Json) -> bytes | None:
    if not shown.get("message"):
        return None
    try:
        return marshal.dumps(shown)
    except ValueError:  # a script may hold a subclass of a JSON type, such as an enum
        return None


def unpack_result(result: Json | bytes) -> Json:
    if isinstance(result, bytes):
        return cast(Json, marshal.loads(result))
    return result
