"""The Bedrock agents under `with MockClaude()`. test_current.py runs this where the frameworks are installed."""

import runpy
import sys
from pathlib import Path

import pytest

from mockclaude import CheckFailed, MockClaude

HERE = Path(__file__).parent

# ChatBedrock is not here streamed: it then drops redacted thinking with no bug planted, as the scorecard shows.
pytestmark = pytest.mark.parametrize(
    ("agent", "api", "mode"),
    [
        ("with_langchain_aws.py", "converse", "whole"),
        ("with_langchain_aws.py", "converse", "stream"),
        ("with_langchain_aws.py", "invoke", "whole"),
        ("with_pydantic_ai_bedrock.py", "converse", "whole"),
        ("with_pydantic_ai_bedrock.py", "converse", "stream"),
        ("with_litellm_bedrock.py", "converse", "whole"),
        ("with_litellm_bedrock.py", "converse", "stream"),
        ("with_litellm_bedrock.py", "invoke", "whole"),
        ("with_litellm_bedrock.py", "invoke", "stream"),
    ],
)


def run(monkeypatch, agent, *arguments):
    monkeypatch.setattr(sys, "argv", [agent, *arguments])
    runpy.run_path(str(HERE / "agents" / agent))


def test_the_loop_completes(monkeypatch, capsys, agent, api, mode):
    with MockClaude(scenario=HERE / "redacted.yaml") as claude:
        run(monkeypatch, agent, api, mode)
    assert "answer: It is 31°C." in capsys.readouterr().out
    assert [(each.platform, bool(each.body.get("stream"))) for each in claude.requests] == [
        ("bedrock", mode == "stream")
    ] * 2
    echoed = claude.requests[1].body["messages"][1]["content"]
    assert [block["type"] for block in echoed] == ["thinking", "redacted_thinking", "text", "tool_use"]
    assert claude.findings == []


def test_a_planted_bug_fails(monkeypatch, agent, api, mode):
    with (
        pytest.raises(CheckFailed, match="echo-redacted-thinking-dropped"),
        MockClaude(scenario=HERE / "redacted.yaml"),
        pytest.raises(Exception, match=r"messages\.1\.content\.0"),  # each framework has its own class
    ):
        run(monkeypatch, agent, api, mode, "bug")
