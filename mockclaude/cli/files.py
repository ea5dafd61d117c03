"""The small commands on files: `show`, `keep` and `schema`."""

import json
from collections.abc import Sequence
from pathlib import Path

import click

from .. import files
from ..api.catalog.models import ModelTable
from ..api.documents import BadFile, Unrelated, write_atomically
from ..api.exceptions import InvalidValue
from ..api.secrets.hiding import hide_keys
from ..cassette.exchange import Exchange
from ..cassette.files import shown
from ..cassette.recording import aside
from ..checks.journal import Record
from ..checks.policy import Mode, Policy
from ..checks.report import printable
from ..double.audit import audit
from ..double.stored import judge
from .options import allow_option, as_usage_error, check_option

_FILE = click.Path(path_type=Path, dir_okay=False)


def read_traffic(path: Path) -> files.Loaded:
    """A cassette or a stored conversation. Raises BadFile for anything else."""
    try:
        loaded = files.load(path)
    except Unrelated as error:
        raise Unrelated(f"{error}. {files.formats()}") from None
    if loaded.conversations:
        raise BadFile(f"{path}: this is a scenario, which has no requests; a cassette is needed")
    if not (loaded.exchanges or loaded.stored):
        raise BadFile(f"{path}: it holds no traffic with the Anthropic API")
    return loaded


def requests_in(loaded: files.Loaded) -> list[Exchange]:
    """With those that a stored conversation has no reply to."""
    if loaded.stored:
        return loaded.exchanges + loaded.stored.unanswered
    return loaded.exchanges


def notes_on(loaded: files.Loaded) -> list[str]:
    """What the file cannot show, and what of it was not read."""
    if loaded.stored:
        return loaded.stored.notes
    return [f"Left out: {reason}" for reason in loaded.left_out]


def _judged_records(loaded: files.Loaded, policy: Policy) -> list[Record]:
    stored = loaded.stored
    if stored is None:
        return records_of(loaded.exchanges, policy)
    records = records_of(requests_in(loaded), Policy("off"))
    for end in stored.ends:
        index = stored.number_of(end) - 1
        findings = judge(stored, end, policy, ModelTable())
        records[index] = records[index]._replace(findings=tuple(findings))
    return records


def records_of(exchanges: list[Exchange], policy: Policy) -> list[Record]:
    return [each.record for each in audit(exchanges, policy, ModelTable())]


@click.command()
@click.argument("path", metavar="FILE", type=_FILE)
@click.argument("out", metavar="[OUT]", type=_FILE, required=False)
@click.option("--html", is_flag=True, help="Write the inspector's view, as one file. An OUT in .html implies it.")
@check_option
@allow_option
def show(path: Path, out: Path | None, html: bool, mode: Mode, allow: frozenset[str]) -> int:
    """Print a cassette or a stored conversation as a transcript, with its findings.

    \b
    Examples:
      mockclaude show cassettes/agent.json
      mockclaude show cassettes/agent.json agent.html
    """
    from ..views import page, terminal

    policy = Policy(mode, allow)
    with as_usage_error():
        if out and out.suffix.lower() not in (".html", ".htm", ".txt"):
            raise InvalidValue(f"{out}: OUT is an .html or .txt file; show reads one cassette at a time")
        if out and out.suffix.lower() != ".txt":
            html = True
        loaded = read_traffic(path)
        requests = _judged_records(loaded, policy)
        if html:
            text = page.static_page(path.name, requests, policy)
        else:
            text = terminal.transcript(requests)

        if out:
            write_atomically(out, text)
        elif html:
            click.echo(text.encode("utf-8"))  # as the page declares, whatever the terminal's encoding
        else:
            click.echo(text)

    for note in notes_on(loaded):
        click.echo(printable(hide_keys(note)), err=True)
    for request in requests:
        if any(map(policy.fails, request.findings)):
            return 1
    return 0


@click.command()
@click.argument("paths", metavar="FILE.partial...", nargs=-1, required=True, type=click.Path(path_type=Path))
def keep(paths: Sequence[Path]) -> int:
    """Put a recording that was kept aside into its cassette.

    \b
    Example:
      mockclaude keep cassettes/.mockclaude/agent.json.partial
    """
    for kept in paths:
        with as_usage_error():
            path, count = aside.keep(kept)
        click.echo(printable(f"put {count} exchanges into {shown(path)}"))
    return 0


@click.command()
def schema() -> int:
    """Print the JSON Schema of scenario files, for editors.

    \b
    Example:
      mockclaude schema > scenario.schema.json
    """
    from ..replies.scenarios.format import json_schema

    click.echo(json.dumps(json_schema(), indent=2))
    return 0
