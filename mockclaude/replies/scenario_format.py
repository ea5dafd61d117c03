"""The scenario format. Its models validate files, and are the source of the published JSON Schema."""

import re
from collections.abc import Callable
from difflib import get_close_matches
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Discriminator, Field, Tag, ValidationError, WrapValidator
from pydantic_core import ErrorDetails

from ..api.result import Fault
from ..api.schema import HIDDEN_TAG, visible_path
from ..common.values import Json
from . import builders
from .scenario import Conversation
from .script import Failure, Point, Reply, Step
from .shapes import NAMES, check_shape

VERSION = 1
_PYDANTICS_OWN_STEP = re.compile(r"literal\['start',.*\]|\[key\]")
_SHORTHANDS = ("text", "thinking", "redacted_thinking", "think", "tool_use")

Place = tuple[str | int, ...]


class ScenarioError(ValueError):
    def __init__(self, place: Place, cause: str) -> None:
        super().__init__(f"{'.'.join(map(str, place)) or 'top level'}: {cause}")
        self.place = place


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)


class Text(_Strict):
    text: str


class Thinking(_Strict):
    thinking: str = Field(description="Signed reasoning. The request decides whether the text is shown.")


class RedactedThinking(_Strict):
    redacted_thinking: Literal[True] | None


class Think(_Strict):
    think: str = Field(description="A call of the think tool, with this thought.")


class ToolUse(_Strict):
    tool_use: str = Field(description="The tool's name.")
    input: dict[str, Any] | None = None


class ApiBlock(_Strict):
    """A block as the API sends it. Ids and signatures are filled in."""

    model_config = ConfigDict(extra="allow")
    type: str


def _block_tag(value: Any) -> str | None:
    if isinstance(value, dict):
        return next((HIDDEN_TAG + key for key in ("type", *_SHORTHANDS) if key in value), None)
    return HIDDEN_TAG + "str" if isinstance(value, str) else None


def _to_block(value: Any) -> Json:
    match value:
        case Text():
            return builders.text(value.text)
        case Thinking():
            return builders.thinking(value.thinking)
        case RedactedThinking():
            return builders.redacted_thinking()
        case Think():
            return builders.think(value.think)
        case ToolUse():
            return builders.tool_use(value.tool_use, value.input)
    return builders.to_block(value if isinstance(value, str) else dict(value))


def _checked(function: Callable[[Any], Any]) -> AfterValidator:
    def validate(value: Any) -> Any:
        try:
            return function(value)
        except TypeError as error:
            raise ValueError(error) from None

    return AfterValidator(validate)


def _union(tag_of: Callable[[Any], str | None], expected: str) -> Discriminator:
    return Discriminator(tag_of, custom_error_type="form", custom_error_message=f"expected {expected}")


def _kind(value: Any) -> str | None:
    return HIDDEN_TAG + type(value).__name__ if isinstance(value, str | list | dict) else None


# A scenario written in Python may hold functions and patterns where a file holds text.
_OR_PYTHON = WrapValidator(lambda value, check: value if callable(value) or hasattr(value, "search") else check(value))

Block = Annotated[
    Annotated[str, Tag("~str")]
    | Annotated[ApiBlock, Tag("~type")]
    | Annotated[Text, Tag("~text")]
    | Annotated[Thinking, Tag("~thinking")]
    | Annotated[RedactedThinking, Tag("~redacted_thinking")]
    | Annotated[Think, Tag("~think")]
    | Annotated[ToolUse, Tag("~tool_use")],
    _union(_block_tag, f"text, or a block with one of the keys type, {', '.join(_SHORTHANDS)}"),
    _checked(_to_block),
]
Content = Annotated[
    Annotated[str, Tag("~str")] | Annotated[list[Block], Tag("~list")],
    _union(lambda value: None if isinstance(value, dict) else _kind(value), "text or a list of blocks"),
    _OR_PYTHON,
]
Subject = Literal["user", "system", "model", "tool", "tool_result"]
When = Annotated[
    Annotated[str, Tag("~str")] | Annotated[dict[Subject, Annotated[str, _OR_PYTHON]], Tag("~dict")],
    _union(lambda value: None if isinstance(value, list) else _kind(value), "text, or a mapping such as {user: text}"),
    _OR_PYTHON,
]


