"""A transcript as plain text."""

from collections.abc import Iterable, Iterator, Sequence
from textwrap import indent

from ..checks.report import format_finding, printable
from ..common.secrets import hide_in_conversation, hide_keys
from ..common.values import Json
from ..journal.records import Record
from .conversations import group, outcome_of, secrets_of, show_block

_MARGIN = " " * 14


def transcript(requests: Sequence[Record]) -> str:
    with secrets_of(requests).in_force():
        return printable(hide_in_conversation("\n".join(_lines(requests))))


def _lines(requests: Iterable[Record]) -> list[str]:
    lines: list[str] = []
    for number, conversation in enumerate(group(requests), 1):
        lines += [f"conversation {number}"]
        for step in conversation:
            record = step.record
            lines += ["", f"  request {record.number}: {record.request.model_name} -> {outcome_of(record)}"]
            if step is conversation[0]:
                lines += _message("system", record.request.system.blocks)
            for link in step.new_messages:
                lines += _message(link.message.role, link.message.blocks)
            lines += [indent(f"! {format_finding(finding)}", "    ") for finding in record.findings]
            lines += _message("assistant", step.reply)
        lines.append("")
    return lines


def _message(role: str, blocks: list[Json]) -> Iterator[str]:
    for index, block in enumerate(map(show_block, blocks)):
        label = "" if block.kind == "text" else f"[{block.label}] "
        body = indent(label + (block.text or f"({block.note or 'empty'})"), _MARGIN).lstrip(" ")
        yield f"    {'' if index else role:<10}{body}".rstrip()


def log_line(session: str, record: Record) -> str:
    """One line for a request, and under it any finding."""
    path, model = hide_keys(record.path), hide_keys(record.request.model_name)  # before a cut can split a secret
    where = f"{record.method} {path[:200]} {model[:100]}".rstrip()
    line = hide_keys(f"{f'[{session}] ' if session else ''}#{record.number} {where} -> {outcome_of(record)}")
    findings = [indent(format_finding(finding), "  ") for finding in record.findings]
    return "\n".join([printable(line).replace("\n", "\\n"), *findings])
