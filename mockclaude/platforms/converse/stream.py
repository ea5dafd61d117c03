"""The events of a Messages stream as those of a Converse stream, and back. Either may stop anywhere."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from ...api.stream import opening, to_message
from ...api.values import Json, as_dict, as_int, as_str
from . import citations
from .items import decode_blob, encode_redacted, to_item
from .reply import KEPT, ending, metadata_fields, stop_fields
from .shape import members

Event = tuple[str, Json]  # its name and its payload. One named "error" holds the Messages API's error event.


def to_converse(events: list[Json], request: Json) -> Iterator[Event]:
    message = to_message(events) or {}
    shown: dict[int | None, int] = {}  # by index in the message. Converse leaves some blocks out.
    count = 0
    for event in events:
        kind, index = event.get("type"), as_int(event.get("index"))
        if kind == "message_start":
            yield "messageStart", {"role": "assistant"}
        elif kind == "content_block_start":
            block = as_dict(event.get("content_block"))
            shown.pop(index, None)
            if to_item(block):
                shown[index], count = count, count + 1
                yield from _opening(block, shown[index], event.get(KEPT) != "untyped")
        elif kind == "content_block_delta" and index in shown:
            if delta := _delta(as_dict(event.get("delta"))):
                yield "contentBlockDelta", {"contentBlockIndex": shown[index], "delta": delta}
        elif kind == "content_block_stop" and index in shown:
            yield "contentBlockStop", {"contentBlockIndex": shown[index]}
        elif kind == "message_delta":
            yield "messageStop", stop_fields(message, request)
        elif kind == "message_stop":
            yield "metadata", metadata_fields(message, request)
        elif kind == "error":
            yield "error", event
        elif kind == KEPT:
            payload = as_dict(event.get("payload"))
            count = max(count, (as_int(payload.get("contentBlockIndex")) or -1) + 1)
            yield as_str(event.get("name")), payload


def _opening(block: Json, index: int, typed: bool) -> Iterator[Event]:
    """Only a tool call has a start of its own."""
    if block["type"] == "tool_use":
        call = {"name": block.get("name"), "toolUseId": block.get("id"), "type": "tool_use" if typed else None}
        yield "contentBlockStart", {"contentBlockIndex": index, "start": {"toolUse": members(call)}}
    elif block["type"] == "redacted_thinking":
        delta = {"reasoningContent": {"redactedContent": encode_redacted(block.get("data"))}}
        yield "contentBlockDelta", {"contentBlockIndex": index, "delta": delta}


def _delta(delta: Json) -> Json | None:
    match delta.get("type"):
        case "text_delta":
            return {"text": delta.get("text")}
        case "thinking_delta":
            return {"reasoningContent": {"text": delta.get("thinking")}}
        case "signature_delta":
            return {"reasoningContent": {"signature": delta.get("signature")}}
        case "input_json_delta":
            return {"toolUse": {"input": delta.get("partial_json")}}
        case "citations_delta":
            return {"citation": citations.to_converse(as_dict(delta.get("citation")))}
    return None


def from_converse(events: Iterable[Event], start: Json) -> list[Json]:
    """`start` is an `empty_message`. An event that the Messages API has no word for is kept as it came."""
    told: list[Json] = []
    blocks: dict[int | None, Json] = {}
    stop: Json = {}
    end: Json = {}
    for name, padded in events:
        payload = {key: value for key, value in padded.items() if key != "p"}
        index = as_int(payload.get("contentBlockIndex"))
        if name == "error" and payload.get("type") == "error":  # an ordinary frame may have any name
            told.append(payload)
        elif name == "messageStart":
            told.append({"type": "message_start", "message": start})
        elif name == "messageStop":
            stop, end = payload, _message_delta(payload, {})
            told.append(end)
        elif name == "metadata" and end:  # the usage comes later than the Messages API gives it
            end |= _message_delta(stop, payload)
            told.append({"type": "message_stop"})
        elif name == "contentBlockStop" and index in blocks:
            told.append({"type": "content_block_stop", "index": index})
        elif (of_block := _block_events(name, payload, index, blocks)) is not None:
            told += of_block
        else:
            told.append({"type": KEPT, "name": name, "payload": payload})
    return told


def _message_delta(stop: Json, metadata: Json) -> Json:
    fields = ending(stop, metadata)
    beside = {name: fields.pop(name) for name in ("usage", KEPT)}
    return {"type": "message_delta", "delta": fields, **beside}


def _block_events(name: str, payload: Json, index: int | None, blocks: dict[int | None, Json]) -> list[Json] | None:
    """`blocks` are those that have started, and gains the one that this event starts."""
    start: Json = {"type": "content_block_start", "index": index}
    call = as_dict(as_dict(payload.get("start")).get("toolUse"))
    if name == "contentBlockStart" and call and call.get("type") != "server_tool_use":
        blocks[index] = opening({"type": "tool_use", "id": call.get("toolUseId"), "name": call.get("name")})
        return [{**start, "content_block": blocks[index], **({} if call.get("type") else {KEPT: "untyped"})}]
    sent = as_dict(payload.get("delta"))
    with suppress(ValueError):
        if blob := as_str(as_dict(sent.get("reasoningContent")).get("redactedContent")):
            data = decode_blob(blob)
            if index in blocks:  # the Messages API has no delta for it
                blocks[index]["data"] = as_str(blocks[index].get("data")) + data
                return []
            blocks[index] = {"type": "redacted_thinking", "data": data}
            return [{**start, "content_block": blocks[index]}]
    kind, delta = _read_delta(sent)
    if not delta or (kind == "tool_use" and index not in blocks):
        return None
    events = [{"type": "content_block_delta", "index": index, "delta": delta}]
    if index in blocks:
        return events
    blocks[index] = opening({"type": kind})
    return [{**start, "content_block": blocks[index]}, *events]


def _read_delta(delta: Json) -> tuple[str, Json | None]:
    """With the type of the block that it belongs to."""
    match delta:
        case {"text": str(text)}:
            return "text", {"type": "text_delta", "text": text}
        case {"citation": dict(citation)}:
            return "text", {"type": "citations_delta", "citation": citations.from_converse(citation)}
        case {"reasoningContent": {"text": str(text)}}:
            return "thinking", {"type": "thinking_delta", "thinking": text}
        case {"reasoningContent": {"signature": str(signature)}}:
            return "thinking", {"type": "signature_delta", "signature": signature}
        case {"toolUse": {"input": str(text)}}:
            return "tool_use", {"type": "input_json_delta", "partial_json": text}
    return "", None
