"""The inspector as a document: a live one that its script fills, or a whole cassette in one file with no script."""

from base64 import b64encode
from collections.abc import Sequence
from functools import cache
from hashlib import sha256
from html import escape
from importlib.resources import files

from ..api.http import MESSAGES
from ..checks.journal import Record
from ..checks.policy import Policy
from . import details, sections
from .conversations import ShownRequest, group, secrets_of, show_request
from .markup import count, note, text
from .spending import spending

_SCRIPTS = ("elements.js", "details.js", "queue.js", "page.js")
_DEFAULT_SERVER = "http://127.0.0.1:8787"
# Every request repeats the ones before it, so a file that held each of them whole would grow with the square.
_MOST_REPEATED = 5_000_000
_REPEATING_PARTS = ("system", "tools", "request", "curl")


@cache
def _asset(name: str) -> str:
    return files(__package__).joinpath("assets", name).read_text(encoding="utf-8")


def _allowed(source: str) -> str:
    """How a content security policy names one inline style or script."""
    checksum = b64encode(sha256(source.encode()).digest()).decode()
    return f"'sha256-{checksum}'"


def _document(title: str, body: str, script: str = "") -> str:
    style = _asset("page.css") + _asset("conversation.css")
    policy = f"default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; style-src {_allowed(style)}"
    if script:
        policy += f"; script-src {_allowed(script)}; connect-src 'self'"
        body += f"<script>{script}</script>"
    return (
        f'<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        f'<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>mockclaude: {text(title)}</title><style>{style}</style></head>\n"
        f"<body>{body}</body></html>\n"
    )


def summary(requests: int, findings: int) -> str:
    return f"{count(requests, 'request')}, {count(findings, 'finding')}"


def live_page(session: str) -> str:
    body = _asset("page.html").replace("{session}", escape(session))
    return _document("inspector", body, "\n".join(map(_asset, _SCRIPTS)))


def static_page(title: str, requests: Sequence[Record], policy: Policy | None = None) -> str:
    """`policy` says which findings fail."""
    policy = policy or Policy()
    with secrets_of(requests).in_force():
        conversations = group(requests, follow_edits=True)
        rows = []
        findings = 0
        for record in requests:
            fails = any(map(policy.fails, record.findings))
            rows.append(sections.row(record, fails=fails))
            findings += len(record.findings)
            if record.path != MESSAGES:
                conversations.append([show_request(record, 0)])
        conversations.sort(key=lambda conversation: conversation[0].record.number)

        counts = summary(len(requests), findings)
        main = "".join(map(_StaticBody().conversation, conversations))
        return _document(
            title,
            f'<header><h1>mockclaude <span>{text(title)}</span></h1><p id="summary">{counts}</p></header>\n'
            f'<div id="panes"><nav id="list" aria-label="Requests"><div id="rows">{"".join(rows)}</div></nav>\n'
            f"<main>{main}</main></div>",
        )


class _StaticBody:
    """Writes the conversations of one file, with every part of their details for as long as there is room."""

    def __init__(self) -> None:
        self._room = _MOST_REPEATED

    def conversation(self, conversation: list[ShownRequest]) -> str:
        html = []
        previous = None
        for shown in conversation:
            inline = self._details(shown.record, previous)
            html.append(sections.section(shown, previous, details=inline))
            previous = shown.record
        title = sections.title(conversation[0].record)
        total = text(spending([shown.record for shown in conversation]))
        heading = f'<div class="heading"><h2>{title}</h2><p class="total">{total}</p></div>'
        return f'<section class="conversation">{heading}{"".join(html)}</section>\n'

    def _details(self, record: Record, previous: Record | None) -> str:
        parts = [details.overview(record, previous)]
        for name, title in details.titles(record).items():
            parts.append(details.part(name, title, self._part(record, name)))
        return f'<details class="inline"><summary>Details</summary>{"".join(parts)}</details>'

    def _part(self, record: Record, name: str) -> str:
        repeats = name in _REPEATING_PARTS
        if repeats and self._room <= 0:
            return note("Left out, to keep this file small. The cassette has it.")
        html = details.PARTS[name](record, _DEFAULT_SERVER)
        if repeats:
            self._room -= len(html)
        return html
