"""The scenario format. Its models validate files, and are the source of the published JSON Schema."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue, Tag, ValidationError, WrapValidator
from pydantic_core import ErrorDetails

from ...api.exceptions import InvalidValue
from ...api.results import Fault, Result
from ...api.schema import HIDDEN_TAG, visible_path
from ...api.values import Json, as_dict, as_list, to_bytes
from .. import builders
from ..script import ErrorReply, Point, Reply, ScriptStep, StoredResult, Subject, ending
from ..shapes import NAMES, check_shape
from .blocks import RESULT, SHORTHANDS, Block, Cite, ServerTool, Strict, ToolUse, checked, union
from .scenario import Conversation

VERSION = 1
_PYDANTICS_OWN_STEP = re.compile(r"literal\['start',.*\]|\[key\]")
_IF_TEXT = "If that is meant as text, put it in quotes"
_COLON_NEEDS_QUOTES = "Text with a colon in it needs quotes"

Place = tuple[str | int, ...]


class ScenarioError(InvalidValue):
    """What is wrong with a scenario. `place` is the keys and indexes that lead to it."""

    def __init__(self, place: Place, cause: str) -> None:
        path = ".".join(map(str, place))
        super().__init__(f"{path or 'top level'}: {cause}")
        self.place = place


def _tag_among(value: Any, *kinds: type) -> str | None:
    """The tag of a union's member, from the type of the value. None if it is of another kind."""
    if isinstance(value, kinds):
        return HIDDEN_TAG + type(value).__name__
    return None


def _reply_tag(value: Any) -> str | None:
    if isinstance(value, dict) and "error" in value:
        return HIDDEN_TAG + "error"
    return _tag_among(value, str, list, dict)


def _unless_python(value: Any, validate: Callable[[Any], Any]) -> Any:
    """A scenario written in Python may hold functions and patterns where a file holds text."""
    if callable(value) or hasattr(value, "search"):
        return value
    return validate(value)


_OR_PYTHON = WrapValidator(_unless_python)

Content = Annotated[
    Annotated[str, Tag("~str")] | Annotated[list[Block], Tag("~list")],
    union(lambda value: _tag_among(value, str, list), "text or a list of blocks"),
    _OR_PYTHON,
]
When = Annotated[
    Annotated[str, Tag("~str")] | Annotated[dict[Subject, Annotated[str, _OR_PYTHON]], Tag("~dict")],
    union(lambda value: _tag_among(value, str, dict), "text, or a mapping such as {user: text}"),
    _OR_PYTHON,
]


# A model's name and docstring are published in the JSON Schema.


class _ReplyOrError(Strict):
    when: When | None = Field(None, description="Text that the user's last message, or a tool result, must hold.")
    times: int | None = Field(1, ge=1, description="How often it is used; null is any number of times.")


class Message(_ReplyOrError):
    content: Content
    stop_reason: str | None = None
    usage: dict[str, Any] = Field({}, description="Replaces parts of the estimated usage.")
    shape: Annotated[str, checked(check_shape), Field(json_schema_extra={"enum": [*NAMES]})] | None = None
    fault: Fault | None = None
    at: Point | int = Field("middle", description="Where in the stream the fault happens.")
    delay: float = Field(0, ge=0, description="Seconds before the response starts.")
    pace: float = Field(0, ge=0, description="Seconds between stream events.")
    headers: dict[str, str] = Field({}, description="Response headers.")
    stop_details: dict[str, Any] | None = None
    fields: dict[str, Any] = Field({}, description="Other top-level fields of the message, such as container.")
    ignore_max_tokens: bool = Field(False, description="The content is sent whole, even if it seems too long.")
    stream_error: dict[str, JsonValue] | None = Field(None, description="What fault: error sends in a stream.")


class Error(_ReplyOrError):
    error: int = Field(ge=400, le=599, description="The HTTP status.")
    message: str | None = None
    error_code: str | None = None
    retry_after: float | None = Field(None, ge=0)
    headers: dict[str, str] = Field({})
    body: JsonValue = Field(None, description="JSON or text to send in place of the API's usual error.")


@dataclass(frozen=True)
class _ErrorWithBody(ErrorReply):
    """An error that is not in the API's usual form, such as a gateway's."""

    body: object = None

    def result(self, request_id: str) -> Result:
        body = self.body
        if isinstance(body, str):
            body = to_bytes(body)
        return super().result(request_id)._replace(body=body)


def _to_error(error: Error) -> ErrorReply:
    if error.body is None:
        return ErrorReply(error.error, error.message, error.error_code, error.retry_after, error.headers)
    if error.message is not None or error.error_code is not None:
        raise InvalidValue("body is the whole error, so it takes the place of message and error_code")
    return _ErrorWithBody(error.error, retry_after=error.retry_after, headers=error.headers, body=error.body)


def _to_step(value: Any) -> ScriptStep:
    when: Any = getattr(value, "when", None)
    if isinstance(value, Error):
        return ScriptStep(_to_error(value), when, value.times)
    if not isinstance(value, Message):  # content alone
        value = Message.model_construct(content=value)
    results = _take_results(value.content)
    return ScriptStep(_to_reply(value), when, value.times, results)


