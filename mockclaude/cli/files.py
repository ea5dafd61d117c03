"""`show`, `convert` and `schema`."""

import json
from collections.abc import Sequence
from pathlib import Path

import click

from ..api.models import ModelTable
from ..cassette import files
from ..cassette.encoding import Encoder
from ..cassette.exchange import Exchange
from ..cassette.scrub import Scrubber
from ..cassette.vcrpy import to_vcrpy
from ..checks.report import printable
from ..checks.review import Mode, Policy
from ..engine.audit import audit
from ..journal.records import Record
from .options import allow_option, as_usage_error, check_option, scrub_option

_FILE = click.Path(path_type=Path, dir_okay=False)


def _read_cassette(path: Path) -> list[Exchange]:
    loaded = files.load(path)
    if loaded.conversations:
        raise files.BadFile(f"{path}: this is a scenario, which has no requests; a cassette is needed")
    if not loaded.exchanges:
        raise files.BadFile(f"{path}: it holds no traffic with the Anthropic API")
    return loaded.exchanges


def _records(exchanges: list[Exchange], policy: Policy) -> list[Record]:
    return [each.record for each in audit(exchanges, policy, ModelTable())]


@click.command()
@click.argument("path", metavar="FILE", type=_FILE)
@click.argument("out", metavar="[OUT]", type=_FILE, required=False)
@click.option("--html", is_flag=True, help="Write the inspector's view, as one file.")
@check_option
@allow_option
def show(path: Path, out: Path | None, html: bool, mode: Mode, allow: frozenset[str]) -> int:
    """Print a cassette as a transcript, with its findings.

    \b
    Examples:
      mockclaude show cassettes/agent.json
      mockclaude show cassettes/agent.json --html agent.html
    """
    from ..views import page, terminal

    policy = Policy(mode, allow)
    with as_usage_error():
        if out and out.suffix.lower() not in (".html", ".htm", ".txt"):
            raise ValueError(f"{out}: OUT is an .html or .txt file; show reads one cassette at a time")
        requests = _records(_read_cassette(path), policy)
        text = page.static_page(path.name, requests) if html else terminal.transcript(requests)
        if out:
            files.write_atomically(out, text)
        else:
            click.echo(text.encode("utf-8") if html else text)
    return int(any(policy.fails(finding) for request in requests for finding in request.findings))


@click.command()
@click.argument("source", metavar="IN", type=_FILE)
@click.argument("target", metavar="OUT", type=_FILE)
@click.option(
    "--to",
    "kind",
    type=click.Choice(["cassette", "vcrpy", "scenario"]),
    help="[default: cassette for .json, vcrpy for .yaml]",
)
@click.option("--resign", is_flag=True, help="Replace signatures, which hold your organisation's id.")
@scrub_option
def convert(source: Path, target: Path, kind: str | None, resign: bool, scrub: Sequence[str]) -> int:
    """Convert between mockclaude's and vcrpy's cassettes, or to a scenario.

    \b
    Examples:
      mockclaude convert tests/cassettes/test_agent.yaml agent.json
      mockclaude convert agent.json agent.yaml --to scenario
      mockclaude convert agent.json agent.json --resign
    """
    with as_usage_error():
        is_yaml = files.suffix_of(target) in files.YAML_SUFFIXES
        kind = kind or ("vcrpy" if is_yaml else "cassette")
        if not is_yaml and files.suffix_of(target) != ".json":
            raise ValueError(f"{target}: OUT must end in .json or .yaml")
        if kind != "scenario" and is_yaml != (kind == "vcrpy"):
            raise ValueError(f"{target}: a cassette ends in .json, and one for vcrpy in .yaml")
        exchanges = list(map(Scrubber(scrub, resign=resign).exchange, _read_cassette(source)))
        if target.exists() and target.samefile(source) and kind != "cassette":
            raise ValueError(
                f"{target}: converting in place would lose what only the original holds. Choose another OUT"
            )
        if target.exists() and _holds_another_kind(target, kind):
            raise ValueError(
                f"{target}: it exists and is another kind of file, so it is left alone. Choose another OUT"
            )
        files.write_atomically(target, _render(exchanges, kind, is_yaml))
    click.echo(printable(f"wrote {target} ({kind}, from {len(exchanges)} exchanges)"))
    return 0


def _holds_another_kind(path: Path, kind: str) -> bool:
    try:
        return bool(files.load(path).conversations) != (kind == "scenario")
    except files.BadFile as error:
        return isinstance(error, files.Unrelated)


def _render(exchanges: list[Exchange], kind: str, is_yaml: bool) -> str:
    if kind == "vcrpy":
        return to_vcrpy(exchanges)
    if kind == "cassette":
        return Encoder(exchanges).text()
    from ..cassette import yaml_text
    from ..views.scenario import to_scenario

    scenario = to_scenario(_records(exchanges, Policy("off")))
    return yaml_text.dump(scenario) if is_yaml else json.dumps(scenario, indent=2, ensure_ascii=False) + "\n"


@click.command()
def schema() -> int:
    """Print the JSON Schema of scenario files, for editors.

    \b
    Example:
      mockclaude schema > scenario.schema.json
    """
    from ..replies.scenario_format import json_schema

    click.echo(json.dumps(json_schema(), indent=2))
    return 0
