"""The Claude Agent SDK, opencode and vitest against the double: `pytest tests/clients/test_agent_programs.py`."""

import json
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

from mockclaude import MockClaude, thinking, tool_use
from tests.clients.probing import AGENTS
from tests.docs.examples import examples_in
from tests.environments import QUIET_AGENTS, ROOT, confined, node_with, python_with

SCENARIO = Path(__file__).parent / "agent_sdk.yaml"
CLEAN = "0 failing, 0 other findings"
MOCKCLAUDE = [sys.executable, "-m", "mockclaude"]


@pytest.fixture(scope="module")
def python():
    return python_with("agent-sdk", "--reinstall-package=mockclaude", ROOT, "pytest", "claude-agent-sdk==0.2.205")


@pytest.fixture(scope="module")
def app(python):
    return [python, AGENTS / "with_agent_sdk.py"]


@pytest.fixture(scope="module")
def opencode():
    # The package's install script would only pick one of these.
    program = max(node_with("opencode", "opencode-ai@1.19.5").glob("node_modules/opencode-*-*/bin/opencode"))
    return [program, "run", "--model", "anthropic/claude-sonnet-5-5"]


@pytest.fixture
def run(tmp_path):
    """Each run has a new home, and a new git tree with a file of its own. It gives the output, and must exit with 0."""
    numbers = count()

    def run(*command, status=0, cwd=None, **variables):
        number = next(numbers)
        home, tree = tmp_path / f"home-{number}", tmp_path / f"tree-{number}"
        home.mkdir()
        variables = confined(**QUIET_AGENTS, HOME=str(home), **variables)
        variables["PYTHONPATH"] += f":{ROOT}"
        subprocess.run(["git", "init", "-q", tree], check=True, env=variables)
        (tree / f"notes-{number}.txt").write_text("Buy milk.")
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(command, cwd=cwd or tree, env=variables, text=True, timeout=120, **streams)
        assert done.returncode == status, done.stdout
        return done.stdout

    return run


def record_then_replay(run, claude, cassette, *command):
    with claude:
        recorded = run(*MOCKCLAUDE, "record", cassette, "--upstream", claude.url, "--", *command)
    return recorded, run(*MOCKCLAUDE, "serve", cassette, "--", *command)


def test_an_app_with_a_tool_a_hook_and_a_sub_agent_is_scripted_recorded_and_replayed_elsewhere(run, app, tmp_path):
    claude = MockClaude(scenario=SCENARIO, serve=True)
    for output in record_then_replay(run, claude, tmp_path / "app.json", *app, "Add 1 and 2."):
        assert output.count("add ran") == 2 and "hook denied" in output and "answer: It is 3." in output, output
        assert CLEAN in output, output
    assert claude.findings == []


def test_a_sub_agent_in_the_background_that_nobody_scripted(run, app, tmp_path):
    launch = {"description": "Review", "prompt": "Check the sum", "subagent_type": "reviewer"}
    claude = MockClaude(scenario=[[tool_use("Agent", launch)], "It is under way."], serve=True)
    for output in record_then_replay(run, claude, tmp_path / "app.json", *app, "Have it checked."):
        assert "answer: It is under way." in output and "0 failing" in output, output


def test_a_stock_run_with_compaction_is_recorded_and_replayed(run, app, tmp_path):
    prompts = ["hi", "again", "/compact", "more"]
    for output in record_then_replay(run, MockClaude(auto=True, serve=True), tmp_path / "app.json", *app, *prompts):
        assert "You said: hi\n" in output and CLEAN in output, output


def test_one_refusal_is_one_finding(run, app):
    with MockClaude(serve=True) as claude:
        claude.expect("no-reply").reply(thinking("Let me see."), tool_use("Bash", {"command": "ls"}))
        run(*app, "hi", ANTHROPIC_BASE_URL=claude.url, ANTHROPIC_API_KEY="sk-ant-fake")
    assert len(claude.requests) > 3 and [finding.rule for finding in claude.findings] == ["no-reply"]


def test_automatic_replies_load_a_tool_pass_auto_mode_and_give_structured_output(run, app):
    schema = {"type": "object", "properties": {"sum": {"const": 3}}, "required": ["sum"]}
    options = {"output_format": {"type": "json_schema", "schema": schema}, "permission_mode": "auto"}
    command = [*MOCKCLAUDE, "serve", "--tool", "mcp__calc__add", "--", *app, "hi"]
    output = run(*command, APP_OPTIONS=json.dumps({**options, "allowed_tools": []}))
    assert "add ran" in output and "answer: {'sum': 3}" in output and "0 failing" in output, output


def test_probe_reaches_a_deferred_tool(run, app):
    shapes = ["--shape=plain", "--shape=empty-text-between"]
    assert "2 exact" in run(*MOCKCLAUDE, "probe", "--tool", "mcp__calc__add", *shapes, "--", *app, "hi")


def test_an_opencode_tool_loop_with_a_sub_agent_is_scripted_recorded_and_replayed_elsewhere(run, opencode, tmp_path):
    claude = MockClaude(serve=True)
    claude.reply(thinking("I will ask the shell."), tool_use("bash", {"command": "echo $((6 * 7))"}))
    claude.reply(tool_use("task", {"description": "Check", "prompt": "Is it 42?", "subagent_type": "general"}))
    claude.reply("It is.", when={"agent": "general"})
    claude.reply("The answer is 42.", when={"tool_result": "It is."})
    for output in record_then_replay(run, claude, tmp_path / "opencode.json", *opencode, "What is 6 times 7?"):
        assert "The answer is 42." in output and CLEAN in output, output


def test_the_agent_sdk_recipe(run, python, tmp_path):
    [recipe] = [each for each in examples_in(ROOT / "docs/how-to/other-programs.md") if "claude_agent_sdk" in each]
    (tmp_path / "test_recipe.py").write_text(recipe, encoding="utf-8")
    assert "\n1 passed" in run(python, "-m", "pytest", "-q", tmp_path / "test_recipe.py")


def test_the_vitest_recipe(run):
    folder = node_with("vitest", "vitest", "@anthropic-ai/sdk")
    [recipe] = [each for each in examples_in(ROOT / "docs/how-to/other-programs.md", "js") if "vitest" in each]
    (folder / "recipe.test.mjs").write_text(recipe, encoding="utf-8")
    output = run(*MOCKCLAUDE, "serve", "--", "node_modules/.bin/vitest", "run", cwd=folder, NO_COLOR="1")
    assert "2 passed" in output, output
