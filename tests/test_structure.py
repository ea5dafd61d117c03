"""The direction of imports, and how much of the source one request runs through."""

import ast
import inspect
import sys
from functools import cache
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import mockclaude
from tests.support import ROOT, run_agent, script_weather

# A package imports only from lower levels. The hosts, on the last, may use each other.
LEVELS = [
    {"api"},
    {"checks"},
    {"replies", "platforms", "cassette"},
    {"double", "views"},
    {"adapters", "explore"},
    {"cli", "mock", "run", "watching", "probing", "files", "the package", "__main__"},
]
SOURCE = sorted((ROOT / "mockclaude").rglob("*.py"))


def module_of(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


MODULES = set(map(module_of, SOURCE))


def nodes(path, kind):
    return [node for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))) if isinstance(node, kind)]


@cache
def imports(path):
    """The package's modules that a file imports, anywhere in it."""
    package, found = ".".join(path.relative_to(ROOT).parent.parts), set()
    for node in nodes(path, ast.Import | ast.ImportFrom):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
            continue
        base = resolve_name("." * node.level + (node.module or ""), package)
        found |= {name if (name := f"{base}.{alias.name}") in MODULES else base for alias in node.names}
    return found & MODULES


def layer_of(module):
    return [*module.split("."), "the package"][1]


def test_every_module_is_on_a_level():
    assert {layer_of(module_of(path)) for path in SOURCE} <= set().union(*LEVELS)


@pytest.mark.parametrize(
    ("level", "package"), [(n, name) for n, names in enumerate(LEVELS[:-1]) for name in sorted(names)]
)
def test_imports_go_one_way(level, package):
    imported = {layer_of(name) for path in SOURCE if layer_of(module_of(path)) == package for name in imports(path)}
    assert imported - {package} <= set().union(*LEVELS[:level])


def test_the_double_has_no_cycle():
    inner = [path for path in SOURCE if layer_of(module_of(path)) == "double"]
    assert len(list(TopologicalSorter({module_of(path): imports(path) for path in inner}).static_order())) > len(inner)


def files_touched_by_an_agent():
    """The source files in which a function is called, during two scripted requests with thinking and a tool."""
    called = set()

    def note(frame, event, argument):
        if event == "call":
            called.add(frame.f_code.co_filename)

    with script_weather(mockclaude.MockClaude()) as claude:
        client = claude.client()
        earlier = sys.getprofile()
        sys.setprofile(note)
        try:
            run_agent(client)
        finally:
            sys.setprofile(earlier)
    package = Path(mockclaude.__file__).parent
    return sorted(str(path.relative_to(package)) for path in map(Path, called) if path.is_relative_to(package))


def test_a_warm_scripted_request_touches_few_files():
    files_touched_by_an_agent()  # imports, and tables that are built once
    touched = files_touched_by_an_agent()
    assert 0 < len(touched) <= 45, "\n".join(touched)


def test_views_and_the_plugin_use_no_private_member():
    used = [
        (path.name, node.attr)
        for path in [*(ROOT / "mockclaude" / "views").rglob("*.py"), *(ROOT / "plugin").rglob("*.py")]
        if path.name != "reruns.py"  # pytest has no public way to run a test again
        for node in nodes(path, ast.Attribute)
        if node.attr.startswith("_") and not node.attr.endswith("__") and getattr(node.value, "id", "") != "self"
    ]
    assert [each for each in used if each[1] not in ("_replace", "_asdict")] == []


@pytest.mark.parametrize("name", [name for name in mockclaude.__all__ if inspect.isclass(getattr(mockclaude, name))])
def test_public_classes_have_an_example(name):
    assert ">>> " in getattr(mockclaude, name).__doc__
