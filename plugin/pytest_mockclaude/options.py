"""Options, ini keys and markers, merged into the arguments of one test's double."""

import argparse
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pytest

ALL = "all"
FIXTURES = frozenset({"claude", "claude_server"})
_INI_KEYS = ("check", "record", "upstream", "drift", "match", "strict_models", "platforms", "allow", "forbid")
_OPTIONS = ("check", "allow", "forbid", "drift", "match", "shape", "seed", "record", "upstream")
_OPPOSITE = {"allow": "forbid", "forbid": "allow"}
_LISTS = ("allow", "forbid", "scrub", "mask")  # these add up; any other argument is replaced

# How a pattern in the ini file may be wrapped
_COMMENT = re.compile(r"\s+[#;](?:\s|[A-Za-z]{2}).*")
_QUOTED = re.compile(r"""r?(["'`])(.+)\1""")
_QUOTED_ITEM = re.compile(r"""r?(?:"[^"]{2,}"|'[^']{2,}')""")
_ITEMS = rf"{_QUOTED_ITEM.pattern}(?:[\s,]+{_QUOTED_ITEM.pattern})*"
_LIST = re.compile(rf"\[\s*{_ITEMS}[\s,]*\]")
_SEVERAL = re.compile(rf"\(?{_QUOTED_ITEM.pattern}[\s,]+{_ITEMS},?\)?")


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
        "--mockclaude-gone",
        action="append",
        default=[],
        metavar="TEST",
        help="For pruning: a test that is gone for good, or uses no cassette. It may hold a *.",
    )
    add(
        "--mockclaude-upstream",
        metavar="URL",
        help="Where to record from. Default: ANTHROPIC_BASE_URL, or the live API.",
    )
    add("--mockclaude-drift", choices=["notice", "fail"], help="What a difference from a recording does.")
    add("--mockclaude-match", choices=["request", "order"], help="How a request finds its recording.")
    add(
        "--mockclaude-shake",
        type=_all_or_a_count,
        default=0,
        metavar="all|K",
        help="all: rerun each passing test that talks to Claude in every situation. K: K runs, with awkward replies.",
    )
    add("--mockclaude-situation", metavar="TEXT|FILE", help="Run tests in this situation, such as cut-call@2.")
    add("--mockclaude-save", metavar="DIR", help="Save the situation of each fault that shaking finds.")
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
    parser.addini("mockclaude_match", "request or order")
    parser.addini("mockclaude_scrub", "Patterns to keep out of cassettes, one a line", type="linelist")
    parser.addini("mockclaude_mask", "Patterns to ignore when matching, one a line", type="linelist")
    parser.addini("mockclaude_models", "NEW=KNOWN: treat a new model like a known one", type="args")
    parser.addini("mockclaude_platforms", "The platforms to intercept. Default: all", type="args")
    parser.addini("mockclaude_strict_models", "Answer 404 for unknown and retired models", type="bool")


def _all_or_a_count(text: str) -> str | int:
    if text == ALL:
        return text
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected all or a number of runs; got {text!r}")
    return int(text)


def marker_arguments(node: pytest.Item | pytest.Collector) -> dict[str, Any]:
    """From the module's marker to the test's own, the nearest last."""
    merged: dict[str, Any] = {}
    for marker in reversed(list(node.iter_markers("mockclaude"))):
        if marker.args:
            pytest.fail("@pytest.mark.mockclaude takes keyword arguments only", pytrace=False)
        _merge(merged, marker.kwargs)
    return merged


def _merge(merged: dict[str, Any], more: Mapping[str, Any]) -> None:
    for name, value in more.items():
        if name in _LISTS:
            items = _as_list(value)
            if name in _OPPOSITE:  # of the two, the nearer setting wins
                items = _split_at_commas(items)
                opposite = _OPPOSITE[name]
                merged[opposite] = [other for other in merged.get(opposite, ()) if other not in items]
            merged[name] = [*merged.get(name, ()), *items]
        elif name == "models":
            merged[name] = {**merged.get(name, {}), **value}
        else:
            merged[name] = value


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, str | re.Pattern) or callable(value):
        return [value]
    return list(value)


def _split_at_commas(items: list[Any]) -> list[Any]:
    parts = []
    for item in items:
        if isinstance(item, str):
            parts += item.split(",")
        else:
            parts.append(item)
    return [part for part in parts if part]


def uses_cassette(arguments: dict[str, Any]) -> bool:
    return bool(arguments.get("cassette", arguments.get("record")))


def configured_arguments(config: pytest.Config) -> dict[str, Any]:
    """The command line beats the ini file."""
    arguments: dict[str, Any] = {}
    _merge(arguments, _given(config.getini, _INI_KEYS))
    for name, lines in _given(config.getini, ("scrub", "mask")).items():
        for line in lines:
            _merge(arguments, {name: readings_of(line)})

    arguments["models"] = {}
    for entry in config.getini("mockclaude_models"):
        new, _, known = entry.partition("=")
        arguments["models"][new] = known

    _merge(arguments, _given(config.getoption, _OPTIONS))
    return arguments


def _given(read: Callable[[str], Any], names: Iterable[str]) -> dict[str, Any]:
    """Those of the ini keys or options that have a value."""
    given = {}
    for name in names:
        value = read(f"mockclaude_{name}")
        if value:
            given[name] = value
    return given


def arguments_of(item: pytest.Item) -> dict[str, Any]:
    """The marker beats the configuration, except that for recording the command line beats both."""
    arguments = configured_arguments(item.config)
    marked = marker_arguments(item)
    _merge(arguments, marked)
    arguments |= _given(item.config.getoption, ("record", "upstream"))
    if item.config.getoption("mockclaude_prune"):  # it judges by a replay
        arguments["record"] = "none"
    arguments.pop("shake", None)
    arguments.pop("situation", None)  # the plugin runs the test in it
    if uses_cassette(marked):
        arguments.setdefault("cassette", True)
    else:
        arguments |= {"cassette": None, "record": "none"}
    return arguments


def readings_of(line: str) -> list[str]:
    r"""The patterns that a line of the ini file may mean.

    The file takes quotes and a trailing comment as part of the pattern, which then matches nothing, and so hides
    nothing. They may also be meant, as in `"token": "\w+"`, so each reading is used.
    """
    readings = [line]
    for text in dict.fromkeys([line, _COMMENT.sub("", line).removesuffix(",")]):
        if quoted := _QUOTED.fullmatch(text):
            readings += [quoted[2], quoted[2].replace("\\\\", "\\")]
        if _LIST.fullmatch(text):  # as TOML writes one. As a pattern it would hide single letters
            return _items_of(text)
        if _SEVERAL.fullmatch(text):
            readings += _items_of(text)
        readings += [text, text.replace("\\\\", "\\")]
    valid = [each for each in dict.fromkeys(readings) if each and _is_valid(each)]
    return valid or [line]


def _items_of(text: str) -> list[str]:
    patterns = []
    for item in _QUOTED_ITEM.finditer(text):
        _with_its_quotes, *others = readings_of(item[0])
        patterns += others
    return patterns


def _is_valid(pattern: str) -> bool:
    try:
        re.compile(pattern)
    except re.error:
        return False
    return True