class _Step(_Strict):
    when: When | None = Field(None, description="Text that the user's last message, or a tool result, must hold.")
    times: int | None = Field(1, ge=1, description="How often it is used; null is any number of times.")


class Message(_Step):
    content: Content
    stop_reason: str | None = None
    usage: dict[str, Any] = Field({}, description="Replaces parts of the estimated usage.")
    shape: Annotated[str, _checked(check_shape), Field(json_schema_extra={"enum": [*NAMES]})] | None = None
    fault: Fault | None = None
    at: Point | int = Field("middle", description="Where in the stream the fault happens.")
    delay: float = Field(0, ge=0, description="Seconds before the response starts.")
    pace: float = Field(0, ge=0, description="Seconds between stream events.")


class Error(_Step):
    error: int = Field(ge=400, le=599, description="The HTTP status.")
    message: str | None = None
    error_code: str | None = None
    retry_after: float | None = Field(None, ge=0)
    headers: dict[str, str] = {}


def _to_step(value: Any) -> Step:
    when: Any = getattr(value, "when", None)
    if isinstance(value, Error):
        failure = Failure(value.error, value.message, value.error_code, value.retry_after, value.headers)
        return Step(failure, when, value.times)
    message = value if isinstance(value, Message) else Message.model_construct(content=value)
    content = message.content if callable(message.content) else builders.to_blocks(message.content)
    options = message.model_dump(exclude={"content", "when", "times"})
    return Step(Reply(content, **options), when, message.times)


Replies = list[
    Annotated[
        Annotated[str, Tag("~str")]
        | Annotated[list[Block], Tag("~list")]
        | Annotated[Message, Tag("~dict")]
        | Annotated[Error, Tag("~error")],
        _union(
            lambda value: "~error" if isinstance(value, dict) and "error" in value else _kind(value),
            "text, a list of blocks, or a mapping with content or error",
        ),
        _checked(_to_step),
    ]
]


class Branch(_Strict):
    when: When | None = Field(None, description="Chooses this conversation, by its first request.")
    replies: Replies = Field(min_length=1)


class Scenario(_Strict):
    """Replies for mockclaude. Every new conversation starts at the first one."""

    schema_: str | None = Field(None, alias="$schema")
    version: Literal[1] = 1
    description: str | None = None
    replies: Replies = []
    conversations: list[Branch] = []


def parse_scenario(document: object, name: str) -> list[Conversation]:
    if isinstance(document, list):
        document = {"replies": document}
    if isinstance(document, dict) and type(document.get("version")) is int and document["version"] > VERSION:
        raise ScenarioError(("version",), f"this release reads version {VERSION}. Upgrade mockclaude to read this file")
    try:
        scenario: Any = Scenario.model_validate(document)
    except ValidationError as failure:
        # A misspelt key also shows up as a missing one, and the misspelling is the cause.
        error = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
        raise _explain(error) from None
    found = [
        Conversation(f"conversation {number} of {name}", branch.replies, branch.when)
        for number, branch in enumerate(scenario.conversations, 1)
    ]
    if scenario.replies:
        found.append(Conversation(name, scenario.replies))
    if not found:
        raise ScenarioError((), "a scenario needs at least one entry under replies or conversations")
    return found


def _explain(error: ErrorDetails) -> ScenarioError:
    place = tuple(step for step in visible_path(error) if not _PYDANTICS_OWN_STEP.fullmatch(str(step)))
    cause, value = error["msg"].removeprefix("Value error, "), error["input"]
    if error["type"] == "extra_forbidden":
        keys = {name for model in (Scenario, Message, Error, ToolUse) for name in model.model_fields}
        key = str(error["loc"][-1])
        close = get_close_matches(key, keys - {key}, n=1)
        cause = "unknown key" + (f"; did you mean {close[0]!r}?" if close else "")
        if key in (*_SHORTHANDS, "type"):
            cause = "blocks go in a list under content, one block to an item"
        elif " " in key or (not close and isinstance(value, str)):
            cause = "unknown key. Text with a colon in it needs quotes"
    elif error["type"] == "model_type":
        cause = "expected a mapping with replies"
    elif error["type"] in ("form", "string_type"):
        cause += f"; got {value!r:.60}"
        if not isinstance(value, list | dict) or error["type"] == "form":
            cause += ". If that is meant as text, put it in quotes"
    return ScenarioError(place, cause)


def json_schema() -> Json:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **Scenario.model_json_schema()}
