"""Telling an answer from a failure of the upstream, which an app may swallow and so pass its test."""

import re
from typing import NamedTuple

from ...api.http import COUNT_TOKENS, MESSAGES
from ...api.results import is_retried
from ...api.values import as_dict, as_str, read_json
from ..exchange import Exchange

_ABOUT_THE_ACCOUNT = re.compile(
    r"credit balance|credits|billing|usage limit|spend|quota|budget has been|organization has been disabled",
    re.IGNORECASE,
)


class Failure(NamedTuple):
    reason: str
    passing: bool = False  # it says nothing about the request, so replaying it would only mislead
    deliberate: bool = False  # a test may intend it: the API refused the request itself, or the client left


def failure_of(exchange: Exchange) -> Failure | None:
    status, error = exchange.status, as_dict(as_dict(exchange.response).get("error"))
    if status in (401, 402, 403) or (is_retried(status) and status != 409):
        return Failure(f"the upstream answered {status}", passing=True)
    if status >= 400 and _ABOUT_THE_ACCOUNT.search(as_str(error.get("message"))):
        return Failure(f"the upstream answered {status}, about the account's credit or limits", passing=True)
    if status >= 300:
        return Failure(f"the upstream answered {status}", deliberate=bool(error))
    kinds = [event.get("type") for event in exchange.events or ()]
    if "error" in kinds:
        return Failure("a stream ended in an error")
    if exchange.dropped:
        return Failure("a response was cut short")
    if exchange.route == MESSAGES and exchange.events is not None:
        return None if "message_stop" in kinds and exchange.message else Failure("a stream ended early")
    expected = {MESSAGES: exchange.message, COUNT_TOKENS: "input_tokens" in as_dict(exchange.response)}
    text, is_page = as_str(exchange.text).strip(), "html" in exchange.response_headers.get("content-type", "")
    is_data = not text or (not is_page and read_json(text.rpartition("\n")[2]) is not None)  # JSON Lines, if text
    is_answer = expected.get(exchange.route, exchange.route.endswith("/content") or is_data)
    return None if is_answer else Failure(f"the upstream answered {status} with something that is not the API's JSON")
