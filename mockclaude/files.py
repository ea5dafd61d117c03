"""The files that users name: finding them, telling scenarios from cassettes, and opening a cassette for a double.

A file is known by the keys at its top, whatever it is called:

    format: mockclaude-cassette     our own cassette       `cassette/files.py`
    those that a reader knows       another recorder's     `cassette/readers/`, then `double/exchanges.py`
    replies, or conversations       a scenario             `replies/scenarios/`
    messages, or none: a list       a stored conversation  `cassette/histories/`
"""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from .api import documents
from .api.documents import BadFile, Unrelated
from .api.exceptions import InvalidValue
from .api.http import API_URL
from .api.secrets.hiding import Secrets
from .api.values import as_dict
from .cassette import files as cassette_files
from .cassette import histories, readers
from .cassette.files import Cassette, shown
from .cassette.files import Loaded as Loaded
from .cassette.recording.recorder import Recorder, RecordMode
from .double.exchanges import claude_traffic

_SCENARIO_KEYS = frozenset({"replies", "conversations"})
_SKIPPED_FOLDERS = ("node_modules", "site-packages", "__pycache__")
_SUFFIX = re.compile(r"(?i)\.(ya?ml|jsonl?|har)(\.gz)?$")


# Finding


def files_in(folder: Path) -> Iterator[Path]:
    """The files that we may be able to read, at any depth, in order, without what is hidden or installed."""
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in _visible(folders) if name not in _SKIPPED_FOLDERS]
        for name in _visible(names):
            path = Path(parent, name)
            if documents.suffix_of(path) in documents.READ_SUFFIXES:
                yield path


def _visible(names: list[str]) -> list[str]:
    return sorted(name for name in names if not name.startswith("."))


def expand(paths: Sequence[Path]) -> Iterator[tuple[Path, bool]]:
    """Each file, and whether the user named it. One that is merely in a folder may be unrelated."""
    for path in paths:
        if path.is_dir():
            for inner in files_in(path):
                yield inner, False
        else:
            yield path, True


# Reading


def load(path: Path, name: str | None = None) -> Loaded:
    """Raises BadFile. Messages call the file by its `name`, which by default is its relative path."""
    name = name or shown(path)
    with documents.reading(name):
        text = documents.read_text(path)
        if documents.is_json_lines(path, text):
            loaded = _interpret_lines(documents.parse_json_lines(text), name, text)
        elif documents.is_json(path, text):
            loaded = _interpret(cassette_files.parse_json(text), name, text)
        else:
            loaded = _interpret(_parse_yaml(text), name, text)
    loaded.path = path
    return loaded


def formats() -> str:
    """What we read, in words."""
    return f"mockclaude reads its own scenarios and cassettes; the recordings of {readers.NAMES}; and {histories.NAMES}"


def _interpret_lines(parsed: documents.JsonLines, name: str, text: str) -> Loaded:
    stored = histories.read(parsed.values, parsed.lines)
    if stored is None and len(parsed.values) == 1 and not parsed.cut_line:
        return _interpret(parsed.values[0], name, text)
    if stored is None:
        raise Unrelated("its lines are neither messages nor the events of a transcript")
    if parsed.cut_line:
        stored.notes.append(f"Line {parsed.cut_line}, the last, is cut short and was left out.")
    return Loaded(name, exchanges=stored.exchanges, stored=stored)


def _parse_yaml(text: str) -> Any:
    """A recorder's YAML is read by the standard's rules, and a scenario's as people mean it."""
    import yaml  # slow to import, and JSON needs none of it

    from .replies.scenarios import yaml_review, yaml_text

    try:
        keys = yaml_text.survey(text)
        if readers.may_be_a_recorders(keys):
            return readers.load_yaml(text)
        return yaml_review.load(text)
    except yaml.YAMLError as error:
        raise InvalidValue(yaml_text.explain(error, text)) from None
    except (LookupError, TypeError, AttributeError) as error:  # PyYAML's own, on a value that does not fit its tag
        raise InvalidValue(f"a tagged value cannot be read ({error})") from None


