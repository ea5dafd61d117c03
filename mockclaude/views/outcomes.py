"""Where a request went and how it ended, in a few words."""

from ..api.secrets.hiding import hide_keys, hide_quoted
from ..api.values import Json, as_dict, as_str
from ..checks.journal import Record

_FAULTS = {"drop": "connection dropped", "stall": "stalled", "end": "stream ended early", "error": "stream error"}


def session_prefix(session: str) -> str:
    return f"/_session/{session}" if session else ""


def anchor(record: Record, finding: int = 0) -> str:
    """What follows the # in a link to a request, or to one of its findings."""
    return f"request-{record.number}" + f"-finding-{finding}" * bool(finding)


def path_of(record: Record) -> str:
    return hide_keys(record.sent.path if record.sent else record.path)


def error_of(record: Record) -> Json:
    """Whether it came as the body or as an event."""
    result = record.result
    events = (event for event in reversed(result.events or []) if event.get("type") == "error") if result else iter(())
    holders = (record.response, result and result.body, next(events, None))
    return next(filter(None, (as_dict(as_dict(holder).get("error")) for holder in holders)), {})


def refusing_rule(record: Record) -> str:
    return record.result.rule if record.result else ""


def fault_of(record: Record) -> str:
    """Empty if the client was sent all of the answer."""
    if (result := record.result) is None:
        return ""
    fault = result.delivery.fault
    if result.events is None:
        return _FAULTS["stall" if fault == "stall" else "drop"] if fault else ""
    if error := error_of(record):
        return f"{_FAULTS['error']}: {as_str(error.get('message'))}"
    return f"{_FAULTS[fault]} after {len(result.events)} event{'s' * (len(result.events) != 1)}" if fault else ""


def went_wrong(record: Record) -> bool:
    return (record.status or 0) >= 400 or bool(fault_of(record))


def outcome_of(record: Record) -> str:
    if (result := record.result) is None:
        return "waiting"
    response, fault = as_dict(record.response), fault_of(record)
    if fault and result.body is None and not result.events:  # not even the status was sent
        return f"{_FAULTS['stall' if result.delivery.fault == 'stall' else 'drop']}, no response"
    is_explained = refusing_rule(record) and record.findings and not response  # by the finding that follows
    ending = fault or response.get("stop_reason") or ("" if is_explained else error_of(record).get("message"))
    if "content" in response and not ending:
        ending = "cut short"
    return hide_keys(f"{result.status} {hide_quoted(as_str(ending))}".rstrip())
