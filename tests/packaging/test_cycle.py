"""A team's whole cycle, from an installed wheel, against an upstream that verifies its own signatures."""

import re
import shlex
import subprocess
from textwrap import dedent

from mockclaude import thinking
from tests.cassette.signing import SigningUpstream, leaking
from tests.environments import ROOT, offline, python_with, uv
from tests.support import weather_call

KEY = "sk-ant-api03-" + "Zq7Lm2Xv9" * 8
PROMPT = " ".join(f"Rule {number} is that you answer with care." for number in range(300))
APP = """
    from pathlib import Path

    import anthropic

    TOOL = {"name": "get_weather", "input_schema": {"type": "object"}}

    def ask(messages, **params):
        create = anthropic.Anthropic().messages.create
        return create(model="claude-opus-4-8", max_tokens=999, messages=messages, **params)

    def forecast(question):
        params = {"thinking": {"type": "adaptive"}, "tools": [TOOL], "system": Path("prompt.txt").read_text()}
        messages = [{"role": "user", "content": question}]
        while (reply := ask(messages, **params)).stop_reason == "tool_use":
            sky = Path("sky.txt").read_text(encoding="utf-8")
            result = {"type": "tool_result", "tool_use_id": reply.content[-1].id, "content": sky}
            messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": [result]}]
        return reply.content[-1].text
"""
TESTS = """
    import pytest

    import app

    pytestmark = pytest.mark.mockclaude(cassette="cassettes/app.json")

    def test_forecast(claude):
        assert "°C" in app.forecast("What is the weather in Paris?")
"""
ANOTHER_TEST = """
    def test_greeting(claude):
        assert app.ask([{"role": "user", "content": "Hi."}]).content[0].text == "Hello there."
"""


def test_record_commit_clone_replay_edit_record_review_prune(tmp_path):
    uv("build", ROOT, "--wheel", "--out-dir", tmp_path / "dist")
    [wheel] = (tmp_path / "dist").glob("*.whl")
    python = python_with("cycle", "--reinstall-package=mockclaude", wheel, "anthropic")
    origin, clone = tmp_path / "origin", tmp_path / "clone"

    def run(folder, *command, status=0, **variables):
        env = {name: value for name, value in offline(**variables).items() if name != "PYTHONPATH"}
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, encoding="utf-8")
        print("$", *command, f"\n{done.stdout}{done.stderr}")
        assert done.returncode == status
        return done.stdout

    def git(folder, *arguments):
        return run(folder, "git", "-c", "user.name=A", "-c", "user.email=a@example.com", *arguments)

    def commit(folder):
        git(folder, "add", "-A")
        git(folder, "commit", "-qm", "Change")

    def pytest(folder, *arguments, status=0, live=False):
        variables = {"ANTHROPIC_BASE_URL": api.url, "ANTHROPIC_API_KEY": KEY} if live else {}
        return run(folder, python.with_name("pytest"), *arguments, status=status, **variables)

    def see_red_and_record(*shown):
        red = pytest(clone, status=1)
        assert "1 failed, 1 passed" in red and all(each in red for each in shown)
        program, *arguments = shlex.split(re.search(r"(?m)To record what changed: ([^[\n]*)$", red)[1])
        assert program == "pytest"
        pytest(clone, *arguments, live=True)
        assert "2 passed" in pytest(clone) and api.refused == []

    origin.mkdir()
    project = {"app.py": dedent(APP), "test_app.py": dedent(TESTS + ANOTHER_TEST), "prompt.txt": PROMPT}
    for name, text in {**project, "sky.txt": "31°C", ".gitignore": "__pycache__/\n"}.items():
        (origin / name).write_text(text, encoding="utf-8")
    git(origin, "init", "-q")

    with SigningUpstream() as api:
        api.claude.reply(thinking("Look."), weather_call()).reply("It is 31°C.").reply("Hello there.")
        assert "2 passed" in pytest(origin, "--mockclaude-record=once", live=True)
        commit(origin)
        git(tmp_path, "clone", "-q", origin, clone)
        assert sorted(git(clone, "ls-files").split()) == sorted(
            [*project, "sky.txt", ".gitignore", "cassettes/app.json"]
        )
        api.next_day()
        assert "2 passed" in pytest(clone) and api.seen == []

        api.claude.reply(thinking("Look again."), weather_call()).reply("A warm 31°C.")
        edited = PROMPT.replace("Rule 50 is", "Rule 50 was").replace("Rule 250 is", "Law 250 is")
        (clone / "prompt.txt").write_text(edited, encoding="utf-8")
        see_red_and_record("Rule 50 was", "Law 250 is")
        assert len(api.seen) == 2
        diff = git(clone, "diff", "cassettes")
        changed = [line for line in diff.splitlines()[4:] if line.startswith(("+", "-"))]
        assert all(each in diff for each in ("50 was", "Law 250", "A warm 31°C."))
        assert len(changed) < 40 and max(map(len, diff.splitlines())) < 200
        commit(clone)

        # The first turn is replayed, with a stand-in for its signature, and the second goes live.
        api.next_day().reply("It is 2°C.")
        (clone / "sky.txt").write_text("2°C", encoding="utf-8")
        see_red_and_record("'2°C'")
        assert len(api.seen) == 1
        commit(clone)

    (clone / "test_app.py").write_text(dedent(TESTS), encoding="utf-8")
    pytest(clone, "--mockclaude-prune")
    saved = (clone / "cassettes/app.json").read_text(encoding="utf-8")
    assert "Hello there." not in saved and "It is 2°C." in saved
    assert "1 passed" in pytest(clone)
    assert git(clone, "status", "--short").split() == ["M", "cassettes/app.json", "M", "test_app.py"]
    assert leaking(clone / "cassettes") == leaking(clone / "cassettes", KEY) == leaking(origin / "cassettes") == []
