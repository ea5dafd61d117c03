"""The scenario format. Its models validate files, and are the source of the published JSON Schema."""

import re
from difflib import get_close_matches
from typing import Annotated, Any, Literal

from pydantic import Field, Tag, ValidationError, WrapValidator
from pydantic_core import ErrorDetails

from ...api.exceptions import InvalidValue
from ...api.results import Fault
from ...api.schema import HIDDEN_TAG, visible_path
from ...api.values import Json
from .. import builders
from ..script import Failure, Point, Reply, Step, Subject, ending
from ..shapes import NAMES, check_shape
from .blocks import SHORTHANDS, Block, Cite, ServerTool, Strict, ToolUse, checked, union
from .scenario import Conversation

VERSION = 1
_PYDANTICS_OWN_STEP = re.compile(r"literal\['start',.*\]|\[key\]")
_IF_TEXT = "If that is meant as text, put it in quotes"

Place = tuple[str | int, ...]


class ScenarioError(InvalidValue):
    def __init__(self, place: Place, cause: str) -> None:
        super().__init__(f"{'.'.join(map(str, place)) or 'top level'}: {cause}")
        self.place = place


def _kind(value: Any) -> str | None:
    return HIDDEN_TAG + type(value).__name__ if isinstance(value, str | list | dict) else None


# A scenario written in Python may hold functions and patterns where a file holds text.
_OR_PYTHON = WrapValidator(lambda value, check: value if callable(value) or hasattr(value, "search") else check(value))

Content = Annotated[
    Annotated[str, Tag("~str")] | Annotated[list[Block], Tag("~list")],
    union(lambda value: None if isinstance(value, dict) else _kind(value), "text or a list of blocks"),
    _OR_PYTHON,
]
When = Annotated[
    Annotated[str, Tag("~str")] | Annotated[dict[Subject, Annotated[str, _OR_PYTHON]], Tag("~dict")],
    union(lambda value: None if isinstance(value, list) else _kind(value), "text, or a mapping such as {user: text}"),
    _OR_PYTHON,
]


class _Step(Strict):
    when: When | None = Field(None, description="Text that the user's last message, or a tool result, must hold.")
    times: int | None = Field(1, ge=1, description="How often it is used; null is any number of times.")


class Message(_Step):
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


class Error(_Step):
    error: int = Field(ge=400, le=599, description="The HTTP status.")
    message: str | None = None
    error_code: str | None = None
    retry_after: float | None = Field(None, ge=0)
    headers: dict[str, str] = Field({})


def _to_step(value: Any) -> Step:
    when: Any = getattr(value, "when", None)
    if isinstance(value, Error):
        failure = Failure(value.error, value.message, value.error_code, value.retry_after, value.headers)
        return Step(failure, when, value.times)
    message = value if isinstance(value, Message) else Message.model_construct(content=value)
    content = message.content if callable(message.content) else builders.to_blocks(message.content)
    options = message.model_dump(exclude={"content", "when", "times", "stop_details", "fields"})
    options["stop_reason"], options["fields"] = ending(message.stop_reason, message.stop_details, message.fields)
    return Step(Reply(content, **options), when, message.times)


Replies = list[
    Annotated[
        Annotated[str, Tag("~str")]
        | Annotated[list[Block], Tag("~list")]
        | Annotated[Message, Tag("~dict")]
        | Annotated[Error, Tag("~error")],
        union(
            lambda value: "~error" if isinstance(value, dict) and "error" in value else _kind(value),
            "text, a list of blocks, or a mapping with content or error",
        ),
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
    replies: Replies = Field([])
    conversations: list[Branch] = Field([])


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
        models: list[type[Strict]] = [Scenario, Message, Error, ToolUse, Cite, *ServerTool.__subclasses__()]
        keys = {name for model in models for name in model.model_fields}
        key = str(error["loc"][-1])
        close = get_close_matches(key, keys - {key}, n=1)
        cause = "unknown key" + (f"; did you mean {close[0]!r}?" if close else "")
        if key in (*SHORTHANDS, "type"):
            cause = "blocks go in a list under content, one block to an item"
        elif " " in key or (not close and isinstance(value, str)):
            cause = "unknown key. Text with a colon in it needs quotes"
        elif not key.islower() and not isinstance(value, list | dict):  # as in "Note: three" or "Answer: 3"
            cause += f"{'' if close else '.'} Text with a colon in it needs quotes"
        if "quotes" not in cause and place[0] in ("replies", "conversations"):  # as in {"answer": 3}
            stop = "" if cause.endswith("?") else "."
            cause += f"{stop} {_IF_TEXT}"
    elif error["type"] == "int_type" and place[-1] == "error":  # as in {"error": "not found"}
        cause = f"expected an HTTP status; got {value!r:.60}. {_IF_TEXT}"
    elif error["type"] == "model_type":
        cause = "expected a mapping with replies"
    elif error["type"] in ("form", "string_type"):
        cause += f"; got {value!r:.60}. {_IF_TEXT}"
    return ScenarioError(place, cause)


def json_schema() -> Json:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **Scenario.model_json_schema()}
