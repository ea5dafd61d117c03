"""What a script leaves out of a server tool's result, and what using the tool adds to the message."""

from base64 import b64encode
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


def opaque(id_seed: bytes, size: int = _CONTENT_BYTES) -> str:
    """Stands for something that the API encrypted."""
    return b64encode(b"\x12" + shake_128(id_seed).digest(size)).decode()


def site(request: Request, tool_name: str) -> str:
    """One that this web tool may visit."""
    tool = server_tools(request).get(tool_name, {})
    if allowed := as_list(tool.get("allowed_domains")):
        return f"https://{as_str(allowed[0])}"
    return "https://example.com"


def result_type(call: Json) -> str:
    if call["type"] == "mcp_tool_use":
        return "mcp_tool_result"
    tool = as_str(call.get("name")).partition("_tool_")[0]
    return f"{tool}_tool_result"


def open_calls(blocks: list[Json]) -> list[Json]:
    """The calls of server tools that have no result among these blocks."""
    results = filter(is_server_result, blocks)
    answered = {as_str(result.get("tool_use_id")) for result in results}
    calls = [block for block in blocks if block["type"] in SERVER_CALLS]
    return [call for call in calls if as_str(call.get("id")) not in answered]


def turn_so_far(request: Request) -> list[Json]:
    """The blocks since the user last spoke. A call among them may have its result in the next reply."""
    blocks: list[Json] = []
    if request.history.features & SERVER_CALLS:
        for link in request.history.links(request.turn_start().length):
            blocks += link.message.blocks
    return blocks


def whole_result(request: Request, block: Json, earlier: list[Json], id_seed: bytes) -> Json:
    """A scripted result, tied to its call and given the fields that it lacks."""
    kind = block["type"]
    call = _call_answered_by(block, request, earlier)
    call_id = call.get("id", "")
    if kind == "mcp_tool_result":
        return _completed(block, {"tool_use_id": call_id, "is_error": False, "content": []})

    content = block.get("content")
    if "error_code" in as_dict(content):
        content = _completed(as_dict(content), {"type": f"{kind}_error"})
    elif kind == "web_search_tool_result" and isinstance(content, list | None):
        content = _search_results(request, call, content, id_seed)
    elif isinstance(content, dict | None):
        tool = kind.removesuffix("_tool_result")
        content = _whole_content(request, tool, call, content or {}, id_seed) or content
    whole = _completed(block, {"tool_use_id": call_id})
    if content is None:
        return whole
    return {**whole, "content": content}


def _call_answered_by(result: Json, request: Request, earlier: list[Json]) -> Json:
    """Empty if there is none. This reply's own calls go ahead of those that an earlier one left open."""
    calls = open_calls(earlier) + open_calls(turn_so_far(request) + earlier)
    if "tool_use_id" in result:
        calls = [call for call in calls if call.get("id") == result["tool_use_id"]]
    else:
        of_its_kind = [call for call in calls if result_type(call) == result["type"]]
        calls = of_its_kind or calls
    return next(iter(calls), {})


def _completed(given: Json, needed: Json, usual: Json | None = None) -> Json:
    """What has all that is needed stays as written, to the byte. Anything else also gets what is usual."""
    if needed.keys() <= given.keys():
        return given
    return needed | (usual or {}) | given


def _search_results(
    request: Request,
    call: Json,
    given: list[object] | None,
    id_seed: bytes,
) -> list[object]:
    if given is None:
        given = [{}]
    query = as_str(as_dict(call.get("input")).get("query"))
    results = []
    for number, result in enumerate(given, 1):
        if isinstance(result, dict):
            needed = {
                "type": "web_search_result",
                "title": f"Result {number} for {query}".removesuffix(" for "),
                "url": f"{site(request, 'web_search')}/result-{number}",
                "encrypted_content": opaque(id_seed + b"/%d" % number),
            }
            result = _completed(result, needed, {"page_age": None})
        results.append(result)
    return results


def _whole_content(request: Request, tool: str, call: Json, given: Json, id_seed: bytes) -> Json:
    if tool == "web_fetch":
        return _fetched_page(request, call, given)
    if tool == "tool_search":
        whole = _completed(given, {"type": "tool_search_tool_search_result"})
        references = _typed(given.get("tool_references"), "tool_reference")
        return {**whole, "tool_references": references}
    if tool in ("code_execution", "bash_code_execution"):
        return _code_output(tool, given, id_seed)
    if given.get("type") == "advisor_redacted_result":
        return _completed(given, {"type": given["type"], "encrypted_content": opaque(id_seed)})
    return given


def _code_output(tool: str, given: Json, id_seed: bytes) -> Json:
    needed: Json = {"type": f"{tool}_result"}
    if given.get("type") == "encrypted_code_execution_result":
        needed["encrypted_stdout"] = opaque(id_seed)
    else:
        needed["stdout"] = ""
    needed["stderr"] = ""
    needed["return_code"] = 0
    files = _typed(given.get("content"), f"{tool}_output")
    return {**_completed(given, needed), "content": files}


def _typed(items: object, kind: str) -> list[object]:
    typed = []
    for item in as_list(items):
        if isinstance(item, dict):
            item = _completed(item, {"type": kind})
        typed.append(item)
    return typed


def _fetched_page(request: Request, call: Json, given: Json) -> Json:
    asked_url = as_dict(call.get("input")).get("url")
    url = given.get("url") or asked_url or site(request, "web_fetch")
    document = as_dict(given.get("content"))

    source = as_dict(document.get("source"))
    if source.get("type") in (None, "text"):
        text = {"type": "text", "media_type": "text/plain", "data": f"The text of {url}."}
        source = _completed(source, text)

    usual: Json = {"title": url}
    citations = server_tools(request).get("web_fetch", {}).get("citations")
    if citations is not None:
        usual["citations"] = {"enabled": bool(as_dict(citations).get("enabled"))}
    document = _completed(document, {"type": "document", "source": source}, usual)

    page = _completed(given, {"type": "web_fetch_result", "url": url}, {"retrieved_at": _RETRIEVED_AT})
    return {**page, "content": {**document, "source": source}}


def requests_made(content: list[Json]) -> Json:
    """`usage.server_tool_use`. A search that fails is not billed."""
    names = []
    failed_searches = 0
    for block in content:
        if block["type"] == "server_tool_use":
            names.append(block["name"])
        if as_dict(block.get("content")).get("type") == "web_search_tool_result_error":
            failed_searches += 1
    return {
        "web_search_requests": max(0, names.count("web_search") - failed_searches),
        "web_fetch_requests": names.count("web_fetch"),
    }


def new_container(id_seed: bytes) -> Json:
    return {"id": make_id("container_011C", id_seed), "expires_at": _EXPIRES_AT}


def container_of(request: Request, content: list[Json], id_seed: bytes) -> Json | None:
    """The container that the reply's code ran in: the one that the request names, or a new one."""
    if not any(map(_runs_code, content)):
        return None
    container = new_container(id_seed)
    asked = request.fields.get("container")
    if known_id := as_str(asked) or as_str(as_dict(asked).get("id")):
        container["id"] = known_id
    if skills := as_list(as_dict(asked).get("skills")):
        container["skills"] = [{"version": "latest", **as_dict(skill)} for skill in skills]
    return container


def _runs_code(block: Json) -> bool:
    if block["type"] == "server_tool_use" and block["name"] in CODE_CALLS:
        return True
    if block["type"].endswith("code_execution_tool_result"):
        return True
    caller = as_dict(block.get("caller"))
    return as_str(caller.get("type")).startswith("code_execution")
