"""The cassettes of Ruby's VCR, from its YAML and JSON serialisers."""

from collections.abc import Collection, Iterator
from functools import partial

from ...api.values import Json, as_dict, as_str
from .interaction import Interaction, Payload, bytes_of, from_base64, headers_of, listed, whole


def may_have(keys: Collection[str]) -> bool:
    return "http_interactions" in keys


def recognises(document: Json) -> bool:
    return may_have(document)


def interactions(document: Json) -> Iterator[Interaction]:
    for number, item in listed(document, "http_interactions"):
        request = as_dict(item.get("request"))
        response = as_dict(item.get("response"))
        status = as_dict(response.get("status")).get("code")
        url, status = whole(number, request.get("uri"), status)
        method = as_str(request.get("method")).lstrip(":").upper()  # it may be written as a symbol
        yield Interaction(method or "POST", url, _payload(request), status, _payload(response))


def _payload(side: Json) -> Payload:
    return Payload(headers_of(as_dict(side.get("headers")).items()), partial(_body, side))


def _body(side: Json) -> bytes:
    body = side.get("body")
    if not isinstance(body, dict):
        return bytes_of(body)
    if "base64_string" in body:  # under preserve_exact_body_bytes
        return from_base64(body["base64_string"])
    return bytes_of(body.get("string"))
