"""What a script can say, and which requests each part of it is for.

A script is a sequence of `ScriptStep`s, from the queue or from a scenario. A step holds a `Reply` or an `ErrorReply`,
and a `when` that says which requests may get it. `Subjects` is a request as a `when` sees it.

A script answers with an `Offer`, which uses nothing up until it is taken. The offer's `Bookmark` is kept with the reply
that was given, so the script can go on from there when that reply comes back in a later request.
"""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

from ..api.blocks import blocks_of, text_of
from ..api.catalog.clients import REMINDER, own_parts, side_request, sub_agent_id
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

# Where in a stream a fault can strike.
Point = Literal[
    "start",
    "in_thinking",
    "before_signature",
    "after_signature",
    "in_text",
    "in_tool_input",
    "after_tool_use",
    "before_stop",
    "middle",
]

# The parts of a request in which a `when` can look for text.
Subject = Literal[
    "user",
    "system",
    "model",
    "tool",
    "tool_result",
    "header",
    "context",
    "agent",
    "side",
]
Wanted = str | re.Pattern[str]
When = Wanted | Mapping[str, Wanted] | Callable[[ReceivedRequest], object]

_DEFAULT_SUBJECT = ""  # of a `when` that names none: the user's last words and the tool results
_FRAMING_HEADERS = frozenset({"content-length", "content-encoding", "transfer-encoding"})


@dataclass(frozen=True)
class Reply:
    """A message as it was scripted, before it is fitted to any request. `MockClaude.reply` explains the fields."""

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
    ignore_max_tokens: bool = False  # it was saved from a reply that fitted, whatever the estimate says
    stream_error: Json | None = None  # for the fault "error", in place of overloaded_error

    def __post_init__(self) -> None:
        if self.fault is not None and self.fault not in get_args(Fault):
            faults = ", ".join(get_args(Fault))
            raise InvalidValue(f"fault must be one of {faults}; got {self.fault!r}")
        if self.at != "middle":
            _check_point(self.at)
            if self.fault is None:
                raise InvalidValue("at says where a fault happens, so it needs fault as well")
        if not (self.delay >= 0 and self.pace >= 0):
            raise InvalidValue("delay and pace are seconds, and cannot be negative")
        _check_headers(self.headers)
        framing = _FRAMING_HEADERS.intersection(map(str.lower, self.headers))
        if framing:
            raise InvalidValue(f"the header {min(framing)!r} says how the body is sent, and cannot be scripted")

    @property
    def blocks(self) -> list[Json]:
        """Those that are known before the request is."""
        if callable(self.content):
            return []
        return self.content

    def __str__(self) -> str:
        if callable(self.content):
            return "a computed reply"
        sketches = ", ".join(map(_sketch, self.content))
        return f"[{sketches}]"


@dataclass(frozen=True)
class ErrorReply:
    """An HTTP error that is scripted in place of a message."""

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
        headers = {}
        is_a_rate_limit = self.status == 429 and "spend_limit" not in (self.error_code or "")
        if self.retry_after is not None or is_a_rate_limit:
            headers["retry-after"] = f"{self.retry_after or 0:g}"
        for name, value in self.headers.items():
            headers[name.lower()] = value
        details = None
        if self.error_code:
            details = {"error_code": self.error_code}
        message = self.message or describe(self.status)[1]
        return error_result(self.status, message, request_id, headers, details)


class StoredResult(NamedTuple):
    """What the app's tool is to return for a scripted call."""

    call: Json
    block: Json  # a tool_result with no id

    def is_for(self, call: Json) -> bool:
        return (call.get("name"), call.get("input")) == (self.call["name"], self.call["input"])


@dataclass(frozen=True)
class ScriptStep:
    """A reply or an error, with the requests that it is for and how many of them."""

    reply: Reply | ErrorReply
    when: When | None = None
    times: int | None = 1  # None is any number of times
    results: tuple[StoredResult, ...] = ()

    def __post_init__(self) -> None:
        _check_when(self.when)
        if self.times is None:
            return
        if not (isinstance(self.times, int) and self.times >= 1):
            raise InvalidValue(f"times is a whole number from 1, or None for any number; got {self.times!r}")

    @property
    def blocks(self) -> list[Json]:
        """Those that are known before the reply is given."""
        if isinstance(self.reply, Reply):
            return self.reply.blocks
        return []

    def __str__(self) -> str:
        return f"{self.reply}{describe_when(self.when)}"


