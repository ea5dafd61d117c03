import gzip
import json

import pytest

from mockclaude import MockClaude, thinking
from mockclaude.cassette import files
from mockclaude.cassette.encoding import Encoder
from tests.cassette.recordings import exchanges_of, save, unchecked
from tests.checks.cases import MARK
from tests.support import PARAMS, ROOT, assistant, post, result, run_agent, script_weather, user, weather_call


def long_session(turns, *, conversations=1, stream=False, window=None):
    """Interleaved tool loops, each with a cache marker that moves to its last block."""
    claude = unchecked().reply(lambda request: [thinking(f"Step {request.number}."), weather_call()], times=None)
    histories = [[user(f"Conversation {index}")] for index in range(conversations)]
    for turn in range(turns // conversations):
        for history in histories:
            last = history[-1]
            marked = user({**last["content"][0], "cache_control": MARK}) if turn else last
            sent = [*history[:-1], marked][-(window or 0) :]
            post(claude, messages=sent, stream=stream, **PARAMS)
            content = claude.requests[-1].response["content"]
            history += [assistant(*content), user(result(content[-1]["id"], f"Result {turn}"))]
    return claude, histories


@pytest.mark.parametrize("options", [{}, {"stream": True}, {"conversations": 4}, {"window": 21}], ids=str)
def test_200_turns_take_at_most_three_times_the_conversation(tmp_path, options):
    claude, histories = long_session(200, **options)
    path = save(tmp_path / "a.json", claude)
    assert path.stat().st_size <= 3 * len(json.dumps(histories, separators=(",", ":")))
    assert files.load(path).exchanges == exchanges_of(claude)


def test_each_message_is_stored_once_and_the_same_traffic_gives_the_same_file():
    texts = [Encoder(exchanges_of(long_session(9, conversations=3)[0])).text() for _ in range(2)]
    assert texts[0] == texts[1]
    assert [texts[0].count(text) for text in ("Conversation 1", "Step 2.", "The current weather")] == [1, 1, 1]


def test_a_streamed_text_can_be_edited_by_hand(tmp_path):
    claude = script_weather(unchecked())
    run_agent(claude.client(), stream=True)
    path = save(tmp_path / "a.json", claude)
    path.write_text(
        path.read_text(encoding="utf-8").replace("It is 31°C.", "It is much warmer than that."), encoding="utf-8"
    )
    assert (
        run_agent(MockClaude(cassette=path).client(), stream=True)[-1].content[0].text == "It is much warmer than that."
    )


@pytest.mark.parametrize("name", ["weather.json", "weather_streamed.json"])
def test_the_shipped_recordings_replay(name):
    with MockClaude(cassette=ROOT / "cassettes" / name, drift="fail") as claude:
        assert "31°C" in run_agent(claude.client())[-1].content[0].text


def test_version_1_opens_whole():
    first, second, third = files.load(ROOT / "tests/data/version_1.json").exchanges
    assert [block["type"] for block in first.message["content"]] == ["thinking", "text", "tool_use"]
    assert second.request["messages"][1]["content"] == first.message["content"]
    assert second.request["messages"][2]["content"][0]["cache_control"] == MARK
    assert (second.request["tools"], second.message["content"][0]["text"]) == (first.request["tools"], "It is 31°C.")
    assert (third.status, "tools" in third.request) == (400, False)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text.replace('"version": 1', '"version": 3'), "format version 3, from a newer release"),
        (lambda text: text[: len(text) // 2], "it may have been cut short"),
        (lambda text: text.replace(' "exchanges"', '<<<<<<< HEAD\n "exchanges"'), "line 4: a merge-conflict marker"),
        (lambda text: text.replace('"like": 1', '"like": 7'), "exchange 2: it refers to exchange 7"),
        (lambda text: text.replace('"count": 1', '"count": 5'), "more messages than exchange 1 has"),
        (lambda text: text.replace('"status": 200', '"status": "ok"'), "exchange 1: response.status: Input should be"),
    ],
)
def test_a_damaged_cassette_says_what_is_wrong(tmp_path, damage, message):
    (tmp_path / "a.json").write_text(damage((ROOT / "tests/data/version_1.json").read_text("utf-8")), "utf-8")
    with pytest.raises(ValueError, match=message):
        MockClaude(cassette=tmp_path / "a.json")


def test_an_oversized_compressed_file_is_refused(tmp_path):
    (tmp_path / "a.yaml.gz").write_bytes(gzip.compress(bytes(1 << 20)) * 4096)
    with pytest.raises(ValueError, match="over the limit of 128 MB"):
        files.load(tmp_path / "a.yaml.gz")


def test_version_2_opens_whole():
    shared, upload = files.load(ROOT / "tests/data/version_2.json").exchanges
    assert (shared.tests, shared.request_digest) == (("test_a.py::test_a", "test_a.py::test_b"), None)
    assert (upload.tests, upload.request_digest) == ((), "ba7816bf8f01cfea414140de5dae2223")
