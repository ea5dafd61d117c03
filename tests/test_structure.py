"""The public names, which are kept for good, and the direction of imports."""

import ast
import inspect
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest

import mockclaude
from mockclaude.cli import main
from tests.support import ROOT

# A package imports only from lower levels. The hosts, on the last, may use each other.
LEVELS = [
    {"api"},
    {"checks"},
    {"replies", "platforms", "cassette"},
    {"double", "views"},
    {"adapters", "explore"},
    {"cli", "mock", "run", "watching", "files", "the package", "__main__"},
]
SOURCE = sorted((ROOT / "mockclaude").rglob("*.py"))


def public(owner):
    return " ".join(sorted(name for name in dir(owner) if not name.startswith("_")))


def parameters(function):
    return " ".join(name for name in inspect.signature(function).parameters if name != "self")


def test_the_python_names():
    assert " ".join(mockclaude.__all__) == (
        "THINK_TOOL CheckFailed Finding MockClaude MockClaudeError MockClaudeWarning ReceivedRequest "
        "cite code_execution mcp_call redacted_thinking signed_history text think thinking tool_search tool_use "
        "watch web_fetch web_search"
    )
    assert public(mockclaude.MockClaude()) == (
        "add_file advance assert_cache_hit async_client batch client error expect files "
        "findings mount reply requests transport url verify"
    )
    assert public(mockclaude.ReceivedRequest) == (
        "body findings headers messages method model number path platform response status system "
        "tool_results tools usage user_text"
    )
    assert parameters(mockclaude.MockClaude) == (
        "check allow scenario cassette record upstream seed serve auto shape models strict_models "
        "scrub mask drift keep_errors forbid platforms match"
    )
    assert (
        parameters(mockclaude.MockClaude.reply)
        == "blocks when times stop_reason usage shape fault at delay pace headers stop_details fields"
    )
    assert parameters(mockclaude.MockClaude.error) == "status message when times error_code retry_after headers"


def test_the_commands_and_their_flags():
    flags = {
        name: " ".join(
            option[2:] for parameter in command.params for option in parameter.opts if option.startswith("--")
        )
        for name, command in main.commands.items()
    }
    assert flags == {
        "serve": "host port check allow forbid tool auto shape pace seed mask drift match platform model "
        "strict-models history quiet",
        "record": "upstream host port append changed keep-errors platform scrub mask check allow forbid quiet",
        "watch": "upstream host port check allow forbid platform model scrub quiet",
        "check": "check allow forbid model format",
        "show": "html check allow",
        "convert": "to resign force scrub",
        "probe": "tool input shape all timeout allow format",
        "schema": "",
        "keep": "",
    }


def module_of(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


def nodes(path, kind):
    return [node for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))) if isinstance(node, kind)]


def imports(path):
    """The package's modules that a file imports, anywhere in it."""
    package, modules = ".".join(path.relative_to(ROOT).parent.parts), set(map(module_of, SOURCE))
    found = {alias.name for node in nodes(path, ast.Import) for alias in node.names}
    for node in nodes(path, ast.ImportFrom):
        base = resolve_name("." * node.level + (node.module or ""), package)
        found |= {name if (name := f"{base}.{alias.name}") in modules else base for alias in node.names}
    return found & modules


def layer_of(module):
    return [*module.split("."), "the package"][1]


def test_every_module_is_on_a_level():
    assert {layer_of(module_of(path)) for path in SOURCE} <= set().union(*LEVELS)


@pytest.mark.parametrize(
    ("level", "package"), [(n, name) for n, names in enumerate(LEVELS[:-1]) for name in sorted(names)]
)
def test_imports_go_one_way(level, package):
    imported = {layer_of(name) for path in SOURCE if layer_of(module_of(path)) == package for name in imports(path)}
    if package == "cassette":  # TODO: it reads scenarios and the clouds' recordings
        imported -= {"replies", "platforms"}
    assert imported - {package} <= set().union(*LEVELS[:level])


def test_the_double_has_no_cycle():
    inner = [path for path in SOURCE if layer_of(module_of(path)) == "double"]
    assert len(list(TopologicalSorter({module_of(path): imports(path) for path in inner}).static_order())) > len(inner)


def test_views_and_the_plugin_use_no_private_member():
    used = [
        (path.name, node.attr)
        for path in [*(ROOT / "mockclaude" / "views").rglob("*.py"), *(ROOT / "plugin").rglob("*.py")]
        for node in nodes(path, ast.Attribute)
        if node.attr.startswith("_") and not node.attr.endswith("__") and getattr(node.value, "id", "") != "self"
    ]
    assert [each for each in used if each[1] not in ("_replace", "_asdict")] == []


@pytest.mark.parametrize("name", [name for name in mockclaude.__all__ if inspect.isclass(getattr(mockclaude, name))])
def test_public_classes_have_an_example(name):
    assert ">>> " in getattr(mockclaude, name).__doc__
