"""Scenario and cassette files on disk: finding them, telling them apart, reading and writing them."""

import gzip
import json
import os
import re
import shutil
import uuid
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..api.exceptions import InvalidValue
from ..api.limits import MAX_DEPTH, MAX_FILE_BYTES, TOO_DEEP, check_depth
from ..api.values import Json, as_dict, as_list, as_str, to_bytes
from ..checks.findings import excerpt
from ..replies.scenarios.scenario import Conversation
from .exchange import Exchange
from .format.encoding import CLOSING, FORMAT
from .location import shown
from .readers import vcrpy

YAML_SUFFIXES = (".yaml", ".yml")
UNFINISHED = '"unfinished": true'  # at the top of a cassette that a run is adding to
_CONFLICT_MARKER = re.compile(r"^(<{7}|>{7})( |\r?$)", re.MULTILINE)
_SCENARIO_KEYS = frozenset({"replies", "conversations"})
_USUAL_BYTES = 1 << 16  # `read` sets aside all that it is asked for
_SKIPPED_FOLDERS = ("node_modules", "site-packages", "__pycache__")


class BadFile(InvalidValue):
    """A file that cannot be used. The message names the file, the place and the cause."""


class Unrelated(BadFile):
    """A readable file that is neither a scenario nor a cassette."""


@dataclass(eq=False)
class Loaded:
    """What a file holds."""

    name: str  # as messages give it
    conversations: list[Conversation] = field(default_factory=list)  # of a scenario
    exchanges: list[Exchange] = field(default_factory=list)  # of a cassette
    path: Path | None = None
    version: int | None = None  # of the format, if it is a mockclaude cassette
    catalogues: dict[object, Any] = field(default_factory=dict)  # its indexes, made when it is first replayed
    unfinished: bool = False  # a run is adding to it, or was killed while it did
    replaces: list[str] = field(default_factory=list)  # in a recording that was kept aside: what it stands in for
    follows: list[str] | None = None  # and what its run replayed


def suffix_of(path: Path) -> str:
    return os.path.splitext(path.name.lower().removesuffix(".gz"))[1]


def files_in(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _SKIPPED_FOLDERS)
        paths = (Path(parent, name) for name in sorted(names) if not name.startswith("."))
        yield from (path for path in paths if suffix_of(path) in (".json", *YAML_SUFFIXES))


def load(path: Path, name: str | None = None) -> Loaded:
    """Raises BadFile. Messages call the file by its `name`, which by default is its relative path."""
    name = name or shown(path)
    try:
        text = _read_text(path)
        is_json = suffix_of(path) == ".json" or (suffix_of(path) not in YAML_SUFFIXES and text.lstrip().startswith("{"))
        loaded = _interpret(_parse_json(text) if is_json else _parse_yaml(text), name, text)
        loaded.path = path
        return loaded
    except Unrelated as error:
        raise Unrelated(f"{name}: {error}") from None
    except OSError as error:
        raise BadFile(f"{name}: {error.strerror or error}") from None
    except RecursionError:
        raise BadFile(f"{name}: {TOO_DEEP}") from None
    except ValueError as error:
        raise BadFile(f"{name}: {error}") from None


def _read_text(path: Path) -> str:
    try:
        with (gzip.open if path.name.lower().endswith(".gz") else open)(path, "rb") as file:
            data = file.read(_USUAL_BYTES)
            data += file.read(MAX_FILE_BYTES + 1 - len(data)) if len(data) == _USUAL_BYTES else b""
    except (EOFError, zlib.error):
        raise InvalidValue("the compressed file is damaged or cut short") from None
    if len(data) > MAX_FILE_BYTES:
        raise InvalidValue(f"it is over the limit of {MAX_FILE_BYTES >> 20} MB")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidValue(f"line {line}: not UTF-8. Save the file as UTF-8") from None
    if not text.strip():
        raise InvalidValue("the file is empty")
    if ("<<<<<<<" in text or ">>>>>>>" in text) and (marker := _CONFLICT_MARKER.search(text)):
        line = text.count("\n", 0, marker.start()) + 1
        raise InvalidValue(f"line {line}: a merge-conflict marker. Resolve the conflict, or record again")
    return text


