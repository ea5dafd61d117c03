"""Builders of a server tool's call with its result. What depends on the request is filled in when they are served."""

from collections.abc import Iterable, Mapping
from typing import Any

from ...api.exceptions import InvalidType
from ...api.values import Json
from ..builders import to_block, to_blocks

ANY_TOOL_SEARCH = "tool_search"  # stands for the variant that the request declares


def web_search(
    query: str, results: Iterable[str | Mapping[str, Any]] | None = None, *, error: str | None = None
) -> list[Json]:
    """A search. Each result is a URL, or a dict with any of `url`, `title` and `page_age`; there is one by default.

    >>> blocks = web_search("weather in Paris", ["https://example.com/paris"])
    """
    found = [{}] if results is None else _each("results", results, (str, Mapping))
    content = [{"type": "web_search_result", **({"url": each} if isinstance(each, str) else each)} for each in found]
    return _use("web_search", {"query": _string("query", query)}, content, error)


def web_fetch(url: str, text: str | None = None, *, title: str | None = None, error: str | None = None) -> list[Json]:
    """A fetch of a page that holds `text`.

    >>> blocks = web_fetch("https://example.com/paris", "It is 31°C.", title="Paris")
    """
    document: Json = {} if text is None else {"source": {"data": _string("text", text)}}
    if title is not None:
        document["title"] = _string("title", title)
    return _use("web_fetch", {"url": _string("url", url)}, {"url": url, "content": document}, error)


def code_execution(
    command: str,
    stdout: str = "",
    *,
    stderr: str = "",
    return_code: int = 0,
    files: Iterable[str] = (),
    error: str | None = None,
) -> list[Json]:
    """A command in the API's container. Nothing is run. `files` are the ids of those that it made.

    >>> blocks = code_execution("python -c 'print(6 * 7)'", "42")
    """
    if type(return_code) is not int:
        raise InvalidType(f"return_code must be a whole number; got {return_code!r:.80}")
    output = {"stdout": _string("stdout", stdout), "stderr": _string("stderr", stderr), "return_code": return_code}
    made = [{"file_id": file} for file in _each("files", files, (str,))]
    return _use("bash_code_execution", {"command": _string("command", command)}, {**output, "content": made}, error)


def tool_search(query: str, tools: Iterable[str] = (), *, error: str | None = None) -> list[Json]:
    """A search among the request's deferred tools, which finds those named.

    >>> blocks = tool_search("weather", ["get_weather"])
    """
    references = [{"tool_name": name} for name in _each("tools", tools, (str,))]
    return _use(ANY_TOOL_SEARCH, {"query": _string("query", query)}, {"tool_references": references}, error)


def mcp_call(
    name: str,
    input: Mapping[str, Any] | None = None,
    result: str = "",
    *,
    server: str | None = None,
    error: str | None = None,
) -> list[Json]:
    """A call of an MCP server's tool; by default, of the request's first server. `error` is a failure's text.

    >>> blocks = mcp_call("search_issues", {"label": "bug"}, "No issues.", server="tracker")
    """
    call = {"type": "mcp_tool_use", "name": name, "input": dict(input) if isinstance(input, Mapping) else input or {}}
    said = _string("result", result) if error is None else _string("error", error)
    content = [{"type": "text", "text": said}] if said else []
    return to_blocks(
        [
            call if server is None else {**call, "server_name": _string("server", server)},
            {"type": "mcp_tool_result", "is_error": error is not None, "content": content},
        ]
    )


def cite(text: str, source: str | None = None, *, quote: str | None = None) -> Json:
    """Text that cites a search result, a fetched page or a document: the latest, or the one at this URL or title.

    >>> block = cite("It is 31°C.", "https://example.com/paris", quote="Paris: 31°C and sunny")
    """
    citation = {"cited_text": _string("text", text) if quote is None else _string("quote", quote)}
    if source is not None:
        citation["source"] = _string("source", source)
    return to_block({"citations": [citation], "type": "text", "text": text})


def _use(name: str, input: Json, content: object, error: str | None) -> list[Json]:
    kind = f"{name}_tool_result"
    if error is not None:
        content = {"type": f"{kind}_error", "error_code": _string("error", error)}
    return to_blocks([{"type": "server_tool_use", "name": name, "input": input}, {"type": kind, "content": content}])


def _string(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise InvalidType(f"{name} must be a string; got {value!r:.80}")
    return value


def _each(name: str, values: Any, kinds: tuple[type, ...]) -> list[Any]:
    items = list(values) if isinstance(values, Iterable) and not isinstance(values, kinds) else [values]
    for item in items:
        if not isinstance(item, kinds):
            raise InvalidType(
                f"{name} must hold {'strings or dicts' if Mapping in kinds else 'strings'}; got {item!r:.80}"
            )
    return items
