"""One request to the Messages API, read without trusting its shape."""

from collections.abc import Mapping
from copy import copy, deepcopy
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from .. import betas
from ..blocks import text_of
from ..clients import context_in, said_by_the_user
from ..models import THINKING_TYPES, ModelTable
from ..size import Size, size_of_schema, total
from ..token_weights import built_in_size
from ..values import Json, as_dict, as_int, as_list, as_str, digest, dumps, fingerprint
from .history import History, Interned, Message, intern_message, speaks, takes_a_turn, with_nested

# A request's tool list, shared between the requests that repeat it.


def is_custom(tool: Json) -> bool:
    return tool.get("type") in (None, "custom")


def definition(tool: Json) -> Json:
    """What the model is told about a tool."""
    kept = {key: value for key, value in tool.items() if value is not None and key != "cache_control"}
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
    return size_of_schema(shown | {key: tool[key] for key in ("input_schema", "input_examples") if tool.get(key)})


class Tools:
    def __init__(self, raw: Any) -> None:
        self.raw = raw
        self.items = [as_dict(tool) for tool in as_list(raw)]
        self.by_name = {as_str(tool.get("name")): tool for tool in self.items if "name" in tool}
        self.digests = [fingerprint(definition(tool)) for tool in self.items]
        self.digest = digest(*self.digests)
        self.length = sum(len(dumps(definition(tool))) for tool in self.items if not tool.get("defer_loading"))
        self.sizes = [_size(tool) for tool in self.items]
        self.size = total(self.sizes)
        self.built_in = [as_str(tool.get("type")) for tool in self.items if not is_custom(tool)]
        self.deferred = {as_str(tool.get("name")) for tool in self.items if tool.get("defer_loading")}
        self.marked = any(tool.get("cache_control") is not None for tool in self.items)


_interned = Interned(lambda raw, key: Tools(raw))
NO_TOOLS = Tools(None)


def intern_tools(raw: Any) -> Tools:
    return NO_TOOLS if raw is None else _interned(raw)


NO_SYSTEM = Message({"role": "system", "content": None}, b"")


@dataclass
class Thread:
    """What the server holds of a message thread."""

    history: History
    system: Message
    tools: Tools
    fixed: Json  # the fields that a continuation must repeat
    stored_at: float
    continued: bool = False


