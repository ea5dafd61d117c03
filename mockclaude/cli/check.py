"""`check`: auditing cassettes and stored conversations, and linting scenarios, offline.

Checking nothing is not passing. The command fails if it judged nothing at all, or met a call to Claude that the rules
cannot judge.
"""

import json
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from textwrap import indent

import click

from .. import files
from ..api.catalog.models import ModelTable
from ..api.documents import BadFile, Unrelated
from ..api.secrets.hiding import hide_keys
from ..api.values import Json
from ..cassette.histories.stored import Stored
from ..checks.findings import Finding, describe
from ..checks.policy import Mode, Policy
from ..checks.report import format_each, printable
from ..double.audit import Audited, audit
from ..double.stored import is_stuck, judge
from ..replies.realism import lint, unrealistic
from .options import allow_option, check_option, forbid_option, format_option, models_option

_PROGRESS_EVERY = 2.0  # seconds
_MOST_REASONS_SHOWN = 5  # for one file


@dataclass
class _Checked:
    """What came of one file."""

    path: Path
    error: str | None = None  # why it cannot be read
    is_scenario: bool = False
    stored: Stored | None = None
    linted: list[Finding] = field(default_factory=list)  # of a scenario or a stored conversation
    notes: list[str] = field(default_factory=list)
    audited: list[Audited] = field(default_factory=list)
    not_judged: list[str] = field(default_factory=list)  # each says what, and why

    @property
    def exchanges(self) -> int:
        if self.stored:
            return len(self.stored.exchanges) + len(self.stored.unanswered)
        return len(self.audited)

    @property
    def findings(self) -> list[Finding]:
        findings = list(self.linted)
        for exchange in self.audited:
            findings += exchange.findings
        return findings

    @property
    def is_passed_over(self) -> bool:
        """Whether nothing in it was judged, and nothing says so yet."""
        if self.error or self.not_judged or self.is_scenario or self.stored:
            return False
        return not any(each.is_judged for each in self.audited)


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(path_type=Path))
@check_option
@allow_option
@forbid_option
@models_option
@format_option
def check(
    paths: Sequence[Path], mode: Mode, allow: frozenset[str], forbid: frozenset[str], models: ModelTable, output: str
) -> int:
    """Run every rule over recordings and stored conversations, and lint scenarios.

    Reads cassettes, other recorders' files, request bodies, lists of messages and Claude Code's transcripts, in files
    or folders. Exits with 2 if it judged nothing, or met a call to Claude that it cannot judge.

    \b
    Examples:
      mockclaude check tests/cassettes
      mockclaude check broken-session.json
    """
    policy = Policy(mode, allow, forbid)
    found = list(files.expand(paths))
    results = []
    not_read: dict[Path, str] = {}
    for path, is_named in _with_progress(found):
        try:
            result = _check_file(path, is_named, policy, models)
        except Unrelated as error:
            not_read[path] = hide_keys(str(error))
            continue
        results.append(result)
        if output == "text":
            _print_file(result)
    if not_read and (output == "text" or not results):
        lines = [f"not read: {reason}" for reason in not_read.values()]
        click.echo(printable("\n".join([*lines, f"{files.formats()}.\n"])), err=output != "text")
    if not results:
        raise click.ClickException(f"there is no scenario or cassette in {', '.join(map(str, paths))}")

    # Beside a file that was judged, one with only other hosts' traffic is no fault.
    if all(each.is_passed_over for each in results):
        for result in results:
            result.not_judged.append(_why_nothing_was_judged(result))
            if output == "text":
                _print_reasons(result)

    if output == "json":
        report: Json = {"files": [_to_json(each) for each in results]}
        if not_read:
            report["not_read"] = [{"path": str(path), "reason": reason} for path, reason in not_read.items()]
        click.echo(json.dumps(report, indent=1))
    else:
        _print_summary(results, unrelated=len(not_read))
    return _exit_status(results, policy)


def _with_progress(found: list[tuple[Path, bool]]) -> Iterator[tuple[Path, bool]]:
    due = time.monotonic() + _PROGRESS_EVERY
    for done, item in enumerate(found):
        if time.monotonic() >= due:
            click.echo(f"checked {done} of {len(found)} files", err=True)
            due = time.monotonic() + _PROGRESS_EVERY
        yield item


