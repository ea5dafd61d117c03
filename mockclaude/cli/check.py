"""`check`: auditing cassettes and linting scenarios, offline."""

import json
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from textwrap import indent

import click

from ..api.models import ModelTable
from ..api.secrets.hiding import hide_keys
from ..api.values import Json
from ..cassette import files
from ..checks.findings import describe
from ..checks.policy import Mode, Policy
from ..checks.report import format_each, printable
from ..double.audit import Audited, audit
from ..replies.realism import lint, unrealistic
from .library import expand
from .options import allow_option, check_option, forbid_option, format_option, models_option

_PROGRESS_EVERY = 2.0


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
    """Run every rule over cassettes, and lint scenarios.

    Reads mockclaude's and vcrpy's cassettes, in files or folders.

    \b
    Example:
      mockclaude check tests/cassettes
    """
    policy, found = Policy(mode, allow, forbid), list(expand(paths))
    entries: list[Json] = []
    rules: Counter[str] = Counter()
    failed = False
    next_progress = time.monotonic() + _PROGRESS_EVERY
    for done, (path, named) in enumerate(found):
        if time.monotonic() >= next_progress:
            click.echo(f"checked {done} of {len(found)} files", err=True)
            next_progress = time.monotonic() + _PROGRESS_EVERY
        error, audited, linted = None, [], []
        try:
            loaded = files.load(path)
            audited = list(audit(loaded.exchanges, policy, models))
            hits = map(unrealistic, lint(loaded.conversations))
            linted = [describe(each) for each in hits if not policy.waives(each)]
        except files.BadFile as problem:
            if isinstance(problem, files.Unrelated) and not named:
                continue
            error = hide_keys(str(problem))
        findings = [*linted, *(finding for each in audited for finding in each.findings)]
        rules.update(f"{finding.rule} ({finding.verdict})" for finding in findings)
        failed |= any(map(policy.fails, findings))
        entries.append({"path": str(path), "error": error, "exchanges": list(map(_to_json, audited))})
        if linted:
            entries[-1]["findings"] = [finding.to_json() for finding in linted]
        if output == "text" and (error or findings):
            click.echo(
                printable(error or "\n".join([str(path), *(indent(each, "  ") for each in format_each(findings))]))
                + "\n"
            )

    if not entries:
        raise click.ClickException(f"there is no scenario or cassette in {', '.join(map(str, paths))}")
    unreadable = sum(entry["error"] is not None for entry in entries)
    if output == "json":
        click.echo(json.dumps({"files": entries}, indent=1))
    else:
        exchanges = sum(len(entry["exchanges"]) for entry in entries)
        counts = f"files: {len(entries)}, exchanges: {exchanges}, findings: {rules.total()}"
        others = {"unreadable": unreadable, "skipped as unrelated": len(found) - len(entries)}
        click.echo(", ".join([counts, *(f"{name}: {count}" for name, count in others.items() if count)]))
        for rule, count in rules.most_common():
            click.echo(f"{count:6}  {rule}")
    return 2 if unreadable else int(failed)


def _to_json(audited: Audited) -> Json:
    return {
        "recorded_status": audited.exchange.status,
        "predicted_status": audited.predicted_status,
        "findings": [finding.to_json() for finding in audited.findings],
    }
