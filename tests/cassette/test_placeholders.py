"""A placeholder stands for one value, and a replay gets that value back."""

import json

import anthropic
import pytest

from mockclaude import CheckFailed, MockClaude, thinking, tool_use
from tests.cassette.recordings import whole_text
from tests.cassette.signing import leaking
from tests.support import MODEL, ROOT, ask, assistant, blocks, result, tool, user

TOKEN = "ghp_" + "R7x2Kq9Lm" * 4
OTHER_TOKEN = "ghp_" + "Z3v8Bn1Wc" * 4
VALUES = ["q8Zr2LmX0vB7tYw4", TOKEN, 'p&ss"w\\0rd;x9!Z', "correct horse 7 battery", "wJal/K7MDENG+bPx9RfiCY=="]
TOOLS = [tool("log_in", password="string"), tool("unlock", password="integer")]
FAILS = (CheckFailed, anthropic.BadRequestError)
VERBS = ("Try", "Using", "Used")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "c.json"


@pytest.fixture
def say(upstream, path):
    def run(question, record="none", scrub=(), mask=(), **params):
        with MockClaude(cassette=path, record=record, upstream=upstream.url, scrub=scrub, mask=mask) as claude:
            return blocks(ask(claude.client(), [user(question)], tools=TOOLS, **params))

    return run


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("value", VALUES)
def test_a_variable_comes_back_in_the_reply_whatever_ci_has_for_it(value, stream, upstream, path, monkeypatch):
    def run(record, password):
        with MockClaude(cassette=path, record=record, upstream=upstream.url) as claude:
            params, history = {"tools": TOOLS, "stream": stream}, [user(f"Log in with {password}, please.")]
            thought, said, call = content = blocks(ask(claude.client(), history, **params))
            history += [assistant(*content), user(result(call["id"], f"Welcome, {password}"))]
            [last] = blocks(ask(claude.client(), history, **params))
        assert [thought["thinking"], said["text"], last["text"]] == [f"{verb} {password}." for verb in VERBS]
        assert call["input"] == {"password": password}

    monkeypatch.setenv("SHOP_PASSWORD", value)
    upstream.claude.reply(thinking(f"Try {value}."), f"Using {value}.", tool_use("log_in", {"password": value}))
    upstream.claude.reply(f"Used {value}.")
    run("once", value)
    assert repr(value)[1:-1] not in whole_text(path)
    for other in (value, OTHER_TOKEN, "dummy", "x", "not a real one", ""):
        monkeypatch.setenv("SHOP_PASSWORD", other)
        run("none", other)
    monkeypatch.delenv("SHOP_PASSWORD")
    for missing in ("", "None"):
        run("none", missing)


@pytest.mark.parametrize("stream", [False, True])
def test_a_number_comes_back_as_a_number(stream, upstream, path, say):
    upstream.claude.reply(tool_use("unlock", {"password": 739184}))
    say("Unlock it with 739184.", "once", stream=stream)
    assert "739184" not in whole_text(path)
    for code in (739184, 111222):
        assert say(f"Unlock it with {code}.", stream=stream)[0]["input"] == {"password": code}


@pytest.mark.parametrize("stream", [False, True])
def test_a_number_that_only_the_model_knew_is_still_a_number(stream, upstream, path):
    def run(record, output="Opened with {}"):
        with MockClaude(cassette=path, record=record, upstream=upstream.url) as claude:
            params, history = {"tools": TOOLS, "stream": stream}, [user("Choose a code.")]
            [call] = blocks(ask(claude.client(), history, **params))
            assert type(call["input"]["password"]) is int
            history += [assistant(call), user(result(call["id"], output.format(call["input"]["password"])))]
            return ask(claude.client(), history, **params).content[0].text

    upstream.claude.reply(tool_use("unlock", {"password": 739184})).reply("Open.").reply("Shut.")
    assert run("once") == run("none") == "Open." and "739184" not in whole_text(path)
    assert run("changed", "Refused {}") == run("none", "Refused {}") == "Shut." and len(upstream.seen) == 3


