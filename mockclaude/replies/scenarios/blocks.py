"""The blocks of the scenario format, and their shorthands.

A model's name and docstring are published in the JSON Schema.
"""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Discriminator, Field, JsonValue, Tag

from ...api.exceptions import InvalidValue
from ...api.schema import HIDDEN_TAG
from ...api.values import Json
from .. import builders
from ..server_tools import builders as server

RESULT = "~result"  # the key under which a call carries its result, until its step is made

# `web_fetch` takes a key named `text`, so it is looked for first.
SHORTHANDS = (
    "web_search",
    "web_fetch",
    "code_execution",
    "tool_search",
    "mcp_call",
    "cite",
    "text",
    "thinking",
    "redacted_thinking",
    "think",
    "tool_use",
)


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)


class Text(Strict):
    text: str


class Thinking(Strict):
    thinking: str = Field(description="Signed reasoning. The request decides whether the text is shown.")


class RedactedThinking(Strict):
    redacted_thinking: Literal[True] | None


class Think(Strict):
    think: str = Field(description="A call of the think tool, with this thought.")


class ToolUse(Strict):
    tool_use: str = Field(description="The tool's name.")
    input: dict[str, Any] | None = None
    raw: str | None = Field(None, description="Streamed in place of the input's JSON. It may be malformed or cut.")
    result: str | list[dict[str, JsonValue]] | None = Field(None, description="What the app's tool must return.")
    is_error: bool = Field(False, description="The app must mark that result as an error.")


class ServerTool(Strict):
    error: str | None = Field(None, description="The error code that it fails with; for MCP, the error's text.")


class WebSearch(ServerTool):
    web_search: str = Field(description="The query.")
    results: list[Any] | None = Field(None, description="URLs, or mappings with any of url, title and page_age.")


class WebFetch(ServerTool):
    web_fetch: str = Field(description="The URL.")
    text: str | None = None
    title: str | None = None


class CodeExecution(ServerTool):
    code_execution: str = Field(description="The command.")
    stdout: str = ""
    stderr: str = ""
    return_code: int = 0
    files: list[str] = Field([], description="The ids of the files that it made.")


class ToolSearch(ServerTool):
    tool_search: str = Field(description="The query or pattern.")
    tools: list[str] = Field([], description="The names of the tools that it finds.")


class McpCall(ServerTool):
    mcp_call: str = Field(description="The tool's name.")
    input: dict[str, Any] | None = None
    result: str = ""
    server: str | None = None


class Cite(Strict):
    cite: str = Field(description="Text that cites the latest search result, page or document.")
    source: str | None = Field(None, description="The URL or title of another one.")
    quote: str | None = None


class ApiBlock(Strict):
    """A block as the API sends it. Ids and signatures are filled in."""

    model_config = ConfigDict(extra="allow")
    type: str


def _block_tag(value: Any) -> str | None:
    if isinstance(value, str):
        return HIDDEN_TAG + "str"
    if isinstance(value, dict):
        for key in ("type", *SHORTHANDS):
            if key in value:
                return HIDDEN_TAG + key
    return None


def _to_block(value: Any) -> Json | list[Json]:
    match value:
        case str():
            return builders.to_block(value)
        case Text():
            return builders.text(value.text)
        case Thinking():
            return builders.thinking(value.thinking)
        case RedactedThinking():
            return builders.redacted_thinking()
        case Think():
            return builders.think(value.think)
        case ToolUse():
            return _to_call(value)
        case ServerTool() | Cite():  # the shorthand is the builder's name, and the other keys are its arguments
            arguments = dict(value)
            name = next(key for key in SHORTHANDS if key in arguments)
            built: Json | list[Json] = getattr(server, name)(arguments.pop(name), **arguments)
            return built
    return builders.to_block(dict(value))


def _to_call(value: ToolUse) -> Json:
    call = builders.tool_use(value.tool_use, value.input, raw=value.raw)
    if value.result is not None:
        call[RESULT] = {"type": "tool_result", "content": value.result, "is_error": value.is_error}
    elif value.is_error:
        raise InvalidValue("is_error is about the result, so it needs result as well")
    return call


def checked(function: Callable[[Any], Any]) -> AfterValidator:
    """Converts a value with the function. Pydantic reports only a ValueError, so a TypeError is made one."""

    def validate(value: Any) -> Any:
        try:
            return function(value)
        except TypeError as error:
            raise InvalidValue(error) from None

    return AfterValidator(validate)


def union(tag_of: Callable[[Any], str | None], expected: str) -> Discriminator:
    """Picks one member of a union by its tag, so that errors are about that member alone."""
    return Discriminator(tag_of, custom_error_type="form", custom_error_message=f"expected {expected}")


Block = Annotated[
    Annotated[str, Tag("~str")]
    | Annotated[ApiBlock, Tag("~type")]
    | Annotated[Text, Tag("~text")]
    | Annotated[Thinking, Tag("~thinking")]
    | Annotated[RedactedThinking, Tag("~redacted_thinking")]
    | Annotated[Think, Tag("~think")]
    | Annotated[ToolUse, Tag("~tool_use")]
    | Annotated[WebSearch, Tag("~web_search")]
    | Annotated[WebFetch, Tag("~web_fetch")]
    | Annotated[CodeExecution, Tag("~code_execution")]
    | Annotated[ToolSearch, Tag("~tool_search")]
    | Annotated[McpCall, Tag("~mcp_call")]
    | Annotated[Cite, Tag("~cite")],
    union(_block_tag, f"text, or a block with one of the keys type, {', '.join(SHORTHANDS)}"),
    checked(_to_block),
]
