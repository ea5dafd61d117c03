"""Today's frameworks and JavaScript SDKs against the double: `pytest tests/clients/test_current.py`."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.clients.probing import AGENTS
from tests.docs.examples import examples_in
from tests.environments import ROOT, confined, node_with, python_with
from tests.support import cli

HERE = Path(__file__).parent
FRAMEWORKS = ("langchain-anthropic", "langchain-aws", "pydantic-ai-slim[anthropic,bedrock]", "litellm")
JAVASCRIPT = (
    *("@anthropic-ai/sdk", "ai", "@ai-sdk/anthropic", "zod"),
    *("@aws-sdk/client-bedrock-runtime", "@smithy/node-http-handler"),
)


@pytest.fixture(scope="module")
def python():
    return python_with("frameworks", "--reinstall-package=mockclaude", ROOT, *FRAMEWORKS)


@pytest.fixture(scope="module")
def javascript():
    return node_with("javascript", *JAVASCRIPT)


def assert_all_pass(python, folder, count):
    command = [python, "-m", "pytest", "-q"]
    run = subprocess.run(command, cwd=folder, env=confined(), stdout=subprocess.PIPE, text=True)
    assert run.returncode == 0 and f"\n{count} passed" in run.stdout, run.stdout


def assert_only_the_planted_bug_fails(scenario, command, answer, rule):
    good, bad = (cli("serve", scenario, "--", *command, *bug, cwd=ROOT, env=confined()) for bug in ([], ["bug"]))
    assert good.returncode == 0 and f"answer: {answer}" in good.stdout, good.stdout + good.stderr
    assert "0 failing, 0 other findings" in good.stdout
    assert bad.returncode == 1 and f"[{rule}]" in bad.stdout, bad.stdout + bad.stderr


def test_the_recipes_in_the_docs(python, tmp_path):
    recipes = [each for each in examples_in(ROOT / "docs/how-to/other-programs.md") if "claude_agent_sdk" not in each]
    for index, recipe in enumerate(recipes):
        (tmp_path / f"test_recipe_{index}.py").write_text(recipe, encoding="utf-8")
    assert_all_pass(python, tmp_path, 2 * len(recipes))


@pytest.mark.parametrize("agent", ["with_sdk.mjs", "with_vercel.mjs"])
def test_a_streamed_loop_in_javascript_passes_and_a_planted_bug_fails(javascript, agent):
    command = ["node", shutil.copy(AGENTS / agent, javascript)]
    answer = "It is 31°C and sunny in Paris."
    assert_only_the_planted_bug_fails(ROOT / "cassettes/weather.yaml", command, answer, "echo-thinking-dropped")


def test_bedrock_frameworks_in_process(python, tmp_path):
    shutil.copytree(AGENTS, tmp_path / "agents")
    shutil.copy(HERE / "redacted.yaml", tmp_path)
    shutil.copy(HERE / "bedrock_in_process.py", tmp_path / "test_bedrock.py")
    assert_all_pass(python, tmp_path, 18)


@pytest.mark.parametrize("mode", ["whole", "stream"])
@pytest.mark.parametrize("agent", ["with_langchain_aws.py", "with_pydantic_ai_bedrock.py", "with_litellm_bedrock.py"])
def test_bedrock_frameworks_through_the_server(python, agent, mode):
    command = [python, AGENTS / agent, mode]
    assert_only_the_planted_bug_fails(HERE / "redacted.yaml", command, "It is 31°C.", "echo-redacted-thinking-dropped")


@pytest.mark.parametrize("mode", ["whole", "stream"])
def test_the_aws_sdk_for_javascript_through_the_server(javascript, mode):
    command = ["node", shutil.copy(AGENTS / "with_aws_sdk.mjs", javascript), mode]
    assert_only_the_planted_bug_fails(HERE / "redacted.yaml", command, "It is 31°C.", "echo-redacted-thinking-dropped")
