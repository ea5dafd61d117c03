"""What the shapes for server tools do to a reply, and which requests could get them."""

import re

from ...api.blocks import SERVER_CALLS, THINKING, after_last, is_server_result
from ...api.conversation.request import Request
from ...api.values import Json, as_list
from .builders import cite
from .declared import server_tools
from .results import result_type
from .samples import sample, usable

_THREE_PARTS = re.compile(r"(\s*\S+\s+)(\S.*\S|\S)(\s+\S+\s*|[.!?]\s*)", re.DOTALL)


def why_no_server_tool(request: Request) -> str | None:
    if request.tool_choice.get("type") in ("tool", "none"):
        return "tool_choice rules out a further call"
    return None if usable(request) else "the request declares no server tool"


def why_no_citations(request: Request) -> str | None:
    if "web_search" not in server_tools(request):
        return "the request does not declare web search"
    return "structured output has no citations" if request.output_format else why_no_server_tool(request)


def why_no_pause(request: Request) -> str | None:
    return why_no_server_tool(request) or ("the request resumes a turn" if request.prefill() else None)


def with_a_use(request: Request, content: list[Json]) -> list[Json]:
    """Puts a server tool after the opening thinking of a reply that has none."""
    if any(block["type"] in SERVER_CALLS or is_server_result(block) for block in content):
        return content
    start = next((index for index, block in enumerate(content) if block["type"] not in THINKING), len(content))
    return [*content[:start], *sample(request, usable(request)[0]), *content[start:]]


def with_a_waiting_call(request: Request, content: list[Json]) -> list[Json]:
    """A turn never pauses once the client has been called."""
    if any(block["type"] == "tool_use" for block in content):
        return content
    return [*content, sample(request, usable(request)[0])[0]]


def cited_in_parts(content: list[Json]) -> list[Json]:
    start = after_last("web_search_tool_result", content)
    if not start or not as_list(content[start - 1].get("content", [{}])):
        return content
    if any(block.get("citations") for block in content):
        return content
    arranged = content[:start]
    for block in content[start:]:
        if block["type"] != "text" or not block["text"].strip():
            arranged.append(block)
        elif parts := _THREE_PARTS.fullmatch(block["text"]):
            arranged += [{**block, "text": parts[1]}, cite(parts[2]), {**block, "text": parts[3]}]
        else:
            arranged.append(cite(block["text"]))
    return arranged


def thinking_after_results(content: list[Json]) -> list[Json]:
    arranged: list[Json] = []
    for block in content:
        follows_result = bool(arranged) and is_server_result(arranged[-1])
        if follows_result and block["type"] not in THINKING and not is_server_result(block):
            arranged.append({"type": "thinking", "thinking": "That tells me what I needed."})
        arranged.append(block)
    return arranged


def failed_first(content: list[Json]) -> list[Json]:
    for index, call in enumerate(content):
        if call["type"] in SERVER_CALLS:
            failure: Json = {"type": (kind := result_type(call))}
            if call["type"] == "mcp_tool_use":
                failure |= {"is_error": True, "content": [{"type": "text", "text": "The server is unavailable."}]}
            else:
                failure["content"] = {"type": f"{kind}_error", "error_code": "unavailable"}
            attempt = {key: value for key, value in call.items() if key != "id"}
            return [*content[:index], attempt, failure, *content[index:]]
    return content
