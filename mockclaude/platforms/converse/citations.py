"""A citation in either API's words."""

from ...api.values import Json, as_dict, as_list, as_str
from .shape import members

_DOCUMENT = {"documentIndex": "document_index"}
_BLOCKS = {"start": "start_block_index", "end": "end_block_index"}
# Converse's location: (the citation's type, the name of its title, the names of the location's members)
LOCATIONS = {
    "documentChar": (
        "char_location",
        "document_title",
        {**_DOCUMENT, "start": "start_char_index", "end": "end_char_index"},
    ),
    "documentPage": (
        "page_location",
        "document_title",
        {**_DOCUMENT, "start": "start_page_number", "end": "end_page_number"},
    ),
    "documentChunk": ("content_block_location", "document_title", _DOCUMENT | _BLOCKS),
    "searchResultLocation": (
        "search_result_location",
        "title",
        {"searchResultIndex": "search_result_index", **_BLOCKS},
    ),
    "web": ("web_search_result_location", "title", {"url": "url", "domain": "domain"}),
}
_UNKNOWN: tuple[None, str, dict[str, str]] = (None, "title", {})


def from_converse(citation: Json) -> Json:
    name, place = next(iter(members(as_dict(citation.get("location"))).items()), ("", None))
    kind, title, names = LOCATIONS.get(name, _UNKNOWN)
    quotes = [as_str(as_dict(part).get("text")) for part in as_list(citation.get("sourceContent"))]
    said = {"type": kind, "cited_text": "".join(quotes) if quotes else None, title: citation.get("title")}
    where = {ours: as_dict(place).get(theirs) for theirs, ours in names.items()}
    return members({**said, "source": citation.get("source"), **where})


def to_converse(citation: Json) -> Json:
    name = next((name for name, row in LOCATIONS.items() if row[0] == citation.get("type")), "")
    _, title, names = LOCATIONS.get(name, _UNKNOWN)
    quote, place = citation.get("cited_text"), members({theirs: citation.get(ours) for theirs, ours in names.items()})
    return members(
        {
            "location": {name: place} if name else None,
            "source": citation.get("source"),
            "sourceContent": None if quote is None else [{"text": quote}],
            "title": citation.get(title),
        }
    )


def field_path(citation: Json, field: str) -> str:
    """Where a citation in Converse's words holds a field of the Messages API's."""
    name = next(iter(as_dict(citation.get("location"))), "")
    _, title, names = LOCATIONS.get(name, _UNKNOWN)
    paths = {ours: f"location.{name}.{theirs}" for theirs, ours in names.items()}
    return {**paths, "type": "location", "cited_text": "sourceContent", title: "title"}.get(field, field)
