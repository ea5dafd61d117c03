"""The public names, which are kept for good, and the direction of imports."""

import ast
import inspect

import pytest

import mockclaude
from mockclaude.cli import main
from tests.support import ROOT

# Each may import only from those before it.
LAYERS = ["api", "checks", "replies", "cassette", "core", "views", "adapters", "cli"]


def public(owner):
    return " ".join(sorted(name for name in dir(owner) if not name.startswith("_")))


def parameters(function):
    return " ".join(name for name in inspect.signature(function).parameters if name != "self")


def test_the_python_names():
    assert " ".join(mockclaude.__all__) == (
        "THINK_TOOL CheckFailed Finding MockClaude MockClaudeWarning ReceivedRequest "
        "redacted_thinking text think thinking tool_use"
    )
    assert public(mockclaude.MockClaude()) == (
        "advance assert_cache_hit async_client client error expect findings mount reply requests transport url verify"
    )
    assert public(mockclaude.ReceivedRequest) == (
        "body findings headers messages method model number path response status system "
        "tool_results tools usage user_text"
    )
    assert parameters(mockclaude.MockClaude) == (
        "check allow scenario cassette record upstream seed serve auto shape models strict_models "
        "scrub mask drift keep_errors"
    )
    assert parameters(mockclaude.MockClaude.reply) == "blocks when times stop_reason usage shape fault at delay pace"
    assert parameters(mockclaude.MockClaude.error) == "status message when times error_code retry_after headers"


def test_the_commands_and_their_flags():
    flags = {
        name: " ".join(
            option[2:] for parameter in command.params for option in parameter.opts if option.startswith("--")
        )
        for name, command in main.commands.items()
    }
    assert flags == {
        "serve": "host port check allow tool auto shape pace seed mask drift model strict-models history quiet",
        "record": "upstream host port append keep-errors scrub check allow quiet",
        "check": "check allow model format",
        "show": "html check allow",
        "convert": "to resign scrub",
        "probe": "tool input shape all timeout allow format",
        "schema": "",
    }


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_go_one_way(layer):
    imported = set()
    for path in (ROOT / "mockclaude" / layer).glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and (node.level == 2 or (node.module or "").startswith("mockclaude")):
                imported.add((node.module or "the package").split(".")[0])
    assert imported <= set(LAYERS[: LAYERS.index(layer)])
