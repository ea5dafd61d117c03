"""Where a request went and how it ended, in a few words."""

from ..api.results import Fault
from ..api.secrets.hiding import hide_keys, hide_quoted
from ..api.values import Json, as_dict, as_str
from ..checks.journal import Record

_FAULTS = {"drop": "connection dropped", "stall": "stalled", "end": "stream ended early", "error": "stream error"}


def session_prefix(session: str) -> str:
    if not session:
        return ""
    return f"/_session/{session}"


def anchor(record: Record, finding: int = 0) -> str:
    """What follows the # in a link to a request, or to one of its findings."""
    if finding:
        return f"request-{record.number}-finding-{finding}"
    return f"request-{record.number}"


def path_of(record: Record) -> str:
    """As it was sent, if that is known."""
    if record.sent:
        return hide_keys(record.sent.path)
    return hide_keys(record.path)


def events_of(record: Record) -> list[Json] | None:
    """None unless the answer was a stream."""
    if record.result is None:
        return None
    return record.result.events


def error_of(record: Record) -> Json:
    """Whether it came as the body or as an event."""
    holders: list[object] = [record.response]
    if record.result:
        holders.append(record.result.body)
    error_events = [event for event in events_of(record) or [] if event.get("type") == "error"]
    holders += error_events[-1:]
    for holder in holders:
        error = as_dict(as_dict(holder).get("error"))
        if error:
            return error
    return {}


def refusing_rule(record: Record) -> str:
    return record.result.rule if record.result else ""


def source_of(record: Record) -> str:
    """What answered the request."""
    rule = refusing_rule(record)
    if rule:
        return f"refused: {rule}"
    if record.source or record.result is None:
        return hide_keys(record.source or "")
    if record.request.recorded:
        return "the API, as recorded"
    return "mockclaude itself"


def fault_of(record: Record) -> str:
    """Empty if the client was sent all of the answer."""
    result = record.result
    if result is None:
        return ""
    if result.events is not None and (error := error_of(record)):
        return f"{_FAULTS['error']}: {as_str(error.get('message'))}"
    fault = result.delivery.fault
    if not fault:
        return ""
    if result.events is None:
        return _fault_without_a_stream(fault)
    if len(result.events) == 1:
        return f"{_FAULTS[fault]} after 1 event"
    return f"{_FAULTS[fault]} after {len(result.events)} events"


def interruption_of(record: Record) -> Fault | None:
    """The fault that kept the end of a message from the client. A recording does not name one that ended a stream."""
    result = record.result
    if result is None or result.status >= 400:
        return None
    if result.events is None:
        return result.delivery.fault
    kinds = {as_str(event.get("type")) for event in result.events}
    if "error" in kinds:
        return "error"
    if "message_stop" in kinds:
        return None
    return result.delivery.fault or "end"


def _fault_without_a_stream(fault: str | None) -> str:
    if fault == "stall":
        return _FAULTS["stall"]
    return _FAULTS["drop"]


def went_wrong(record: Record) -> bool:
    return (record.status or 0) >= 400 or bool(fault_of(record))


def outcome_of(record: Record) -> str:
    """The status, and then a stop reason, a fault or an error."""
    result = record.result
    if result is None:
        return "waiting"
    if fault_of(record) and result.body is None and not result.events:  # not even the status was sent
        return f"{_fault_without_a_stream(result.delivery.fault)}, no response"
    ending = hide_quoted(_ending(record))
    return hide_keys(f"{result.status} {ending}".rstrip())


def _ending(record: Record) -> str:
    response = as_dict(record.response)
    if refusing_rule(record) and record.findings and not response:
        return fault_of(record)  # the finding that follows explains it
    ending = fault_of(record) or response.get("stop_reason") or error_of(record).get("message")
    if not ending and "content" in response:
        return "cut short"
    return as_str(ending)