def _unique_keys(pairs: list[tuple[str, Any]]) -> Json:
    result = dict(pairs)
    if len(result) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise InvalidValue(f"the key {key!r:.60} appears twice, in the object that starts with {pairs[0]!r:.80}")
    return result


def _json_hint(text: str, error: json.JSONDecodeError) -> str:
    before, rest = text[: error.pos].rstrip(), text[error.pos :].strip()
    if before and (not rest.endswith(("}", "]")) or ("Unterminated" in error.msg and "\n" not in rest)):
        return "The file ends early: it may have been cut short"
    if before.endswith(",") and rest.startswith(("}", "]")):
        return "JSON allows no comma after the last item"
    return f"It reads {excerpt(rest.partition(chr(10))[0])}"


def _parse_json(text: str) -> Any:
    try:
        document = json.loads(text, object_pairs_hook=_unique_keys)
    except json.JSONDecodeError as error:
        if UNFINISHED in text[:200] and (whole := text.rpartition(",\n  {")[0]):  # killed in the middle of a write
            return _parse_json(whole.replace(UNFINISHED, '"unfinished": 1', 1) + CLOSING)
        place = f"line {error.lineno}, column {error.colno}"
        raise InvalidValue(f"{place}: not valid JSON: {error.msg}. {_json_hint(text, error)}") from None
    if text.count("[") + text.count("{") > MAX_DEPTH:
        check_depth(document)
    return document


def _parse_yaml(text: str) -> Any:
    import yaml  # slow to import, and JSON needs none of it

    from ..replies.scenarios import yaml_review, yaml_text

    try:
        return vcrpy.load_yaml(text) if yaml_text.survey(text) & vcrpy.KEYS else yaml_review.load(text)
    except yaml.YAMLError as error:
        raise InvalidValue(yaml_text.explain(error, text)) from None
    except (LookupError, TypeError, AttributeError) as error:  # PyYAML's own, on a value that does not fit its tag
        raise InvalidValue(f"a tagged value cannot be read ({error})") from None


def _interpret(document: Any, name: str, text: str) -> Loaded:
    keys = as_dict(document).keys()
    if as_dict(document).get("format") == FORMAT:
        from .format.decoding import decode  # pydantic is imported only when a file needs it

        replaces = list(map(as_str, as_list(document.get("replaces"))))
        follows = list(map(as_str, as_list(document["follows"]))) if "follows" in document else None
        return Loaded(
            name,
            exchanges=decode(document),
            version=document["version"],
            unfinished=bool(document.get("unfinished")),
            replaces=replaces,
            follows=follows,
        )
    if "interactions" in keys or {"requests", "responses"} <= keys:
        return Loaded(name, exchanges=vcrpy.from_vcrpy(document))
    if not keys & _SCENARIO_KEYS:
        found = f"its keys are {', '.join(map(str, list(keys)[:5])):.100}" if keys else "it is not a mapping"
        raise Unrelated(f"not a scenario, which has replies or conversations, nor a cassette: {found}")

    from ..replies.scenarios.format import ScenarioError, parse_scenario

    try:
        return Loaded(name, conversations=parse_scenario(document, name))
    except ScenarioError as error:
        from ..replies.scenarios.yaml_text import line_of

        line = line_of(text, error.place)
        raise InvalidValue(f"line {line}: {error}" if line else str(error)) from None


def write_atomically(path: Path, content: str | bytes, *, mode_of: Path | None = None) -> None:
    """A reader, or a crash, finds the old file or the new one and never part of either. Links and modes stay."""
    data = to_bytes(content) if isinstance(content, str) else content
    if path.name.lower().endswith(".gz"):
        data = gzip.compress(data, mtime=0)
    path, mode_of = path.resolve(), mode_of or path
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with temporary.open("wb") as file:
            if mode_of.exists():
                shutil.copymode(mode_of, temporary)
            file.write(data)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