@dataclass(frozen=True)
class Offer:
    """What a script would answer. Nothing is used up until `take` is called."""

    reply: Reply | ErrorReply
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
        reply = self.offer.reply
        self.has_failed = isinstance(reply, Reply) and reply.fault is not None


@dataclass(frozen=True)
class Bookmark:
    """Where the script stands after a reply. It is looked up when that reply comes back in a request."""

    position: "Position | None" = None  # in a scenario
    postponed: Postponed | None = None  # if the reply only loaded tools
    is_unscripted: bool = False  # it was for a sub-agent that no script is for
    results: tuple[StoredResult, ...] = ()  # what the reply's calls are to return


class Subjects(dict[str, Iterable[str]]):
    """A request as a `when` sees it: the texts of each subject, read when first wanted.

    An agent program sends more than its main conversation. `side` is set for a request that it makes for itself, as for
    a title, and `by_sub_agent` for one from a sub-agent. Neither should take a reply that was meant for the main agent.
    """

    def __init__(
        self,
        request: Request,
        received: Callable[[], ReceivedRequest],
        journal: Journal,
    ) -> None:
        self.request = request
        self.received = received  # called only where a `when` needs it
        self._journal = journal
        last_turn = request.last_turn()
        last_blocks = last_turn[-1].message.blocks if last_turn else []
        self.side = side_request(request.system.blocks, last_blocks)
        self.by_sub_agent = bool(sub_agent_id(request.headers))

    def __missing__(self, subject: str) -> Iterable[str]:
        self[subject] = self._read(subject)
        return self[subject]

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
        for subject, wanted in demands(when).items():
            if subject == "side":
                return True
            if subject in ("system", "model") and self.side.system:
                return True
            if subject in (_DEFAULT_SUBJECT, "user") and _overlaps(own_words, wanted):
                return True
        return False

    def is_answered_by(self, step: ScriptStep) -> bool:
        """Whether a reply with no `when` says what only this side request wants to hear."""
        if self.side is None or step.when is not None:
            return False
        if any(block["type"] not in ("text", "thinking") for block in step.blocks):
            return False
        return bool(re.search(self.side.meant_for_it, text_of(step.blocks)))

    def is_launched_by(self, block: Json) -> bool:
        """Whether the block is the call that started this sub-agent."""
        prompt = launched_with(block)
        return bool(prompt) and prompt == self._first_words

    @cached_property
    def _first_words(self) -> str:
        links = self.request.history.links()
        if not links:
            return ""
        return text_of(own_parts(links[0].message.blocks)).strip()

    def _read(self, subject: str) -> Iterable[str]:
        """A subject "as sent" includes the reminders that an agent program adds."""
        request = self.request
        match subject:
            case "":
                return [*self["user"], *self["tool_result"]]
            case " as sent":
                return [*self["user as sent"], *self["tool_result as sent"]]
            case "user":
                return [request.user_text()]
            case "user as sent":
                return [text_of(request.turn_start().message.blocks)]
            case "tool_result":
                return [text_of(own_parts(blocks)) for blocks in self._tool_results()]
            case "tool_result as sent":
                return [text_of(blocks) for blocks in self._tool_results()]
            case "system":
                return [text_of(request.system.blocks)]
            case "model":
                return [request.model_name]
            case "tool":
                return request.declared_tools()
            case "header":
                headers = self.received().headers
                return [f"{name}: {value}" for name, value in headers.items()]
            case "context":
                return request.latest_context()
            case "agent":
                return self._sub_agent_names()
            case "side":
                return [self.side.name] if self.side else []
        raise KeyError(subject)

    def _tool_results(self) -> list[list[Json]]:
        results = self.request.tool_results()
        return [blocks_of(result.get("content")) for result in results]

    def _sub_agent_names(self) -> list[str]:
        """Its type and its description, which only the call that launched it holds."""
        if not self.by_sub_agent:
            return []
        for entry in reversed(self._journal.entries):
            content = as_list(as_dict(entry.record.response).get("content"))
            for block in map(as_dict, content):
                if self.is_launched_by(block):
                    kind = as_str(block["input"].get("subagent_type"))
                    description = as_str(block["input"].get("description"))
                    return [kind, description]
        return [""]