def _take_results(content: Any) -> tuple[StoredResult, ...]:
    """They are no part of the reply, so they are taken off its calls."""
    calls = [block for block in as_list(content) if RESULT in as_dict(block)]
    return tuple(StoredResult(call, call.pop(RESULT)) for call in calls)


def _to_reply(message: Message) -> Reply:
    if message.stream_error is not None and message.fault != "error":
        raise InvalidValue("stream_error is what the fault sends, so it needs fault: error as well")
    content: Any = message.content
    if not callable(content):
        content = builders.to_blocks(content)
    stop_reason, fields = ending(message.stop_reason, message.stop_details, message.fields)
    handled = {"content", "when", "times", "stop_reason", "stop_details", "fields"}
    options = message.model_dump(exclude=handled, exclude_unset=True)
    return Reply(content, stop_reason, fields=fields, **options)


Replies = list[
    Annotated[
        Annotated[str, Tag("~str")]
        | Annotated[list[Block], Tag("~list")]
        | Annotated[Message, Tag("~dict")]
        | Annotated[Error, Tag("~error")],
        union(_reply_tag, "text, a list of blocks, or a mapping with content or error"),
        checked(_to_step),
    ]
]


class Branch(Strict):
    when: When | None = Field(None, description="Chooses this conversation, by its first request.")
    replies: Replies = Field(min_length=1)


class Scenario(Strict):
    """Replies for mockclaude. Every new conversation starts at the first one."""

    schema_: str | None = Field(None, alias="$schema")
    version: Literal[1] = 1
    description: str | None = None
    in_order: bool = Field(False, description="Each of replies is used up in turn, whichever conversation asks.")
    replies: Replies = Field([])
    conversations: list[Branch] = Field([])


def parse_scenario(document: object, name: str) -> list[Conversation]:
    """Raises ScenarioError. `name` is what messages call the scenario."""
    if isinstance(document, list):
        document = {"replies": document}
    _check_version(document)
    try:
        scenario: Any = Scenario.model_validate(document)
    except ValidationError as failure:
        errors = failure.errors()
        # A misspelt key also shows up as a missing one, and the misspelling is the cause.
        unknown_keys = [error for error in errors if error["type"] == "extra_forbidden"]
        raise _explain((unknown_keys or errors)[0]) from None

    found = []
    for number, branch in enumerate(scenario.conversations, 1):
        found.append(Conversation(f"conversation {number} of {name}", branch.replies, branch.when))
    if scenario.replies:
        found.append(Conversation(name, scenario.replies, in_order=scenario.in_order))
    elif scenario.in_order:
        raise ScenarioError(("in_order",), "it is about the list under replies, and there is none")
    if not found:
        raise ScenarioError((), "a scenario needs at least one entry under replies or conversations")
    return found


def _check_version(document: object) -> None:
    if not isinstance(document, dict):
        return
    version = document.get("version")
    if type(version) is int and version > VERSION:
        cause = f"this release reads version {VERSION}. Upgrade mockclaude to read this file"
        raise ScenarioError(("version",), cause)


def _explain(error: ErrorDetails) -> ScenarioError:
    place = tuple(step for step in visible_path(error) if not _PYDANTICS_OWN_STEP.fullmatch(str(step)))
    cause = error["msg"].removeprefix("Value error, ")
    value = error["input"]
    match error["type"]:
        case "extra_forbidden":
            cause = _explain_unknown_key(str(error["loc"][-1]), value)
            if "quotes" not in cause and place[0] in ("replies", "conversations"):  # as in {"answer": 3}
                cause = _followed_by(cause, _IF_TEXT)
        case "int_type" if place[-1] == "error":  # as in {"error": "not found"}
            cause = f"expected an HTTP status; got {value!r:.60}. {_IF_TEXT}"
        case "model_type":
            cause = "expected a mapping with replies"
        case "form" | "string_type":
            cause += f"; got {value!r:.60}. {_IF_TEXT}"
    return ScenarioError(place, cause)


def _explain_unknown_key(key: str, value: object) -> str:
    if key in (*SHORTHANDS, "type"):
        return "blocks go in a list under content, one block to an item"
    close = get_close_matches(key, _known_keys() - {key}, n=1)
    cause = "unknown key"
    if " " in key or (not close and isinstance(value, str)):
        return _followed_by(cause, _COLON_NEEDS_QUOTES)
    if close:
        cause += f"; did you mean {close[0]!r}?"
    if not key.islower() and not isinstance(value, list | dict):  # as in "Note: three" or "Answer: 3"
        return _followed_by(cause, _COLON_NEEDS_QUOTES)
    return cause


def _known_keys() -> set[str]:
    keys: set[str] = set()
    models: list[type[Strict]] = [Scenario, Message, Error, ToolUse, Cite, *ServerTool.__subclasses__()]
    for model in models:
        keys.update(model.model_fields)
    return keys


def _followed_by(sentence: str, another: str) -> str:
    if sentence.endswith("?"):
        return f"{sentence} {another}"
    return f"{sentence}. {another}"


def json_schema() -> Json:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **Scenario.model_json_schema()}
