"""vcrpy's cassettes, with the layouts that LangChain, pydantic-ai and cassetter give them."""

import json
from collections.abc import Collection, Iterator
from functools import partial
from http import HTTPStatus
from io import BytesIO

from ...api import sse
from ...api.exceptions import InvalidValue
from ...api.http import API_URL
from ...api.values import Json, as_dict, as_list, as_str, dumps, to_bytes, to_text
from ..exchange import Exchange
from .interaction import Interaction, Payload, bytes_of, from_base64, headers_of, listed, whole

_REMEDY = "Record it again with decode_compressed_response=True"


# Reading


def may_have(keys: Collection[str]) -> bool:
    return "interactions" in keys or ("requests" in keys and "responses" in keys)


def recognises(document: Json) -> bool:
    return may_have(document)


def interactions(document: Json) -> Iterator[Interaction]:
    for number, (request, response) in enumerate(_pairs(document), 1):
        url, status = whole(number, request.get("uri"), _status(response))
        method = as_str(request.get("method")).upper() or "POST"
        yield Interaction(method, url, _payload(request), status, _payload(response))


def _pairs(document: Json) -> Iterator[tuple[Json, Json]]:
    if "interactions" in document:
        for _, item in listed(document, "interactions"):
            yield as_dict(item.get("request")), as_dict(item.get("response"))
        return

    # LangChain keeps two lists.
    requests = as_list(document.get("requests"))
    responses = as_list(document.get("responses"))
    if len(requests) != len(responses):
        raise InvalidValue(f"it has {len(requests)} requests but {len(responses)} responses; it may be cut short")
    for request, response in zip(requests, responses, strict=True):
        yield as_dict(request), as_dict(response)


def _status(response: Json) -> object:
    status = response.get("status_code", response.get("status"))
    if isinstance(status, dict):
        status = status.get("code")
    return status


def _payload(side: Json) -> Payload:
    headers = headers_of(as_dict(side.get("headers")).items())
    return Payload(headers, partial(_body, side), _REMEDY)


def _body(side: Json) -> bytes:
    if "parsed_body" in side:  # pydantic-ai
        return json.dumps(side["parsed_body"], default=str).encode()

    body = side.get("body", side.get("content"))
    if isinstance(body, dict):
        if body.get("type") == "json":  # cassetter
            return json.dumps(body.get("content"), default=str).encode()
        if "base64_string" in body:
            return from_base64(body["base64_string"])
        body = body.get("string", body.get("content"))

    if isinstance(body, BytesIO):
        return body.getvalue()
    return bytes_of(body)


# Writing


def to_vcrpy(exchanges: list[Exchange]) -> str:
    from vcr.serializers import yamlserializer

    written = [{"request": _request_of(each), "response": _response_of(each)} for each in exchanges]
    text: str = yamlserializer.serialize({"version": 1, "interactions": written})
    return text


def _request_of(exchange: Exchange) -> Json:
    body = ""
    if exchange.request is not None:
        body = to_bytes(dumps(exchange.request)).decode()
    return {
        "method": exchange.method,
        "uri": API_URL + exchange.path,
        "headers": _listed({"content-type": "application/json", **exchange.request_headers}),
        "body": body,
    }


def _response_of(exchange: Exchange) -> Json:
    content_type = "application/json" if exchange.events is None else sse.CONTENT_TYPE
    return {
        "status": {"code": exchange.status, "message": _phrase(exchange.status)},
        "headers": _listed({"content-type": content_type, **exchange.response_headers}),
        "body": {"string": _text_if_possible(exchange.body())},
    }


def _listed(headers: dict[str, str]) -> Json:
    return {name: [value] for name, value in headers.items()}


def _phrase(status: int) -> str:
    try:
        return HTTPStatus(status).phrase
    except ValueError:  # such as 529
        return ""


def _text_if_possible(body: bytes) -> str | bytes:
    text = to_text(body)
    if text.encode("utf-8", "replace") == body:
        return text
    return body
