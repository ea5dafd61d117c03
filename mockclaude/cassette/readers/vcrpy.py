"""vcrpy's cassettes, with the layouts that LangChain, pydantic-ai and cassetter give them."""

import base64
import json
import re
from http import HTTPStatus
from io import BytesIO
from typing import Any
from urllib.parse import unquote, urlsplit

from ...api import sse
from ...api.conversation.history import History
from ...api.conversation.parsing import BodyParser
from ...api.exceptions import InvalidValue
from ...api.http import API_URL, COUNT_TOKENS, MESSAGES, HttpRequest, UpstreamResponse
from ...api.limits import check_depth
from ...api.secrets.hiding import Secrets
from ...api.values import Json, as_dict, as_int, as_list, as_str, dumps, read_json, to_binary, to_bytes, to_text
from ...platforms import decode
from ...platforms.anthropic import ANTHROPIC
from ...platforms.platform import Operation
from ..exchange import Exchange, exchange_of
from .content_encoding import Unpacker, Unreadable

_OTHER_ROUTE = re.compile(r"/v1/(messages/batches|files|models)(/.*)?$")  # behind a gateway, after a path of its own
KEYS = frozenset({"interactions", "requests"})
# Header names as aiohttp's case-insensitive strings. They are read as text, and nothing is imported or called.
_PLAIN_TEXT_TAGS = [f"tag:yaml.org,2002:python/object/{how}:multidict._multidict.istr" for how in ("apply", "new")]


def load_yaml(text: str) -> Any:
    from vcr.serializers import yamlserializer  # importing vcr takes a quarter of a second

    as_text = dict.fromkeys(_PLAIN_TEXT_TAGS, lambda loader, node: "".join(map(str, loader.construct_sequence(node))))
    return yamlserializer.with_custom_tags(as_text).deserialize(text)


def from_vcrpy(document: Json) -> list[Exchange]:
    """The Anthropic traffic in a cassette. Raises ValueError, naming the place and the cause."""
    if "interactions" in document:
        if not isinstance(document["interactions"], list):
            raise InvalidValue("interactions must be a list")
        pairs = [(as_dict(item).get("request"), as_dict(item).get("response")) for item in document["interactions"]]
    else:
        requests, responses = as_list(document.get("requests")), as_list(document.get("responses"))
        if len(requests) != len(responses):
            raise InvalidValue(f"it has {len(requests)} requests but {len(responses)} responses; it may be cut short")
        pairs = list(zip(requests, responses, strict=True))
    unpacker = Unpacker()
    exchanges = []
    for number, (request, response) in enumerate(pairs, 1):
        try:
            exchanges += _read(as_dict(request), as_dict(response), unpacker)
        except (ValueError, TypeError) as error:
            raise InvalidValue(f"interaction {number}: {error}") from None
    return exchanges


def _headers(side: Json) -> dict[str, str]:
    return {
        str(name).lower(): ",".join(to_text(item) if isinstance(item, bytes) else str(item) for item in values)
        for name, value in as_dict(side.get("headers")).items()
        if "REDACTED" not in str(values := value if isinstance(value, list | tuple) else [value])
    }


def _read(request: Json, response: Json, unpacker: Unpacker) -> list[Exchange]:
    status = response.get("status_code", response.get("status"))
    code = as_int(as_dict(status).get("code", status))
    if not as_str(request.get("uri")) or code is None or not 100 <= code <= 599:
        raise InvalidValue("it needs a request with a uri, and a response with a status; the file may be cut short")
    url, headers = urlsplit(request["uri"]), _headers(request)
    first_party = url.hostname == urlsplit(API_URL).hostname
    route = next((route for route in (MESSAGES, COUNT_TOKENS) if url.path.endswith(route)), None)
    method, path = as_str(request.get("method")).upper() or "POST", unquote(url.path)
    http = HttpRequest(method, path, url.query, headers, b"", base_url=f"{url.scheme}://{url.hostname}")
    platform = decode(http, BodyParser(History())).platform
    # A gateway's path may start as Foundry's does.
    is_cloud = platform is not ANTHROPIC and (route is None or platform.claims(http.host, path))
    other_route = _OTHER_ROUTE.search(url.path) if "anthropic-version" in headers else None
    if not (first_party or is_cloud or route or other_route):
        return []

    def unpacked(side: Json, *, is_text: bool) -> bytes:
        return unpacker.unpack(_body(side), _headers(side).get("content-encoding", ""), is_text=is_text)

    # A gateway or a local server is known by speaking the API.
    speaks_the_api = first_party or is_cloud or "anthropic-version" in headers
    sent = None
    try:
        http = http._replace(body=unpacked(request, is_text=False))
        sent = read_json(to_text(http.body))
        answer = unpacked(response, is_text=route is not None and code == 200)
    except Unreadable:
        if speaks_the_api or {"model", "messages"} <= as_dict(sent).keys():
            raise
        return []
    if code >= 400:  # an error may quote the headers, which are not kept beyond this point
        secrets = Secrets()
        secrets.note(headers, url.query)
        secrets.note_url(request["uri"])
        answer = to_binary(secrets.hide(to_text(answer), doubtful=True))
    if is_cloud:
        operation = decode(http, BodyParser(History()))
    else:  # the standard parser's reading, which keeps what the API's would refuse
        path = route or (other_route[0] if other_route else url.path)
        operation = Operation(ANTHROPIC, http, path, headers, sent if isinstance(sent, dict) else None)
    exchange = exchange_of(
        operation, operation.platform.read(operation, UpstreamResponse(code, _headers(response), answer))
    )
    check_depth([exchange.request, exchange.response, exchange.events])
    return [exchange] if speaks_the_api or exchange.message else []


def _body(side: Json) -> bytes:
    if "parsed_body" in side:
        return json.dumps(side["parsed_body"], default=str).encode()
    body = side.get("body", side.get("content"))
    if isinstance(body, dict):
        if body.get("type") == "json":
            return json.dumps(body.get("content"), default=str).encode()
        if "base64_string" in body:
            return base64.b64decode(body["base64_string"])
        body = body.get("string", body.get("content"))
    if isinstance(body, BytesIO):
        return body.getvalue()
    return body if isinstance(body, bytes) else to_binary(as_str(body))


def to_vcrpy(exchanges: list[Exchange]) -> str:
    from vcr.serializers import yamlserializer

    text: str = yamlserializer.serialize({"version": 1, "interactions": [_interaction(each) for each in exchanges]})
    return text


def _interaction(exchange: Exchange) -> Json:
    def listed(headers: dict[str, str]) -> Json:
        return {name: [value] for name, value in headers.items()}

    def storable(body: bytes) -> str | bytes:
        text = to_text(body)
        return text if text.encode("utf-8", "replace") == body else body

    content_type = "application/json" if exchange.events is None else sse.CONTENT_TYPE
    phrase = next((status.phrase for status in HTTPStatus if status == exchange.status), "")
    return {
        "request": {
            "method": exchange.method,
            "uri": API_URL + exchange.path,
            "headers": listed({"content-type": "application/json", **exchange.request_headers}),
            "body": "" if exchange.request is None else to_bytes(dumps(exchange.request)).decode(),
        },
        "response": {
            "status": {"code": exchange.status, "message": phrase},
            "headers": listed({"content-type": content_type, **exchange.response_headers}),
            "body": {"string": storable(exchange.body())},
        },
    }
