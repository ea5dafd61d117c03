"""What a script leaves out of a server tool's result, and what using the tool adds to the message."""

from base64 import b64encode
from collections.abc import Iterator
from hashlib import shake_128

from ...api.blocks import SERVER_CALLS, is_server_result
from ...api.conversation.request import Request
from ...api.signatures import make_id
from ...api.values import Json, as_dict, as_list, as_str
from .declared import CODE_CALLS, server_tools

# Fixed, so that every run gives the same bytes. A container never looks expired.
_RETRIEVED_AT = "2026-01-01T00:00:00.000000+00:00"
_EXPIRES_AT = "2099-01-01T00:00:00.000000Z"
_CONTENT_BYTES = 400


def opaque(source: bytes, size: int) -> str:
    """Stands for something that the API encrypted."""
    return b64encode(b"\x12" + shake_128(source).digest(size)).decode()


def result_type(call: Json) -> str:
    if call["type"] == "mcp_tool_use":
        return "mcp_tool_result"
    return f"{as_str(call.get('name')).partition('_tool_')[0]}_tool_result"


def open_calls(blocks: list[Json]) -> list[Json]:
    answered = {as_str(block.get("tool_use_id")) for block in blocks if is_server_result(block)}
    return [block for block in blocks if block["type"] in SERVER_CALLS and as_str(block.get("id")) not in answered]


def turn_so_far(request: Request) -> list[Json]:
    """The blocks since the user last spoke. A call among them may have its result in the next reply."""
    if not request.history.features & SERVER_CALLS:
        return []
    return [block for link in request.history.links(request.turn_start().length) for block in link.message.blocks]


def whole_result(request: Request, block: Json, earlier: list[Json], source: bytes) -> Json:
    kind, content = block["type"], block.get("content")
    calls = [*open_calls(earlier), *open_calls([*turn_so_far(request), *earlier])]
    if "tool_use_id" in block:
        call = next((call for call in calls if call.get("id") == block["tool_use_id"]), {})
    else:
        call = next((call for call in calls if result_type(call) == kind), calls[0] if calls else {})
    if kind == "mcp_tool_result":
        return _with(block, {"tool_use_id": call.get("id", ""), "is_error": False, "content": []})
    if "error_code" in as_dict(content):
        content = _with(as_dict(content), {"type": f"{kind}_error"})
    elif kind == "web_search_tool_result" and isinstance(content, list | None):
        content = list(_search_results(request, call, [{}] if content is None else content, source))
    elif isinstance(content, dict | None):
        content = _content(request, kind.removesuffix("_tool_result"), call, content or {}, source) or content
    whole = _with(block, {"tool_use_id": call.get("id", "")})
    return whole if content is None else {**whole, "content": content}


def _with(given: Json, needed: Json, usual: Json | None = None) -> Json:
    """What has all that is needed stays as written, to the byte. Anything else also gets what is usual."""
    return given if needed.keys() <= given.keys() else {**needed, **(usual or {}), **given}


def site(request: Request, tool: str) -> str:
    allowed = as_list(server_tools(request).get(tool, {}).get("allowed_domains"))
    return f"https://{as_str(allowed[0]) if allowed else 'example.com'}"


def _search_results(request: Request, call: Json, results: list[object], source: bytes) -> Iterator[object]:
    query = as_str(as_dict(call.get("input")).get("query"))
    for number, result in enumerate(results, 1):
        needed = {
            "type": "web_search_result",
            "title": f"Result {number} for {query}".removesuffix(" for "),
            "url": f"{site(request, 'web_search')}/result-{number}",
            "encrypted_content": opaque(source + b"/%d" % number, _CONTENT_BYTES),
        }
        yield _with(result, needed, {"page_age": None}) if isinstance(result, dict) else result


def _content(request: Request, tool: str, call: Json, given: Json, source: bytes) -> Json:
    if tool == "web_fetch":
        return _page(request, call, given)
    if tool == "tool_search":
        return _with(given, {"type": "tool_search_tool_search_result"}) | {
            "tool_references": _typed(given.get("tool_references"), "tool_reference")
        }
    if tool in ("code_execution", "bash_code_execution"):
        hidden = given.get("type") == "encrypted_code_execution_result"
        output = {"encrypted_stdout": opaque(source, _CONTENT_BYTES)} if hidden else {"stdout": ""}
        whole = _with(given, {"type": f"{tool}_result", **output, "stderr": "", "return_code": 0})
        return {**whole, "content": _typed(given.get("content"), f"{tool}_output")}
    if given.get("type") == "advisor_redacted_result":
        return _with(given, {"type": given["type"], "encrypted_content": opaque(source, _CONTENT_BYTES)})
    return given


def _typed(items: object, kind: str) -> list[object]:
    return [_with(item, {"type": kind}) if isinstance(item, dict) else item for item in as_list(items)]


def _page(request: Request, call: Json, given: Json) -> Json:
    url = given.get("url") or as_dict(call.get("input")).get("url") or site(request, "web_fetch")
    document = as_dict(given.get("content"))
    text = {"type": "text", "media_type": "text/plain", "data": f"The text of {url}."}
    body = as_dict(document.get("source"))
    body = _with(body, text) if body.get("type") in (None, "text") else body
    usual: Json = {"title": url}
    if (citations := server_tools(request).get("web_fetch", {}).get("citations")) is not None:
        usual["citations"] = {"enabled": bool(as_dict(citations).get("enabled"))}
    document = {**_with(document, {"type": "document", "source": body}, usual), "source": body}
    page = _with(given, {"type": "web_fetch_result", "url": url}, {"retrieved_at": _RETRIEVED_AT})
    return {**page, "content": document}


def requests_made(content: list[Json]) -> Json | None:
    """`usage.server_tool_use`. A search that fails is not billed."""
    names = [block["name"] for block in content if block["type"] == "server_tool_use"]
    if not names:
        return None
    failed = sum(as_dict(block.get("content")).get("type") == "web_search_tool_result_error" for block in content)
    return {
        "web_search_requests": max(0, names.count("web_search") - failed),
        "web_fetch_requests": names.count("web_fetch"),
    }


def new_container(source: bytes) -> Json:
    return {"id": make_id("container_011C", source), "expires_at": _EXPIRES_AT}


def container_of(request: Request, content: list[Json], source: bytes) -> Json | None:
    """The container that the reply's code ran in: the one that the request names, or a new one."""
    if not any(map(_runs_code, content)):
        return None
    asked = request.fields.get("container")
    known = as_str(asked) or as_str(as_dict(asked).get("id"))
    container = new_container(source) | ({"id": known} if known else {})
    if skills := as_list(as_dict(asked).get("skills")):
        container["skills"] = [{"version": "latest", **as_dict(skill)} for skill in skills]
    return container


def _runs_code(block: Json) -> bool:
    return (
        (block["type"] == "server_tool_use" and block["name"] in CODE_CALLS)
        or block["type"].endswith("code_execution_tool_result")
        or ("caller" in block and as_str(as_dict(block["caller"]).get("type")).startswith("code_execution"))
    )
