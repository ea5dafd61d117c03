"""A recording as a response, in whichever of JSON and events the request asks for."""

from ..api import errors
from ..api.http import Chunk, Drop, Response, json_response
from ..api.stream import Style, to_events
from ..api.values import as_dict
from ..replies.delivery import Headers, retry_headers, stream_response
from ..replies.script import Reply
from .exchange import Exchange

_AS_IT_CAME = Reply([])


def play(exchange: Exchange, stream: bool, headers: Headers) -> Response:
    message, events = exchange.message, exchange.events
    if events is None and not (message and stream):
        own = {"content-type": "application/json", **dict(headers)}
        if exchange.status >= 400:
            own |= dict(retry_headers(exchange.status))
        chunks: list[Chunk] = [exchange.body(), *([Drop()] if exchange.dropped else [])]
        return Response(exchange.status, list({**own, **exchange.response_headers}.items()), chunks)
    if stream:
        recorded = to_events(message or {}, Style()) if events is None else events
        response = stream_response(recorded, _AS_IT_CAME, Style(padding=False), headers, b"")
        response.status = exchange.status
        response.chunks = [*response.chunks, *([Drop()] if exchange.dropped else [])]
        return response
    if message and message.get("stop_reason"):
        return json_response(200, message, headers)
    # A stream that failed, asked for whole.
    for event in events or ():
        if event.get("type") == "error":
            kind = as_dict(event.get("error")).get("type")
            status = next((status for status, (name, _) in errors.STATUSES.items() if name == kind), 500)
            return json_response(status, event, [*headers, *retry_headers(status)])
    return Response(200, list(headers), [], [Drop()])
