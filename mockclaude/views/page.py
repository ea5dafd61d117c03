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
from . import details, steps
from .conversations import Step, group, secrets_of, step_of
from .markup import count, note, text

_SCRIPTS = ("elements.js", "details.js", "queue.js", "page.js")
_DEFAULT_SERVER = "http://127.0.0.1:8787"
# Every request repeats the ones before it, so a file that held each of them whole would grow with the square.
_MOST_REPEATED = 5_000_000
_REPEATING_PARTS = ("system", "tools", "request", "curl")


@cache
def _asset(name: str) -> str:
    return files(__package__).joinpath("assets", name).read_text(encoding="utf-8")


def _document(title: str, body: str, script: str = "") -> str:
    def allowed(source: str) -> str:
        return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"

    style = _asset("page.css") + _asset("conversation.css")
    policy = f"default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; style-src {allowed(style)}"
    if script:
        policy += f"; script-src {allowed(script)}; connect-src 'self'"
    return (
        f'<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        f'<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>mockclaude: {text(title)}</title><style>{style}</style></head>\n"
        f"<body>{body}{f'<script>{script}</script>' if script else ''}</body></html>\n"
    )


def summary(requests: int, findings: int) -> str:
    return f"{count(requests, 'request')}, {count(findings, 'finding')}"


def live_page(session: str) -> str:
    body = _asset("page.html").replace("{session}", escape(session))
    return _document("inspector", body, "\n".join(map(_asset, _SCRIPTS)))


def static_page(title: str, requests: Sequence[Record], policy: Policy | None = None) -> str:
    fails = (policy or Policy()).fails
    with secrets_of(requests).in_force():
        others = [[step_of(record, 0)] for record in requests if record.path != MESSAGES]
        conversations = sorted(group(requests, follow_edits=True) + others, key=lambda each: each[0].record.number)
        rows = "".join(steps.row(record, fails=any(map(fails, record.findings))) for record in requests)
        counts = summary(len(requests), sum(len(record.findings) for record in requests))
        return _document(
            title,
            f'<header><h1>mockclaude <span>{text(title)}</span></h1><p id="summary">{counts}</p></header>\n'
            f'<div id="panes"><nav id="list" aria-label="Requests"><div id="rows">{rows}</div></nav>\n'
            f"<main>{''.join(map(_File().conversation, conversations))}</main></div>",
        )


class _File:
    def __init__(self) -> None:
        self._room = _MOST_REPEATED

    def conversation(self, conversation: list[Step]) -> str:
        before = [None, *(step.record for step in conversation)]
        body = "".join(
            steps.step(step, previous, details=self._details(step.record, previous))
            for step, previous in zip(conversation, before, strict=False)
        )
        return f'<section class="conversation"><h2>{steps.title(conversation[0].record)}</h2>{body}</section>\n'

    def _details(self, record: Record, previous: Record | None) -> str:
        parts = [details.overview(record, previous)]
        for name, title in details.titles(record).items():
            if name in _REPEATING_PARTS and self._room <= 0:
                body = note("Left out, to keep this file small. The cassette has it.")
            else:
                body = details.PARTS[name](record, _DEFAULT_SERVER)
                self._room -= len(body) * (name in _REPEATING_PARTS)
            parts.append(details.part(name, title, body))
        return f'<details class="inline"><summary>Details</summary>{"".join(parts)}</details>'
