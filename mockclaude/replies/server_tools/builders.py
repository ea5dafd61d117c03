"""Builders of a server tool's call with its result. What depends on the request is filled in when they are served."""

from collections.abc import Iterable, Mapping
from typing import Any

from ...api.exceptions import InvalidType
from ...api.values import Json
from ..builders import to_block, to_blocks

ANY_TOOL_SEARCH = "tool_search"  # stands for the variant that the request declares


def web_search(
    query: str,
    results: Iterable[str | Mapping[str, Any]] | None = None,
    *,
    error: str | None = None,
) -> list[Json]:
    """A web search: the call and its results. The request should declare the web search tool.

    >>> claude.reply(web_search("weather in Paris", ["https://example.com/paris"]), cite("It is 31°C."))

    Args:
        query: What Claude searches for.
        results: What it finds. Each is a URL, or a dict with any of `url`, `title` and `page_age`, and the rest is made
            up. There is one by default; give an empty list for none.
        error: The code of an error to give in place of the results, such as "max_uses_exceeded".
    """
    if results is None:
        results = [{}]
    content = []
    for result in _list_of("results", results, (str, Mapping)):
        if isinstance(result, str):
            result = {"url": result}
        content.append({"type": "web_search_result", **result})
    input = {"query": _string("query", query)}
    return _call_and_result("web_search", input, content, error)


def web_fetch(
    url: str,
    text: str | None = None,
    *,
    title: str | None = None,
    error: str | None = None,
) -> list[Json]:
    """A fetch of a web page: the call and its result. The request should declare the web fetch tool.

    >>> claude.reply(web_fetch("https://example.com/paris", "It is 31°C.", title="Paris"), "It is hot.")

    Args:
        url: The page's address. Nothing is fetched.
        text: What the page holds. By default, a sentence that names the URL.
        title: The page's title. By default, the URL.
        error: The code of an error to give in place of the page, such as "url_not_accessible".
    """
    document: Json = {}
    if text is not None:
        document["source"] = {"data": _string("text", text)}
    if title is not None:
        document["title"] = _string("title", title)
    input = {"url": _string("url", url)}
    return _call_and_result("web_fetch", input, {"url": url, "content": document}, error)


def code_execution(
    command: str,
    stdout: str = "",
    *,
    stderr: str = "",
    return_code: int = 0,
    files: Iterable[str] = (),
    error: str | None = None,
) -> list[Json]:
    """A command in the API's container: the call and its result. The request should declare code execution.

    >>> claude.reply(code_execution("python -c 'print(6 * 7)'", "42"), "The answer is 42.")

    Args:
        command: The shell command, or the code for the version of the tool that has only Python. Nothing is run.
        stdout: What it printed.
        stderr: What it printed to standard error.
        return_code: Its exit status.
        files: The ids of the files that it made. `MockClaude.provide_file` makes one that can be downloaded.
        error: The code of an error to give in place of the output, such as "execution_time_exceeded".
    """
    if type(return_code) is not int:
        raise InvalidType(f"return_code must be a whole number; got {return_code!r:.80}")
    output = {
        "stdout": _string("stdout", stdout),
        "stderr": _string("stderr", stderr),
        "return_code": return_code,
        "content": [{"file_id": id} for id in _list_of("files", files, (str,))],
    }
    input = {"command": _string("command", command)}
    return _call_and_result("bash_code_execution", input, output, error)


def tool_search(query: str, tools: Iterable[str] = (), *, error: str | None = None) -> list[Json]:
    """A search among the request's deferred tools: the call and its result.

    >>> claude.reply(tool_search("weather", ["get_weather"]), tool_use("get_weather", {"location": "Paris"}))

    Args:
        query: What Claude searches for. It is sent as the `pattern` if the request declares only the regex variant.
        tools: The names of the tools that it finds, which the request should declare.
        error: The code of an error to give in place of the tools, such as "unavailable".
    """
    references = [{"tool_name": name} for name in _list_of("tools", tools, (str,))]
    input = {"query": _string("query", query)}
    return _call_and_result(ANY_TOOL_SEARCH, input, {"tool_references": references}, error)


def mcp_call(
    name: str,
    input: Mapping[str, Any] | None = None,
    result: str = "",
    *,
    server: str | None = None,
    error: str | None = None,
) -> list[Json]:
    """A call that the API makes to an MCP server's tool, and its result.

    >>> claude.reply(mcp_call("search_issues", {"label": "bug"}, "No issues.", server="tracker"), "All clear.")

    Args:
        name: The tool.
        input: Its arguments; none by default.
        result: The text that it returns.
        server: The name of one of the request's `mcp_servers`. By default, the first.
        error: The text of a failure, which takes the place of `result` and sets `is_error`.
    """
    if isinstance(input, Mapping):
        input = dict(input)
    call = {"type": "mcp_tool_use", "name": name, "input": input or {}}
    said = _string("result", result) if error is None else _string("error", error)
    if server is not None:
        call["server_name"] = _string("server", server)
    content = []
    if said:
        content.append({"type": "text", "text": said})
    outcome = {"type": "mcp_tool_result", "is_error": error is not None, "content": content}
    return to_blocks([call, outcome])


def cite(text: str, source: str | None = None, *, quote: str | None = None) -> Json:
    """Text that cites a search result, a fetched page or a document from earlier in the conversation or the reply.

    >>> claude.reply("The forecast says ", cite("it is 31°C.", "https://example.com/paris", quote="Paris: 31°C"))

    Args:
        text: What Claude says.
        source: The URL or the title of what is cited. By default, the latest thing that can be.
        quote: The passage that is cited. By default, `text`. A document is quoted only for what it really says.
    """
    cited_text = _string("text", text) if quote is None else _string("quote", quote)
    citation = {"cited_text": cited_text}
    if source is not None:
        citation["source"] = _string("source", source)
    return to_block({"citations": [citation], "type": "text", "text": text})


def _call_and_result(name: str, input: Json, content: object, error: str | None) -> list[Json]:
    kind = f"{name}_tool_result"
    if error is not None:
        content = {"type": f"{kind}_error", "error_code": _string("error", error)}
    call = {"type": "server_tool_use", "name": name, "input": input}
    return to_blocks([call, {"type": kind, "content": content}])


def _string(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise InvalidType(f"{name} must be a string; got {value!r:.80}")
    return value


def _list_of(name: str, values: Any, kinds: tuple[type, ...]) -> list[Any]:
    """One value may stand for a list of one."""
    if isinstance(values, kinds) or not isinstance(values, Iterable):
        values = [values]
    items = list(values)
    for item in items:
        if not isinstance(item, kinds):
            wanted = "strings or dicts" if Mapping in kinds else "strings"
            raise InvalidType(f"{name} must hold {wanted}; got {item!r:.80}")
    return items
