"""A recording as a result, in whichever of JSON and events the request asks for."""

from ..api import errors
from ..api.result import Delivery, Result
from ..api.stream import Style, to_events
from ..common.values import as_dict
from .exchange import Exchange


def as_result(exchange: Exchange, stream: bool) -> Result:
    message, events, status = exchange.message, exchange.events, exchange.status
    delivery = Delivery(fault="drop" if exchange.dropped else None)
    if events is None and not (message and stream):
        headers = {**(errors.retry_headers(status) if status >= 400 else {}), **exchange.response_headers}
        body = exchange.body() if exchange.response is None else exchange.response
        return Result(status, body, None, headers, delivery)
    if stream:
        return Result(status, message, to_events(message or {}, Style()) if events is None else events, {}, delivery)
    if message and message.get("stop_reason"):
        return Result(200, message)
    # A stream that failed, asked for whole.
    for event in events or ():
        if event.get("type") == "error":
            kind = as_dict(event.get("error")).get("type")
            status = next((status for status, (name, _) in errors.STATUSES.items() if name == kind), 500)
            return Result(status, event, None, errors.retry_headers(status))
    return Result(delivery=Delivery(fault="drop"))
