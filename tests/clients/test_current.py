"""Today's frameworks and JavaScript SDKs against the double: `pytest tests/clients/test_current.py`."""

import shutil
import subprocess

import pytest

from tests.clients.probing import AGENTS
from tests.docs.examples import examples_in
from tests.environments import ROOT, node_with, offline, python_with
from tests.support import cli

FRAMEWORKS = ("langchain-anthropic", "pydantic-ai-slim[anthropic]", "litellm")


def test_the_recipes_in_the_docs(tmp_path):
    recipes = examples_in(ROOT / "docs/recipes.md")
    for index, recipe in enumerate(recipes):
        (tmp_path / f"test_recipe_{index}.py").write_text(recipe, encoding="utf-8")
    python = python_with("frameworks", "--reinstall-package=mockclaude", ROOT, *FRAMEWORKS)
    run = subprocess.run([python, "-m", "pytest", "-q"], cwd=tmp_path, env=offline(), stdout=subprocess.PIPE, text=True)
    assert run.returncode == 0 and f"{2 * len(FRAMEWORKS)} passed" in run.stdout, run.stdout


@pytest.fixture(scope="module")
def javascript():
    return node_with("javascript", "@anthropic-ai/sdk", "ai", "@ai-sdk/anthropic", "zod")


@pytest.mark.parametrize("agent", ["with_sdk.mjs", "with_vercel.mjs"])
def test_a_streamed_loop_in_javascript_passes_and_a_planted_bug_fails(javascript, agent):
    command = ["serve", ROOT / "cassettes/weather.yaml", "--", "node", shutil.copy(AGENTS / agent, javascript)]
    good, bad = cli(*command, env=offline()), cli(*command, "bug", env=offline())
    assert good.returncode == 0 and "answer: It is 31°C and sunny in Paris." in good.stdout, good.stdout + good.stderr
    assert "0 failing, 0 other findings" in good.stdout
    assert bad.returncode == 1 and "[echo-thinking-dropped]" in bad.stdout
