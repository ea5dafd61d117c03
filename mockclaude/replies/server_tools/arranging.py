"""What the shapes for server tools do to a reply, and which requests could get them."""

import re

from ...api.blocks import SERVER_CALLS, THINKING, after_last, is_server_result
from ...api.conversation.request import Request
from ...api.values import Json, as_list
from ..fitting import calls_a_client_tool
from .builders import cite
from .declared import server_tools
from .results import result_type
from .samples import sample, usable

_THREE_PARTS = re.compile(r"(\s*\S+\s+)(\S.*\S|\S)(\s+\S+\s*|[.!?]\s*)", re.DOTALL)


def why_no_server_tool(request: Request) -> str | None:
    if request.tool_choice.get("type") in ("tool", "none"):
        return "tool_choice rules out a further call"
    if not usable(request):
        return "the request declares no server tool"
    return None


def why_no_citations(request: Request) -> str | None:
    if "web_search" not in server_tools(request):
        return "the request does not declare web search"
    if request.output_format:
        return "structured output has no citations"
    return why_no_server_tool(request)


def why_no_pause(request: Request) -> str | None:
    if reason := why_no_server_tool(request):
        return reason
    if request.prefill():
        return "the request resumes a turn"
    return None


def split_reasoning(content: list[Json]) -> tuple[list[Json], list[Json]]:
    """The thinking that a reply opens with, and the rest."""
    for index, block in enumerate(content):
        if block["type"] not in THINKING:
            return content[:index], content[index:]
    return content, []


def without_id(call: Json) -> Json:
    """For another attempt at the same call."""
    return {key: value for key, value in call.items() if key != "id"}


def with_a_use(request: Request, content: list[Json]) -> list[Json]:
    """Puts a server tool after the opening thinking of a reply that has none."""
    for block in content:
        if block["type"] in SERVER_CALLS or is_server_result(block):
            return content
    reasoning, rest = split_reasoning(content)
    return reasoning + sample(request, usable(request)[0]) + rest


def with_a_waiting_call(request: Request, content: list[Json]) -> list[Json]:
    """A turn never pauses once the client has been called."""
    if calls_a_client_tool(content):
        return content
    call, _ = sample(request, usable(request)[0])
    return [*content, call]


def cited_in_parts(content: list[Json]) -> list[Json]:
    """Makes the text after a search that found something cite it, unless the script has citations of its own."""
    start = after_last("web_search_tool_result", content)
    if not start:
        return content
    results = content[start - 1].get("content", [{}])
    if not as_list(results) or any(block.get("citations") for block in content):
        return content
    arranged = content[:start]
    for block in content[start:]:
        if block["type"] != "text" or not block["text"].strip():
            arranged.append(block)
        elif parts := _THREE_PARTS.fullmatch(block["text"]):
            before, cited, after = parts.groups()
            arranged.append({**block, "text": before})
            arranged.append(cite(cited))
            arranged.append({**block, "text": after})
        else:
            arranged.append(cite(block["text"]))
    return arranged


def thinking_after_results(content: list[Json]) -> list[Json]:
    arranged: list[Json] = []
    follows_result = False
    for block in content:
        is_result = is_server_result(block)
        if follows_result and not is_result and block["type"] not in THINKING:
            arranged.append({"type": "thinking", "thinking": "That tells me what I needed."})
        arranged.append(block)
        follows_result = is_result
    return arranged


def failed_first(content: list[Json]) -> list[Json]:
    """Puts a failed attempt ahead of the first call of a server tool."""
    for index, block in enumerate(content):
        if block["type"] in SERVER_CALLS:
            attempt = [without_id(block), _failed_result(block)]
            return content[:index] + attempt + content[index:]
    return content


def _failed_result(call: Json) -> Json:
    kind = result_type(call)
    if call["type"] == "mcp_tool_use":
        said = {"type": "text", "text": "The server is unavailable."}
        return {"type": kind, "is_error": True, "content": [said]}
    error = {"type": f"{kind}_error", "error_code": "unavailable"}
    return {"type": kind, "content": error}