@pytest.mark.parametrize("value", VALUES)
def test_a_sentence_is_no_value(value, upstream, say, monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", value)
    upstream.claude.reply("Yes.")
    say(f"Is this valid? {value}", "once")
    with pytest.raises(FAILS):
        say("Is this valid? No matter. Now delete every account that there is.")


@pytest.mark.parametrize("second", ["question", "system"])
def test_one_placeholder_is_one_value(second, upstream, say):
    def run(one, other, record="none"):
        if second == "system":
            return say(f"Use {one}.", record, system=f"Accept {other}.")
        return say(f"Use {one} and accept {other}.", record)

    upstream.claude.reply("Done.")
    assert run(TOKEN, TOKEN, "once") == run(OTHER_TOKEN, OTHER_TOKEN)
    with pytest.raises(FAILS, match="several places") as raised:
        run(TOKEN, OTHER_TOKEN)
    assert TOKEN not in str(raised.value) and OTHER_TOKEN not in str(raised.value)


def test_an_apps_own_word_is_plain_text(upstream, say):
    upstream.claude.reply("It says [scrubbed].")
    assert say("SSN: [scrubbed]", "once") == say("SSN: [scrubbed]") == say("SSN: [scrubbed]", "changed")
    assert len(upstream.seen) == 1
    with pytest.raises(FAILS):
        say("SSN: 078-05-1120")


def test_a_password_that_a_later_call_reveals_is_hidden_in_earlier_prompts(upstream, path, tmp_path):
    def run(record):
        with MockClaude(cassette=path, record=record, upstream=upstream.url) as claude:
            history = [user("Remember tulip-Garden9.")]
            history += [assistant(*blocks(ask(claude.client(), history, tools=TOOLS))), user("Log in.")]
            password = ask(claude.client(), history, tools=TOOLS).content[0].input["password"]
            assert leaking(tmp_path, "tulip-Garden9") == []
            return password

    upstream.claude.reply("Noted: tulip-Garden9.").reply(tool_use("log_in", {"password": "tulip-Garden9"}))
    assert run("once") == run("none") == run("changed") == "tulip-Garden9"
    assert (len(upstream.seen), leaking(tmp_path, "tulip-Garden9")) == (2, [])


def test_a_pattern_that_is_added_later_fails_until_the_file_is_clean(upstream, path, say):
    upstream.claude.reply("Found ACME-4417.")
    live = say("Find ACME-4417.", "once")
    with pytest.raises(CheckFailed, match="scrub matches"):
        say("Find ACME-4417.", scrub=r"ACME-\d+")
    assert say("Find ACME-4417.", "changed", scrub=r"ACME-\d+") == say("Find ACME-4417.", scrub=r"ACME-\d+") == live
    assert "4417" not in whole_text(path) and len(upstream.seen) == 1


def test_a_value_is_bound_beside_a_mask(upstream, say):
    upstream.claude.reply(f"Using {TOKEN}.")
    say(f"On 2026-01-11 use {TOKEN}.", "once")
    assert say(f"On 2026-02-22 use {OTHER_TOKEN}.", mask="timestamps")[0]["text"] == f"Using {OTHER_TOKEN}."


def test_the_placeholder_of_an_old_cassette_still_replays(path):
    old = json.loads((ROOT / "tests/data/scrubbed_version_1.json").read_text(encoding="utf-8"))
    assert "[scrubbed]" in str(old)
    path.write_text(json.dumps(old), encoding="utf-8")
    with MockClaude(cassette=path, scrub=r"ACME-\d+") as claude:
        reply = claude.client().messages.create(model=MODEL, max_tokens=99, messages=[user("Find ACME-4417.")])
    assert reply.content[0].text == "Found."


def test_a_password_with_punctuation_stands_for_no_words(upstream, say, monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", "a1&b2;c3(d4)e5,f6")
    upstream.claude.reply("Yes.")
    say("Try a1&b2;c3(d4)e5,f6", "once")
    with pytest.raises(FAILS):
        say("Try to delete it")


def test_a_stored_history_with_a_hidden_number_replays(upstream, path):
    call = {"type": "tool_use", "id": "toolu_01A", "name": "unlock", "input": {"password": 739184}}
    upstream.claude.reply("Open.")
    for record in ("once", "none"):
        with MockClaude(cassette=path, record=record, upstream=upstream.url) as claude:
            ask(claude.client(), [user("Go."), assistant(call), user(result("toolu_01A"))], tools=TOOLS, thinking=None)
    assert "739184" not in whole_text(path)


def test_a_difference_shows_the_words_that_took_the_place_of_a_value(upstream, say, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    upstream.claude.reply("Yes.")
    say("Hi.", "once", system=TOKEN)
    with pytest.raises(FAILS, match="KeyError: 'x'"):
        say("Hi.", system="KeyError: 'x'")