class Request:
    __slots__ = (
        *("batched", "betas", "counting", "fields", "first_sent", "headers", "history", "mode", "model", "model_name"),
        *("models", "recorded", "system", "thinking", "thread", "tool_choice", "tools"),
        *("forces_tool", "new_version", "output_config", "output_format", "stream"),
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
        self.history, self.thread = history, thread
        self.headers = headers
        self.counting, self.batched = counting, batched
        self.recorded = recorded  # recorders strip headers, so a missing one proves nothing
        names = headers.get("anthropic-beta")
        self.betas = frozenset(filter(None, map(str.strip, names.split(",")))) if names else frozenset[str]()
        self.model_name = as_str(body.get("model"))
        self.models = models
        self.model = models.get(self.model_name)
        self.thinking = as_dict(body.get("thinking"))
        self.tool_choice = as_dict(body.get("tool_choice"))
        self.forces_tool = self.tool_choice.get("type") in ("any", "tool")
        self.output_config = as_dict(body.get("output_config"))
        self.output_format = as_dict(self.output_config.get("format") or body.get("output_format"))
        self.stream = body.get("stream") is True
        self.new_version = headers.get("anthropic-version") == betas.NEW_VERSION
        asked = self.thinking.get("type")
        self.mode: str = (
            asked if asked in THINKING_TYPES else "adaptive" if asked == "auto" else self.model.default_thinking
        )

        # The large parts are swapped for shared copies, so that keeping a request costs little.
        self.fields = fields = dict(body)
        self.first_sent = thread.history.length if thread else 0
        if isinstance(body.get("messages"), list):
            fields["messages"] = []
        self.system: Message = thread.system if thread else NO_SYSTEM
        self.tools: Tools = thread.tools if thread else intern_tools(body.get("tools"))
        if not thread and "tools" in body:
            fields["tools"] = self.tools.raw
        if not thread and "system" in body:
            self.system = intern_message({"role": "system", "content": body["system"]})
            fields["system"] = self.system.raw["content"]

    def body(self) -> Json:
        """A copy of the body as it was sent."""
        body = deepcopy(self.fields)
        if body.get("messages") == []:
            body["messages"] = [link.message.copy() for link in self.history.links(self.first_sent)]
        return body

    def with_fields(self, **fields: object) -> "Request":
        """A copy with other limits, such as `max_tokens`."""
        changed = copy(self)
        changed.fields = {**self.fields, **fields}
        return changed

    def may_have_beta(self, *names: str) -> bool:
        """A beta that we do not know could be the successor of any that we do."""
        return self.recorded or not self.betas.isdisjoint(names) or not self.betas <= betas.KNOWN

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
        return list(map(as_dict, as_list(as_dict(management).get("edits")))) if management else []

    @property
    def context_window(self) -> int | None:
        window = self.model.context
        return max(window, 1_000_000) if window and betas.CONTEXT_1M in self.betas else window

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
        return "omitted" if display == "titles" and not self.stream else display

    def declared_tools(self) -> dict[str, Json]:
        """By name: the `tools` list, and the definitions that system messages or a summary add."""
        tools = self.tools.by_name
        if "tool_addition" in self.history.features or "compaction" in self.history.features:
            blocks = [*map(as_dict, as_list(self.history.summary().get("tool_changes")))]
            if "tool_addition" in self.history.features:
                blocks += [block for link in self.history.links() for block in link.message.blocks]
            added = (as_dict(as_dict(block.get("tool")).get("definition")) for block in blocks)
            tools = tools | {as_str(tool.get("name")): tool for tool in added if tool}
        return tools

    @property
    def has_unlisted_tools(self) -> bool:
        """Whether a toolset, an MCP server or a summary brings tools whose names the request does not give."""
        toolsets = any("toolset" in kind for kind in self.tools.built_in)
        return toolsets or bool(self.fields.get("mcp_servers")) or self.summary_may_hide_tools

    @property
    def summary_may_hide_tools(self) -> bool:
        """A signed summary lists the tools that were added before it. What becomes of them under another is unknown."""
        summary = self.history.summary()
        return bool(summary) and not summary.get("signature") and self.may_have_beta(*betas.TOOL_CHANGES)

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
        return [block for link in self.last_turn() if link.message.role == "assistant" for block in link.message.blocks]

    def turn_start(self) -> History:
        """The last message in which the user said more than tool results. A tool loop is one turn."""
        return self.history.last_spoken()

    def user_text(self) -> str:
        """What the user last said, without the context that the client added."""
        link = self.turn_start()
        while link.length:
            said = said_by_the_user(link.message.blocks)
            opens_a_turn = link.parent.message.role == "assistant" and "tool_result" not in link.message.features
            if said or opens_a_turn or not link.message.blocks:
                return text_of(said)
            link = link.parent.last_spoken()
        return ""

    @staticmethod
    def context_of(link: History) -> list[str]:
        """The texts in a message that are neither the user's nor the assistant's."""
        texts = [as_str(block.get("text")) for block in with_nested(link.message.blocks)]
        if link.message.role == "user":
            return [found for text in texts for found in context_in(text)]
        return texts if link.message.role == "system" else []

    def latest_context(self) -> list[str]:
        """The context that came after the assistant's last message."""
        links = list(takewhile(lambda link: link.message.role != "assistant", self.history.backwards()))
        return [text for link in reversed(links) for text in self.context_of(link)]

    def tool_results(self) -> list[Json]:
        return [block for link in self.last_turn() for block in link.message.blocks if block["type"] == "tool_result"]

    @property
    def in_tool_loop(self) -> bool:
        messages = [link.message for link in self.last_turn()]
        return bool(messages) and messages[0].role == "user" and not any(map(speaks, messages))
