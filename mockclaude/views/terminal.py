"""Requests as plain text: a transcript of many, and the line that a server logs for one."""

from collections.abc import Iterator, Sequence
from textwrap import indent

from ..api.http import MESSAGES
from ..api.secrets.hiding import hide_in_conversation, hide_keys
from ..api.values import Json
from ..checks.journal import Record
from ..checks.report import format_finding, printable
from .conversations import ShownRequest, group, reply_of, secrets_of, show_block
from .outcomes import anchor, outcome_of, path_of
from .spending import spending

_MARGIN = " " * 14


def transcript(requests: Sequence[Record]) -> str:
    with secrets_of(requests).in_force():
        whole = "\n".join(_lines(requests))
        return printable(hide_in_conversation(whole))


def _lines(requests: Sequence[Record]) -> Iterator[str]:
    for number, conversation in enumerate(group(requests), 1):
        yield f"conversation {number}"
        yield from _conversation(conversation)
        yield ""
    others = [record for record in requests if record.path != MESSAGES]
    if others:
        yield "other requests"
        yield ""
    for record in others:
        yield f"  request {record.number}: {record.method} {path_of(record)} -> {outcome_of(record)}"
        yield from _findings(record)


def _conversation(conversation: list[ShownRequest]) -> Iterator[str]:
    shown_system = None
    for record, new_messages in conversation:
        yield ""
        yield f"  request {record.number}: {record.request.model_name} -> {outcome_of(record)}"
        system = record.request.system
        if system.digest != shown_system:
            shown_system = system.digest
            yield from _message("system", system.blocks)
        for link in new_messages:
            yield from _message(link.message.role, link.message.blocks)
        yield from _findings(record)
        yield from _message("assistant", reply_of(record))
        if spent := spending([record]):
            yield f"    {'usage':<10}{spent}"

    total = spending([shown.record for shown in conversation])
    if total and len(conversation) > 1:
        yield ""
        yield f"  in all: {total}"


def _findings(record: Record) -> Iterator[str]:
    for finding in record.findings:
        yield indent(f"! {format_finding(finding)}", "    ")


def _message(role: str, blocks: list[Json]) -> Iterator[str]:
    heading = role
    for block in map(show_block, blocks):
        body = block.text or f"({block.note or 'empty'})"
        if block.kind != "text":
            body = f"[{block.label}] {body}"
        body = indent(body, _MARGIN).lstrip(" ")
        yield f"    {heading:<10}{body}".rstrip()
        heading = ""  # only the first block names the role


def log_line(session: str, record: Record, inspector: str) -> str:
    """One line for a request, and under it any finding. Each leads to its place in the `inspector`, a URL."""
    model = hide_keys(record.request.model_name)  # hidden before a cut can split a secret
    line = f"#{record.number} {record.method} {path_of(record)[:200]} {model[:100]}".rstrip()
    if record.part:
        line += f" ({record.part[:200]})"
    if session:
        line = f"[{session}] {line}"
    line = hide_keys(f"{line} -> {outcome_of(record)}")
    line = printable(line).replace("\n", "\\n")
    if not record.findings:
        return f"{line}  {inspector}#{anchor(record)}"

    lines = [line]
    for number, finding in enumerate(record.findings, 1):
        link = f"{inspector}#{anchor(record, number)}"
        lines.append(indent(f"{format_finding(finding)}\n  {link}", "  "))
    return "\n".join(lines)
