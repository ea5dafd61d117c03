"""`convert`: one cassette, or a folder of them."""

import json
from collections.abc import Sequence
from pathlib import Path

import click

from ..cassette import files, store
from ..cassette.encoding import Encoder
from ..cassette.exchange import Exchange
from ..cassette.scrub import Scrubber
from ..cassette.vcrpy import to_vcrpy
from ..checks.policy import Policy
from ..checks.report import printable
from ..common.secrets import hide_keys
from .files import read_cassette, records_of
from .options import as_usage_error, scrub_option


@click.command()
@click.argument("source", metavar="IN", type=click.Path(path_type=Path))
@click.argument("target", metavar="[OUT]", type=click.Path(path_type=Path), required=False)
@click.option(
    "--to",
    "kind",
    type=click.Choice(["cassette", "vcrpy", "scenario"]),
    help="[default: vcrpy for .yaml, otherwise cassette]",
)
@click.option("--resign", is_flag=True, help="Replace signatures, which hold your organisation's id.")
@scrub_option
def convert(source: Path, target: Path | None, kind: str | None, resign: bool, scrub: Sequence[str]) -> int:
    """Convert between mockclaude's and vcrpy's cassettes, or to a scenario.

    If IN is a folder, each new file goes beside its original, or to the same place under OUT.

    \b
    Examples:
      mockclaude convert tests/cassettes
      mockclaude convert tests/cassettes/test_agent.yaml agent.json
      mockclaude convert agent.json agent.yaml --to scenario
      mockclaude convert agent.json agent.json --resign
    """
    with as_usage_error():
        if source.is_dir():
            return _convert_folder(source, target or source, kind or "cassette", scrub, resign)
        if target is None:
            raise ValueError(f"{source}: OUT is needed, to name the file to write. Only a folder is converted in place")
        _convert_file(source, target, kind, Scrubber(scrub, resign=resign))
    return 0


def _convert_file(source: Path, target: Path, kind: str | None, scrubber: Scrubber) -> None:
    is_yaml = files.suffix_of(target) in files.YAML_SUFFIXES
    kind = kind or ("vcrpy" if is_yaml else "cassette")
    if not is_yaml and files.suffix_of(target) != ".json":
        raise ValueError(f"{target}: OUT must end in .json or .yaml")
    if kind != "scenario" and is_yaml != (kind == "vcrpy"):
        raise ValueError(f"{target}: a cassette ends in .json, and one for vcrpy in .yaml")
    exchanges = read_cassette(source)
    if target.exists() and target.samefile(source) and kind != "cassette":
        raise ValueError(f"{target}: converting in place would lose what only the original holds. Choose another OUT")
    if target.exists() and _holds_another_kind(target, kind):
        raise ValueError(f"{target}: it exists and is another kind of file, so it is left alone. Choose another OUT")
    _write(target, exchanges, kind, scrubber)


def _convert_folder(source: Path, target: Path, kind: str, scrub: Sequence[str], resign: bool) -> int:
    """Overwrites nothing, since what is there may be a newer recording. Only scrubbing rewrites a file, in place."""
    if target.is_file() or (not target.exists() and files.suffix_of(target) in (".json", *files.YAML_SUFFIXES)):
        raise ValueError(f"{target}: IN is a folder, so OUT must be one")
    in_place = target.exists() and target.samefile(source)
    if in_place and kind == "scenario":
        raise ValueError("scenarios need a folder of their own. Give OUT")
    Scrubber(scrub)  # a bad pattern is one mistake, not one for each file
    written = left = failed = 0
    # Ours come first: where one stands beside vcrpy's, it is the newer.
    for path in sorted(files.files_in(source), key=lambda path: not _is_ours(path)):
        try:
            exchanges = files.load(path).exchanges
            if not exchanges:
                continue
            out = target / path.relative_to(source).with_name(_new_name(path, kind, in_place))
            if out.exists() and not (in_place and out.name == path.name and _is_ours(path) and (scrub or resign)):
                _say(f"skipped {path}: {out} exists")
                left += 1
                continue
            _write(out, exchanges, kind, Scrubber(scrub, resign=resign))
            written += 1
        except files.Unrelated:
            continue
        except (ValueError, OSError) as error:
            _say(f"mockclaude: {error}", err=True)
            failed += 1
    if not written + left + failed:
        raise ValueError(f"{source}: no cassette in it holds traffic with the Anthropic API")
    _say(f"converted: {written}, skipped: {left}, failed: {failed}")
    return 2 if failed else 0


def _new_name(path: Path, kind: str, in_place: bool) -> str:
    if kind == "cassette" and _is_ours(path):
        return path.name
    stem = Path(path.stem if path.suffix.lower() == ".gz" else path.name).stem
    if kind != "cassette":
        return f"{stem}.yaml"
    is_json = path.suffix.lower() == ".json"
    has_ours_beside = path.with_name(f"{stem}.mockclaude.json").exists()
    return f"{stem}.mockclaude.json" if is_json and (in_place or has_ours_beside) else f"{stem}.json"


def _is_ours(path: Path) -> bool:
    try:
        return store.is_ours(path)
    except OSError:  # loading it says why
        return False


def _holds_another_kind(path: Path, kind: str) -> bool:
    try:
        return bool(files.load(path).conversations) != (kind == "scenario")
    except files.BadFile as error:
        return isinstance(error, files.Unrelated)


def _write(target: Path, exchanges: list[Exchange], kind: str, scrubber: Scrubber) -> None:
    is_yaml = files.suffix_of(target) in files.YAML_SUFFIXES
    files.write_atomically(target, _render(list(map(scrubber.exchange, exchanges)), kind, is_yaml))
    _say(f"wrote {target} ({kind}, from {len(exchanges)} exchanges)")


def _render(exchanges: list[Exchange], kind: str, is_yaml: bool) -> str:
    if kind == "vcrpy":
        return to_vcrpy(exchanges)
    if kind == "cassette":
        return Encoder(exchanges).text()
    from ..cassette import yaml_text
    from ..views.scenario import to_scenario

    scenario = to_scenario(records_of(exchanges, Policy("off")))
    return yaml_text.dump(scenario) if is_yaml else json.dumps(scenario, indent=2, ensure_ascii=False) + "\n"


def _say(text: str, *, err: bool = False) -> None:
    click.echo(printable(hide_keys(text)), err=err)