def _interpret(document: Any, name: str, text: str) -> Loaded:
    if cassette_files.is_our_format(document):
        return cassette_files.from_document(document, name)

    keys = as_dict(document).keys()
    reader = readers.reader_for(as_dict(document))
    if reader:
        traffic = claude_traffic(reader.interactions(document))
        return Loaded(name, exchanges=traffic.exchanges, left_out=traffic.left_out)
    if keys & _SCENARIO_KEYS:
        return _scenario(document, name, text)
    stored = histories.read(document)
    if stored:
        return Loaded(name, exchanges=stored.exchanges, stored=stored)

    found = "it is not a mapping"
    if keys:
        first_keys = ", ".join(str(key) for key in list(keys)[:5])
        found = f"its keys are {first_keys:.100}"
    raise Unrelated(f"not a scenario, which has replies or conversations, nor a cassette: {found}")


def _scenario(document: Any, name: str, text: str) -> Loaded:
    from .replies.scenarios.format import ScenarioError, parse_scenario

    try:
        return Loaded(name, conversations=parse_scenario(document, name))
    except ScenarioError as error:
        from .replies.scenarios.yaml_text import line_of

        line = line_of(text, error.place)
        if line:
            raise InvalidValue(f"line {line}: {error}") from None
        raise InvalidValue(str(error)) from None


# Opening a cassette for a double


def open_cassette(
    cassette: Cassette,
    mode: RecordMode,
    upstream: str | None,
    secrets: Secrets,
    masks: Sequence[re.Pattern[str]],
    *,
    keep_errors: bool = False,
) -> tuple[list[Loaded], Recorder | None]:
    """What there is to replay, and the recorder for the rest, if the mode has one."""
    given = cassette.path.absolute()  # the test may change directory
    if cassette.start is None and not cassette.path.is_absolute():
        cassette = replace(cassette, start=Path.cwd())
    target = _recorded_into(given, cassette.start)
    old = _load_old(target if target.exists() else given, cassette, mode)

    if old.stored and mode != "all":  # it is a record of what happened, which no run can add to
        return [old], None
    if old.stored:
        old = Loaded(old.name)

    replayed = []
    if old.path and mode != "all":
        replayed.append(old)
    if mode == "none":
        return replayed, None
    if mode == "once" and _has_recorded(cassette.test, old):
        return replayed, None

    cassette = replace(cassette, path=target)
    recorder = Recorder(cassette, mode, old, upstream_url(upstream), secrets, masks, keep_errors=keep_errors)
    return replayed, recorder


def upstream_url(upstream: str | None) -> str:
    upstream = upstream or os.environ.get("ANTHROPIC_BASE_URL") or API_URL
    upstream = upstream.rstrip("/").removesuffix("/v1")  # every request's own path starts with it
    url = urlsplit(upstream)
    if url.scheme not in ("http", "https") or not url.hostname:
        raise InvalidValue("the upstream must be a URL that starts with http:// or https://")
    return upstream


def _recorded_into(path: Path, start: Path | None) -> Path:
    """vcrpy's file may hold other hosts' traffic, so it is left alone, and ours goes beside it."""
    stem = _SUFFIX.sub("", path.name)
    if documents.suffix_of(path) in (*documents.YAML_SUFFIXES, ".har") or path.suffix == ".gz":
        if path.exists():
            return path.with_name(f"{stem}.json")
        return path

    try:
        loaded = cassette_files.load_cached(path, shown(path, start), load)
    except BadFile:
        if documents.suffix_of(path) not in documents.SUFFIXES and path.exists() and stem != path.name:
            return path.with_name(f"{stem}.mockclaude.json")  # another tool's, even if it is damaged
        return path
    if loaded.version is None and (loaded.exchanges or loaded.stored):
        return path.with_name(f"{stem}.mockclaude.json")
    return path


def _load_old(path: Path, cassette: Cassette, mode: RecordMode) -> Loaded:
    name = shown(path, cassette.start)
    if not path.exists():
        if mode == "none":
            raise BadFile(f'{name}: no such cassette. Record it with --mockclaude-record=once, or record="once"')
        return Loaded(name)
    try:
        old = cassette_files.load_cached(path, name, load)
    except BadFile as error:
        if mode == "all":  # a damaged cassette can be recorded over
            return Loaded(name)
        if isinstance(error, Unrelated):
            raise Unrelated(f"{error}. {formats()}") from None
        raise
    if old.conversations and mode != "all":
        raise BadFile(f"{name}: this is a scenario, not a cassette")
    return old


def _has_recorded(test: str | None, old: Loaded) -> bool:
    if test is None:
        return old.path is not None
    return any(each.may_belong_to(test) and not each.spare for each in old.exchanges)
