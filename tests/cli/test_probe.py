"""`mockclaude probe -- COMMAND`. The scorecard of shapes is tested in test_files_and_probe.py."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time

import pytest

from tests.cli.commands import invoke
from tests.support import CLI, cli

# It is correct, unless its argument names a bug.
AGENT = """\
import json, os, signal, sys, time
from http.client import HTTPConnection

bug = sys.argv[1]
schema = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
tools = [{"name": name, "input_schema": schema} for name in ("look_up", "refund", "delete")]
messages = [{"role": "user", "content": "Refund A1."}]

def ask():
    connection = HTTPConnection(os.environ["ANTHROPIC_BASE_URL"].removeprefix("http://"))
    body = json.dumps({"model": "claude-opus-4-8", "max_tokens": 999, "messages": messages, "tools": tools})
    connection.request("POST", "/v1/messages", body, {"x-api-key": "k", "anthropic-version": "2023-06-01"})
    return json.load(connection.getresponse())

if bug == "deaf":
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    print(os.getpid(), file=open("pid", "w"), flush=True)
    time.sleep(600)
for _ in range(5):
    reply = ask()
    while bug == "retries" and reply["type"] == "error":
        reply = ask()
    if reply["type"] == "error":
        time.sleep(600 if bug == "hangs" else 0)
        sys.exit("Sorry.")
    if reply["stop_reason"] != "tool_use":
        print(reply["content"][0] if bug == "crashes" else reply["stop_reason"])
        break
    calls = [block for block in reply["content"] if block["type"] == "tool_use"]
    print(*[call["name"] for call in calls], file=open("calls", "a"), flush=True)
    results = [{"type": "tool_result", "tool_use_id": call["id"], "content": "Done."} for call in calls]
    messages += [{"role": "assistant", "content": reply["content"]}, {"role": "user", "content": results}]
"""
JAVASCRIPT = """\
const response = await fetch(process.env.ANTHROPIC_BASE_URL + "/v1/messages", {
  method: "POST",
  headers: { "x-api-key": "k", "anthropic-version": "2023-06-01" },
  body: JSON.stringify({ model: "claude-opus-4-8", max_tokens: 99, messages: [{ role: "user", content: "Hi." }] }),
});
console.log((await response.json()).content[0].text);
"""
SCENARIO = "replies:\n- content: [{tool_use: refund, input: {order: A1}}]\n- Refunded.\n"
posix = pytest.mark.skipif(os.name != "posix", reason="it needs signals and terminals")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "agent.py").write_text(AGENT)
    (tmp_path / "refund.yaml").write_text(SCENARIO)


def arguments(options, bug="none"):
    return ["probe", *options.split(), "--", sys.executable, "-S", "agent.py", bug]


def probe(options, bug="none"):
    run = cli(*arguments(f"{options} --format json", bug))
    assert run.stderr == ""  # there is no progress bar without a terminal
    return run.returncode, json.loads(run.stdout)


def test_a_correct_program_passes_and_only_the_named_tools_run(tmp_path):
    status, report = probe("--tool look_up refund --runs 30")
    assert (status, report["faults"]) == (0, [])
    assert len(report["tried"]) > 20 and report["runs"] <= 30
    assert {"look_up", "refund", "delete"} & set((tmp_path / "calls").read_text().split()) == {"look_up", "refund"}


def test_a_crash_is_explained_saved_and_repeated(tmp_path):
    run = cli(*arguments("refund.yaml --runs 4 --seed 3 --save found", "crashes"))
    assert run.returncode == 1
    assert "Request 2 had a reply with no content. agent.py:27 crashed with IndexError" in run.stdout
    _, *command = shlex.split(run.stdout.partition("To repeat: ")[2].splitlines()[0])
    assert command[:6] == ["probe", "refund.yaml", "--seed", "3", "--situation", "empty@2"]
    again = cli(*command)
    assert again.returncode == 1 and again.stdout.startswith("Request 2 had a reply with no content.")

    status, mended = probe("refund.yaml --situation found/empty-2.json")
    assert (status, mended["tried"]) == (0, ["empty@2"])


@pytest.mark.skipif(not shutil.which("node"), reason="Node.js is not installed")
def test_a_crash_in_javascript(tmp_path):
    (tmp_path / "agent.mjs").write_text(JAVASCRIPT)
    run = cli("probe", "--situation", "refusal@1", "--", "node", "agent.mjs")
    assert run.returncode == 1 and "agent.mjs:6 crashed with TypeError" in run.stdout


@pytest.mark.parametrize(
    ("bug", "options", "words"),
    [
        ("hangs", "--situation overloaded@1 --timeout 2", "made no headway"),
        ("retries", "--situation spend-limit@1", "still asking again after 100 attempts"),
    ],
)
def test_a_program_that_never_ends(bug, options, words):
    status, report = probe(options, bug)
    [fault] = report["faults"]
    assert (status, fault["rule"]) == (1, "hang") and words in fault["message"]
    assert fault["repeat"].endswith(f"agent.py {bug}")


def test_a_mistyped_tool_is_named():
    run = cli(*arguments("--tool refnud"))
    assert run.returncode == 1 and "Did you mean 'refund'?" in run.stdout + run.stderr and "Traceback" not in run.stderr


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--situation cut@1", "mockclaude: there is no situation 'cut'"),
        ("missing.yaml", "mockclaude: missing.yaml: No such file"),
    ],
)
def test_a_mistake_is_named(options, words):
    run = invoke(*arguments(options))
    assert run.exit_code == 2 and words in run.stderr


@posix
def test_ctrl_c_also_ends_a_program_that_ignores_it(tmp_path):
    pid = tmp_path / "pid"
    with subprocess.Popen([*CLI, *arguments("", "deaf")], stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        while process.poll() is None and not (pid.exists() and pid.read_text()):
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=60)[0], process.returncode) == (b"", 130)
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid.read_text()), 0)


@posix
def test_a_terminal_gets_a_progress_bar():
    screen, terminal = os.openpty()
    with open(screen, "rb", buffering=0) as shown, open(terminal, "wb") as stderr:
        subprocess.run([*CLI, *arguments("--runs 4")], stdout=subprocess.DEVNULL, stderr=stderr, check=True)
        stderr.write(b"The end.")
        stderr.flush()
        text = b""
        while b"The end." not in text:
            text += shown.read(4096)
    assert b"Probing" in text and b"3/3" in text
