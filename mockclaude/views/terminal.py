"""A transcript as plain text."""

from collections.abc import Iterable, Iterator
from textwrap import indent

from ..api.values import Json
from ..checks.report import format_finding, printable
from ..checks.secrets import hide_keys
from ..replies.received import ReceivedRequest
from .conversations import group, outcome_of, show_block

_MARGIN = " " * 14


def transcript(requests: Iterable[ReceivedRequest]) -> str:
    lines: list[str] = []
    for number, conversation in enumerate(group(requests), 1):
        lines += [f"conversation {number}"]
        for step in conversation:
            request = step.request
            lines += ["", f"  request {request.number}: {request.model} -> {outcome_of(request)}"]
            if step is conversation[0]:
                lines += _message("system", request._request.system.blocks)
            for link in step.new_messages:
                lines += _message(link.message.role, link.message.blocks)
            lines += [indent(f"! {format_finding(finding)}", "    ") for finding in request.findings]
            lines += _message("assistant", step.reply)
        lines.append("")
    return printable(hide_keys("\n".join(lines)))


def _message(role: str, blocks: list[Json]) -> Iterator[str]:
    for index, block in enumerate(map(show_block, blocks)):
        label = "" if block.kind == "text" else f"[{block.label}] "
        body = indent(label + (block.text or f"({block.note or 'empty'})"), _MARGIN).lstrip(" ")
        yield f"    {'' if index else role:<10}{body}".rstrip()


def log_line(session: str, request: ReceivedRequest) -> str:
    """One line for a request, and under it any finding."""
    where = f"{request.method} {request.path[:200]} {request.model[:100]}".rstrip()
    line = hide_keys(f"{f'[{session}] ' if session else ''}#{request.number} {where} -> {outcome_of(request)}")
    findings = [indent(format_finding(finding), "  ") for finding in request.findings]
    return "\n".join([printable(line).replace("\n", "\\n"), *findings])
