"""go-vcr's cassettes. Versions 1 and 2 of its format differ only in fields that are not read here."""

from collections.abc import Collection, Iterator
from functools import partial

from ...api.values import Json, as_dict, as_list, as_str
from .interaction import Interaction, Payload, bytes_of, headers_of, listed, whole


def may_have(keys: Collection[str]) -> bool:
    return "interactions" in keys


def recognises(document: Json) -> bool:
    """A request has a `url`, where vcrpy's has a `uri`."""
    for item in as_list(document.get("interactions"))[:1]:
        request = as_dict(as_dict(item).get("request"))
        return "url" in request and "uri" not in request
    return False


def interactions(document: Json) -> Iterator[Interaction]:
    for number, item in listed(document, "interactions"):
        request = as_dict(item.get("request"))
        response = as_dict(item.get("response"))
        url, status = whole(number, request.get("url"), response.get("code"))
        method = as_str(request.get("method")).upper() or "GET"  # as Go reads an empty one
        yield Interaction(method, url, _payload(request), status, _payload(response))


def _payload(side: Json) -> Payload:
    return Payload(headers_of(as_dict(side.get("headers")).items()), partial(bytes_of, side.get("body")))
