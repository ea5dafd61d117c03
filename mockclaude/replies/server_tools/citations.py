"""Citations, completed from the search results, pages and documents that came before them."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from ...api.blocks import blocks_of
from ...api.conversation.request import Request
from ...api.values import Json, as_dict, as_list, as_str
from .results import opaque

_WEB = "web_search_result_location"
_SEARCH_RESULT = "search_result_location"
_INDEX_BYTES = 140
_LONGEST_WEB_QUOTE = 150


class _Source(NamedTuple):
    location: str  # the type of a citation of it
    url: str
    title: str | None
    number: int = 0  # among the documents, or among the `search_result` blocks
    texts: Sequence[str] = ()
    citable: bool = True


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
    documents, search_results = count(), count()
    for block in blocks:
        if block["type"] == "web_search_tool_result":
            for result in map(as_dict, reversed(as_list(block.get("content")))):
                yield _Source(_WEB, as_str(result.get("url")), as_str(result.get("title")))
        page = as_dict(block.get("content"))
        inner = blocks_of(block.get("content")) if block["type"] == "tool_result" else [as_dict(page.get("content"))]
        for each in (block, *inner):
            citable = bool(page or as_dict(each.get("citations")).get("enabled"))
            if each.get("type") == "document":
                yield _document(each, as_str(page.get("url")), next(documents))._replace(citable=citable)
            elif each.get("type") == "search_result":
                url, title = as_str(each.get("source")), each.get("title")
                yield _Source(_SEARCH_RESULT, url, title, next(search_results), _texts(each), citable)


def _document(document: Json, fetched_from: str, number: int) -> _Source:
    body, title = as_dict(document.get("source")), document.get("title")
    url = fetched_from or as_str(body.get("url") or body.get("file_id"))
    if body.get("type") == "text":
        return _Source("char_location", url, title, number, [as_str(body.get("data"))])
    if body.get("type") == "content":
        return _Source("content_block_location", url, title, number, _texts(body))
    return _Source("page_location", url, title, number)


def _texts(holder: Json) -> list[str]:
    return [as_str(block.get("text")) for block in blocks_of(holder.get("content"))]


def _whole(citation: Json, text: str, sources: list[_Source], source: bytes) -> Json:
    given = {key: value for key, value in citation.items() if key != "source"}
    wanted, quote = as_str(citation.get("source") or citation.get("url")), as_str(citation.get("cited_text")) or text
    fitting = [
        each
        for each in reversed(sources)
        if (not wanted or wanted in (each.url, each.title)) and ("type" not in given or each.location == _WEB)
    ]
    url = wanted or "https://example.com"
    cited = max(fitting, key=lambda each: each.citable, default=_Source(_WEB, url, url))
    if cited.location == _WEB:
        quote = quote if "type" in given else given.pop("cited_text", quote)[:_LONGEST_WEB_QUOTE]
        place = {"url": cited.url, "title": cited.title, "encrypted_index": opaque(source, _INDEX_BYTES)}
        return {"type": _WEB, "cited_text": quote, **place, **given}
    quote, span = _passage(cited, quote)
    if cited.location == _SEARCH_RESULT:
        names = {"source": cited.url, "title": cited.title, "search_result_index": cited.number}
    else:
        names = {"document_index": cited.number, "document_title": cited.title}
    return {"type": cited.location, "cited_text": quote, **names, **span}


def _passage(cited: _Source, quote: str) -> tuple[str, Json]:
    """The API quotes only what the source says, and a block only whole. A PDF's text is not read."""
    if cited.location == "page_location":
        return quote, {"start_page_number": 1, "end_page_number": 2}
    index, text = next(
        ((i, text) for i, text in enumerate(cited.texts) if quote in text), (0, "".join(cited.texts[:1]))
    )
    if cited.location != "char_location":
        return text, {"start_block_index": index, "end_block_index": index + 1}
    quote = quote if quote in text else text
    start = text.index(quote)
    return quote, {"start_char_index": start, "end_char_index": start + len(quote)}
