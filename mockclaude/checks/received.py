"""A request as tests see it.

Snapshot tools write out whatever an object holds, and a request's entry in the journal holds the keys that it came
with. So a `ReceivedRequest` holds nothing. Its fields are read on demand from the entry, found in a table here.
"""

# ruff: noqa: RUF009  # `_field` makes a descriptor, not a default that instances would share

import weakref
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, NamedTuple

from ..api.blocks import text_of
from ..api.exceptions import InvalidType
from ..api.secrets.hiding import safe_headers
from ..api.secrets.known_values import hide_real_keys
from ..api.values import Json
from .cost import Bill
from .findings import Finding
from .journal import Entry, Record

# By the id of each living request: its entry, or the values of a copy. The weak reference removes the row.
# An entry leads to no double and no reply function, so a row cannot keep its own request alive.
_sources: dict[int, tuple[Entry | Json, weakref.ref[Any]]] = {}


class _Course(NamedTuple):
    """What varies between runs, or with the list of prices. A snapshot has none of it."""

    arrived_at: float = 0.0
    delivered: float = 1.0
    closed: bool = False
    bill: Bill = Bill()


class _Field:
    """An attribute that is read from the request's record each time."""

    def __init__(self, read: Callable[[Record], object]) -> None:
        self._read = read

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, request: "ReceivedRequest | None", owner: type) -> Any:
        if request is None:
            return self
        source, _ = _sources[id(request)]
        if not isinstance(source, Entry):
            return deepcopy(source[self._name])
        record = source.record
        return hide_real_keys(self._read(record), record.request.headers)


def _field(read: Callable[[Record], object]) -> Any:
    return _Field(read)


def _headers(record: Record) -> dict[str, str]:
    with record.secrets.in_force():
        return safe_headers(record.request.headers)


def _messages(record: Record) -> list[Any]:
    return [link.message.copy() for link in record.request.history.links()]


@dataclass(frozen=True, init=False, repr=False, eq=False)
class ReceivedRequest:
    """What arrived, and how it was answered. Every value is a copy, so editing one changes nothing.

    >>> request = claude.requests[-1]
    >>> request.user_text, request.tools, request.status
    ('What is the weather in Paris?', ['get_weather'], 200)

    `body` is the raw JSON. `model`, `system` and `messages` are the whole conversation's, also when a thread holds it.
    Real credentials are hidden throughout. A copy or a pickle keeps the values that the request had at the time.

    `arrived_at`, `delivered`, `closed` and `cost` can vary between runs, so snapshots, `vars` and `==` leave them out.
    """

    __slots__ = ("__weakref__",)

    number: int = _field(lambda record: record.number)
    # Such as "bedrock". The path, the body and the response are in the Messages API's form on every one.
    platform: str = _field(lambda record: record.platform)
    method: str = _field(lambda record: record.method)
    path: str = _field(lambda record: record.path)
    # With lower-case names, and every credential hidden.
    headers: dict[str, str] = _field(_headers)
    body: Json = _field(lambda record: record.request.body())
    model: str = _field(lambda record: record.request.model_name)
    system: str = _field(lambda record: text_of(record.request.system.blocks))
    messages: list[Any] = _field(_messages)
    # The names of the declared tools.
    tools: list[str] = _field(lambda record: list(record.request.declared_tools()))
    # What the user last said, leaving aside tool results and the context that an agent program adds.
    user_text: str = _field(lambda record: record.request.user_text())
    # The tool_result blocks of the final turn.
    tool_results: list[Json] = _field(lambda record: deepcopy(record.request.tool_results()))
    status: int | None = _field(lambda record: record.status)
    # The message that answered it.
    response: Json | None = _field(lambda record: deepcopy(record.response))
    usage: Json = _field(lambda record: deepcopy(record.usage))
    findings: list[Finding] = _field(lambda record: list(record.findings))

    @property
    def arrived_at(self) -> float:
        """Seconds since the double started: those that really passed, and those of `advance`."""
        return _course_of(self).arrived_at

    @property
    def delivered(self) -> float:
        """The share of its reply's bytes that has reached the client, from 0.0 to 1.0."""
        return _course_of(self).delivered

    @property
    def closed(self) -> bool:
        """Whether the client left before the reply's end: it stopped reading, was cancelled or timed out."""
        return _course_of(self).closed

    @property
    def cost(self) -> float:
        """In US dollars, as for `MockClaude.cost`. A request that got no reply costs nothing."""
        return _course_of(self).bill.cost()

    def __init__(self, entry: Entry | None = None, /, **values: Any) -> None:
        """From a journal's entry, or from a value for every field, as a snapshot in source code gives them."""
        if entry is None and set(values) != set(_NAMES):
            raise InvalidType(f"a ReceivedRequest needs exactly these: {', '.join(_NAMES)}")
        key = id(self)
        _sources[key] = entry or values, weakref.ref(self, partial(_sources.pop, key))

    @property
    def __dict__(self) -> Json:  # type: ignore[override]
        return {name: getattr(self, name) for name in _NAMES}

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_values, (vars(self), _course_of(self))

    def __dir__(self) -> list[str]:
        """Some snapshot tools write out every name that is listed."""
        return [name for name in object.__dir__(self) if name not in (*_Course._fields, "cost")]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ReceivedRequest):
            return NotImplemented
        if _sources[id(self)][0] is _sources[id(other)][0]:
            return True
        return all(getattr(self, name) == getattr(other, name) for name in _NAMES)

    def __hash__(self) -> int:
        return hash((self.number, self.method, self.path))

    def __repr__(self) -> str:
        return f"<request {self.number}: {self.method} {self.path} {self.model} -> {self.status}>"


_NAMES = tuple(each.name for each in fields(ReceivedRequest))


def _course_of(request: ReceivedRequest) -> _Course:
    source, _ = _sources[id(request)]
    if isinstance(source, Entry):
        progress = source.progress
        return _Course(source.arrived_at, progress.delivered, progress.closed, Bill.of([source.record]))
    course: _Course = source.get("course", _Course())
    return course


def _from_values(values: Json, course: _Course) -> ReceivedRequest:
    request = ReceivedRequest(**values)
    _, reference = _sources[id(request)]
    _sources[id(request)] = {**values, "course": course}, reference
    return request
