"""A test's files: where its cassette and its scenario are, what the cassette calls it, and who else uses that."""

import os
import re
from collections import defaultdict
from functools import cache, partial
from pathlib import Path
from shlex import quote
from typing import Any

import pytest

from .default_cassette import default_cassette, is_named_after
from .options import arguments_of
from .suite import source_of, suite_of

OPENED = pytest.StashKey[Path]()  # the cassette that a test's double was given
IS_OWN = pytest.StashKey[bool]()  # and whether that is named after the test
_USERS = pytest.StashKey[dict[Path, list[str]]]()
_CALLERS = pytest.StashKey[dict[Path, set[str]]]()
_OPENS_BY_HAND = re.compile(r"MockClaude\(|use_cassette|\bserve\b")


def with_files(arguments: dict[str, Any], request: pytest.FixtureRequest) -> dict[str, Any]:
    """The arguments of a double, with their paths found."""
    item = request.node
    cassette = arguments["cassette"]
    if isinstance(arguments.get("scenario"), str | os.PathLike):
        arguments["scenario"] = _locate(item, Path(arguments["scenario"]))
    if cassette is True:
        path = default_cassette(item, request)
        arguments["cassette"] = _describe(item, path, own=is_named_after(item, path))
    elif isinstance(cassette, str | os.PathLike):
        arguments["cassette"] = _describe(item, _locate(item, Path(cassette)), own=False)
    return arguments


def marked_path(item: pytest.Item) -> Path | bool:
    """The path that its marker gives, or else whether it has a cassette of its own."""
    for marker in item.iter_markers("mockclaude"):
        if "cassette" not in marker.kwargs:
            continue
        cassette = marker.kwargs["cassette"]
        if isinstance(cassette, str | os.PathLike):
            return _locate(item, Path(cassette)).resolve()
        return bool(cassette)
    return False


def name_in_file(item: pytest.Item) -> str:
    """Such as `TestChat::test_hello[en]`. Where its parameters hold a secret, their positions stand for them."""
    from mockclaude.api.secrets.hiding import hide_keys

    name, bracket, parameters = item.name.partition("[")
    if bracket and (hide_keys(parameters) != parameters or _matches_scrub(item, parameters)):
        callspec = getattr(item, "callspec", None)
        indices = getattr(callspec, "indices", {})
        parameters = "-".join(f"#{index}" for index in indices.values()) + "]"
    classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
    return "::".join([*classes, name + bracket + parameters])


def _matches_scrub(item: pytest.Item, text: str) -> bool:
    try:
        return any(re.search(pattern, text) for pattern in arguments_of(item).get("scrub", ()))
    except (re.error, TypeError, pytest.fail.Exception):  # the test itself fails, and says why
        return False


def _name_in_cassette(item: pytest.Item, cassette: Path) -> str:
    """The same wherever pytest is started from, and however the path is spelt."""
    module = Path(os.path.relpath(item.path.resolve(), cassette.parent)).as_posix()
    return f"{module}::{name_in_file(item)}"


def _users(config: pytest.Config) -> dict[Path, list[str]]:
    """The names of the tests whose markers give each path."""
    if _USERS not in config.stash:
        users: dict[Path, list[str]] = defaultdict(list)
        config.stash[_USERS] = users
        for item in suite_of(config).tests.values():
            if isinstance(path := marked_path(item), Path):
                users[path].append(_name_in_cassette(item, path))
    return config.stash[_USERS]


def _callers(config: pytest.Config, path: Path) -> set[str]:
    """The users that may replay something from it."""
    callers = config.stash.setdefault(_CALLERS, {})
    if path not in callers:
        callers[path] = set(_users(config)[path])
    return callers[path]


def note_no_calls(item: pytest.Item) -> None:
    """It passed without a request, as a test under its module's marker may. So nothing need be kept for it."""
    if path := item.stash.get(OPENED, None):
        _callers(item.config, path).discard(_name_in_cassette(item, path))


def _is_shared(item: pytest.Item, path: Path) -> bool:
    """Whether any other test may use it, in this run or in another."""
    config = item.config
    if len(_users(config)[path]) > 1:
        return True
    if not path.is_relative_to(config.rootpath.resolve()):
        return True
    if marked_path(item) is True and _may_share_its_default(item):
        return True

    # A path that the test's own file does not spell comes from a place where other files can get it too.
    words = [path.stem]
    if path.stem not in source_of(item.path):
        words += ["cassette", "claude"]
    suite = suite_of(config)
    for source in suite.unseen_files.values():
        if any(word in source for word in words):
            return True
    return any(path.name in source for source in suite.seen_sources if _OPENS_BY_HAND.search(source))


def _may_share_its_default(item: pytest.Item) -> bool:
    named = item.get_closest_marker("default_cassette")
    for other in suite_of(item.config).tests.values():
        if other is item or marked_path(other) is not True:
            continue
        if not named or other.get_closest_marker("default_cassette") == named:
            return True
    return False


def _describe(item: pytest.Item, path: Path, *, own: bool) -> object:
    from mockclaude.cassette.files import Cassette

    config = item.config
    real = path.resolve()
    start = config.invocation_params.dir
    item.stash[OPENED] = real
    item.stash[IS_OWN] = own

    _, _, name = item.nodeid.partition("::")
    test = f"{os.path.relpath(item.path, start)}::{name}"
    remedy = f"pytest {quote(test)} --mockclaude-record=changed"
    if own:
        return Cassette(path, remedy, own=True, start=start)
    return Cassette(
        path,
        remedy,
        _name_in_cassette(item, real),
        users=_callers(config, real),
        is_shared=cache(partial(_is_shared, item, real)),
        start=start,
    )


def _locate(item: pytest.Item, path: Path) -> Path:
    """Beside the test file, unless it exists only under the root directory."""
    beside = item.path.parent / path
    at_root = item.config.rootpath / path
    if at_root.exists() and not beside.exists():
        return at_root
    return beside
