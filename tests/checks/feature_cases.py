"""Cases for the rules on schemas, capabilities, conflicts, references and media."""

from io import BytesIO

import pypdf
from PIL import Image

from mockclaude import MockClaude
from tests.checks.cases import (
    CALL,
    CITATION,
    CITED,
    CLOSED,
    DOCUMENT,
    EDITS,
    FOUND,
    FROM_CODE,
    HAIKU,
    HIT,
    MARK,
    SEARCH,
    SONNET,
    WEB,
    answered,
    beta,
    edits,
    media,
    png,
    replied,
    says,
    strict,
    then,
    with_schema,
    with_tool,
)
from tests.support import ADAPTIVE, WEATHER, assistant, post, result, text_block, user

TEXT = {"type": "string"}
DYNAMIC = {"type": "web_search_20260209", "name": "web_search"}
CODE = {"type": "code_execution_20260120", "name": "code_execution"}
FOR_CODE = {**WEATHER, "allowed_callers": ["code_execution_20260120"]}
RUNNING = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "code_execution", "input": {"code": "x"}}
SERVER = {"type": "url", "url": "https://example.com/mcp", "name": "birds"}
TOOLSET = {"type": "mcp_toolset", "mcp_server_name": "birds"}
MCP = beta("mcp-client-2025-11-20") | {"mcp_servers": [SERVER]}
COMPACTING = beta("compact-2026-01-12") | edits({"type": "compact_20260112"})
CLEARING = [{"type": "clear_tool_uses_20250919"}, {"type": "clear_thinking_20251015"}]
REFERENCE = {"type": "tool_reference", "tool_name": "get_weather"}
WEB_CITATION = {"type": "web_search_result_location", "url": HIT["url"], "title": "T", "encrypted_index": "abcd"}
CITES_WEB = text_block("x", citations=[WEB_CITATION | {"cited_text": "x"}])
CITES_DOCUMENT = text_block("x", citations=[CITATION])


def tools(*definitions, **fields):
    return {"tools": list(definitions), **fields}


def pdf_bytes(pages, password=None):
    writer, file = pypdf.PdfWriter(), BytesIO()
    for _ in range(pages):
        writer.add_blank_page(72, 72)
    if password is not None:
        writer.encrypt(password, "owner")
    writer.write(file)
    return file.getvalue()


def pdf(data):
    return media("document", "application/pdf", data)


def image_bytes(format, size=(64, 48), **options):
    file = BytesIO()
    Image.effect_mandelbrot(size, (-2, -1, 1, 1), 50).save(file, format, **options)
    return file.getvalue()


def advised(model, advisor):
    definition = {"type": "advisor_20260301", "name": "advisor", "model": advisor}
    return tools(definition, model=model) | beta("advisor-tool-2026-03-01")


def summarised(content):
    return replied({"type": "compaction", "content": content}, text_block("Hi."))


def scoped(*scopes):
    marks = [MARK | ({"scope": scope} if scope else {}) for scope in scopes]
    return {"system": [text_block("x", cache_control=mark) for mark in marks]} | beta("prompt-caching-scope-2026-01-05")


def late_global_scope(folder):
    claude = MockClaude(auto=True)
    post(claude, **scoped(None, "global"))
    return claude


def defined(reference):
    return with_tool(
        strict=True, input_schema={**CLOSED, "properties": {"a": {"$ref": reference}}, "$defs": {"A": TEXT}}
    )


