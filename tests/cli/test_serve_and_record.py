import os
import signal
import socket
import sys

import pytest

from mockclaude import files
from mockclaude.api.documents import write_atomically
from mockclaude.cli import main
from tests.cli.commands import invoke
from tests.support import CLIENT, ROOT, ask, cli, read_until, run_agent, running, script_weather, sdk

WEATHER = ROOT / "cassettes/weather.yaml"


@pytest.mark.parametrize(
    ("options", "bug", "status", "output"),
    [
        ([], [], 0, r"answer: 'It is 31\xb0C"),
        ([], ["drops-thinking"], 1, "If intended: --allow echo-thinking-dropped"),
        (["--allow", "echo-thinking-dropped"], ["drops-thinking"], 0, "0 failing"),
        (["--check", "api"], ["drops-thinking"], 0, "[echo-thinking-dropped]"),
        ([], ["crashes"], 7, "#2 POST /v1/messages claude-opus-4-8 -> 200 end_turn"),
    ],
)
def test_serve_runs_a_command_and_exits_as_designed(options, bug, status, output):
    run = cli("serve", WEATHER, *options, "--", *CLIENT, *bug)
    assert run.stdout.startswith("mockclaude is listening on http://127.0.0.1:")
    assert run.returncode == status and output in run.stdout


@pytest.mark.parametrize(("read_first", "status"), [(False, 1), (True, 0)])
def test_a_reset_hides_only_the_findings_that_were_read(read_first, status):
    with running("serve") as process:
        process.http.post("/v1/messages", json={})
        if read_first:
            process.http.get("/_mockclaude/findings")
        process.http.post("/_mockclaude/reset")
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == status


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signals_reach_the_command_and_nothing_is_left_running(number):
    stubborn = "trap '' INT TERM; echo pid $$; exec sleep 60"
    command = (
        f"import signal, subprocess, sys, time; signal.signal({int(number)}, lambda *_: sys.exit(42)); "
        f"subprocess.Popen(['sh', '-c', {stubborn!r}]); time.sleep(60)"
    )
    with running("serve", "--", sys.executable, "-c", command) as process:
        read_until(process, "pid")
        process.send_signal(number)
        # The output ends only when every process that holds it has gone.
        process.communicate(timeout=30)
        assert process.returncode == 42


def test_folders_reload_and_a_broken_edit_keeps_the_last_good_version(tmp_path):
    scenario = tmp_path / "a.yaml"
    scenario.write_text("replies: [One.]")
    (tmp_path / "package.json").write_text('{"name": "unrelated"}')
    (tmp_path / "weather.json").write_bytes((ROOT / "cassettes/weather.json").read_bytes())
    with running("serve", tmp_path) as process:
        client = sdk(process.url)

        def answer():
            return run_agent(client, "Hello.")[0].content[0].text

        assert (answer(), len(run_agent(client))) == ("One.", 2)
        write_atomically(scenario, "replies: [Two.]")
        read_until(process, "reloaded")
        assert answer() == "Two."
        write_atomically(scenario, "replies: [{contnet: Three.}]")
        assert "a.yaml: line 1: replies.0.contnet" in read_until(process, "last good version")
        assert answer() == "Two."


