"""What a script can say: a reply, an error, and the requests that each is for."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, get_args

from ..api.errors import describe
from ..api.result import Fault, Result, error_result
from ..checks.findings import excerpt
from ..clients.table import REMINDER
from ..common.values import Json, as_str
from ..journal.received import ReceivedRequest

Point = Literal[
    "start",
    "before_signature",
    "after_signature",
    "in_text",
    "in_tool_input",
    "after_tool_use",
    "before_stop",
    "middle",
]
Subject = Literal["user", "system", "model", "tool", "tool_result", "header", "context", "agent", "side"]
When = str | re.Pattern[str] | Mapping[str, str | re.Pattern[str]] | Callable[[ReceivedRequest], object]
_FRAMING_HEADERS = frozenset({"content-length", "content-encoding", "transfer-encoding"})


@dataclass(frozen=True)
class Reply:
    content: list[Json] | Callable[[ReceivedRequest], object]
    stop_reason: str | None = None
    usage: Mapping[str, Any] = field(default_factory=dict)
    shape: str | None = None
    fault: Fault | None = None
    at: Point | int = "middle"
    delay: float = 0
    pace: float = 0
    automatic: bool = False  # nobody scripted it, so nobody is told where it misses a schema
    headers: Mapping[str, str] = field(default_factory=dict)
    fields: Mapping[str, Any] = field(default_factory=dict)  # of the message, in place of those it would have

    def __post_init__(self) -> None:
        if self.fault is not None and self.fault not in get_args(Fault):
            raise ValueError(f"fault must be one of {', '.join(get_args(Fault))}; got {self.fault!r}")
        if self.at != "middle" and self.at not in get_args(Point) and not (isinstance(self.at, int) and self.at >= 0):
            raise ValueError(f"at must be a count of events or one of {', '.join(get_args(Point))}; got {self.at!r}")
        if self.at != "middle" and self.fault is None:
            raise ValueError("at says where a fault happens, so it needs fault as well")
        if not (self.delay >= 0 and self.pace >= 0):
            raise ValueError("delay and pace are seconds, and cannot be negative")
        _check_headers(self.headers)
        if framing := _FRAMING_HEADERS.intersection(map(str.lower, self.headers)):
            raise ValueError(f"the header {min(framing)!r} says how the body is sent, and cannot be scripted")

    def __str__(self) -> str:
        return "a computed reply" if callable(self.content) else f"[{', '.join(map(_sketch, self.content))}]"


def ending(
    stop_reason: str | None, stop_details: Mapping[str, Any] | None, fields: Mapping[str, Any] | None
) -> tuple[str | None, Json]:
    """A reply's stop reason and its fields, as a private copy. A stop reason and its companions imply each other."""
    if fields is None and stop_details is None:
        return stop_reason, {}
    try:
        given = {**(fields or {}), **({} if stop_details is None else {"stop_details": {**stop_details}})}
        copy: Json = json.loads(json.dumps(given, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise TypeError(f"fields and stop_details must be dicts of JSON values: {error}") from None
    for name in ("content", "usage", "stop_reason"):
        if name in copy:
            raise ValueError(f"{name} has an argument of its own, so it does not go in fields")
    if copy.get("stop_sequence") is not None:
        stop_reason = stop_reason or "stop_sequence"
    if isinstance(details := copy.get("stop_details"), dict):
        stop_reason = stop_reason or as_str(details.get("type")) or "refusal"
        copy["stop_details"] = {**(stop_details_of(stop_reason) or {"type": stop_reason}), **details}
    return stop_reason, copy


def stop_details_of(stop_reason: str) -> Json | None:
    return {"type": "refusal", "category": None, "explanation": None} if stop_reason == "refusal" else None


def _check_headers(headers: Mapping[str, str]) -> None:
    for name, value in headers.items():
        if not (re.fullmatch(r"[A-Za-z0-9-]+", name) and isinstance(value, str) and re.fullmatch(r"[ -~]*", value)):
            raise ValueError(f"the header {name!r} must be printable ASCII on one line")


def _sketch(block: Json) -> str:
    return excerpt(block["text"]) if block["type"] == "text" else f"{block['type']} {as_str(block.get('name'))}".strip()


@dataclass(frozen=True)
class Failure:
    status: int
    message: str | None = None
    error_code: str | None = None
    retry_after: float | None = None
    headers: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not (isinstance(self.status, int) and 400 <= self.status <= 599):
            raise ValueError(f"an error's status is from 400 to 599; got {self.status!r}")
        _check_headers(self.headers)

    def __str__(self) -> str:
        return f"error {self.status}"

    def result(self, request_id: str) -> Result:
        waits = self.retry_after is not None or self.status == 429
        headers = {"retry-after": f"{self.retry_after or 0:g}"} if waits else {}
        headers |= {name.lower(): value for name, value in self.headers.items()}
        details = {"error_code": self.error_code} if self.error_code else None
        return error_result(self.status, self.message or describe(self.status)[1], request_id, headers, details)


def demands(when: When | None) -> Mapping[str, str | re.Pattern[str]]:
    """What each subject must hold, as far as that can be told without calling a function."""
    if when is None:
        return {}
    found = {"": when} if isinstance(when, str | re.Pattern) else when if isinstance(when, Mapping) else {}
    return {_subject_for(subject, wanted): wanted for subject, wanted in found.items()}


def _subject_for(subject: str, wanted: str | re.Pattern[str]) -> str:
    """Whoever spells out a reminder's tag means to see the context."""
    names_context = REMINDER in (wanted if isinstance(wanted, str) else wanted.pattern)
    return f"{subject} as sent" if names_context and subject in ("", "user", "tool_result") else subject


def check_when(when: When | None) -> None:
    if when is None:
        return
    if isinstance(when, Mapping):
        for subject, wanted in when.items():
            if subject not in get_args(Subject) or not isinstance(wanted, str | re.Pattern):
                raise ValueError(f"when takes text for {', '.join(get_args(Subject))}; got {subject!r}: {wanted!r}")
    elif not (isinstance(when, str | re.Pattern) or callable(when)):
        raise TypeError(f"when is a str, a compiled pattern, a dict or a function; got {when!r}")


def describe_when(when: When | None) -> str:
    return "" if when is None else f" when {getattr(when, '__name__', None) or repr(when)}"


@dataclass(frozen=True)
class Step:
    script: Reply | Failure
    when: When | None = None
    times: int | None = 1  # None is any number of times

    def __post_init__(self) -> None:
        check_when(self.when)
        if self.times is not None and not (isinstance(self.times, int) and self.times >= 1):
            raise ValueError(f"times is a whole number from 1, or None for any number; got {self.times!r}")

    def __str__(self) -> str:
        return f"{self.script}{describe_when(self.when)}"


class Choice(NamedTuple):
    """What a script would answer. Nothing is used up until `take` is called."""

    script: Reply | Failure
    name: str
    take: Callable[[], Any] = lambda: None
    cursor: object = None  # handed back when this reply is echoed
