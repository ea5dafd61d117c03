"""A citation in either API's words."""

from typing import NamedTuple

from ...api.values import Json, as_dict, as_list, as_str
from .shape import members


class _Location(NamedTuple):
    """One of Converse's kinds of location, in the Messages API's words."""

    type: str | None
    title: str  # the field that holds the title
    fields: dict[str, str]  # by the name of the location's member


_DOCUMENT = {"documentIndex": "document_index"}
_BLOCKS = {"start": "start_block_index", "end": "end_block_index"}
LOCATIONS = {
    "documentChar": _Location(
        "char_location",
        "document_title",
        {**_DOCUMENT, "start": "start_char_index", "end": "end_char_index"},
    ),
    "documentPage": _Location(
        "page_location",
        "document_title",
        {**_DOCUMENT, "start": "start_page_number", "end": "end_page_number"},
    ),
    "documentChunk": _Location(
        "content_block_location",
        "document_title",
        {**_DOCUMENT, **_BLOCKS},
    ),
    "searchResultLocation": _Location(
        "search_result_location",
        "title",
        {"searchResultIndex": "search_result_index", **_BLOCKS},
    ),
    "web": _Location(
        "web_search_result_location",
        "title",
        {"url": "url", "domain": "domain"},
    ),
}
_UNKNOWN = _Location(None, "title", {})


def from_converse(citation: Json) -> Json:
    places = members(as_dict(citation.get("location")))
    name = next(iter(places), "")
    location = LOCATIONS.get(name, _UNKNOWN)

    translated: Json = {"type": location.type}
    if quotes := as_list(citation.get("sourceContent")):
        translated["cited_text"] = "".join(as_str(as_dict(quote).get("text")) for quote in quotes)
    translated[location.title] = citation.get("title")
    translated["source"] = citation.get("source")
    place = as_dict(places.get(name))
    for theirs, ours in location.fields.items():
        translated[ours] = place.get(theirs)
    return members(translated)


def to_converse(citation: Json) -> Json:
    translated: Json = {}
    title = _UNKNOWN.title
    for name, location in LOCATIONS.items():
        if location.type == citation.get("type"):
            place = {theirs: citation.get(ours) for theirs, ours in location.fields.items()}
            translated["location"] = {name: members(place)}
            title = location.title

    translated["source"] = citation.get("source")
    quote = citation.get("cited_text")
    if quote is not None:
        translated["sourceContent"] = [{"text": quote}]
    translated["title"] = citation.get(title)
    return members(translated)


def field_path(citation: Json, field: str) -> str:
    """Where a citation in Converse's words holds a field of the Messages API's."""
    name = next(iter(as_dict(citation.get("location"))), "")
    location = LOCATIONS.get(name, _UNKNOWN)
    paths = {"type": "location", "cited_text": "sourceContent", location.title: "title"}
    for theirs, ours in location.fields.items():
        paths[ours] = f"location.{name}.{theirs}"
    return paths.get(field, field)
