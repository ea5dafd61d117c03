"""The inspector's HTML. All of it is made here, and every piece of a user's text passes through `_text`."""

import re
from base64 import b64encode
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import cache
from hashlib import sha256
from html import escape
from importlib.resources import files
from typing import Any
from unicodedata import category

from ..api.blocks import text_of
from ..checks.findings import Finding
from ..checks.report import printable
from ..checks.table import RULES
from ..common.secrets import hide_in_conversation, hide_keys
from ..common.values import Difference, Json, shared_length
from ..journal.records import Record
from .conversations import Step, group, outcome_of, secrets_of, show_block

_LIVE_REQUESTS = 300
_LONGEST_BLOCK = 20_000
_DIFF_CONTEXT = 200
_DIFF_LENGTH = 2000
_VISIBLE = {" ": "\u00b7", "\n": "\u21b5\n", "\t": "\u21e5", "\r": "\\r"}


def _text(text: str) -> str:
    return escape(printable(hide_in_conversation(text)))


@cache
def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _document(title: str, summary: str, body: str, script: str = "") -> str:
    def allowed(source: str) -> str:
        return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"

    style = _asset("page.css")
    policy = f"default-src 'none'; style-src {allowed(style)}"
    if script:
        policy += f"; script-src {allowed(script)}; connect-src 'self'"
    return (
        f'<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        f'<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>mockclaude: {_text(title)}</title><style>{style}</style></head>\n"
        f'<body><header><h1>mockclaude <span>{_text(title)}</span></h1><nav id="sessions"></nav>'
        f'<p id="summary" role="status">{summary}</p></header>\n<main id="conversations">{body}</main>'
        f"{f'<script>{script}</script>' if script else ''}</body></html>\n"
    )


def static_page(title: str, requests: Sequence[Record]) -> str:
    with secrets_of(requests).in_force():
        return _document(title, _summary(requests), "\n".join(map(_conversation, group(requests))))


def live_page() -> str:
    return _document("inspector", "Connecting", "", _asset("page.js"))


def live_view(requests: Sequence[Record]) -> Json:
    """The most recently active conversation first."""
    recent = requests[-_LIVE_REQUESTS:]
    conversations = sorted(group(recent), key=lambda steps: -steps[-1].record.number)
    sections = [_conversation(steps) for steps in conversations]
    sections += [
        f'<section class="conversation"><div class="steps">{"".join(map(_finding, request.findings))}</div></section>'
        for request in reversed(recent)
        if request.findings and request.path != "/v1/messages"
    ]
    empty = '<p class="empty">No requests yet. Point a client at this server, and they appear here.</p>'
    return {"summary": _summary(requests), "sections": sections or [empty]}


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _summary(requests: Sequence[Record]) -> str:
    return f"{_count(len(requests), 'request')}, {_count(sum(len(each.findings) for each in requests), 'finding')}"


def _conversation(steps: list[Step]) -> str:
    first = steps[0].record
    said = (text_of(link.message.blocks) for link in steps[0].new_messages if link.message.role == "user")
    title = hide_in_conversation(next(filter(None, said), "(no text)"))[:160]
    verdicts = dict.fromkeys(finding.verdict for step in steps for finding in step.record.findings)
    badges = "".join(f'<span class="badge {verdict}">{verdict}</span>' for verdict in verdicts)
    system = _message("system", first.request.system.blocks)
    return (
        f'<details class="conversation" id="from-{first.number}" open><summary><b>{_text(title)}</b>{badges}'
        f'<span class="meta">{_text(first.request.model_name)}</span></summary>'
        f'<div class="steps">{system}{"".join(map(_step, steps))}</div></details>'
    )


def _step(step: Step) -> str:
    request = step.record
    sent = "".join(_message(link.message.role, link.message.blocks) for link in step.new_messages)
    failed = " failed" if (request.status or 0) >= 400 else ""
    line = f'<div class="request{failed}">request {request.number} &rarr; {_text(outcome_of(request))}</div>'
    return sent + line + "".join(map(_finding, request.findings)) + _message("assistant", step.reply)


def _message(role: str, blocks: list[Json]) -> str:
    rows = []
    for block in map(show_block, blocks):
        more = len(block.text) - _LONGEST_BLOCK
        text = block.text[:_LONGEST_BLOCK] + (f"... ({more} more characters)" if more > 0 else "")
        label = f'<div class="label">{_text(block.label)} <span>{_text(block.note)}</span></div>'
        rows.append(f'<div class="block {block.kind}">{label * (block.kind != "text")}<pre>{_text(text)}</pre></div>')
    return f'<div class="message"><div class="role">{_text(role)}</div><div>{"".join(rows)}</div></div>' if rows else ""


def _finding(finding: Finding) -> str:
    consequence = RULES[finding.rule].consequence
    return (
        f'<div class="finding {finding.verdict}"><div><span class="badge {finding.verdict}">{finding.verdict}</span>'
        f"<code>{finding.rule}</code></div><pre>{_text(finding.account)}</pre>"
        + "".join(map(_side_by_side, finding.changes, finding.labels))
        + (f"<p>{_text(consequence)}</p>" if consequence else "")
        + "</div>"
    )


def _side_by_side(change: Difference, labels: tuple[str, str]) -> str:
    texts = [hide_keys(value if isinstance(value, str) else repr(value)) for value in (change.before, change.after)]
    start = max(0, shared_length(*texts) - _DIFF_CONTEXT)
    parts: list[Any] = [text[start : start + _DIFF_LENGTH] for text in texts]
    if isinstance(change.before, tuple):  # a list of block types is compared a type at a time
        parts = [re.findall(r"\w+|\W+", part) for part in parts]
    sides = ["\u2026" if start else ""] * 2
    for operation, *bounds in SequenceMatcher(None, *parts).get_opcodes():
        for side, tag in enumerate(("del", "ins")):
            piece = "".join(parts[side][bounds[2 * side] : bounds[2 * side + 1]])
            sides[side] += (
                _text(piece) if operation == "equal" or not piece else f"<{tag}>{_text(_spelt_out(piece))}</{tag}>"
            )
    ends = ["\u2026" * (len(text) > start + _DIFF_LENGTH) for text in texts]
    columns = (
        f'<div><div class="label">{label}</div><pre>{side}{end}</pre></div>'
        for label, side, end in zip(labels, sides, ends, strict=True)
    )
    return f'<div class="diff">{"".join(columns)}</div>'


def _spelt_out(text: str) -> str:
    """With a sign for each character that would not show."""
    return "".join(
        _VISIBLE.get(each) or (f"<U+{ord(each):04X}>" if category(each)[0] in "CZM" else each) for each in text
    )
