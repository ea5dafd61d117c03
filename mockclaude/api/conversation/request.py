"""One request to the Messages API, read without trusting its shape."""

from collections.abc import Mapping
from copy import copy, deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..blocks import Size, size_of_schema, text_of, total
from ..catalog import betas
from ..catalog.clients import context_in, said_by_the_user
from ..catalog.models import THINKING_TYPES, Model, ModelTable
from ..catalog.token_weights import built_in_size
from ..values import Json, as_dict, as_int, as_list, as_str, digest, dumps, fingerprint
from .history import History, Interned, Message, intern_message, speaks, takes_a_turn, with_nested

NO_SYSTEM = Message({"role": "system", "content": None}, b"")
_NO_BETAS: frozenset[str] = frozenset()
_NOT_GIVEN: Json = {}  # every request that lacks a field shares it


def is_custom(tool: Json) -> bool:
    return tool.get("type") in (None, "custom")


def definition(tool: Json) -> Json:
    """What the model is told about a tool."""
    kept = {key: value for key, value in tool.items() if value is not None}
    kept.pop("cache_control", None)
    if is_custom(tool):
        kept.pop("type", None)
    if kept.get("defer_loading") is False:
        del kept["defer_loading"]
    return kept


def _size(tool: Json) -> Size:
    if tool.get("defer_loading"):
        return Size()
    if not is_custom(tool):
        return built_in_size(as_str(tool.get("type")))

    shown = {"name": tool.get("name"), "description": tool.get("description") or ""}
    for key in ("input_schema", "input_examples"):
        if tool.get(key):
            shown[key] = tool[key]
    return size_of_schema(shown)


class Tools:
    """A request's tool list, shared between the requests that repeat it."""

    def __init__(self, raw: Any) -> None:
        self.raw = raw
        self.items = [as_dict(tool) for tool in as_list(raw)]
        self.digests = [fingerprint(definition(tool)) for tool in self.items]
        self.digest = digest(*self.digests)
        self.sizes = [_size(tool) for tool in self.items]
        self.size = total(self.sizes)

        self.by_name: dict[str, Json] = {}
        self.built_in: list[str] = []  # their types
        self.deferred: set[str] = set()  # their names
        self.length = 0  # of the definitions that are not deferred, as JSON
        self.marked = False  # whether any has a cache marker
        for tool in self.items:
            name = as_str(tool.get("name"))
            if "name" in tool:
                self.by_name[name] = tool
            if not is_custom(tool):
                self.built_in.append(as_str(tool.get("type")))
            if tool.get("defer_loading"):
                self.deferred.add(name)
            else:
                self.length += len(dumps(definition(tool)))
            if tool.get("cache_control") is not None:
                self.marked = True


_interned = Interned(lambda raw, key: Tools(raw))
NO_TOOLS = Tools(None)


def intern_tools(raw: Any) -> Tools:
    if raw is None:
        return NO_TOOLS
    return _interned(raw)


def _betas_in(headers: Mapping[str, str]) -> frozenset[str]:
    header = headers.get("anthropic-beta")
    if not header:
        return _NO_BETAS
    names = map(str.strip, header.split(","))
    return frozenset(filter(None, names))


def _thinking_mode(thinking: Json, model: Model) -> str:
    asked = as_str(thinking.get("type"))
    if asked in THINKING_TYPES:
        return asked
    if asked == "auto":
        return "adaptive"
    return model.default_thinking


@dataclass
class Thread:
    """What the server holds of a message thread."""

    history: History
    system: Message
    tools: Tools
    fixed: Json  # the fields that a continuation must repeat
    stored_at: float
    continued: bool = False


class Cloud(NamedTuple):
    """What the rules must know of the platform that a request was sent to. The defaults describe the API."""

    name: str = ""  # of a cloud that sets its own dates of retirement
    betas_in_body: bool = False  # where no recorder strips them
    takes_other_fields: bool = False  # beside the API's, and no list of them is published


THE_API = Cloud()


