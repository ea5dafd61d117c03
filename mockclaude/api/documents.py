"""Documents on disk: reading one within limits, saying what is wrong with it, and writing one safely.

Nothing here knows what a document means. Scenarios and cassettes are told apart in `mockclaude/files.py`.
"""

import codecs
import gzip
import json
import os
import re
import shutil
import uuid
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from .exceptions import InvalidValue
from .secrets.hiding import hide_keys
from .values import Json, to_bytes

YAML_SUFFIXES = (".yaml", ".yml")
SUFFIXES = (".json", *YAML_SUFFIXES)  # of what we write
READ_SUFFIXES = (*SUFFIXES, ".har", ".jsonl")

MAX_FILE_BYTES = 128 << 20  # after unpacking, and after expanding YAML aliases
MAX_YAML_NODES = 2_000_000
MAX_DEPTH = 220  # a request's 200 levels, and the cassette around it
TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"
_TOO_LARGE = f"its references and stand-ins expand past the limit of {MAX_FILE_BYTES >> 20} MB"
_MOST_GROWTH = 5_000

_CONTAINERS = (dict, list)
_CONFLICT_MARKER = re.compile(r"^(<{7}|>{7})( |\r?$)", re.MULTILINE)
_INDENTED = re.compile(r"\s*[\[{]\r?\n")
_TWO_OBJECTS = re.compile(r"\s*\{[^\n]*\}[ \t\r]*\n\s*\{")
_USUAL_BYTES = 1 << 16
_QUOTED_CHARACTERS = 70


class BadFile(InvalidValue):
    """A file that cannot be used. The message names the file, the place and the cause."""


class Unrelated(BadFile):
    """A readable file that is not of the kind that was looked for."""


