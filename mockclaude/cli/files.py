"""The small commands on files: `show`, `keep` and `schema`."""

import json
from collections.abc import Sequence
from pathlib import Path

import click

from .. import files
from ..api.catalog.models import ModelTable
from ..api.documents import BadFile, write_atomically
from ..api.exceptions import InvalidValue
from ..cassette.exchange import Exchange
from ..cassette.files import shown
from ..cassette.recording import aside
from ..checks.journal import Record
from ..checks.policy import Mode, Policy
from ..checks.report import printable
from ..double.audit import audit
from .options import allow_option, as_usage_error, check_option

_FILE = click.Path(path_type=Path, dir_okay=False)


def read_cassette(path: Path) -> list[Exchange]:
    loaded = files.load(path)
    if loaded.conversations:
        raise BadFile(f"{path}: this is a scenario, which has no requests; a cassette is needed")
    if not loaded.exchanges:
        raise BadFile(f"{path}: it holds no traffic with the Anthropic API")
    return loaded.exchanges


def records_of(exchanges: list[Exchange], policy: Policy) -> list[Record]:
    return [each.record for each in audit(exchanges, policy, ModelTable())]


@click.command()
@click.argument("path", metavar="FILE", type=_FILE)
@click.argument("out", metavar="[OUT]", type=_FILE, required=False)
@click.option("--html", is_flag=True, help="Write the inspector's view, as one file. An OUT in .html implies it.")
@check_option
@allow_option
def show(path: Path, out: Path | None, html: bool, mode: Mode, allow: frozenset[str]) -> int:
    """Print a cassette as a transcript, with its findings.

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
        requests = records_of(read_cassette(path), policy)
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
