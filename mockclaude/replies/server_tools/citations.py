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
_KEYS_OF_A_WHOLE_ONE = frozenset({"type", "cited_text", "url", "encrypted_index"})
_INDEX_BYTES = 140
_LONGEST_WEB_QUOTE = 150


class _Citable(NamedTuple):
    """Something in the conversation that a citation can point to."""

    location: str  # the type of a citation of it
    url: str
    title: str | None
    number: int = 0  # among the documents, or among the `search_result` blocks
    texts: Sequence[str] = ()
    is_enabled: bool = True  # whether citations are on for it


def with_whole_citations(request: Request, block: Json, earlier: list[Json], id_seed: bytes) -> Json:
    """A copy of a text block. `earlier` are the blocks before it in its reply."""
    citations = as_list(block.get("citations"))
    if not any(map(_is_partial, citations)):
        return dict(block)
    before: list[Json] = []
    for link in request.history.links():
        before += link.message.blocks
    citables = list(_citables(before + earlier))
    whole = []
    for index, citation in enumerate(citations):
        if _is_partial(citation):
            citation = _whole(citation, block["text"], citables, id_seed + b"/%d" % index)
        whole.append(citation)
    return {**block, "citations": whole}


def _is_partial(citation: object) -> bool:
    if not isinstance(citation, dict) or citation.get("type") not in (None, _WEB):
        return False
    return not _KEYS_OF_A_WHOLE_ONE.issubset(citation)


def _citables(blocks: list[Json]) -> Iterator[_Citable]:
    """The latest comes last, and so does the best result of a search."""
    document_numbers = count()
    result_numbers = count()
    for block in blocks:
        content = block.get("content")
        if block["type"] == "web_search_tool_result":
            for result in map(as_dict, reversed(as_list(content))):
                yield _Citable(_WEB, as_str(result.get("url")), as_str(result.get("title")))

        page = as_dict(content)  # of a web fetch, which holds a document
        inner = [as_dict(page.get("content"))]
        if block["type"] == "tool_result":
            inner = blocks_of(content)
        for part in (block, *inner):
            is_enabled = bool(page or as_dict(part.get("citations")).get("enabled"))
            if part.get("type") == "document":
                document = _document(part, as_str(page.get("url")), next(document_numbers))
                yield document._replace(is_enabled=is_enabled)
            elif part.get("type") == "search_result":
                yield _Citable(
                    _SEARCH_RESULT,
                    url=as_str(part.get("source")),
                    title=part.get("title"),
                    number=next(result_numbers),
                    texts=_texts(part),
                    is_enabled=is_enabled,
                )


def _document(document: Json, fetched_from: str, number: int) -> _Citable:
    source = as_dict(document.get("source"))
    title = document.get("title")
    url = fetched_from or as_str(source.get("url") or source.get("file_id"))
    if source.get("type") == "text":
        return _Citable("char_location", url, title, number, [as_str(source.get("data"))])
    if source.get("type") == "content":
        return _Citable("content_block_location", url, title, number, _texts(source))
    return _Citable("page_location", url, title, number)


def _texts(holder: Json) -> list[str]:
    return [as_str(block.get("text")) for block in blocks_of(holder.get("content"))]


def _whole(citation: Json, text: str, citables: list[_Citable], id_seed: bytes) -> Json:
    cited = _cited_by(citation, citables)
    quote = as_str(citation.get("cited_text")) or text
    if cited.location == _WEB:
        return _web_citation(citation, cited, quote, id_seed)

    quote, span = _passage(cited, quote)
    whole: Json = {"type": cited.location, "cited_text": quote}
    if cited.location == _SEARCH_RESULT:
        whole["source"] = cited.url
        whole["title"] = cited.title
        whole["search_result_index"] = cited.number
    else:
        whole["document_index"] = cited.number
        whole["document_title"] = cited.title
    return whole | span


def _cited_by(citation: Json, citables: list[_Citable]) -> _Citable:
    """The latest that fits, with those first that have citations on. Failing any, a made-up page."""
    wanted = as_str(citation.get("source") or citation.get("url"))
    fitting = citables[::-1]
    if wanted:
        fitting = [each for each in fitting if wanted in (each.url, each.title)]
    if "type" in citation:
        fitting = [each for each in fitting if each.location == _WEB]
    if fitting:
        return max(fitting, key=lambda each: each.is_enabled)
    url = wanted or "https://example.com"
    return _Citable(_WEB, url, url)


def _web_citation(citation: Json, cited: _Citable, quote: str, id_seed: bytes) -> Json:
    given = dict(citation)
    given.pop("source", None)
    if "type" not in given:  # it is from `cite`, and not in the API's own form
        quote = given.pop("cited_text", quote)[:_LONGEST_WEB_QUOTE]
    return {
        "type": _WEB,
        "cited_text": quote,
        "url": cited.url,
        "title": cited.title,
        "encrypted_index": opaque(id_seed, _INDEX_BYTES),
        **given,
    }


def _passage(cited: _Citable, quote: str) -> tuple[str, Json]:
    """The API quotes only what the source says, and a block only whole. A PDF's text is not read."""
    if cited.location == "page_location":
        return quote, {"start_page_number": 1, "end_page_number": 2}
    index, text = _text_holding(quote, cited.texts)
    if cited.location != "char_location":
        return text, {"start_block_index": index, "end_block_index": index + 1}
    if quote not in text:
        quote = text
    start = text.index(quote)
    return quote, {"start_char_index": start, "end_char_index": start + len(quote)}


def _text_holding(quote: str, texts: Sequence[str]) -> tuple[int, str]:
    """With its index. If none does, the first."""
    for index, text in enumerate(texts):
        if quote in text:
            return index, text
    return 0, next(iter(texts), "")
