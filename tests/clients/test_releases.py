"""Published releases with a known echo bug, and their fixes: `pytest -s tests/clients/test_releases.py`."""

import pytest

from tests.clients.probing import probe
from tests.environments import python_with

LANGCHAIN = "langchain-core==1.9.6 anthropic==0.125.0"
PYDANTIC_AI = "anthropic==0.55.0 opentelemetry-api==1.34.1 griffe==1.7.3"
LITELLM = "openai==2.54.0 mcp==2.4.1"

# agent: (its arguments, the buggy release, the fixed one, the rule that names the bug)
RELEASES = {
    "with_langchain.py": (
        ["stream"],
        f"langchain-anthropic==1.5.2 {LANGCHAIN}",
        f"langchain-anthropic==1.5.3 {LANGCHAIN}",
        "thinking-text-missing",
    ),
    "with_adk.py": (
        [],
        "google-adk==2.5.0 anthropic==2.25.0",
        "google-adk==2.6.0 anthropic==2.25.0",
        "signature-invalid",
    ),
    "with_llm.py": (
        [],
        "llm-anthropic==0.26 llm==0.36 anthropic==0.125.0",
        "llm-anthropic==0.27 llm==0.36 anthropic==1.17.0",
        "thinking-run-modified",
    ),
    "with_pydantic_ai.py": (
        [],
        f"pydantic-ai-slim[anthropic]==0.3.3 {PYDANTIC_AI}",
        f"pydantic-ai-slim[anthropic]==0.3.4 {PYDANTIC_AI}",
        "echo-thinking-dropped",
    ),
    "with_litellm.py": (
        ["stream"],
        f"litellm==1.105.7 {LITELLM}",
        f"litellm==1.106.0 {LITELLM}",
        "echo-thinking-changed",
    ),
}


@pytest.mark.parametrize("agent", RELEASES)
def test_the_buggy_release_fails_and_the_fixed_one_passes_that_shape(agent, tmp_path):
    arguments, buggy, fixed, rule = RELEASES[agent]
    rows = probe(python_with("buggy", *buggy.split()), agent, *arguments, LLM_USER_PATH=str(tmp_path))
    caught = [shape for shape, row in rows.items() if row["finding"] and row["finding"]["rule"] == rule]
    assert caught, rows
    after = probe(python_with("fixed", *fixed.split()), agent, *arguments, shapes=caught, LLM_USER_PATH=str(tmp_path))
    print(
        f"\n{buggy.split()[0]}: {rule}; then {fixed.split()[0]}:",
        {shape: row["result"] for shape, row in after.items()},
    )
    assert after[caught[0]]["result"] == "exact"
