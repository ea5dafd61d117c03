"""`convert`: one cassette, or a folder of them."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import click

from .. import files
from ..api.documents import SUFFIXES, YAML_SUFFIXES, BadFile, Unrelated, suffix_of, write_atomically
from ..api.exceptions import InvalidValue
from ..api.secrets.hiding import Secrets, hide_keys
from ..api.values import to_bytes
from ..cassette.exchange import UNANSWERED, Exchange, whole
from ..cassette.files import shown
from ..cassette.format.encoding import Encoder
from ..cassette.readers.vcrpy import to_vcrpy
from ..cassette.recording import aside, store
from ..cassette.scrub import compile_patterns, scrubbed
from ..checks.policy import Policy
from ..checks.report import printable
from .files import notes_on, read_traffic, records_of, requests_in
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
@click.option("--resign", is_flag=True, help="Replace every signature, and clean a folder's cassettes in place.")
@click.option("--force", is_flag=True, help="Overwrite an OUT that holds something else.")
@scrub_option
def convert(
    source: Path, target: Path | None, kind: str | None, resign: bool, force: bool, scrub: Sequence[str]
) -> int:
    """Convert a recording or a stored conversation to a cassette or a scenario.

    Secrets are taken out, as in a recording. If IN is a folder, each new file goes beside its original,
    or to the same place under OUT.

    \b
    Examples:
      mockclaude convert tests/cassettes
      mockclaude convert tests/cassettes/test_agent.yaml agent.json
      mockclaude convert agent.json agent.yaml --to scenario
      mockclaude convert agent.json agent.json --scrub '\\w+@example\\.com'
    """
    with as_usage_error():
        cleaning = _Cleaning(compile_patterns(scrub), resign)
        if source.is_dir():
            return _convert_folder(source, target or source, kind or "cassette", cleaning)
        if target is None:
            raise InvalidValue(
                f"{shown(source)}: OUT is needed, to name the file to write. Only a folder is converted in place"
            )
        _convert_file(source, target, kind, cleaning, force=force)
    return 0


class _Cleaning(NamedTuple):
    """What the user asked for, beyond the scrubbing that every file gets."""

    patterns: list[re.Pattern[str]]
    resign: bool

    @property
    def is_asked_for(self) -> bool:
        return bool(self.patterns or self.resign)

    def of(self, exchanges: list[Exchange]) -> list[Exchange]:
        return scrubbed(exchanges, Secrets(self.patterns), resign=self.resign)


def _convert_file(source: Path, target: Path, kind: str | None, cleaning: _Cleaning, *, force: bool) -> None:
    is_yaml = suffix_of(target) in YAML_SUFFIXES
    if kind is None:
        kind = "vcrpy" if is_yaml else "cassette"
    if suffix_of(target) not in SUFFIXES:
        raise InvalidValue(f"{shown(target)}: OUT must end in .json or .yaml")
    if kind != "scenario" and is_yaml != (kind == "vcrpy"):
        raise InvalidValue(f"{shown(target)}: a cassette ends in .json, and one for vcrpy in .yaml")

    loaded = read_traffic(source)
    exchanges = loaded.exchanges
    if not exchanges:
        raise InvalidValue(f"{shown(source)}: it holds no reply of the model, so there is nothing to replay")
    if _is_same(target, source):
        if kind != "cassette" or not _is_ours(source):
            raise InvalidValue(
                f"{shown(target)}: converting in place would lose what only the original holds. Choose another OUT"
            )
        for path in (source, *aside.of_cassette(source)):
            _clean_in_place(path, cleaning)
        return

    text = _render(cleaning.of(requests_in(loaded)), kind, is_yaml)
    if not (force or store.is_empty(target) or _holds(target, text, exchanges)):
        raise InvalidValue(
            f"{shown(target)}: it holds something else, so it is left alone. Choose another OUT, or pass --force"
        )
    _write(target, text, kind, len(exchanges))
    for note in notes_on(loaded):
        _say(note, err=True)


def _holds(path: Path, text: str, exchanges: list[Exchange]) -> bool:
    """Whether it is this same recording, so that nothing is lost by writing it again."""
    if path.read_bytes() == to_bytes(text):
        return True
    try:
        loaded = files.load(path)
    except BadFile:
        return False
    return loaded.version is not None and loaded.exchanges in (exchanges, scrubbed(exchanges, Secrets()))


def _convert_folder(source: Path, target: Path, kind: str, cleaning: _Cleaning) -> int:
    """Overwrites nothing, since what is there may be a newer recording. Only cleaning rewrites a file, in place."""
    if target.is_file() or (not target.exists() and suffix_of(target) in SUFFIXES):
        raise InvalidValue(f"{shown(target)}: IN is a folder, so OUT must be one")
    in_place = _is_same(target, source)
    if in_place and kind == "scenario":
        raise InvalidValue("scenarios need a folder of their own. Give OUT")
    cleans_in_place = in_place and cleaning.is_asked_for

    # Ours come first: where one stands beside vcrpy's, it is the newer.
    paths = sorted(files.files_in(source), key=lambda path: not _is_ours(path))
    if cleans_in_place:
        paths += aside.in_folder(source)

    outcomes = Counter[str]()
    written: set[Path] = set()
    unrelated = 0
    for path in paths:
        place = target / path.relative_to(source)
        try:
            outcome = _convert_one(path, place, kind, cleaning, written)
        except Unrelated as error:
            _say(f"not read: {error}")
            unrelated += 1
            continue
        except (ValueError, OSError) as error:
            _say(f"mockclaude: {error}", err=True)
            outcome = "failed"
        outcomes[outcome] += 1

    if cleans_in_place:
        for path in aside.in_folder(source, aside.DAMAGED):
            _say(f"mockclaude: {shown(path)}: it is a damaged copy, so it cannot be scrubbed. Delete it", err=True)
            outcomes["failed"] += 1

    if unrelated:
        _say(f"not read: {unrelated}. {files.formats()}")
    if not outcomes:
        raise InvalidValue(f"{shown(source)}: no cassette in it holds traffic with the Anthropic API")
    _say(", ".join(f"{outcome}: {outcomes[outcome]}" for outcome in ("converted", "skipped", "failed")))
    return 2 if outcomes["failed"] else 0


def _convert_one(path: Path, place: Path, kind: str, cleaning: _Cleaning, written: set[Path]) -> str:
    """`place` is the file's own path under OUT. Returns the outcome, and adds to `written`."""
    loaded = files.load(path)
    if not loaded.exchanges:
        raise Unrelated(f"{shown(path)}: it holds no traffic with the Anthropic API")
    in_place = _is_same(place, path)
    out = place.with_name(_new_name(path, kind, in_place))
    cleans_in_place = in_place and cleaning.is_asked_for
    is_ours = loaded.version is not None

    if cleans_in_place and is_ours:
        _clean_in_place(path, cleaning)
        written.add(place)
        if kind == "cassette" or path.name.endswith(aside.PARTIAL):
            return "converted"

    clean = cleaning.of(requests_in(loaded))
    if cleans_in_place and not is_ours and clean != requests_in(loaded):
        _say(f"{shown(path)} is not ours, so it is not changed, and still holds what was to be hidden. Delete it")
    if not out.exists():
        text = _render(clean, kind, is_yaml=suffix_of(out) in YAML_SUFFIXES)
        _write(out, text, kind, len(loaded.exchanges))
        for note in notes_on(loaded):
            _say(f"{shown(path)}: {note}", err=True)
        written.add(out)
        return "converted"
    if cleaning.is_asked_for and out not in written and not _is_clean(out, cleaning):
        raise InvalidValue(f"{shown(out)}: it exists, so it was not scrubbed. Delete it, or convert it in place")
    _say(f"skipped {shown(path)}: {shown(out)} exists")
    return "skipped"