def _check_file(path: Path, is_named: bool, policy: Policy, models: ModelTable) -> _Checked:
    """Raises Unrelated for an unrelated file that only happens to be in a folder."""
    try:
        loaded = files.load(path)
    except Unrelated as error:
        if not is_named:
            raise
        return _Checked(path, error=hide_keys(f"{error}. {files.formats()}"))
    except BadFile as error:
        return _Checked(path, error=hide_keys(str(error)))
    if loaded.stored:
        return _check_stored(path, loaded.stored, policy, models)

    result = _Checked(path, is_scenario=bool(loaded.conversations), not_judged=list(loaded.left_out))
    for found in map(unrealistic, lint(loaded.conversations)):
        if not policy.waives(found):
            result.linted.append(describe(found))
    for number, audited in enumerate(audit(loaded.exchanges, policy, models), 1):
        result.audited.append(audited)
        reason = audited.why_not_judged()
        if reason:
            result.not_judged.append(f"request {number}: {reason}")
    return result


def _check_stored(path: Path, stored: Stored, policy: Policy, models: ModelTable) -> _Checked:
    result = _Checked(path, stored=stored, notes=list(map(hide_keys, stored.notes)))
    for end in stored.ends:
        findings = judge(stored, end, policy, models)
        result.linted += findings
        if end.refusal is None:
            continue
        quoted = f"line {end.refusal.line} has the API's refusal: {hide_keys(end.refusal.text):.500}"
        if is_stuck(end) and not any(map(policy.fails, findings)):
            result.not_judged.append(f"the cause is not in the stored messages, but {quoted}")
        else:
            result.notes.insert(0, quoted.replace("line", "Line", 1))
    return result


def _why_nothing_was_judged(result: _Checked) -> str:
    if result.audited:
        return "none of its requests holds a conversation for the rules to read"
    return "it holds no traffic with the Anthropic API"


def _exit_status(results: list[_Checked], policy: Policy) -> int:
    if any(each.error or each.not_judged for each in results):
        return 2
    for result in results:
        if any(map(policy.fails, result.findings)):
            return 1
    return 0


def _print_file(result: _Checked) -> None:
    if result.error:
        _print_paragraph([result.error])
    if result.findings or result.notes:
        entries = [indent(each, "  ") for each in (*format_each(result.findings), *result.notes)]
        _print_paragraph([str(result.path), *entries])
    if result.not_judged:
        _print_reasons(result)


def _print_reasons(result: _Checked) -> None:
    lines = [f"{result.path}: not judged"]
    for reason in result.not_judged[:_MOST_REASONS_SHOWN]:
        lines.append(f"  {reason}")
    more = len(result.not_judged) - _MOST_REASONS_SHOWN
    if more > 0:
        lines.append(f"  and {more} more")
    _print_paragraph(lines)


def _print_paragraph(lines: list[str]) -> None:
    click.echo(printable("\n".join(lines)) + "\n")


def _print_summary(results: list[_Checked], *, unrelated: int) -> None:
    rules: Counter[str] = Counter()
    for result in results:
        rules.update(f"{finding.rule} ({finding.verdict})" for finding in result.findings)
    exchanges = sum(each.exchanges for each in results)

    summary = f"files: {len(results)}, exchanges: {exchanges}, findings: {rules.total()}"
    unusual = {
        "unreadable": sum(1 for each in results if each.error),
        "not judged": sum(len(each.not_judged) for each in results),
        "skipped as unrelated": unrelated,
    }
    for name, count in unusual.items():
        if count:
            summary += f", {name}: {count}"
    click.echo(summary)
    for rule, count in rules.most_common():
        click.echo(f"{count:6}  {rule}")


def _to_json(result: _Checked) -> Json:
    entry: Json = {
        "path": str(result.path),
        "error": result.error,
        "exchanges": [_exchange_to_json(each) for each in result.audited],
    }
    if result.linted:
        entry["findings"] = [finding.to_json() for finding in result.linted]
    if result.notes:
        entry["notes"] = result.notes
    if result.not_judged:
        entry["not_judged"] = result.not_judged
    return entry


def _exchange_to_json(audited: Audited) -> Json:
    return {
        "recorded_status": audited.exchange.status,
        "predicted_status": audited.predicted_status,
        "findings": [finding.to_json() for finding in audited.findings],
    }
