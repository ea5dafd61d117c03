"""A transcript as plain text."""

from collections.abc import Iterator, Sequence
from textwrap import indent

from ..api.http import MESSAGES
from ..api.secrets.hiding import hide_in_conversation, hide_keys
from ..api.values import Json
from ..checks.journal import Record
from ..checks.report import format_finding, printable
from .conversations import group, secrets_of, show_block
from .outcomes import anchor, outcome_of, path_of

_MARGIN = " " * 14


def transcript(requests: Sequence[Record]) -> str:
    with secrets_of(requests).in_force():
        return printable(hide_in_conversation("\n".join(_lines(requests))))


def _lines(requests: Sequence[Record]) -> list[str]:
    lines: list[str] = []
    for number, conversation in enumerate(group(requests), 1):
        lines += [f"conversation {number}"]
        system = None
        for step in conversation:
            record = step.record
            lines += ["", f"  request {record.number}: {record.request.model_name} -> {outcome_of(record)}"]
            if record.request.system.digest != system:
                system = record.request.system.digest
                lines += _message("system", record.request.system.blocks)
            for link in step.new_messages:
                lines += _message(link.message.role, link.message.blocks)
            lines += [indent(f"! {format_finding(finding)}", "    ") for finding in record.findings]
            lines += _message("assistant", step.reply)
        lines.append("")
    if others := [record for record in requests if record.path != MESSAGES]:
        lines += ["other requests", ""]
        for record in others:
            lines += [f"  request {record.number}: {record.method} {path_of(record)} -> {outcome_of(record)}"]
            lines += [indent(f"! {format_finding(finding)}", "    ") for finding in record.findings]
    return lines


def _message(role: str, blocks: list[Json]) -> Iterator[str]:
    for index, block in enumerate(map(show_block, blocks)):
        label = "" if block.kind == "text" else f"[{block.label}] "
        body = indent(label + (block.text or f"({block.note or 'empty'})"), _MARGIN).lstrip(" ")
        yield f"    {'' if index else role:<10}{body}".rstrip()


def log_line(session: str, record: Record, inspector: str) -> str:
    """One line for a request, and under it any finding. Each leads to its place in the `inspector`, a URL."""
    path, model = path_of(record), hide_keys(record.request.model_name)  # hidden before a cut can split a secret
    where = f"{record.method} {path[:200]} {model[:100]}".rstrip() + f" ({record.part[:200]})" * bool(record.part)
    line = hide_keys(f"{f'[{session}] ' if session else ''}#{record.number} {where} -> {outcome_of(record)}")
    line = printable(line).replace("\n", "\\n")
    findings = [
        indent(f"{format_finding(finding)}\n  {inspector}#{anchor(record, number)}", "  ")
        for number, finding in enumerate(record.findings, 1)
    ]
    return "\n".join([line, *findings]) if findings else f"{line}  {inspector}#{anchor(record)}"
