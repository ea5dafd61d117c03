"""A request as HTML: its row in the list, and its section of the conversation."""

from ..api.blocks import text_of
from ..api.http import COUNT_TOKENS, MESSAGES
from ..api.secrets.hiding import hide_keys
from ..api.values import Difference, as_str
from ..checks.findings import Finding
from ..checks.journal import Record
from ..checks.table import RULES
from . import blocks, wire
from .changes import changes
from .conversations import ShownRequest, last_assistant_message, reply_of
from .diff import side_by_side
from .markup import badge, brief, code, listed, note, text
from .outcomes import anchor, events_of, outcome_of, path_of, source_of, went_wrong
from .spending import spending

_DOT = " \u00b7 "
_CHANGES_NAMED = 4
_CHANGES_SHOWN = 50


def _id(record: Record, session: str, finding: int = 0) -> str:
    """A session's name holds nothing to escape: the server refuses any other."""
    if session:
        return f"{session}/{anchor(record, finding)}"
    return anchor(record, finding)


def title(record: Record) -> str:
    """Of a conversation, by its first request."""
    if record.path != MESSAGES:
        return brief(f"{record.method} {path_of(record)}")
    for link in record.request.history.links():
        said = text_of(link.message.blocks)
        if said and link.message.role == "user":
            return brief(said)
    return brief("(no text)")


def _subject(record: Record) -> str:
    """What this request adds."""
    request = record.request
    if record.path != MESSAGES:
        return title(record)
    if not request.in_tool_loop:
        return brief(request.user_text() or "(no text)")
    names = []
    turn = last_assistant_message(request.history)
    if turn:
        names = [as_str(block.get("name")) for block in turn.message.blocks if block["type"] == "tool_use"]
    tools = ", ".join(names) or "a tool"
    return brief(f"\u21b3 result of {tools}")


def _tags(record: Record) -> list[str]:
    tags = [hide_keys(record.request.model_name)]
    if record.platform != "anthropic":
        tags.append(record.platform)
    if record.part:
        tags.append("batch")
    if events_of(record) is not None:
        tags.append("stream")
    return tags


def _tone(record: Record) -> str:
    """The style of its outcome."""
    if went_wrong(record):
        return "failed"
    if record.result:
        return "answered"
    return "waiting"


def row(record: Record, session: str = "", *, fails: bool = False) -> str:
    """`session` is empty for the page's own."""
    style = "row fails" if fails else "row"
    outcome = brief(outcome_of(record), 80)
    facts = brief(listed([session, *_tags(record)], _DOT))
    verdicts = {finding.rule: finding.verdict for finding in record.findings}
    badges = "".join(badge(verdict, rule) for rule, verdict in verdicts.items())
    return (
        f'<a class="{style}" href="#{_id(record, session)}">'
        f'<span class="number">{record.number}</span>'
        f'<span class="subject">{_subject(record)}</span>'
        f'<span class="facts"><span class="outcome {_tone(record)}">{outcome}</span> {facts}</span>'
        f'<span class="rules">{badges}</span></a>'
    )


def section(shown: ShownRequest, previous: Record | None, session: str = "", details: str = "") -> str:
    """The new messages, the request, its findings and the answer. `details` is HTML to put under the request."""
    record = shown.record
    system = record.request.system
    html = []
    if previous is None or previous.request.system.digest != system.digest:
        html.append(blocks.message("system", system.blocks))
    for link in shown.new_messages:
        html.append(blocks.message(link.message.role, link.message.blocks))
    html.append(_bar(record, session))
    html.append(details)
    if previous:
        html.append(_changes(previous, record))
    for number, each in enumerate(record.findings, 1):
        html.append(finding(each, _id(record, session, number)))
    html.append(_answer(record))
    return f'<div class="step">{"".join(html)}</div>'


def _bar(record: Record, session: str) -> str:
    target = _id(record, session)
    outcome = brief(outcome_of(record), 400)
    facts = brief(listed([*_tags(record), source_of(record)], _DOT), 400)
    return (
        f'<div class="request" id="{target}" tabindex="-1">'
        f'<a href="#{target}">request {record.number}</a>'
        f'<span class="outcome {_tone(record)}">&rarr; {outcome}</span>'
        f'<span>{facts}</span><span class="spent">{text(spending([record]))}</span></div>'
    )


def _answer(record: Record) -> str:
    if record.result is None or record.result.status >= 400:
        return ""
    if record.path == MESSAGES:
        return blocks.message("assistant", reply_of(record))
    answer = wire.safe_answer(record)
    body = code(answer.text or "") if answer.response is None else blocks.fields(answer.response)
    role = "count" if record.path == COUNT_TOKENS else "response"
    return f'<div class="message"><div class="role">{role}</div><div class="block other">{body}</div></div>'


def _changes(previous: Record, record: Record) -> str:
    changed = changes(previous, record)
    if not changed:
        return ""
    names = list(dict.fromkeys(map(_short_path, changed)))
    summary = f"<b>{brief(', '.join(names[:_CHANGES_NAMED]))}</b>"
    if len(names) > _CHANGES_NAMED:
        summary += f" and {len(names) - _CHANGES_NAMED} more"

    body = ""
    for change in changed[:_CHANGES_SHOWN]:
        body += f"<code>{text(change.path)}</code>"
        body += side_by_side(change, ("was", "now"))
    if len(changed) > _CHANGES_SHOWN:
        body += note(f"The raw request has {len(changed) - _CHANGES_SHOWN} more changes.")
    heading = f"Changed since request {previous.number}: {summary}"
    return f'<details class="changes"><summary>{heading}</summary>{body}</details>'


def _short_path(change: Difference) -> str:
    return ".".join(change.path.split(".")[:2])


def finding(found: Finding, id: str = "") -> str:
    """With an `id`, it links to itself."""
    name = f"<code>{found.rule}</code>"
    target = ""
    if id:
        name = f'<a href="#{id}">{name}</a>'
        target = f' id="{id}"'

    html = [f"<div>{badge(found.verdict)} {name}</div>", code(hide_keys(found.account))]
    if found.path and found.path not in found.account:
        html.append(note(f"At {found.path}"))
    html += map(side_by_side, found.changes, found.labels)
    consequence = RULES[found.rule].consequence
    if consequence:
        html.append(note(consequence))
    return f'<div class="finding {found.verdict}"{target} tabindex="-1">{"".join(html)}</div>'