CASES = {
    "tool-schema-tuple-items": tuple(with_schema(properties={"a": {key: [TEXT]}}) for key in ("items", "prefixItems")),
    "tool-property-key": tuple(with_schema(properties={key: TEXT}) for key in ("a[b]", "a.b-c")),
    "tool-example-invalid": tuple(
        with_tool(input_schema={"type": "object", "properties": {"a": TEXT}}, input_examples=[{"a": a}])
        for a in (1, "")
    ),
    "strict-combinator": (strict(a={"oneOf": [TEXT]}), strict(oneOf={"anyOf": [TEXT], "description": "x"})),
    "strict-enum-type": (strict(a={"type": ["string", "null"], "enum": ["x", None]}), strict(a={"enum": ["x", None]})),
    "strict-enum-complex": (strict(a={"enum": [[1]]}), strict(a={"enum": [1]})),
    "strict-format": tuple(strict(a=TEXT | {"format": format}) for format in ("color", "uuid")),
    "strict-type-missing": (strict(a={}), strict(a={"const": 1})),
    "strict-reference": (defined("#/$defs/B"), defined("#/$defs/A")),
    "tool-type-unsupported": (
        tools({"type": "text_editor_20250124", "name": "str_replace_editor"}),
        tools({"type": "text_editor_20250728", "name": "str_replace_based_edit_tool"}),
    ),
    "programmatic-unsupported": (
        tools(DYNAMIC, model=HAIKU),
        tools(DYNAMIC | {"allowed_callers": ["direct"]}, model=HAIKU),
    ),
    "strict-tools-unsupported": (strict() | {"model": "claude-sonnet-4-0"}, strict() | {"model": HAIKU}),
    "advisor-too-weak": (advised("claude-fable-5", "claude-opus-4-8"), advised("claude-opus-4-8", "claude-opus-4-7")),
    "speed-unsupported": tuple({"speed": "fast", "model": model} for model in (SONNET, "claude-opus-5-5")),
    "compaction-unsupported": (COMPACTING | {"model": HAIKU}, COMPACTING | {"model": SONNET}),
    "code-execution-name-clash": (tools(DYNAMIC, CODE | {"type": "code_execution_20250825"}), tools(DYNAMIC, CODE)),
    "programmatic-not-parallel": tuple(
        tools(web, tool_choice={"type": "auto", "disable_parallel_tool_use": True}) for web in (DYNAMIC, WEB)
    ),
    "programmatic-conflict": tuple(
        tools(CODE, FOR_CODE | {"input_schema": CLOSED, "strict": on}) for on in (True, False)
    ),
    "domain-lists-conflict": tuple(
        tools(WEB | {"allowed_domains": ["a.example"], "blocked_domains": blocked}) for blocked in (["b.example"], None)
    ),
    "mcp-server-unused": (MCP, MCP | tools(TOOLSET)),
    "mcp-toolset-mismatch": (MCP | tools(TOOLSET, TOOLSET | {"mcp_server_name": "x"}), MCP | tools(TOOLSET)),
    "clear-thinking-not-first": tuple(
        edits(*order) | EDITS | {"thinking": ADAPTIVE} for order in (CLEARING, CLEARING[::-1])
    ),
    "tool-result-mixed": (
        answered(result("a") | {"content": [REFERENCE, text_block("x")]}),
        answered(result("a") | {"content": [REFERENCE]}, text_block("x"), call=CALL),
    ),
    "citations-mixed": (says(CITED, DOCUMENT), says(CITED, CITED)),
    "citation-without-search-result": (replied(CITES_WEB), replied(SEARCH, FOUND, CITES_WEB)),
    "citation-without-document": (
        replied(CITES_DOCUMENT),
        {"messages": [user(CITED), assistant(CITES_DOCUMENT), user("x")]},
    ),
    "citation-source-moved": (
        then(assistant(CITES_DOCUMENT), user(CITED)),
        {"messages": [user(CITED), assistant(CITES_DOCUMENT), user(CITED)]},
    ),
    "container-missing": tuple(
        then(assistant(RUNNING, FROM_CODE), user(result("a"))) | tools(CODE, FOR_CODE, **more)
        for more in ({}, {"container": "container_1"})
    ),
    "compaction-empty": (summarised("") | COMPACTING, summarised(None) | COMPACTING),
    "compaction-without-strategy": (summarised("x") | beta("compact-2026-01-12"), summarised("x") | COMPACTING),
    "document-locked": (says(pdf(pdf_bytes(1, "secret"))), says(pdf(pdf_bytes(1, "")))),
    "document-too-many-pages": tuple(
        says(pdf(pdf_bytes(50)), pdf(pdf_bytes(more))) | {"model": HAIKU} for more in (51, 50)
    ),
    "media-damaged": tuple(says(media("image", "image/jpeg", image_bytes("JPEG")[:end])) for end in (-99, None)),
    "image-dimensions-among-many": tuple(says(*[png()] * count, png(2001)) for count in (20, 19)),
}
SITUATIONS = {"cache-global-scope-late": late_global_scope}