class Request:
    """One request, with the parts that rules and replies ask about already read.

    A part that is missing or of the wrong type reads as empty: it is for the rules to object. `fields` is the body
    without its messages, which are in `history`. `mode` is the type of thinking that applies, asked for or not.
    """

    __slots__ = (
        "batched",
        "betas",
        "cloud",
        "counting",
        "fields",
        "first_sent",
        "forces_tool",
        "headers",
        "history",
        "mode",
        "model",
        "model_name",
        "models",
        "new_version",
        "output_config",
        "output_format",
        "recorded",
        "stream",
        "system",
        "thinking",
        "thread",
        "tool_choice",
        "tools",
    )

    def __init__(
        self,
        body: Json,
        headers: Mapping[str, str],
        models: ModelTable,
        history: History,
        *,
        thread: Thread | None = None,
        counting: bool = False,
        recorded: bool = False,
        batched: bool = False,
    ) -> None:
        """`history` is its whole conversation, with what is stored in the `thread` that it continues."""
        self.history = history
        self.thread = thread
        self.counting = counting
        self.batched = batched
        self.recorded = recorded  # recorders strip headers, so a missing one proves nothing
        self.cloud = THE_API

        self.headers = headers
        self.betas = _betas_in(headers)
        self.new_version = headers.get("anthropic-version") == betas.NEW_VERSION

        self.models = models
        self.model_name = as_str(body.get("model"))
        self.model = models.get(self.model_name)
        self.thinking = as_dict(body.get("thinking")) or _NOT_GIVEN
        self.mode = _thinking_mode(self.thinking, self.model)
        self.tool_choice = as_dict(body.get("tool_choice")) or _NOT_GIVEN
        self.forces_tool = self.tool_choice.get("type") in ("any", "tool")
        self.output_config = as_dict(body.get("output_config")) or _NOT_GIVEN
        self.output_format = as_dict(self.output_config.get("format") or body.get("output_format")) or _NOT_GIVEN
        self.stream = body.get("stream") is True

        # The large parts are swapped for shared copies, so that keeping a request costs little.
        self.fields = dict(body)
        if isinstance(body.get("messages"), list):
            self.fields["messages"] = []

        if thread:
            self.first_sent = thread.history.length
            self.system: Message = thread.system
            self.tools: Tools = thread.tools
            return

        self.first_sent = 0
        self.tools = intern_tools(body.get("tools"))
        if "tools" in body:
            self.fields["tools"] = self.tools.raw
        self.system = NO_SYSTEM
        if "system" in body:
            self.system = intern_message({"role": "system", "content": body["system"]})
            self.fields["system"] = self.system.raw["content"]

    def body(self) -> Json:
        """A copy of the body as it was sent."""
        body = deepcopy(self.fields)
        if body.get("messages") == []:
            sent = self.history.links(self.first_sent)
            body["messages"] = [link.message.copy() for link in sent]
        return body

    def small_fields(self) -> Json:
        """`fields`, without the system prompt and the tools, which requests share."""
        return {name: value for name, value in self.fields.items() if name not in ("system", "tools")}

    def with_fields(self, **fields: object) -> "Request":
        """A copy with other limits, such as `max_tokens`."""
        changed = copy(self)
        changed.fields = {**self.fields, **fields}
        return changed

    def sent_to(self, cloud: Cloud) -> "Request":
        """The same request on that platform."""
        if cloud == self.cloud:
            return self
        moved = copy(self)
        moved.cloud = cloud
        return moved

    def may_have_beta(self, *names: str) -> bool:
        if not self.betas.isdisjoint(names):
            return True
        if self.recorded and not self.cloud.betas_in_body:
            return True
        # A beta that we do not know could be the successor of any that we do.
        return not self.betas <= betas.KNOWN

    @property
    def uses_cache(self) -> bool:
        """Whether it has a cache marker anywhere."""
        if self.history.markers or self.tools.marked or "cache_control" in self.system.features:
            return True
        return bool(self.fields.get("cache_control"))

    @property
    def max_tokens(self) -> int | None:
        return as_int(self.fields.get("max_tokens"))

    @property
    def context_edits(self) -> list[Json]:
        management = self.fields.get("context_management")
        if not management:
            return []
        edits = as_list(as_dict(management).get("edits"))
        return [as_dict(edit) for edit in edits]

    @property
    def context_window(self) -> int | None:
        window = self.model.context
        if window and betas.CONTEXT_1M in self.betas:
            return max(window, 1_000_000)
        return window

    @property
    def thinks(self) -> bool:
        return self.mode in ("adaptive", "enabled")

    @property
    def interleaves(self) -> bool:
        if self.mode == "enabled":
            return self.model.manual_interleaving and betas.INTERLEAVED in self.betas
        return self.mode == "adaptive"

    @property
    def display(self) -> str:
        display = as_str(self.thinking.get("display")) or self.model.default_display
        if display == "titles" and not self.stream:
            return "omitted"
        return display

    def declared_tools(self) -> dict[str, Json]:
        """By name: the `tools` list, and the definitions that system messages or a summary add."""
        features = self.history.features
        if "tool_addition" not in features and "compaction" not in features:
            return self.tools.by_name

        blocks = list(as_list(self.history.summary().get("tool_changes")))
        if "tool_addition" in features:
            blocks += self.history.blocks()

        tools = dict(self.tools.by_name)
        for block in blocks:
            addition = as_dict(as_dict(block).get("tool"))
            tool = as_dict(addition.get("definition"))
            if tool:
                tools[as_str(tool.get("name"))] = tool
        return tools

    @property
    def has_unlisted_tools(self) -> bool:
        """Whether a toolset, an MCP server or a summary brings tools whose names the request does not give."""
        if any("toolset" in kind for kind in self.tools.built_in):
            return True
        if self.fields.get("mcp_servers"):
            return True
        return self.summary_may_hide_tools

    @property
    def summary_may_hide_tools(self) -> bool:
        """A signed summary lists the tools that were added before it. What becomes of them under another is unknown."""
        summary = self.history.summary()
        if not summary or summary.get("signature"):
            return False
        return self.may_have_beta(*betas.TOOL_CHANGES)

    def last_turn(self) -> list[History]:
        """The messages of the final turn."""
        found: list[History] = []
        for link in self.history.backwards():
            if takes_a_turn(link.message):
                if found and link.message.role != found[0].message.role:
                    break
                found.append(link)
        return found[::-1]

    def prefill(self) -> list[Json]:
        """The blocks of a final assistant turn, which the reply continues."""
        if self.history.message.role == "user":
            return []

        blocks = []
        for link in self.last_turn():
            if link.message.role == "assistant":
                blocks += link.message.blocks
        return blocks

    def turn_start(self) -> History:
        """The last message in which the user said more than tool results. A tool loop is one turn."""
        return self.history.last_spoken()

    def user_text(self) -> str:
        """What the user last said, without the context that the client added."""
        link = self.turn_start()
        while link.length:
            message = link.message
            said = said_by_the_user(message.blocks)
            follows_assistant = link.parent.message.role == "assistant"
            opens_a_turn = follows_assistant and "tool_result" not in message.features
            if said or opens_a_turn or not message.blocks:
                return text_of(said)
            link = link.parent.last_spoken()
        return ""

    @staticmethod
    def context_of(link: History) -> list[str]:
        """The texts in a message that are neither the user's nor the assistant's."""
        found = []
        for block in with_nested(link.message.blocks):
            text = as_str(block.get("text"))
            if link.message.role == "user":
                found += context_in(text)
            elif link.message.role == "system":
                found.append(text)
        return found

    def latest_context(self) -> list[str]:
        """The context that came after the assistant's last message."""
        start = self.history
        while start.length and start.message.role != "assistant":
            start = start.parent

        found = []
        for link in self.history.links(start.length):
            found += self.context_of(link)
        return found

    def tool_results(self) -> list[Json]:
        results = []
        for link in self.last_turn():
            for block in link.message.blocks:
                if block["type"] == "tool_result":
                    results.append(block)
        return results

    @property
    def in_tool_loop(self) -> bool:
        """Whether the final turn is the user's, and holds only tool results."""
        messages = [link.message for link in self.last_turn()]
        if not messages or messages[0].role != "user":
            return False
        return not any(map(speaks, messages))