class NotJson(InvalidValue):
    """A text that breaks JSON's syntax."""


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turns whatever goes wrong with a file into a BadFile that starts with its name."""
    try:
        yield
    except Unrelated as error:
        raise Unrelated(f"{name}: {error}") from None
    except OSError as error:
        raise BadFile(f"{name}: {error.strerror or error}") from None
    except RecursionError:
        raise BadFile(f"{name}: {TOO_DEEP}") from None
    except ValueError as error:
        raise BadFile(f"{name}: {error}") from None


def suffix_of(path: Path) -> str:
    """In lower case, and without a final `.gz`."""
    name = path.name.lower().removesuffix(".gz")
    return os.path.splitext(name)[1]


def _is_gzipped(path: Path) -> bool:
    return path.name.lower().endswith(".gz")


# Reading


def read_text(path: Path) -> str:
    data = _read_bytes(path)
    try:
        # A log may be cut inside a character.
        text = codecs.getincrementaldecoder("utf-8-sig")().decode(data, final=suffix_of(path) != ".jsonl")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidValue(f"line {line}: not UTF-8. Save the file as UTF-8") from None
    if not text.strip():
        raise InvalidValue("the file is empty")
    _refuse_conflict_markers(text)
    return text


def _read_bytes(path: Path) -> bytes:
    open_file = gzip.open if _is_gzipped(path) else open
    try:
        with open_file(path, "rb") as file:
            # In two steps, since `read` sets aside all the memory that it is asked for.
            data = file.read(_USUAL_BYTES)
            if len(data) == _USUAL_BYTES:
                data += file.read(MAX_FILE_BYTES + 1 - len(data))
    except (EOFError, zlib.error):
        raise InvalidValue("the compressed file is damaged or cut short") from None
    if len(data) > MAX_FILE_BYTES:
        raise InvalidValue(f"it is over the limit of {MAX_FILE_BYTES >> 20} MB")
    return data


def _refuse_conflict_markers(text: str) -> None:
    if "<<<<<<<" not in text and ">>>>>>>" not in text:  # far quicker than the pattern
        return
    marker = _CONFLICT_MARKER.search(text)
    if marker:
        line = text.count("\n", 0, marker.start()) + 1
        raise InvalidValue(f"line {line}: a merge-conflict marker. Resolve the conflict, or record again")


def is_json(path: Path, text: str) -> bool:
    """By its suffix, or by its first character if the suffix says nothing. Anything else is read as YAML."""
    suffix = suffix_of(path)
    if suffix in SUFFIXES:
        return suffix == ".json"
    return text.lstrip().startswith(("{", "["))


class JsonLines(NamedTuple):
    """A text with a JSON value on each line."""

    values: list[Any]
    lines: list[int]  # of each value
    cut_line: int | None  # the last, if its writer had not finished it


def is_json_lines(path: Path, text: str) -> bool:
    """By its suffix, or by a whole object on its first line and another after it."""
    if _INDENTED.match(text):  # as `jq` saves it, whatever the file is called
        return False
    return suffix_of(path) == ".jsonl" or bool(_TWO_OBJECTS.match(text))


def parse_json_lines(text: str) -> JsonLines:
    values: list[Any] = []
    numbers: list[int] = []
    lines = text.rstrip().split("\n")  # `splitlines` would also split at characters that a string may hold
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            values.append(parse_json(line))
        except NotJson as error:
            is_finished = line.rstrip().endswith("}") and text.endswith("\n")
            if values and number == len(lines) and line.lstrip().startswith("{") and not is_finished:
                return JsonLines(values, numbers, number)
            raise NotJson(str(error).replace("line 1", f"line {number}", 1).replace("The file", "The line")) from None
        except RecursionError:
            raise InvalidValue(f"line {number}: {TOO_DEEP}") from None
        except ValueError as error:
            raise InvalidValue(f"line {number}: {error}") from None
        numbers.append(number)
    return JsonLines(values, numbers, None)


def parse_json(text: str) -> Any:
    try:
        document = json.loads(text, object_pairs_hook=_with_unique_keys)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise NotJson(f"{place}: not valid JSON: {error.msg}. {_hint(text, error)}") from None
    if text.count("[") + text.count("{") > MAX_DEPTH:
        check_depth(document)
    return document


def _with_unique_keys(pairs: list[tuple[str, Any]]) -> Json:
    result = dict(pairs)
    if len(result) < len(pairs):
        counts = Counter(key for key, _ in pairs)
        [(key, _)] = counts.most_common(1)
        raise InvalidValue(f"the key {key!r:.60} appears twice, in the object that starts with {pairs[0]!r:.80}")
    return result


def _hint(text: str, error: json.JSONDecodeError) -> str:
    before = text[: error.pos].rstrip()
    rest = text[error.pos :].strip()

    ends_in_a_string = "Unterminated" in error.msg and "\n" not in rest
    is_closed = rest.endswith(("}", "]")) and not ends_in_a_string
    if before and not is_closed:
        return "The file ends early: it may have been cut short"
    if before.endswith(",") and rest.startswith(("}", "]")):
        return "JSON allows no comma after the last item"

    line = hide_keys(rest.partition("\n")[0])
    hint = f"It reads {line[:_QUOTED_CHARACTERS]!r}"
    if len(line) > _QUOTED_CHARACTERS:
        hint += "..."
    return hint


# Writing


def write_atomically(path: Path, content: str | bytes, *, mode_of: Path | None = None) -> None:
    """A reader, or a crash, finds the old file or the new one and never part of either. Links and modes stay."""
    if isinstance(content, str):
        content = to_bytes(content)
    if _is_gzipped(path):
        content = gzip.compress(content, mtime=0)
    if mode_of is None:
        mode_of = path

    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with temporary.open("wb") as file:
            if mode_of.exists():
                shutil.copymode(mode_of, temporary)
            file.write(content)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


# Limits


def check_depth(value: Any) -> None:
    """Goes a level at a time, since recursion is what a deep value would exhaust."""
    if not isinstance(value, _CONTAINERS):
        return
    level: list[Any] = [value]
    for _ in range(MAX_DEPTH + 1):
        below = []
        for members in level:
            if isinstance(members, dict):
                members = members.values()
            for member in members:
                if isinstance(member, _CONTAINERS):
                    below.append(member)
        if not below:
            return
        level = below
    raise InvalidValue(TOO_DEEP)


class Budget:
    """What a cassette may grow to when its references are followed. Passing a limit raises InvalidValue.

    A shared value takes memory once, so a large cassette may stand for far more than `MAX_FILE_BYTES`. A small one may
    not, and nor may any one exchange, or the text that reading has to build.
    """

    def __init__(self, file_bytes: int) -> None:
        self._file_bytes = file_bytes
        self._built = 0
        self._in_all = 0
        self._deltas = 0
        self._measured: dict[int, tuple[int, int, Any]] = {}  # by identity: size, depth, and the value to keep it alive

    def spend(self, size: int) -> None:
        """Call it before building something of that size."""
        self._built += size
        if self._built > MAX_FILE_BYTES:
            raise InvalidValue(_TOO_LARGE)

    def count_deltas(self, count: int) -> None:
        """Each becomes an event, and each takes a character or more of any file that we wrote."""
        self._deltas += count
        if self._deltas > self._file_bytes:
            raise InvalidValue("its references expand to more deltas than the file has characters")

    def count_entry(self, size: int) -> None:
        self.check_exchange(size)
        self._in_all += size
        if self._in_all > max(MAX_FILE_BYTES, _MOST_GROWTH * self._file_bytes):
            raise InvalidValue(f"{_TOO_LARGE}, and {_MOST_GROWTH:,} times the size of the file")

    def check_exchange(self, size: int) -> None:
        if size > MAX_FILE_BYTES:
            raise InvalidValue(_TOO_LARGE)

    def size_of(self, value: Any) -> int:
        """Roughly the length of its JSON. A shared value counts each time, but is walked once."""
        size, depth = self._measure(value)
        if depth > MAX_DEPTH:
            raise InvalidValue(TOO_DEEP)
        return size

    def _measure(self, value: Any) -> tuple[int, int]:
        if isinstance(value, str):
            return len(value) + 2, 0
        if isinstance(value, int):
            return value.bit_length() // 4 + 1, 0
        if not isinstance(value, _CONTAINERS):
            return 3, 0
        if id(value) in self._measured:
            size, depth, _ = self._measured[id(value)]
            return size, depth

        size = 2
        deepest = 0
        members: Iterable[Any] = value
        if isinstance(value, dict):
            size += sum(map(len, value))
            members = value.values()
        for member in members:
            member_size, depth = self._measure(member)
            size += member_size + 1
            if depth > deepest:
                deepest = depth
        self._measured[id(value)] = (size, deepest + 1, value)
        return size, deepest + 1
