"""All that is known of one request: an overview, and parts that open."""

from collections.abc import Callable
from html import escape

from ..api.secrets.hiding import hide_keys, hide_quoted, safe_headers
from ..api.values import as_dict, as_int, as_str, dumps
from ..checks.cache_misses import explain_miss
from ..checks.journal import Record
from . import wire
from .changes import parameters
from .markup import brief, code, count, note, pairs, passage, text
from .outcomes import error_of, fault_of, outcome_of, refusing_rule

_COPY = '<button type="button" class="copy">Copy</button>'
_TRANSLATED = "In the Messages API's form, which is not how it was sent."


def source_of(record: Record) -> str:
    if rule := refusing_rule(record):
        return f"refused: {rule}"
    if record.source or record.result is None:
        return hide_keys(record.source or "")
    return "the API, as recorded" if record.request.recorded else "mockclaude itself"


def overview(record: Record, previous: Record | None) -> str:
    refusal = hide_keys(hide_quoted(as_str(error_of(record).get("message")))) if refusing_rule(record) else ""
    delivery = record.result.delivery if record.result else None
    return pairs(
        [
            ("route", text(f"{record.method} {wire.target_of(record)}")),
            ("platform", text(record.platform) if record.platform != "anthropic" else ""),
            ("batch", text(record.part)),
            ("model", text(hide_keys(record.request.model_name))),
            ("outcome", text(outcome_of(record))),
            ("answered by", text(f"nothing, {source_of(record)}" if refusal else source_of(record))),
            ("why", refusal and passage(refusal, "code why")),
            ("delay", f"{delivery.delay:g} s" if delivery and delivery.delay else ""),
            ("tokens", _tokens(record, input="in", output="out")),
            ("cache", _cache(record, previous)),
        ]
    )


def _tokens(record: Record, **names: str) -> str:
    usage = record.usage or as_dict(record.response)
    counts = {label: as_int(usage.get(f"{name}_tokens")) for name, label in names.items()}
    return ", ".join(f"{number:,} {label}" for label, number in counts.items() if number is not None)


def _cache(record: Record, previous: Record | None) -> str:
    if not record.usage:
        return ""
    had_cached = previous and any(previous.usage.get(f"cache_{kind}_input_tokens") for kind in ("read", "creation"))
    miss = explain_miss(record, [previous]) if previous and had_cached else None
    figures = _tokens(record, cache_read_input="read", cache_creation_input="written")
    return figures + (passage(hide_keys(f"No hit: {miss}"), "note") if miss else "")


def _parameters(record: Record, base_url: str) -> str:
    return pairs((name, code(value)) for name, value in parameters(record).items()) or note("None.")


def _system(record: Record, base_url: str) -> str:
    return "".join(passage(as_str(block.get("text"))) for block in record.request.system.blocks)


def _tools(record: Record, base_url: str) -> str:
    return "".join(
        f'<details class="tool"><summary>{brief(as_str(tool.get("name") or tool.get("type")) or "(no name)")}'
        f"</summary>{code(tool)}</details>"
        for tool in map(as_dict, wire.scrubbed(record, {"tools": record.request.tools.items})["tools"])
    )


def _headers(record: Record, base_url: str) -> str:
    sent = pairs((hide_keys(name), code(value)) for name, value in wire.headers_of(record).items())
    answered = safe_headers(record.result.headers) if record.result else {}
    added = pairs((hide_keys(name), code(value)) for name, value in answered.items())
    return (sent or note("None were recorded.")) + (note("In the response:") + added) * bool(added)


def _request(record: Record, base_url: str) -> str:
    safe = wire.safe_request(record)
    if safe.body is None:
        return note("It has no body." if record.method != "POST" else "Its body was empty, or was not kept.")
    return note(_TRANSLATED) * safe.translated + code(safe.body)


def _response(record: Record, base_url: str) -> str:
    answer = wire.safe_answer(record)
    notes = [
        "In the Messages API's form." * (record.platform != "anthropic"),
        "As its events add up." * (answer.events is not None),
        fault_of(record),
    ]
    body = answer.text if answer.response is None else answer.response
    return "".join(map(note, filter(None, notes))) + (note("It has no body.") if body is None else code(body))


def _events(record: Record, base_url: str) -> str:
    events, sent = wire.safe_answer(record).events or [], (record.result and record.result.events) or []
    frames = "".join(f"event: {event.get('type', '(none)')}\ndata: {dumps(event)}\n\n" for event in events)
    merged = note("Deltas that held a secret are joined.") * (len(events) != len(sent))
    return merged + code(frames.rstrip()) + note(fault_of(record)) * bool(fault_of(record))


def _curl(record: Record, base_url: str) -> str:
    """Its words are hidden one by one. Hiding the whole again could take a quote away."""
    return f'<pre class="code command" tabindex="0">{escape(wire.curl(record, base_url))}</pre>'


PARTS: dict[str, Callable[[Record, str], str]] = {
    "parameters": _parameters,
    "system": _system,
    "tools": _tools,
    "headers": _headers,
    "usage": lambda record, base_url: code(record.usage),
    "request": _request,
    "response": _response,
    "events": _events,
    "curl": _curl,
}


def titles(record: Record) -> dict[str, str]:
    """Of the parts that this request has."""
    request, events = record.request, record.result.events if record.result else None
    every = {
        "parameters": "Parameters" * bool(request.fields),
        "system": "System prompt" * bool(request.system.blocks),
        "tools": count(len(request.tools.items), "tool") * bool(request.tools.items),
        "headers": "Headers",
        "usage": "Usage" * bool(record.usage),
        "request": "Raw request",
        "response": "Raw response" * bool(record.result),
        "events": "" if events is None else count(len(events), "stream event"),
        "curl": "As curl",
    }
    return {name: title for name, title in every.items() if title}


def part(name: str, title: str, body: str = "") -> str:
    return f'<details class="part" data-part="{name}"><summary>{title}</summary><div>{body}</div></details>'


def live_part(record: Record, name: str, base_url: str) -> str:
    return _COPY * (name in ("request", "response", "events", "curl")) + PARTS[name](record, base_url)
