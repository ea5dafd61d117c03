"""Options, ini keys and markers, merged into the arguments of one test's double."""

import os
import re
from collections import Counter
from pathlib import Path
from shlex import quote
from typing import Any

import pytest

from .default_cassette import default_cassette

FIXTURES = frozenset({"claude", "claude_server"})
_USERS = pytest.StashKey[Counter[Path]]()
_OPPOSITE = {"allow": "forbid", "forbid": "allow"}
_LISTS = ("allow", "forbid", "scrub", "mask")  # these add up; any other argument is replaced


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("mockclaude").addoption
    add("--mockclaude-check", choices=["strict", "api", "off"], help="How strict the checks are. Default: strict.")
    add("--mockclaude-allow", action="append", default=[], metavar="ID", help="Switch a rule off.")
    add(
        "--mockclaude-forbid",
        action="append",
        default=[],
        metavar="ID",
        help="Make a notice fail, or switch a rule on.",
    )
    add("--mockclaude-watch", choices=["report", "fail", "off"], help="Check the traffic of tests that have no double.")
    add("--mockclaude-guard", action="store_true", help="Fail a test with no double that would reach Claude.")
    add(
        "--mockclaude-record",
        choices=["none", "once", "new_episodes", "changed", "all"],
        help="Whether tests with a cassette record it. Default: none.",
    )
    add("--mockclaude-prune", action="store_true", help="After a clean run, remove recordings that no test used.")
    add(
        "--mockclaude-upstream",
        metavar="URL",
        help="Where to record from. Default: ANTHROPIC_BASE_URL, or the live API.",
    )
    add("--mockclaude-drift", choices=["notice", "fail"], help="What a difference from a recording does.")
    add(
        "--mockclaude-shake",
        type=int,
        default=0,
        metavar="K",
        help="Run each scripted test K times, with awkward replies.",
    )
    add("--mockclaude-shape", metavar="NAME", help="Give scripted replies this shape.")
    add("--mockclaude-seed", type=int, metavar="N", help="Varies ids, signatures and the shape mixed.")
    parser.addini("mockclaude_check", "strict, api or off")
    parser.addini("mockclaude_allow", "Rule ids to switch off", type="args")
    parser.addini("mockclaude_forbid", "Notices that fail, and rules to switch on", type="args")
    parser.addini("mockclaude_watch", "report, fail or off")
    parser.addini("mockclaude_guard", "Fail a test with no double that would reach Claude", type="bool")
    parser.addini("mockclaude_record", "none, once, new_episodes, changed or all")
    parser.addini("mockclaude_upstream", "Where to record from")
    parser.addini("mockclaude_drift", "notice or fail")
    parser.addini("mockclaude_scrub", "Patterns to keep out of cassettes, one a line", type="linelist")
    parser.addini("mockclaude_mask", "Patterns to ignore when matching, one a line", type="linelist")
    parser.addini("mockclaude_models", "NEW=KNOWN: treat a new model like a known one", type="args")
    parser.addini("mockclaude_platforms", "The platforms to intercept. Default: all", type="args")
    parser.addini("mockclaude_strict_models", "Answer 404 for unknown and retired models", type="bool")


def marker_arguments(node: pytest.Item | pytest.Collector) -> dict[str, Any]:
    """From the module's marker to the test's own, the nearest last."""
    merged: dict[str, Any] = {}
    for marker in reversed(list(node.iter_markers("mockclaude"))):
        if marker.args:
            pytest.fail("@pytest.mark.mockclaude takes keyword arguments only", pytrace=False)
        _merge(merged, marker.kwargs)
    return merged


def _merge(merged: dict[str, Any], more: Any) -> None:
    for name, value in more.items():
        if name in _LISTS:
            items = [value] if isinstance(value, str | re.Pattern) or callable(value) else list(value)
            if name in _OPPOSITE:  # of the two, the nearer setting wins
                items = [x for item in items for x in (item.split(",") if isinstance(item, str) else [item]) if x]
                merged[_OPPOSITE[name]] = [other for other in merged.get(_OPPOSITE[name], ()) if other not in items]
            merged[name] = [*merged.get(name, ()), *items]
        elif name == "models":
            merged[name] = {**merged.get(name, {}), **value}
        else:
            merged[name] = value


def uses_cassette(arguments: dict[str, Any]) -> bool:
    return bool(arguments.get("cassette", arguments.get("record")))


def configured_arguments(config: pytest.Config) -> dict[str, Any]:
    """The command line beats the ini file."""
    arguments: dict[str, Any] = {}
    keys = ("check", "record", "upstream", "drift", "strict_models", "platforms", *_LISTS)
    _merge(arguments, {name: value for name in keys if (value := config.getini(f"mockclaude_{name}"))})
    _merge(arguments, {"models": dict(entry.partition("=")[::2] for entry in config.getini("mockclaude_models"))})
    options = ("check", "allow", "forbid", "drift", "shape", "seed", "record", "upstream")
    _merge(arguments, {name: value for name in options if (value := config.getoption(f"mockclaude_{name}"))})
    return arguments


def arguments_for(request: pytest.FixtureRequest) -> dict[str, Any]:
    """The marker beats the configuration, except that for recording the command line beats both."""
    item = request.node
    arguments, marked = configured_arguments(item.config), marker_arguments(item)
    _merge(arguments, marked)
    arguments |= {
        name: value for name in ("record", "upstream") if (value := item.config.getoption(f"mockclaude_{name}"))
    }
    if item.config.getoption("mockclaude_prune"):  # it judges by a replay
        arguments["record"] = "none"
    arguments.pop("shake", None)

    if not uses_cassette(marked):
        arguments |= {"cassette": None, "record": "none"}
    elif marked.get("cassette", True) is True:
        arguments["cassette"] = default_cassette(item, request)
    for name in ("cassette", "scenario"):
        if isinstance(arguments.get(name), str | Path):
            arguments[name] = _locate(item, Path(arguments[name]))
    if isinstance(arguments["cassette"], Path):
        arguments["cassette"] = _describe_cassette(
            item, arguments["cassette"], own=marked.get("cassette", True) is True
        )
    return arguments


def count_cassette(item: pytest.Item) -> None:
    """Notes a collected test's cassette, before any is deselected."""
    path = next((x.kwargs["cassette"] for x in item.iter_markers("mockclaude") if "cassette" in x.kwargs), None)
    if isinstance(path, str | Path):
        item.config.stash.setdefault(_USERS, Counter())[_locate(item, Path(path))] += 1


def _name_in_cassette(item: pytest.Item, cassette: Path) -> str:
    """The same wherever pytest is started from."""
    module = Path(os.path.relpath(item.path, cassette.parent)).as_posix()
    return "::".join([module, *(node.name for node in item.listchain() if isinstance(node, pytest.Class)), item.name])


def _describe_cassette(item: pytest.Item, path: Path, *, own: bool) -> object:
    from mockclaude.cassette.recorder import Cassette
    from mockclaude.common.secrets import hide_keys

    test = f"{os.path.relpath(item.path, item.config.invocation_params.dir)}::{item.nodeid.partition('::')[2]}"
    shared = item.config.stash.get(_USERS, Counter())[path] > 1
    remedy = f"pytest {quote(test)} --mockclaude-record=changed"
    return Cassette(path, remedy, None if own else hide_keys(_name_in_cassette(item, path)), own, shared)


def _locate(item: pytest.Item, path: Path) -> Path:
    """Beside the test file, unless it exists only under the root directory."""
    beside, at_root = item.path.parent / path, item.config.rootpath / path
    return at_root if at_root.exists() and not beside.exists() else beside
