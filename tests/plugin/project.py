"""A user's project, whose tests run in this process against a loopback upstream."""

import json
import os
import sys
from io import StringIO
from pathlib import Path
from textwrap import dedent

import httpx
import pytest

from mockclaude import files

HEAD = """\
import os, subprocess, sys, pytest
from mockclaude import MockClaude
from tests.plugin.project import ask
shared = pytest.mark.mockclaude(cassette="shared.json")
"""
HEADERS = {"x-api-key": "k", "anthropic-version": "2023-06-01"}
NO_CREDIT = "Your credit balance is too low to access the Anthropic API."


def ask(claude, question, **more):
    """Like many an app, it falls back when the API fails. It also checks that the answer is to its own request."""
    body = {"model": "claude-opus-4-8", "max_tokens": 99, "messages": [{"role": "user", "content": question}], **more}
    with httpx.Client(transport=claude.transport()) as client:
        response = client.post("http://x/v1/messages", json=body, headers=HEADERS)
    if response.status_code != 200:
        return None
    text = response.json()["content"][0]["text"]
    assert text.rpartition(" #")[0] == _subject(body)
    return text


def _subject(body):
    return "/".join(filter(None, [body.get("system"), body["messages"][0]["content"].split()[0]]))


class Project:
    """Each answer is the question's first word and a number that no other has, as in `rain #3`."""

    def __init__(self, path, upstream):
        self.path, self.upstream = path, upstream
        self.error = None  # the status and the message that the upstream fails with
        self.paid = 0
        self.output = ""
        upstream.answer = self._answer
        self.write("pytest.ini", "[pytest]\nmarkers = default_cassette\n")

    def _answer(self, method, path, headers, body):
        if self.error:
            status, reply = self.error[0], {"error": {"type": "invalid_request_error", "message": self.error[1]}}
        else:
            self.paid += 1
            body = json.loads(body)
            content = [{"type": "text", "text": f"{_subject(body)} #{self.paid}"}]
            status, reply = 200, {"id": f"msg_{self.paid}", "type": "message", "role": "assistant", "content": content}
            reply |= {
                "model": body["model"],
                "stop_reason": "end_turn",
                "usage": {"input_tokens": 9, "output_tokens": 3},
            }
        return status, {"content-type": "application/json"}, [json.dumps(reply).encode()]

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        head = "import os, pytest\n" if name == "conftest.py" else HEAD if name.endswith(".py") else ""
        path.write_text(head + dedent(text), encoding="utf-8")

    def edit(self, name, old, new):
        text = (self.path / name).read_text(encoding="utf-8")
        assert old in text
        (self.path / name).write_text(text.replace(old, new), encoding="utf-8")

    def arguments(self, *options):
        plugins = ["-p", "pytest_mockclaude", "-p", "no:cacheprovider", *(["-p", "xdist"] if "-n2" in options else [])]
        usual = ["-q", "--assert=plain", "--import-mode=importlib", "--tb=short", "--capture=sys"]
        usual += ["-p", "no:unraisableexception"]  # it collects garbage, which takes longer than the run
        return [*plugins, *usual, f"--mockclaude-upstream={self.upstream.url}", *options]

    def environment(self):
        paths = os.pathsep.join(filter(None, [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")]))
        return {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": "1", "PYTHONPATH": paths}

    def run(self, *options, cwd=".", **variables):
        """Returns pytest's exit code."""
        before, text = set(sys.modules), StringIO()
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(self.path / cwd)
            for name, value in {**self.environment(), **variables}.items():
                patch.setenv(name, value)
            patch.setattr(sys, "dont_write_bytecode", True)
            patch.setattr(sys, "stdout", text)
            code = pytest.main(self.arguments(*options))
        for name in set(sys.modules) - before:
            module = vars(sys.modules[name])
            if str(self.path) in str([module.get("__file__"), module.get("__path__")]):
                del sys.modules[name]
        self.output = text.getvalue()
        return code

    def result(self, *options, **named):
        """The run as `pytester` gives it. Its own runs in process would import the SDK afresh each time."""
        code = self.run(*options, **named)
        return pytest.RunResult(code, self.output.splitlines(), [], duration=0)

    def passes(self, *options, **named):
        assert self.run(*options, **named) == 0, self.output

    def record(self, mode, *options, **named):
        self.passes(f"--mockclaude-record={mode}", *options, **named)

    def prune(self, *options, **named):
        self.passes("--mockclaude-prune", *options, **named)

    def answers(self, name="shared.json"):
        path = self.path / name
        exchanges = files.load(path).exchanges if path.exists() else []
        return sorted(each.message["content"][0]["text"] for each in exchanges)

    def subjects(self, name="shared.json"):
        return [answer.rpartition(" #")[0] for answer in self.answers(name)]

    def kept_aside(self):
        return sorted(self.path.rglob("*.partial"))