def _is_clean(path: Path, cleaning: _Cleaning) -> bool:
    exchanges = files.load(path).exchanges
    return bool(exchanges) and cleaning.of(exchanges) == exchanges


def _clean_in_place(path: Path, cleaning: _Cleaning) -> None:
    with store.locked(path):
        loaded = files.load(path)
        encoder = Encoder(cleaning.of(loaded.exchanges))
        if loaded.follows is None:
            text = encoder.text()
        else:  # it was kept aside
            text = encoder.text(replaces=loaded.replaces, follows=loaded.follows)
        _write(path, text, "cassette", len(loaded.exchanges))


def _new_name(path: Path, kind: str, in_place: bool) -> str:
    if kind == "cassette" and _is_ours(path):
        return path.name
    stem = path.stem
    if path.suffix.lower() == ".gz":
        stem = Path(stem).stem
    if kind != "cassette":
        return f"{stem}.yaml"
    is_json = path.suffix.lower() == ".json"
    has_ours_beside = path.with_name(f"{stem}.mockclaude.json").exists()
    if is_json and (in_place or has_ours_beside):
        return f"{stem}.mockclaude.json"
    return f"{stem}.json"


def _is_same(path: Path, existing: Path) -> bool:
    return path.exists() and path.samefile(existing)


def _is_ours(path: Path) -> bool:
    try:
        return store.is_ours(path)
    except OSError:  # loading it says why
        return False


def _write(target: Path, text: str, kind: str, count: int) -> None:
    write_atomically(target, text)
    _say(f"wrote {shown(target)} ({kind}, from {count} exchanges)")


def _render(exchanges: list[Exchange], kind: str, is_yaml: bool) -> str:
    if kind == "scenario":
        from ..views.scenario import scenario_text

        return scenario_text(records_of(exchanges, Policy("off")), is_yaml=is_yaml, with_results=True)
    answered = whole(each for each in exchanges if each.status != UNANSWERED)
    if kind == "vcrpy":
        return to_vcrpy(answered)
    return Encoder(answered).text()


def _say(text: str, *, err: bool = False) -> None:
    click.echo(printable(hide_keys(text)), err=err)
