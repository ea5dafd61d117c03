"""HTTP Archives (HAR 1.2), as browsers, mitmproxy, Playwright and Polly write them."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial

from ...api.exceptions import InvalidValue
from ...api.values import Json, as_dict, as_list, as_str, read_json, to_binary
from .interaction import Interaction, Payload, Unreadable, bytes_of, from_base64, headers_of, listed, status_of

_HEX_CHUNKS = re.compile(r'\["[0-9a-f",]+"\]')


def may_have(keys: Collection[str]) -> bool:
    return "log" in keys


def recognises(document: Json) -> bool:
    """Many a settings file has a `log` too."""
    log = as_dict(document.get("log"))
    return "entries" in log or "creator" in log


def interactions(document: Json) -> Iterator[Interaction]:
    log = document["log"]
    for number, entry in _in_order_sent(list(listed(log, "entries"))):
        request = as_dict(entry.get("request"))
        response = as_dict(entry.get("response"))
        url = as_str(request.get("url"))
        if not url:
            raise InvalidValue(f"entry {number}: it needs a request with a url")
        method = as_str(request.get("method")).upper() or "POST"
        status = status_of(response.get("status"))  # it is 0 or -1 for a request that was blocked or cancelled
        sent = _payload(request, as_dict(request.get("postData")))
        received = _payload(response, _response_content(entry))
        yield Interaction(method, url, sent, status, received, place=f"entry {number}")


def _in_order_sent(entries: list[tuple[int, Json]]) -> list[tuple[int, Json]]:
    """The specification leaves sorting to the reader. Times that were scrubbed leave the file's own order."""
    try:
        return sorted(entries, key=lambda each: datetime.fromisoformat(each[1].get("startedDateTime", "")))
    except (ValueError, TypeError):
        return entries


def _response_content(entry: Json) -> Json:
    """Chrome may keep a stream only as the events that it parsed, and a sanitised export drops their data."""
    content = as_dict(as_dict(entry.get("response")).get("content"))
    events = [as_dict(event) for event in as_list(entry.get("_eventSourceMessages"))]
    if content.get("text") or not events:
        return content
    frames = [f"event: {event.get('eventName')}\ndata: {event['data']}\n\n" for event in events if event.get("data")]
    return {"text": "".join(frames)}


def _payload(side: Json, content: Json) -> Payload:
    pairs = [as_dict(header) for header in as_list(side.get("headers"))]
    headers = headers_of((pair.get("name"), pair.get("value")) for pair in pairs)
    return Payload(headers, partial(_body, content, headers))


def _body(content: Json, headers: dict[str, str]) -> bytes:
    text = content.get("text")
    if not text and "_file" in content:
        raise Unreadable("its body is in a file of its own. Record it again with Playwright's content set to embed")
    if not isinstance(text, str):
        return bytes_of(text)

    if content.get("encoding") == "base64":
        return b"".join(map(from_base64, _chunks(text)))
    # Before version 6, Polly wrote hexadecimal, and did not always say so.
    if content.get("_isBinary") or ("content-encoding" in headers and _HEX_CHUNKS.fullmatch(text)):
        return b"".join(map(_from_hex, _chunks(text)))
    # mitmproxy reads a binary body as Latin-1 if most of it is printable.
    if "eventstream" in headers.get("content-type", as_str(content.get("mimeType"))):
        return _event_stream(text)
    return to_binary(text)


def _chunks(text: str) -> list[str]:
    """Polly keeps a compressed body as a JSON list of the chunks that it came in."""
    chunks = read_json(text) if text.startswith("[") else None
    return as_list(chunks) or [text]


def _from_hex(text: str) -> bytes:
    try:
        return bytes.fromhex(text)
    except (ValueError, TypeError):
        raise Unreadable("its body is not valid hexadecimal") from None


def _event_stream(text: str) -> bytes:
    if "\ufffd" in text:
        raise Unreadable("its body is binary but was saved as text, which lost some of its bytes")
    with suppress(UnicodeEncodeError):
        return text.encode("latin-1")
    return to_binary(text)