def demands(when: When | None) -> Mapping[str, Wanted]:
    """What each subject must hold, as far as that can be told without calling a function."""
    if when is None:
        return {}
    if isinstance(when, str | re.Pattern):
        return {_subject_for(_DEFAULT_SUBJECT, when): when}
    if isinstance(when, Mapping):
        return {_subject_for(subject, wanted): wanted for subject, wanted in when.items()}
    return {}


def describe_when(when: When | None) -> str:
    if when is None:
        return ""
    name = getattr(when, "__name__", None)
    return f" when {name or repr(when)}"


def _subject_for(subject: str, wanted: Wanted) -> str:
    """Whoever spells out a reminder's tag means to see the context."""
    spelling = wanted if isinstance(wanted, str) else wanted.pattern
    if REMINDER in spelling and subject in (_DEFAULT_SUBJECT, "user", "tool_result"):
        return f"{subject} as sent"
    return subject


def _holds(texts: Iterable[str], wanted: Wanted) -> bool:
    if isinstance(wanted, str):
        return any(wanted in text for text in texts)
    return any(map(wanted.search, texts))


def _overlaps(texts: list[str], wanted: Wanted) -> bool:
    if _holds(texts, wanted):
        return True
    return isinstance(wanted, str) and any(text in wanted for text in texts)


def ending(
    stop_reason: str | None,
    stop_details: Mapping[str, Any] | None,
    fields: Mapping[str, Any] | None,
) -> tuple[str | None, Json]:
    """A reply's stop reason and its fields, as a private copy. A stop reason and its companions imply each other."""
    if fields is None and stop_details is None:
        return stop_reason, {}
    try:
        given = {**(fields or {})}
        if stop_details is not None:
            given["stop_details"] = {**stop_details}
        copy: Json = json.loads(json.dumps(given, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise InvalidType(f"fields and stop_details must be dicts of JSON values: {error}") from None
    for name in ("content", "usage", "stop_reason"):
        if name in copy:
            raise InvalidValue(f"{name} has an argument of its own, so it does not go in fields")

    if not stop_reason and copy.get("stop_sequence") is not None:
        stop_reason = "stop_sequence"
    details = copy.get("stop_details")
    if isinstance(details, dict):
        stop_reason = stop_reason or as_str(details.get("type")) or "refusal"
        usual = stop_details_of(stop_reason) or {"type": stop_reason}
        copy["stop_details"] = usual | details
    return stop_reason, copy


def stop_details_of(stop_reason: str) -> Json | None:
    """Those that the API gives with this stop reason."""
    if stop_reason == "refusal":
        return {"type": "refusal", "category": None, "explanation": None}
    return None


def _check_when(when: When | None) -> None:
    if isinstance(when, Mapping):
        for subject, wanted in when.items():
            if subject not in get_args(Subject) or not isinstance(wanted, str | re.Pattern):
                subjects = ", ".join(get_args(Subject))
                raise InvalidValue(f"when takes text for {subjects}; got {subject!r}: {wanted!r}")
    elif not (when is None or isinstance(when, str | re.Pattern) or callable(when)):
        raise InvalidType(f"when is a str, a compiled pattern, a dict or a function; got {when!r}")


def _check_point(at: Point | int) -> None:
    is_a_count = isinstance(at, int) and at >= 0
    if not is_a_count and at not in get_args(Point):
        points = ", ".join(get_args(Point))
        raise InvalidValue(f"at must be a count of events or one of {points}; got {at!r}")


def _check_headers(headers: Mapping[str, str]) -> None:
    for name, value in headers.items():
        is_good_name = re.fullmatch(r"[A-Za-z0-9-]+", name)
        is_good_value = isinstance(value, str) and re.fullmatch(r"[ -~]*", value)
        if not (is_good_name and is_good_value):
            raise InvalidValue(f"the header {name!r} must be printable ASCII on one line")


def _sketch(block: Json) -> str:
    if block["type"] == "text":
        return excerpt(block["text"])
    name = as_str(block.get("name"))
    return f"{block['type']} {name}".strip()
