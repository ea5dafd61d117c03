"""What a script can say: a reply, an error, and the requests that each is for."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, get_args

from ..api.blocks import blocks_of, text_of
from ..api.clients import REMINDER, own_parts, side_request, sub_agent_id
from ..api.conversation.request import Request
from ..api.exceptions import InvalidType, InvalidValue
from ..api.results import Fault, Result, describe, error_result
from ..api.values import Json, as_dict, as_list, as_str
from ..checks.findings import excerpt
from ..checks.journal import Journal
from ..checks.received import ReceivedRequest
from .agent_steps import launched_with

if TYPE_CHECKING:
    from .scenarios.scenario import Position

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
            raise InvalidValue(f"fault must be one of {', '.join(get_args(Fault))}; got {self.fault!r}")
        if self.at != "middle" and self.at not in get_args(Point) and not (isinstance(self.at, int) and self.at >= 0):
            raise InvalidValue(f"at must be a count of events or one of {', '.join(get_args(Point))}; got {self.at!r}")
        if self.at != "middle" and self.fault is None:
            raise InvalidValue("at says where a fault happens, so it needs fault as well")
        if not (self.delay >= 0 and self.pace >= 0):
            raise InvalidValue("delay and pace are seconds, and cannot be negative")
        _check_headers(self.headers)
        if framing := _FRAMING_HEADERS.intersection(map(str.lower, self.headers)):
            raise InvalidValue(f"the header {min(framing)!r} says how the body is sent, and cannot be scripted")

    @property
    def blocks(self) -> list[Json]:
        """Those that are known before the request is."""
        return [] if callable(self.content) else self.content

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
        raise InvalidType(f"fields and stop_details must be dicts of JSON values: {error}") from None
    for name in ("content", "usage", "stop_reason"):
        if name in copy:
            raise InvalidValue(f"{name} has an argument of its own, so it does not go in fields")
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
            raise InvalidValue(f"the header {name!r} must be printable ASCII on one line")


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
            raise InvalidValue(f"an error's status is from 400 to 599; got {self.status!r}")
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
                raise InvalidValue(f"when takes text for {', '.join(get_args(Subject))}; got {subject!r}: {wanted!r}")
    elif not (isinstance(when, str | re.Pattern) or callable(when)):
        raise InvalidType(f"when is a str, a compiled pattern, a dict or a function; got {when!r}")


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
            raise InvalidValue(f"times is a whole number from 1, or None for any number; got {self.times!r}")

    def __str__(self) -> str:
        return f"{self.script}{describe_when(self.when)}"


@dataclass(frozen=True)
class Offer:
    """What a script would answer. Nothing is used up until `take` is called."""

    reply: Reply | Failure
    name: str  # such as "reply 2 of the queue"
    take: Callable[[], object] = lambda: None
    bookmark: "Bookmark | None" = None
    shape: str | None = None  # for a reply that has none of its own


@dataclass(eq=False)
class Postponed:
    """A scripted reply that waits while the client loads the tools that it calls."""

    offer: Offer
    has_failed: bool = False  # it had a fault, so a retry gets the script's next reply

    def note_given(self) -> None:
        self.has_failed = isinstance(self.offer.reply, Reply) and self.offer.reply.fault is not None


@dataclass(frozen=True)
class Bookmark:
    """Where the script stands after a reply. It is looked up when that reply comes back in a request."""

    position: "Position | None" = None  # in a scenario
    postponed: Postponed | None = None  # if the reply only loaded tools
    is_unscripted: bool = False  # it was for a sub-agent that no script is for


# A request as `when` sees it, and whether a scripted reply is meant for it.


class Subjects(dict[str, Iterable[str]]):
    """The texts of each subject, read when first wanted. "" is the default subject."""

    def __init__(self, request: Request, received: Callable[[], ReceivedRequest], journal: Journal) -> None:
        self.request = request
        self.received = received  # called only where a `when` needs it
        self._journal = journal
        last = request.last_turn()
        self.side = side_request(request.system.blocks, last[-1].message.blocks if last else [])
        self.by_sub_agent = bool(sub_agent_id(request.headers))

    def __missing__(self, subject: str) -> Iterable[str]:
        return self.setdefault(subject, _SUBJECTS[subject](self))

    def fits(self, when: When | None) -> bool:
        if callable(when):
            return bool(when(self.received()))
        return all(_holds(self[subject], wanted) for subject, wanted in demands(when).items())

    def is_singled_out_by(self, when: When | None) -> bool:
        """A side request quotes the user and may repeat the main agent's tools, so to fit it is not to ask for it."""
        if when is None or not self.fits(when):
            return False
        if self.side is None or callable(when):
            return True
        own_words = re.findall(self.side.own_words, self.request.user_text())
        telling = ("side", "system", "model") if self.side.system else ("side",)
        return any(
            subject in telling or (subject in ("", "user") and _overlaps(own_words, wanted))
            for subject, wanted in demands(when).items()
        )

    def is_answered_by(self, step: Step) -> bool:
        """Whether a reply with no `when` says what only this side request wants to hear."""
        blocks = blocks_in(step)
        is_text = step.when is None and all(block["type"] in ("text", "thinking") for block in blocks)
        return bool(self.side and is_text and re.search(self.side.meant_for_it, text_of(blocks)))

    def is_launched_by(self, block: Json) -> bool:
        return launched_with(block) == self._first_words != ""

    @cached_property
    def _first_words(self) -> str:
        return "".join(text_of(own_parts(link.message.blocks)) for link in self.request.history.links()[:1]).strip()

    def sub_agent_names(self) -> list[str]:
        """Its type and its description, which only the call that launched it holds."""
        if not self.by_sub_agent:
            return []
        for entry in reversed(self._journal.entries):
            for block in map(as_dict, as_list(as_dict(entry.record.response).get("content"))):
                if self.is_launched_by(block):
                    return [as_str(block["input"].get(key)) for key in ("subagent_type", "description")]
        return [""]


def blocks_in(step: Step) -> list[Json]:
    """Those that are known before the reply is given."""
    return step.script.blocks if isinstance(step.script, Reply) else []


def _holds(texts: Iterable[str], wanted: str | re.Pattern[str]) -> bool:
    return any(wanted in text if isinstance(wanted, str) else wanted.search(text) for text in texts)


def _overlaps(texts: list[str], wanted: str | re.Pattern[str]) -> bool:
    return _holds(texts, wanted) or (isinstance(wanted, str) and any(text in wanted for text in texts))


_SUBJECTS: dict[str, Callable[[Subjects], Iterable[str]]] = {
    "": lambda subjects: [*subjects["user"], *subjects["tool_result"]],
    "user": lambda subjects: [subjects.request.user_text()],
    "system": lambda subjects: [text_of(subjects.request.system.blocks)],
    "model": lambda subjects: [subjects.request.model_name],
    "tool": lambda subjects: subjects.request.declared_tools(),
    "tool_result": lambda subjects: [
        text_of(own_parts(blocks_of(result.get("content")))) for result in subjects.request.tool_results()
    ],
    " as sent": lambda subjects: [*subjects["user as sent"], *subjects["tool_result as sent"]],
    "user as sent": lambda subjects: [text_of(subjects.request.turn_start().message.blocks)],
    "tool_result as sent": lambda subjects: [
        text_of(result.get("content")) for result in subjects.request.tool_results()
    ],
    "header": lambda subjects: [f"{name}: {value}" for name, value in subjects.received().headers.items()],
    "context": lambda subjects: subjects.request.latest_context(),
    "agent": Subjects.sub_agent_names,
    "side": lambda subjects: [subjects.side.name] if subjects.side else [],
}
