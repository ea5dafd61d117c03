"""Features that some platform lacks. Each function gives the path at which a request uses its feature, or nothing."""

from collections.abc import Callable
from functools import partial

from ..api.conversation.history import with_nested
from ..api.conversation.request import Request
from ..api.values import as_dict, as_str


def _field(name: str, request: Request) -> str:
    return name if request.fields.get(name) else ""


def _tool(kind: str, request: Request) -> str:
    tools = enumerate(request.tools.items if request.tools.built_in else ())
    return next((f"tools.{index}" for index, tool in tools if as_str(tool.get("type")).startswith(kind)), "")


def _source(kind: str, request: Request) -> str:
    for link in () if request.history.features.isdisjoint(("image", "document")) else request.history.links():
        for position, block in enumerate(link.message.blocks):
            if any(as_dict(part.get("source")).get("type") == kind for part in with_nested([block])):
                return f"{link.path}.content.{position}"
    return ""


FEATURES: dict[str, Callable[[Request], str]] = {
    "web search": partial(_tool, "web_search_"),
    "web fetch": partial(_tool, "web_fetch_"),
    "code execution": partial(_tool, "code_execution_"),
    "MCP servers": partial(_field, "mcp_servers"),
    "fallbacks": partial(_field, "fallbacks"),
    "structured outputs": lambda request: "output_config.format" if request.output_format else "",
    "URL sources": partial(_source, "url"),
    "file sources": partial(_source, "file"),
}
SERVER_SIDE = ("web search", "web fetch", "code execution", "MCP servers", "file sources")
