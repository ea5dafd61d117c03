"""All that is known of one request: an overview, and parts that open."""

from collections.abc import Callable
from html import escape

from ..api.secrets.hiding import hide_keys, hide_quoted, safe_headers
from ..api.values import as_dict, as_int, as_str, dumps
from ..checks.cache_misses import explain_miss
from ..checks.cost import Bill
from ..checks.journal import Record
from . import spending, wire
from .changes import parameters
from .markup import brief, code, count, note, pairs, passage, text
from .outcomes import error_of, events_of, fault_of, outcome_of, refusing_rule, source_of

_COPY = '<button type="button" class="copy">Copy</button>'
_COPIED_PARTS = ("request", "response", "events", "curl")
_TRANSLATED = "In the Messages API's form, which is not how it was sent."


def overview(record: Record, previous: Record | None) -> str:
    rows = [("route", text(f"{record.method} {wire.target_of(record)}"))]
    if record.platform != "anthropic":
        rows.append(("platform", text(record.platform)))
    rows.append(("batch", text(record.part)))
    rows.append(("model", text(hide_keys(record.request.model_name))))
    rows.append(("outcome", text(outcome_of(record))))

    refusal = _refusal(record)
    if refusal:
        rows.append(("answered by", text(f"nothing, {source_of(record)}")))
        rows.append(("why", passage(refusal, "code why")))
    else:
        rows.append(("answered by", text(source_of(record))))

    if record.result and record.result.delivery.delay:
        rows.append(("delay", f"{record.result.delivery.delay:g} s"))
    if record.usage:
        bill = Bill.of([record])
        rows.append(("usage", text(spending.tokens(bill)) + _estimate_note(bill)))
        rows.append(("cache", _cache(record, previous)))
        rows.append(("cost", text(spending.cost(bill))))
    else:
        rows.append(("tokens", _tokens(record, input="in")))
    return pairs(rows)


def _estimate_note(bill: Bill) -> str:
    if not bill.is_estimated:
        return ""
    return note("Estimated by mockclaude.")


def _refusal(record: Record) -> str:
    if not refusing_rule(record):
        return ""
    message = as_str(error_of(record).get("message"))
    return hide_keys(hide_quoted(message))


def _tokens(record: Record, **labels: str) -> str:
    """Each keyword names a field of the usage, without its `_tokens`."""
    usage = record.usage or as_dict(record.response)
    figures = []
    for name, label in labels.items():
        number = as_int(usage.get(f"{name}_tokens"))
        if number is not None:
            figures.append(f"{number:,} {label}")
    return ", ".join(figures)


def _cache(record: Record, previous: Record | None) -> str:
    html = _tokens(record, cache_read_input="read", cache_creation_input="written")
    if previous and _used_the_cache(previous):
        miss = explain_miss(record, [previous])
        if miss:
            html += passage(hide_keys(f"No hit: {miss}"), "note")
    return html


def _used_the_cache(record: Record) -> bool:
    usage = record.usage
    return bool(usage.get("cache_read_input_tokens") or usage.get("cache_creation_input_tokens"))


def _parameters(record: Record, base_url: str) -> str:
    return pairs((name, code(value)) for name, value in parameters(record).items()) or note("None.")


def _system(record: Record, base_url: str) -> str:
    return "".join(passage(as_str(block.get("text"))) for block in record.request.system.blocks)


def _tools(record: Record, base_url: str) -> str:
    safe = wire.scrubbed(record, {"tools": record.request.tools.items})
    html = []
    for tool in map(as_dict, safe["tools"]):
        name = as_str(tool.get("name") or tool.get("type")) or "(no name)"
        html.append(f'<details class="tool"><summary>{brief(name)}</summary>{code(tool)}</details>')
    return "".join(html)


def _headers(record: Record, base_url: str) -> str:
    html = _header_table(wire.headers_of(record)) or note("None were recorded.")
    if record.result:
        answered = _header_table(safe_headers(record.result.headers))
        if answered:
            html += note("In the response:") + answered
    return html


def _header_table(headers: dict[str, str]) -> str:
    return pairs((hide_keys(name), code(value)) for name, value in headers.items())


def _usage(record: Record, base_url: str) -> str:
    return code(record.usage)


def _request(record: Record, base_url: str) -> str:
    safe = wire.safe_request(record)
    if safe.body is None and record.method == "POST":
        return note("Its body was empty, or was not kept.")
    if safe.body is None:
        return note("It has no body.")
    if safe.translated:
        return note(_TRANSLATED) + code(safe.body)
    return code(safe.body)


def _response(record: Record, base_url: str) -> str:
    answer = wire.safe_answer(record)
    html = ""
    if record.platform != "anthropic":
        html += note("In the Messages API's form.")
    if answer.events is not None:
        html += note("As its events add up.")
    html += _fault_note(record)

    if answer.response is not None:
        return html + code(answer.response)
    if answer.text is not None:
        return html + code(answer.text)
    return html + note("It has no body.")


def _events(record: Record, base_url: str) -> str:
    events = wire.safe_answer(record).events or []
    html = ""
    if len(events) != len(events_of(record) or []):
        html += note("Deltas that held a secret are joined.")
    frames = [f"event: {event.get('type', '(none)')}\ndata: {dumps(event)}" for event in events]
    return html + code("\n\n".join(frames)) + _fault_note(record)


def _fault_note(record: Record) -> str:
    fault = fault_of(record)
    if not fault:
        return ""
    return note(fault)


def _curl(record: Record, base_url: str) -> str:
    """Its words are hidden one by one. Hiding the whole again could take a quote away."""
    return f'<pre class="code command" tabindex="0">{escape(wire.curl(record, base_url))}</pre>'


# Each makes the HTML of one part, from a record and the URL of its server.
PARTS: dict[str, Callable[[Record, str], str]] = {
    "parameters": _parameters,
    "system": _system,
    "tools": _tools,
    "headers": _headers,
    "usage": _usage,
    "request": _request,
    "response": _response,
    "events": _events,
    "curl": _curl,
}


def titles(record: Record) -> dict[str, str]:
    """Of the parts that this request has, by their names."""
    request = record.request
    found = {}
    if request.fields:
        found["parameters"] = "Parameters"
    if request.system.blocks:
        found["system"] = "System prompt"
    if request.tools.items:
        found["tools"] = count(len(request.tools.items), "tool")
    found["headers"] = "Headers"
    if record.usage:
        found["usage"] = "Usage"
    found["request"] = "Raw request"
    if record.result:
        found["response"] = "Raw response"
    events = events_of(record)
    if events is not None:
        found["events"] = count(len(events), "stream event")
    found["curl"] = "As curl"
    return found


def part(name: str, title: str, body: str = "") -> str:
    return f'<details class="part" data-part="{name}"><summary>{title}</summary><div>{body}</div></details>'


def live_part(record: Record, name: str, base_url: str) -> str:
    html = PARTS[name](record, base_url)
    if name in _COPIED_PARTS:
        return _COPY + html
    return html
