"""The events of a Messages stream as those of a Converse stream, and back. Either may stop anywhere."""

from collections.abc import Iterable, Iterator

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
        kind = event.get("type")
        index = as_int(event.get("index"))
        if kind == "message_start":
            yield "messageStart", {"role": "assistant"}
        elif kind == "content_block_start":
            block = as_dict(event.get("content_block"))
            shown.pop(index, None)
            if to_item(block):
                shown[index] = count
                count += 1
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
            if kept_index := as_int(payload.get("contentBlockIndex")):
                count = max(count, kept_index + 1)
            yield as_str(event.get("name")), payload


def _opening(block: Json, index: int, typed: bool) -> Iterator[Event]:
    """Only a tool call has a start of its own."""
    if block["type"] == "tool_use":
        call = {"name": block.get("name"), "toolUseId": block.get("id")}
        if typed:
            call["type"] = "tool_use"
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
    reader = _StreamReader(start)
    translated = []
    for name, padded in events:
        payload = {key: value for key, value in padded.items() if key != "p"}
        read = reader.read(name, payload)
        if read is None:
            translated.append({"type": KEPT, "name": name, "payload": payload})
        else:
            translated += read
    return translated


class _StreamReader:
    """Reads Converse's events in turn. A later one may complete an event that has been given already."""

    def __init__(self, start: Json) -> None:
        self._start = start
        self._blocks: dict[int | None, Json] = {}  # those that have started
        self._stop: Json = {}  # the payload of `messageStop`
        self._message_delta: Json = {}

    def read(self, name: str, payload: Json) -> list[Json] | None:
        """None for an event that the Messages API has no word for."""
        index = as_int(payload.get("contentBlockIndex"))
        if name == "error" and payload.get("type") == "error":  # an ordinary frame may have any name
            return [payload]
        if name == "messageStart":
            return [{"type": "message_start", "message": self._start}]
        if name == "messageStop":
            self._stop = payload
            self._message_delta = _message_delta(payload, {})
            return [self._message_delta]
        if name == "metadata" and self._message_delta:  # the usage comes later than the Messages API gives it
            self._message_delta.update(_message_delta(self._stop, payload))
            return [{"type": "message_stop"}]
        if name == "contentBlockStop" and index in self._blocks:
            return [{"type": "content_block_stop", "index": index}]

        call = as_dict(as_dict(payload.get("start")).get("toolUse"))
        if name == "contentBlockStart" and call and call.get("type") != "server_tool_use":
            return [self._start_call(index, call)]
        delta = as_dict(payload.get("delta"))
        data = _redacted_data(delta)
        if data is not None:
            return self._add_redacted(index, data)
        return self._add_delta(index, delta)

    def _start_block(self, index: int | None, block: Json) -> Json:
        self._blocks[index] = block
        return {"type": "content_block_start", "index": index, "content_block": block}

    def _start_call(self, index: int | None, call: Json) -> Json:
        block = {"type": "tool_use", "id": call.get("toolUseId"), "name": call.get("name")}
        event = self._start_block(index, opening(block))
        if not call.get("type"):
            event[KEPT] = "untyped"
        return event

    def _add_redacted(self, index: int | None, data: str) -> list[Json]:
        if index not in self._blocks:
            return [self._start_block(index, {"type": "redacted_thinking", "data": data})]
        block = self._blocks[index]  # the Messages API has no delta for it
        block["data"] = as_str(block.get("data")) + data
        return []

    def _add_delta(self, index: int | None, sent: Json) -> list[Json] | None:
        kind, delta = _read_delta(sent)
        if not delta:
            return None
        event = {"type": "content_block_delta", "index": index, "delta": delta}
        if index in self._blocks:
            return [event]
        if kind == "tool_use":  # of a server tool, whose start was kept as it came
            return None
        return [self._start_block(index, opening({"type": kind})), event]


def _message_delta(stop: Json, metadata: Json) -> Json:
    fields = ending(stop, metadata)
    usage = fields.pop("usage")
    kept = fields.pop(KEPT)
    return {"type": "message_delta", "delta": fields, "usage": usage, KEPT: kept}


def _redacted_data(delta: Json) -> str | None:
    blob = as_str(as_dict(delta.get("reasoningContent")).get("redactedContent"))
    if not blob:
        return None
    try:
        return decode_blob(blob)
    except ValueError:
        return None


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
