"""A request and its answer as they crossed the wire, with their secrets taken out as for a cassette."""

import json
import re
from shlex import quote
from typing import Any, NamedTuple
from urllib.parse import quote as quote_url

from ..api.secrets.credentials import PLACEHOLDER, safe_query
from ..api.secrets.hiding import hide_in_conversation, hide_keys, hide_quoted, safe_headers
from ..api.values import map_strings, read_json
from ..cassette.exchange import Exchange
from ..cassette.scrub import Scrubber
from ..checks.journal import Record
from ..checks.report import printable

_HEADER_NAME = re.compile(r"[\w.-]+", re.ASCII)  # curl reads a file for one that starts with @
_SET_BY_CURL = frozenset(
    {"host", "content-length", "accept-encoding", "connection", "transfer-encoding", "expect", "content-encoding"}
    | {"x-forwarded-prefix", "x-mockclaude-session"}
)
_LONGEST_ARGUMENT = 100_000  # Linux takes 128 KB


class SafeRequest(NamedTuple):
    target: str
    headers: dict[str, str]
    body: Any  # JSON; text where it was not JSON; None where there is none, or it was not kept
    translated: bool  # this is the Messages API's form of something else


def scrubbed(record: Record, body: Any) -> Any:
    return Scrubber(record.secrets).request(body)


def headers_of(record: Record) -> dict[str, str]:
    return safe_headers(record.sent.headers if record.sent else record.request.headers)


def target_of(record: Record) -> str:
    path, query = record.sent[:2] if record.sent else (record.path, "")
    return hide_keys(path + "?" * bool(query) + safe_query(query))


def safe_request(record: Record) -> SafeRequest:
    sent = record.sent
    if sent and sent.body:
        raw = sent.body.decode("utf-8", "replace")
        value = read_json(raw) if not raw.lstrip().startswith("[") else None
        body = scrubbed(record, value) if isinstance(value, dict) else hide_keys(hide_quoted(raw))
        return SafeRequest(target_of(record), headers_of(record), body, False)
    body = scrubbed(record, record.request.body()) or None
    if body and (record.part or (sent.path != record.path if sent else record.platform != "anthropic")):
        headers = {"x-api-key": PLACEHOLDER, "anthropic-version": "2023-06-01", **safe_headers(record.request.headers)}
        return SafeRequest(hide_keys(record.path), headers, body, True)
    return SafeRequest(target_of(record), headers_of(record), body, False)


def safe_answer(record: Record) -> Exchange:
    """Its `response` is the body, or what a stream's events add up to."""
    result = record.result
    body = record.response if result is None or result.body is None else result.body
    is_raw = isinstance(body, bytes)
    exchange = Exchange(
        record.method,
        record.path,
        status=record.status or 200,
        response=None if is_raw else body,
        events=result.events if result else None,
        text=body.decode("utf-8", "replace") if isinstance(body, bytes) else None,
    )
    return Scrubber(record.secrets).exchange(exchange)


def curl(record: Record, base_url: str) -> str:
    """For a POSIX shell. Every word of the user's is quoted, and holds no control character."""
    target, headers, body, _ = safe_request(record)
    url = base_url + "/" + quote_url(target.removeprefix("/"), safe="/?&=%:@,+", errors="replace")
    words = [f"curl -sS -X {_word(record.method)} {_word(url)}"]
    if record.request.recorded:  # a recorder strips these
        headers = {"x-api-key": PLACEHOLDER, "anthropic-version": "2023-06-01", **headers}
    if body is not None:
        headers.setdefault("content-type", "application/json")
    for name, value in headers.items():
        if name == "x-api-key":
            words.append('-H "x-api-key: ${ANTHROPIC_API_KEY:-any}"')
        elif name not in _SET_BY_CURL and _HEADER_NAME.fullmatch(name):
            words.append(f"-H {_word(f'{name}: {value}')}")
    if body is not None:
        data = _word(body if isinstance(body, str) else json.dumps(map_strings(body, hide_in_conversation)))
        if len(data) > _LONGEST_ARGUMENT:
            words = [f"printf %s {data} | {words[0]}", *words[1:], "--data-binary @-"]
        else:
            words.append(f"--data-raw {data}")
    return " \\\n  ".join(words)


def _word(value: str) -> str:
    """Hidden before it is quoted: a pattern that took a quote with it would leave the rest to the shell."""
    return quote(printable(hide_in_conversation(value)).replace("\n", " ").replace("\t", " "))