def test_the_log_holds_no_key_and_no_terminal_codes():
    with running("serve") as process:
        process.http.post("/v1/messages", json={"model": "\x1b[2J\nsk-ant-api03-secret"})
        assert read_until(process, "#1") == "#1 POST /v1/messages \\x1b[2J\\n[scrubbed] -> 400\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["serve", "missing.yaml"], "missing.yaml: No such file or directory"),
        (["serve", "sh", "run.sh"], "put -- before it"),
        (["serve", "--prot", "1"], "--port"),
        (["serve", "--allow", "echo-text-change"], "Did you mean 'echo-text-changed'?"),
        (["serve", "--mask", "("], "not a valid regular expression"),
        (["record", "a.yaml"], "record into a .json file"),
        (["record", "a.json", "--upstream", "localhost"], "must be a URL"),
        (["probe"], "give the client's command after --"),
        (["show", WEATHER], "this is a scenario"),
        (["convert", WEATHER, "a.txt"], "must end in .json or .yaml"),
    ],
)
def test_a_mistake_gets_one_line(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = invoke(*arguments)
    assert run.exit_code == 2 and message in run.stderr and run.stderr.count("\n") == 1


def test_a_missing_program_gets_one_line():
    run = cli("serve", "--", "no-such-program")
    assert run.returncode == 2 and "cannot run no-such-program" in run.stderr and run.stderr.count("\n") == 1


def test_a_busy_port_gets_one_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        run = cli("serve", "--port", port)
    assert (run.returncode, run.stderr) == (
        2,
        f"mockclaude: port {port} is already in use. Choose another, or --port 0 for any\n",
    )


@pytest.mark.parametrize("name", main.commands)
def test_help_shows_an_example(name):
    run = invoke(name, "--help")
    assert run.exit_code == 0 and f"\n    mockclaude {name}" in run.stdout


def test_the_proxy_records_a_command_and_serve_replays_it(tmp_path, upstream):
    script_weather(upstream.claude)
    recorded = cli("record", tmp_path / "a.json", "--upstream", upstream.url, "--", *CLIENT)
    upstream.stop()
    replayed = cli("serve", tmp_path / "a.json", "--", *CLIENT)
    assert (recorded.returncode, replayed.returncode) == (0, 0)
    assert "recorded 2 exchanges" in recorded.stdout and r"answer: 'It is 31\xb0C.'" in replayed.stdout


@pytest.mark.parametrize("exists", [False, True])
def test_a_killed_proxy_keeps_every_finished_exchange(tmp_path, upstream, exists):
    path, old = tmp_path / "a.json", (ROOT / "cassettes/weather.json").read_bytes()
    if exists:
        path.write_bytes(old)
    upstream.claude.reply("Hi.", times=3)
    with running("record", path, "--upstream", upstream.url) as process:
        for stream in (False, True, True):
            ask(sdk(process.url), stream=stream)
    assert path.read_bytes() == old if exists else not path.exists()
    assert invoke("keep", f"{path}.partial").exit_code == 0
    assert [each.message["content"][0]["text"] for each in files.load(path).exchanges].count("Hi.") == 3


@pytest.mark.parametrize(("bug", "replaced"), [([], True), (["crashes"], False)])
def test_only_a_good_run_replaces_a_cassette(tmp_path, upstream, bug, replaced):
    path, old = tmp_path / "a.json", (ROOT / "cassettes/weather.json").read_bytes()
    path.write_bytes(old)
    script_weather(upstream.claude)
    cli("record", path, "--", *CLIENT, *bug, env={**os.environ, "ANTHROPIC_BASE_URL": upstream.url})
    assert (path.read_bytes() != old) == replaced == (list(tmp_path.iterdir()) == [path])


def test_the_proxy_forwards_only_to_its_upstream(tmp_path, upstream):
    with (
        running("record", tmp_path / "a.json", "--upstream", upstream.url) as process,
        socket.create_server(("127.0.0.1", 0)) as other,
    ):
        elsewhere = f"127.0.0.1:{other.getsockname()[1]}"
        upstream.answers += [(307, {"location": f"http://{elsewhere}/"}, [b"{}"])] * 3
        for target in (f"http://{elsewhere}/v1/a", f"//{elsewhere}/v1/a", f"/@{elsewhere}/v1/a"):
            assert (
                process.http.get("/", headers={"host": elsewhere}, extensions={"target": target.encode()}).status_code
                == 307
            )
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()
    assert len(upstream.seen) == 3


def test_a_cassette_that_cannot_be_written_gets_one_line(tmp_path, upstream):
    upstream.claude.reply("Hi.")
    with running("record", tmp_path / "folder/a.json", "--upstream", upstream.url) as process:
        (tmp_path / "folder").write_text("a file where the folder should be")
        assert ask(sdk(process.url)).content[0].text == "Hi."
        process.terminate()
        assert process.communicate()[1] == f"mockclaude: {tmp_path / 'folder'}: File exists\n"


ONLY_LOOKS = """
import os, urllib.request
for path in ("/_mockclaude/health", "/api/hello"):
    urllib.request.urlopen(os.environ["ANTHROPIC_BASE_URL"] + path).read()
"""


@pytest.mark.parametrize(("options", "status"), [([], 1), (["--allow", "nothing-checked"], 0)])
def test_a_command_that_sends_nothing_is_not_reported_as_clean(tmp_path, options, status):
    (tmp_path / "a.yaml").write_text("replies: [Hello.]")
    done = cli("serve", tmp_path / "a.yaml", *options, "--", sys.executable, "-c", ONLY_LOOKS)
    assert done.returncode == status
    assert "No request arrived, so nothing was checked" in done.stdout
    assert "[recording-unused]" in done.stdout


def test_a_watch_that_sees_nothing_fails(upstream):
    upstream.answers.append((200, {"content-type": "application/json"}, [b"{}"]))
    done = cli("watch", "--upstream", upstream.url, "--", sys.executable, "-c", ONLY_LOOKS)
    assert done.returncode == 1
    assert "[nothing-checked]" in done.stdout
    assert "requests watched: 0, echoes compared: 0" in done.stdout


@pytest.mark.parametrize(
    ("options", "status"), [([], 1), (["--allow", "nothing-checked"], 0), (["--changed", "--allow=nothing-checked"], 0)]
)
def test_recording_nothing_leaves_the_cassette_alone(tmp_path, upstream, options, status):
    path, old = tmp_path / "a.json", (ROOT / "cassettes/weather.json").read_bytes()
    path.write_bytes(old)
    upstream.answers.append((200, {"content-type": "application/json"}, [b"{}"]))
    done = cli("record", path, "--upstream", upstream.url, *options, "--", sys.executable, "-c", ONLY_LOOKS)
    assert done.returncode == status, done.stdout
    assert path.read_bytes() == old


def evict_all(process):
    for number in range(256):
        process.http.post(f"/_session/other{number}/_mockclaude/reset")


def rules_in(findings):
    return [finding["rule"] for finding in findings]


def test_an_evicted_session_does_not_verify_clean():
    with running("serve", "-q") as process:
        http = process.http
        http.post("/_session/faulty/v1/messages", json={})
        for name in ("clean", "read", "fresh"):
            http.post(f"/_session/{name}/_mockclaude/reset")
        evict_all(process)

        faulty = http.post("/_session/faulty/_mockclaude/verify").json()
        assert (faulty["ok"], rules_in(faulty["findings"])) == (False, ["field-required", "session-evicted"])
        assert http.post("/_session/clean/_mockclaude/verify").json()["ok"] is False
        assert rules_in(http.get("/_session/read/_mockclaude/findings").json()) == ["session-evicted"]
        for name in ("read", "fresh"):
            http.post(f"/_session/{name}/_mockclaude/reset")
            assert http.post(f"/_session/{name}/_mockclaude/verify").json()["ok"] is True
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0


@pytest.mark.parametrize(
    ("before", "after", "status"),
    [
        ("v1/messages", None, 1),
        ("v1/messages", "_mockclaude/reset", 1),
        ("_mockclaude/reset", "_mockclaude/clock", 1),
        ("_mockclaude/reset", None, 0),
    ],
)
def test_an_evicted_session_counts_towards_the_exit_status(before, after, status):
    with running("serve", "-q") as process:
        process.http.post(f"/_session/slow/{before}", json={})
        evict_all(process)
        if after:
            process.http.post(f"/_session/slow/{after}", json={"advance": 1})
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == status
