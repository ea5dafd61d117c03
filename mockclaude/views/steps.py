"""A request in the list, and in its conversation."""

from ..api.blocks import text_of
from ..api.http import COUNT_TOKENS, MESSAGES
from ..api.secrets.hiding import hide_keys
from ..api.values import Difference, as_str
from ..checks.findings import Finding
from ..checks.journal import Record
from ..checks.table import RULES
from . import blocks, wire
from .changes import changes
from .conversations import Step
from .details import source_of
from .diff import side_by_side
from .markup import badge, brief, code, note, text
from .outcomes import anchor, outcome_of, path_of, went_wrong

_DOT = " \u00b7 "
_CHANGES_NAMED = 4
_CHANGES_SHOWN = 50


def _id(record: Record, session: str, finding: int = 0) -> str:
    """A session's name holds nothing to escape: the server refuses any other."""
    return f"{session}/" * bool(session) + anchor(record, finding)


def title(record: Record) -> str:
    """Of a conversation, by its first request."""
    if record.path != MESSAGES:
        return brief(f"{record.method} {path_of(record)}")
    said = (text_of(link.message.blocks) for link in record.request.history.links() if link.message.role == "user")
    return brief(next(filter(None, said), "(no text)"))


def _subject(record: Record) -> str:
    """What this request adds."""
    request = record.request
    if record.path != MESSAGES:
        return title(record)
    if request.in_tool_loop:
        turn = next((link for link in request.history.backwards() if link.message.role == "assistant"), None)
        calls = [block for block in turn.message.blocks if block["type"] == "tool_use"] if turn else []
        return brief(f"\u21b3 result of {', '.join(as_str(call.get('name')) for call in calls) or 'a tool'}")
    return brief(request.user_text() or "(no text)")


def _tags(record: Record) -> list[str]:
    streamed = record.result and record.result.events is not None
    tags = [record.platform * (record.platform != "anthropic"), "batch" * bool(record.part), "stream" * bool(streamed)]
    return list(filter(None, tags))


def _tone(record: Record) -> str:
    return "failed" if went_wrong(record) else "answered" if record.result else "waiting"


def row(record: Record, session: str = "", *, fails: bool = False) -> str:
    """`session` is empty for the page's own."""
    rules = {finding.rule: finding.verdict for finding in record.findings}
    facts = _DOT.join(filter(None, [session, hide_keys(record.request.model_name), *_tags(record)]))
    return (
        f'<a class="row{" fails" * fails}" href="#{_id(record, session)}"><span class="number">{record.number}</span>'
        f'<span class="subject">{_subject(record)}</span><span class="facts">'
        f'<span class="outcome {_tone(record)}">{brief(outcome_of(record), 80)}</span> '
        f"{brief(facts)}</span>"
        f'<span class="rules">{"".join(badge(verdict, rule) for rule, verdict in rules.items())}</span></a>'
    )


def step(shown: Step, previous: Record | None, session: str = "", details: str = "") -> str:
    record = shown.record
    changed = changes(previous, record) if previous else []
    is_new_system = previous is None or previous.request.system.digest != record.request.system.digest
    facts = [hide_keys(record.request.model_name), *_tags(record), source_of(record)]
    bar = (
        f'<div class="request" id="{_id(record, session)}" tabindex="-1">'
        f'<a href="#{_id(record, session)}">request {record.number}</a>'
        f'<span class="outcome {_tone(record)}">&rarr; {brief(outcome_of(record), 400)}</span>'
        f"<span>{brief(_DOT.join(filter(None, facts)), 400)}</span></div>"
    )
    html = [
        blocks.message("system", record.request.system.blocks) if is_new_system else "",
        *(blocks.message(link.message.role, link.message.blocks) for link in shown.new_messages),
        bar,
        details,
        _changes(changed, previous) if previous and changed else "",
        *(finding(each, _id(record, session, number)) for number, each in enumerate(record.findings, 1)),
        _answer(shown),
    ]
    return f'<div class="step">{"".join(html)}</div>'


def _answer(shown: Step) -> str:
    record, result = shown.record, shown.record.result
    if result is None or result.status >= 400:
        return ""
    if record.path == MESSAGES:
        return blocks.message("assistant", shown.reply)
    answer = wire.safe_answer(record)
    body = code(answer.text or "") if answer.response is None else blocks.fields(answer.response)
    role = "count" if record.path == COUNT_TOKENS else "response"
    return f'<div class="message"><div class="role">{role}</div><div class="block other">{body}</div></div>'


def _changes(changed: list[Difference], previous: Record) -> str:
    names = list(dict.fromkeys(".".join(each.path.split(".")[:2]) for each in changed))
    more = f" and {len(names) - _CHANGES_NAMED} more" * (len(names) > _CHANGES_NAMED)
    body = "".join(f"<code>{text(x.path)}</code>{side_by_side(x, ('was', 'now'))}" for x in changed[:_CHANGES_SHOWN])
    if len(changed) > _CHANGES_SHOWN:
        body += note(f"The raw request has {len(changed) - _CHANGES_SHOWN} more changes.")
    return (
        f'<details class="changes"><summary>Changed since request {previous.number}: '
        f"<b>{brief(', '.join(names[:_CHANGES_NAMED]))}</b>{more}</summary>{body}</details>"
    )


def finding(found: Finding, id: str = "") -> str:
    consequence = RULES[found.rule].consequence
    name = f'<a href="#{id}"><code>{found.rule}</code></a>' if id else f"<code>{found.rule}</code>"
    target = f' id="{id}"' * bool(id)
    place = note(f"At {found.path}") if found.path and found.path not in found.account else ""
    return (
        f'<div class="finding {found.verdict}"{target} tabindex="-1">'
        f"<div>{badge(found.verdict)} {name}</div>{code(hide_keys(found.account))}{place}"
        f"{''.join(map(side_by_side, found.changes, found.labels))}{note(consequence) if consequence else ''}</div>"
    )
