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
from .outcomes import events_of

_HEADER_NAME = re.compile(r"[\w.-]+", re.ASCII)  # curl reads a file for one that starts with @
_SET_BY_CURL = frozenset(
    {"host", "content-length", "accept-encoding", "connection", "transfer-encoding", "expect", "content-encoding"}
    | {"x-forwarded-prefix", "x-mockclaude-session"}
)
_REQUIRED_HEADERS = {"x-api-key": PLACEHOLDER, "anthropic-version": "2023-06-01"}
# These are for the shell to expand, in the order in which the SDK reads them.
_KEY = "${ANTHROPIC_API_KEY:-any}"
_TOKEN = "${ANTHROPIC_AUTH_TOKEN:-any}"
_KEY_OR_TOKEN = "${ANTHROPIC_API_KEY:-${ANTHROPIC_AUTH_TOKEN:-any}}"
_LONGEST_ARGUMENT = 100_000  # Linux takes 128 KB


class SafeRequest(NamedTuple):
    """A request that is fit to show."""

    target: str
    headers: dict[str, str]
    body: Any  # JSON; text where it was not JSON; None where there is none, or it was not kept
    translated: bool = False  # this is the Messages API's form of something else


def scrubbed(record: Record, body: Any) -> Any:
    return Scrubber(record.secrets).request(body)


def headers_of(record: Record) -> dict[str, str]:
    if record.sent:
        return safe_headers(record.sent.headers)
    return safe_headers(record.request.headers)


def target_of(record: Record) -> str:
    """The path and the query."""
    sent = record.sent
    if sent is None:
        return hide_keys(record.path)
    if sent.query:
        return hide_keys(f"{sent.path}?{safe_query(sent.query)}")
    return hide_keys(sent.path)


def safe_request(record: Record) -> SafeRequest:
    if record.sent and record.sent.body:
        body = _safe_body(record, record.sent.body)
        return SafeRequest(target_of(record), headers_of(record), body)
    body = scrubbed(record, record.request.body()) or None
    if body and _was_translated(record):
        headers = _REQUIRED_HEADERS | safe_headers(record.request.headers)
        return SafeRequest(hide_keys(record.path), headers, body, translated=True)
    return SafeRequest(target_of(record), headers_of(record), body)


def _safe_body(record: Record, body: bytes) -> Any:
    raw = body.decode("utf-8", "replace")
    if not raw.lstrip().startswith("["):
        value = read_json(raw)
        if isinstance(value, dict):
            return scrubbed(record, value)
    return hide_keys(hide_quoted(raw))


def _was_translated(record: Record) -> bool:
    if record.part:
        return True  # an entry of a batch
    if record.sent:
        return record.sent.path != record.path
    return record.platform != "anthropic"


def safe_answer(record: Record) -> Exchange:
    """Its `response` is the body, or what a stream's events add up to."""
    body: Any = record.response
    if record.result and record.result.body is not None:
        body = record.result.body
    text = None
    if isinstance(body, bytes):
        text = body.decode("utf-8", "replace")
        body = None
    exchange = Exchange(
        record.method,
        record.path,
        status=record.status or 200,
        response=body,
        events=events_of(record),
        text=text,
    )
    return Scrubber(record.secrets).exchange(exchange)


def curl(record: Record, base_url: str) -> str:
    """For a POSIX shell. Every word of the user's is quoted, and holds no control character."""
    request = safe_request(record)
    path = quote_url(request.target.removeprefix("/"), safe="/?&=%:@,+", errors="replace")
    url = f"{base_url}/{path}"
    lines = [f"curl -sS -X {_word(record.method)} {_word(url)}"]

    headers = request.headers
    if record.request.recorded:  # a recorder strips these
        headers = _REQUIRED_HEADERS | headers
    if request.body is not None:
        headers.setdefault("content-type", "application/json")
    from_environment = _credentials(record)
    for name, value in headers.items():
        if name in from_environment:
            lines.append(f'-H "{name}: {from_environment[name]}"')
        elif name not in _SET_BY_CURL and _HEADER_NAME.fullmatch(name):
            lines.append("-H " + _word(f"{name}: {value}"))

    if request.body is not None:
        data = _word(_as_text(request.body))
        if len(data) > _LONGEST_ARGUMENT:
            lines[0] = f"printf %s {data} | {lines[0]}"
            lines.append("--data-binary @-")
        else:
            lines.append(f"--data-raw {data}")
    return " \\\n  ".join(lines)


def _credentials(record: Record) -> dict[str, str]:
    """The headers to fill from the environment. One SDK sends its key as `x-api-key`, and another as a bearer token."""
    sent = record.sent.headers if record.sent else record.request.headers
    scheme, space, _ = sent.get("authorization", "").partition(" ")
    is_bearer = scheme.lower() == "bearer" or not space  # a recorder leaves one word in its place
    if record.platform != "anthropic" or not is_bearer:
        return {"x-api-key": _KEY}
    token = _TOKEN if "x-api-key" in sent else _KEY_OR_TOKEN
    return {"x-api-key": _KEY, "authorization": f"Bearer {token}"}


def _as_text(body: Any) -> str:
    if isinstance(body, str):
        return body
    return json.dumps(map_strings(body, hide_in_conversation))


def _word(value: str) -> str:
    """Hidden before it is quoted: a pattern that took a quote with it would leave the rest to the shell."""
    return quote(printable(hide_in_conversation(value)).replace("\n", " ").replace("\t", " "))
