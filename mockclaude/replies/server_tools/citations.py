"""Citations, completed from the search results, pages and documents that came before them."""

from collections.abc import Iterator
from typing import NamedTuple

from ...api.blocks import blocks_of
from ...common.values import Json, as_dict, as_list, as_str
from ...conversation.request import Request
from .results import opaque

_WEB = "web_search_result_location"
_INDEX_BYTES = 140
_LONGEST_WEB_QUOTE = 150


class _Source(NamedTuple):
    url: str
    title: str | None
    document_index: int | None = None  # None for a search result
    text: str = ""


def with_whole_citations(request: Request, block: Json, earlier: list[Json], source: bytes) -> Json:
    citations = as_list(block.get("citations"))
    if not any(map(_is_partial, citations)):
        return dict(block)
    history = [each for link in request.history.links() for each in link.message.blocks]
    sources = list(_sources([*history, *earlier]))
    whole = [
        _whole(citation, block["text"], sources, source + b"/%d" % index) if _is_partial(citation) else citation
        for index, citation in enumerate(citations)
    ]
    return {**block, "citations": whole}


def _is_partial(citation: object) -> bool:
    if not isinstance(citation, dict) or citation.get("type") not in (None, _WEB):
        return False
    return not {"type", "cited_text", "url", "encrypted_index"} <= citation.keys()


def _sources(blocks: list[Json]) -> Iterator[_Source]:
    """The latest comes last, and so does the best result of a search."""
    documents = 0
    for block in blocks:
        if block["type"] == "web_search_tool_result":
            for result in map(as_dict, reversed(as_list(block.get("content")))):
                yield _Source(as_str(result.get("url")), as_str(result.get("title")))
        page = as_dict(block.get("content"))
        inner = blocks_of(block.get("content")) if block["type"] == "tool_result" else [as_dict(page.get("content"))]
        for document in (block, *inner):
            if document.get("type") == "document":
                if (body := as_dict(document.get("source"))).get("type") == "text":
                    yield _Source(as_str(page.get("url")), document.get("title"), documents, as_str(body.get("data")))
                documents += 1


def _whole(citation: Json, text: str, sources: list[_Source], source: bytes) -> Json:
    given = {key: value for key, value in citation.items() if key != "source"}
    wanted, quote = as_str(citation.get("source") or citation.get("url")), as_str(citation.get("cited_text")) or text
    fitting = (
        each
        for each in reversed(sources)
        if (not wanted or wanted in (each.url, each.title)) and ("type" not in given or each.document_index is None)
    )
    cited = next(fitting, _Source(wanted or "https://example.com", None))
    if cited.document_index is None:
        quote = quote if "type" in given else given.pop("cited_text", quote)[:_LONGEST_WEB_QUOTE]
        place = {"url": cited.url, "title": cited.title, "encrypted_index": opaque(source, _INDEX_BYTES)}
        return {"type": _WEB, "cited_text": quote, **place, **given}
    quote = quote if quote in cited.text else cited.text  # the API quotes only what the document says
    start = cited.text.index(quote)
    return {
        "type": "char_location",
        "cited_text": quote,
        "document_index": cited.document_index,
        "document_title": cited.title,
        "start_char_index": start,
        "end_char_index": start + len(quote),
    }
