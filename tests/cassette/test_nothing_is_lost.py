"""A good recording survives failures, selections and other writers; a paid one is never dropped in silence."""

import os
import signal
import stat
import threading
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from mockclaude import MockClaude, MockClaudeWarning, files
from mockclaude.api.secrets.hiding import Secrets
from mockclaude.cassette.exchange import Exchange
from mockclaude.cassette.files import Cassette
from mockclaude.cassette.recording import aside
from mockclaude.files import open_cassette
from tests.cassette.test_recording import SSE, stream_of
from tests.support import (
    HEADERS,
    PARAMS,
    QUESTION,
    ROOT,
    ask,
    assistant,
    cli,
    post,
    run_agent,
    running,
    script_weather,
    sdk,
    user,
)

JSON = {"content-type": "application/json"}
CREDIT = b'{"type":"error","error":{"type":"invalid_request_error","message":"Your credit balance is too low."}}'
FAILURES = {
    "cut short": (200, SSE, [stream_of("Hi.", fault="end"), None]),
    "ended early": (200, SSE, [stream_of("Hi.", fault="end", at="before_stop")]),
    "not the API's JSON": (200, JSON, [b'{"id":"msg_1","content":[{"ty']),
    "answered 403": (403, JSON, [b'{"type":"error","error":{"type":"permission_error","message":"No."}}']),
    "credit": (400, JSON, [CREDIT]),
    "answered 200 with": (200, {"content-type": "text/html"}, [b"<html>Sign in</html>"]),
    "answered 302": (302, {"location": "/login"}, [b"Found"]),
    "answered 404": (404, JSON, [b'{"type":"error","error":{"type":"not_found_error","message":"model: x"}}']),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.json"


@pytest.fixture
def recording(path, upstream):
    def make(record="all", test=None, **arguments):
        return MockClaude(
            cassette=Cassette(path, "the remedy", test), record=record, upstream=upstream.url, **arguments
        )

    return make


def counting(upstream):
    upstream.claude.reply(lambda request: f"{request.user_text} {len(upstream.seen)}", times=None)


def said(claude, text, **fields):
    return post(claude, messages=[user(text)], **fields).json()["content"][0]["text"]


def texts(path):
    return [exchange.message["content"][0]["text"] for exchange in files.load(path).exchanges]


@pytest.mark.parametrize("reason", FAILURES)
def test_a_swallowed_failure_replaces_nothing_unless_it_is_wanted(recording, path, upstream, reason):
    counting(upstream)
    with recording() as claude:
        post(claude)
    good = path.read_bytes()
    upstream.answers += [FAILURES[reason]] * 2
    with (
        pytest.warns(MockClaudeWarning, match=f"left as it was: .*{reason}"),
        recording() as claude,
        suppress(httpx.HTTPError),
    ):
        post(claude)
    assert path.read_bytes() == good
    with recording(keep_errors=True) as claude, suppress(httpx.HTTPError):
        post(claude)
    assert [exchange.status for exchange in files.load(path).exchanges] == [FAILURES[reason][0]]
    assert path.read_bytes() != good


def test_a_refusal_that_was_recorded_before_can_be_recorded_again(recording, path, upstream, recwarn):
    for message in ("Old.", "New."):
        upstream.claude.error(400, message)
        with recording() as claude:
            post(claude)
    assert "New." in path.read_text() and not recwarn


def test_a_failed_run_keeps_its_recording_aside_and_says_how_to_use_it(recording, path, upstream):
    counting(upstream)
    for test in "AB":
        with recording(test=test) as claude:
            said(claude, test)
    with pytest.raises(AssertionError) as failure, recording(test="A") as claude:
        assert said(claude, "A") == "A 1"
    with recording(test="B") as claude:
        said(claude, "B")
    assert texts(path) == ["A 1", "B 4"]
    assert cli("keep", failure.value.__notes__[0].rpartition("mockclaude keep ")[2]).returncode == 0
    assert texts(path) == ["A 3", "B 4"] and list(path.parent.iterdir()) == [path]


def test_a_stream_that_is_still_open_is_named(recording, path, upstream):
    release = threading.Event()
    upstream.answers.append((200, SSE, [stream_of("Hi.", fault="end"), release]))
    with pytest.warns(MockClaudeWarning, match="a response was still open"), recording() as claude:
        stream = claude.client().messages.create(messages=[QUESTION], stream=True, **PARAMS)
    release.set()
    stream.close()


def test_a_target_that_cannot_be_written_is_refused_before_any_call(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ValueError, match="cannot be written"):
        MockClaude(cassette=tmp_path / "file" / "deep" / "a.json", record="all")


def test_a_link_stays_a_link_and_a_private_file_private(recording, path, upstream, tmp_path):
    real = tmp_path / "real.json"
    real.write_bytes((ROOT / "cassettes/weather.json").read_bytes())
    real.chmod(0o600)
    path.symlink_to(real)
    counting(upstream)
    with recording() as claude:
        said(claude, "A")
    assert path.is_symlink() and texts(real) == ["A 1"] and stat.S_IMODE(real.stat().st_mode) == 0o600


def test_a_damaged_cassette_can_be_recorded_over_and_is_kept(recording, path, upstream):
    path.write_text('{"format": "mockclaude-cassette",\n<<<<<<< HEAD\n')
    counting(upstream)
    with recording() as claude:
        said(claude, "A")
    assert texts(path) == ["A 1"] and "HEAD" in (path.parent / ".mockclaude/a.json.damaged").read_text()


def test_uploads_are_told_apart_by_their_content(recording, path, upstream):
    def upload(claude, name):
        with httpx.Client(transport=claude.transport(), headers=HEADERS) as client:
            return client.post("http://double/v1/uploads", files={"file": (name, name.encode())}).json()

    upstream.answers += [(200, JSON, [b'{"id":"%b"}' % name]) for name in (b"a", b"b")]
    with recording() as claude:
        upload(claude, "a.txt"), upload(claude, "b.txt")
    claude = recording("none")
    assert "the remedy" in upload(claude, "c.txt")["error"]["message"]
    assert [upload(claude, name)["id"] for name in ("b.txt", "a.txt")] == ["b", "a"]


def test_a_test_takes_from_a_cassette_without_names_only_what_it_asked_again(recording, path, upstream):
    counting(upstream)
    with recording() as claude:
        said(claude, "A"), said(claude, "B")
    with recording(test="B") as claude:
        said(claude, "B", system="New.")
    assert texts(path) == ["A 1", "B 3"]


def test_a_recording_that_another_test_came_to_use_outlives_its_own(recording, path, upstream):
    counting(upstream)
    for mode, test, question in [("once", "A", "Q"), ("once", "B", "Q"), ("all", "A", "R")]:
        with recording(mode, test) as claude:
            said(claude, question)
    assert [(each.tests, text) for each, text in zip(files.load(path).exchanges, texts(path), strict=True)] == [
        (("A",), "R 2"),
        (("B",), "Q 1"),
    ]


@pytest.mark.parametrize("test", [None, "A"])
def test_changed_pays_only_from_the_first_difference(recording, path, upstream, test, recwarn):
    def chat(claude, *questions, **fields):
        messages = []
        for question in questions:
            messages.append(user(question))
            messages.append(assistant(*post(claude, messages=messages, **fields).json()["content"]))

    def record(*questions, **fields):
        with recording("changed", test) as claude:
            chat(claude, *questions, **fields)
            said(claude, "Other")
        return sorted(texts(path))

    counting(upstream)
    assert record("A", "B", "C") == record("A", "B", "C") == ["A 1", "B 2", "C 3", "Other 4"]
    assert record("A", "b", "C") == ["A 1", "C 6", "Other 4", "b 5"]
    assert record("A", "b", system="New.") == ["A 7", "Other 4", "b 8"]
    assert not recwarn


def test_changed_records_again_after_a_tool_result_drifts(recording, path, upstream):
    script_weather(upstream.claude).reply("It is 5°C.")
    for output in ("31°C", "5°C"):
        with recording("changed") as claude:
            answer = run_agent(claude.client(), output=output)[-1].content[0].text
    assert (answer, len(upstream.seen), len(files.load(path).exchanges)) == ("It is 5°C.", 3, 2)


def test_a_miss_and_a_drift_name_the_remedy():
    claude = MockClaude(cassette=ROOT / "cassettes/weather.json")
    post(claude, system="New."), post(claude, messages=[user("Other.")])
    assert {each.rule for each in claude.findings} == {"drift-refused", "no-reply"}
    assert all(each.message.endswith('To record what changed: record="changed"') for each in claude.findings)


@pytest.mark.parametrize("exists", [False, True])
def test_two_proxies_on_one_file_keep_each_others_work(path, upstream, exists):
    counting(upstream)
    if exists:
        with MockClaude(cassette=path, record="all", upstream=upstream.url) as claude:
            said(claude, "A")
    with running("record", path, "--upstream", upstream.url) as first:
        ask(sdk(first.url), [user("A")])
        with running("record", path, "--upstream", upstream.url) as second:
            ask(sdk(second.url), [user("B")]), ask(sdk(second.url), [user("A")])
            second.terminate()
            assert second.wait() == 0
        ask(sdk(first.url), [user("C")])
        first.terminate()
        assert first.wait() == 0
    assert sorted(text[0] for text in texts(path)) == ["A", "A", "B", "C"]
    assert list(path.parent.iterdir()) == [path]


def test_ctrl_c_halfway_keeps_the_old_recording(path, upstream):
    old = (ROOT / "cassettes/weather.json").read_bytes()
    path.write_bytes(old)
    counting(upstream)
    with running("record", path, "--upstream", upstream.url) as process:
        ask(sdk(process.url))
        process.send_signal(signal.SIGINT)
        assert "mockclaude keep" in process.communicate()[0]
    assert path.read_bytes() == old


def exchange(text):
    message = {"content": [{"type": "text", "text": text}], "stop_reason": "end_turn"}
    return Exchange(request={"messages": [user(text)]}, response=message)


def test_each_exchange_is_kept_aside_at_once_and_a_cut_write_loses_only_its_own(path):
    recorder = open_cassette(Cassette(path, ""), "all", "http://127.0.0.1:1", Secrets(), [])[1]
    recorder.add(exchange("0"))
    [copy] = aside.of_cassette(path)
    inode = copy.stat().st_ino
    for number in range(1, 30):
        before = copy.read_bytes()
        recorder.add(exchange(str(number)))
        assert copy.stat().st_ino == inode and copy.read_bytes().startswith(before[:-7])
    for size in range(copy.stat().st_size - 8, len(before), -7):
        os.truncate(copy, size)
        assert texts(copy) == list(map(str, range(29)))
    assert not path.exists()


def test_in_a_shared_cassette_without_names_a_drifted_twin_may_be_another_tests(recording, path, upstream):
    counting(upstream)
    with recording() as claude:
        said(claude, "Q", system="French.")
    with MockClaude(
        cassette=Cassette(path, "", "german", is_shared=lambda: True), record="changed", upstream=upstream.url
    ) as claude:
        said(claude, "Q", system="German.")
    assert texts(path) == ["Q 1", "Q 2"]


def test_once_records_a_new_test_whose_question_another_has_asked_in_another_way(recording, upstream):
    counting(upstream)
    for number, test in enumerate(["French.", "German."], 1):
        with recording("once", test) as claude:
            assert said(claude, "Q", system=test) == f"Q {number}"


@pytest.mark.parametrize("body", [b'{"data":[{"id', b"Service down", b"<h1>Login</h1>"])
def test_a_failure_on_another_route_replaces_nothing(recording, path, upstream, body):
    upstream.answers += [(200, JSON, [b'{"id":"a"}']), (200, {}, [body])]
    with recording() as claude:
        post(claude, {}, path="/v1/skills")
    with pytest.warns(MockClaudeWarning, match="left as it was"), recording() as claude:
        post(claude, {}, path="/v1/skills")
    assert files.load(path).exchanges[0].response == {"id": "a"}


def test_one_old_refusal_excuses_only_one_new_one(recording, path, upstream):
    upstream.claude.error(400).reply("Good.").error(400, times=2)
    with recording() as claude:
        post(claude), post(claude, messages=[user("B")])
    with pytest.warns(MockClaudeWarning, match="left as it was"), recording() as claude:
        post(claude), post(claude, messages=[user("B")])


@pytest.mark.parametrize("before", [0, 1])
def test_keeping_one_failed_run_after_another_leaves_the_last(recording, path, upstream, before):
    counting(upstream)
    for run in range(before + 2):
        with suppress(ZeroDivisionError), recording(test="A") as claude:
            said(claude, "A"), 1 / (run < before)
    for name in (".partial", ".2.partial"):
        aside.keep(Path(f"{path}{name}"))
    assert texts(path) == [f"A {before + 2}"]


@pytest.mark.parametrize(
    "body",
    [
        b"access_token=hunter2&a=1",
        b'{"token":"hunter2"}\n{"a":1}\n',
        b'{"api_key":{"value":"hunter2"},"tokens":["hunter2"]}',
    ],
)
def test_a_credential_is_found_in_any_form_of_body(recording, path, upstream, body):
    upstream.answers.append((200, {}, [body]))
    with recording(keep_errors=True) as claude:
        post(claude, {}, path="/v1/vaults?code=hunter2")
    assert "hunter2" not in path.read_text()
