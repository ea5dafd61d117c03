from concurrent.futures import ThreadPoolExecutor

import anthropic
import pytest

from mockclaude import CheckFailed, MockClaude, MockClaudeWarning, thinking
from tests.cassette.recordings import save, unchecked
from tests.checks.cases import MARK, change, pick
from tests.support import (
    PARAMS,
    WEATHER,
    ask,
    assistant,
    found,
    post,
    rules,
    run_agent,
    script_weather,
    text_block,
    tool,
    user,
    weather_call,
)


@pytest.fixture
def record(tmp_path):
    def record(session, claude=None):
        claude = claude or script_weather(unchecked())
        session(claude.client())
        return save(tmp_path / "cassette.json", claude)

    return record


def test_concurrent_conversations_get_their_own_replies(record):
    cities = [f"City {index}." for index in range(12)]
    claude = unchecked()
    for city in cities:
        claude.reply(thinking(city), weather_call(city)).reply(city)
    path = record(lambda client: [run_agent(client, city) for city in cities], claude)
    with MockClaude(cassette=path) as claude, ThreadPoolExecutor(6) as pool:
        client = claude.client()
        assert list(pool.map(lambda city: run_agent(client, city)[-1].content[0].text, cities[::-1])) == cities[::-1]


def test_identical_requests_come_in_order_and_their_follow_ups_stay_apart(record):
    def follow_up(client, answer):
        return ask(client, [user("Q"), assistant(answer), user("Why?")]).content[0].text

    def session(client, order):
        return [ask(client, [user("Q")]).content[0].text for _ in order], [
            follow_up(client, answer) for answer in order
        ]

    path = record(lambda client: session(client, "AB"), unchecked().reply("A").reply("B").reply("a").reply("b"))
    claude = MockClaude(cassette=path)
    assert session(claude.client(), "BA") == (["A", "B"], ["b", "a"])
    with pytest.raises(anthropic.BadRequestError, match=r"already used.*recorded 2 times"):
        ask(claude.client(), [user("Q")])


@pytest.mark.parametrize(
    "changes",
    [
        {"max_tokens": 9999, "metadata": {"user_id": "u"}, "stream": True},
        {"edit": change(2, cache_control=MARK), "tools": [{**WEATHER, "cache_control": MARK}]},
        {"edit": change(1, citations=None)},
    ],
)
def test_what_never_causes_a_miss(record, changes):
    with MockClaude(cassette=record(run_agent)) as claude:
        run_agent(claude.client(), **changes)
    assert claude.findings == []


@pytest.mark.parametrize(
    ("changes", "path"),
    [
        ({"model": "claude-opus-4-7"}, "model"),
        ({"system": "Be brief."}, "system.0"),
        ({"tools": [WEATHER, tool("other")]}, "tools.other"),
        ({"output": "32°C"}, "messages.2.content.0.content.0.text"),
        ({"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}}, "tool_choice"),
    ],
)
def test_drift_fails_unless_a_notice_is_asked_for(record, changes, path):
    cassette = record(run_agent)
    with (
        pytest.warns(MockClaudeWarning, match="differs from the recording"),
        MockClaude(cassette=cassette, drift="notice") as claude,
    ):
        run_agent(claude.client(), **changes)
    assert set(found(claude)) == {("drift", path)}
    claude = MockClaude(cassette=cassette)
    with pytest.raises(anthropic.BadRequestError):
        run_agent(claude.client(), **changes)
    assert found(claude) == [("drift-refused", path)]


def test_masks_cover_timestamps_ids_and_patterns(record):
    def session(client, day, id, order):
        return run_agent(client, f"At {day}T09:00:00Z, order {order}", output=f"id {id}-1111-2222-3333-444444444444")

    path = record(lambda client: session(client, "2026-01-01", "a" * 8, 1))
    with MockClaude(cassette=path, mask=["timestamps", "ids", r"order \d+"], drift="fail") as claude:
        assert len(session(claude.client(), "2027-02-02", "b" * 8, 2)) == 2


def test_another_question_is_a_miss_with_the_first_difference(record):
    with pytest.raises(CheckFailed) as failure, MockClaude(cassette=record(run_agent)) as claude:
        post(claude, messages=[user("What is the weather in Oslo?")], **PARAMS)
    assert "The nearest is exchange 1 of" in str(failure.value) and "differs at messages.0.content.0.text" in str(
        failure.value
    )
    assert "recorded  'What is the weather in Paris?'" in str(failure.value)


def test_other_examples_are_another_question(record):
    def session(client, example):
        return ask(client, [user("2 + 2?"), assistant(example), user("3 + 3?")])

    claude = MockClaude(cassette=record(lambda client: session(client, "4"), unchecked().reply("6")))
    with pytest.raises(anthropic.BadRequestError, match=r"differs at messages\.1\.content\.0\.text"):
        session(claude.client(), "four")


@pytest.mark.parametrize(
    ("edit", "rule"), [(pick(1, 2), "echo-thinking-dropped"), (change(0, signature="abcd"), "signature-invalid")]
)
def test_the_echo_is_checked_against_recorded_replies(record, edit, rule):
    claude = (
        unchecked()
        .reply({**thinking("Hm."), "signature": "RWFyZWFsc2lnbmF0dXJl" * 9}, "Hi.", weather_call())
        .reply("Done.")
    )
    claude = MockClaude(cassette=record(run_agent, claude))
    with pytest.raises(anthropic.BadRequestError):
        run_agent(claude.client(), edit=edit)
    assert rules(claude) == [rule]


def test_a_client_that_was_fixed_since_recording_replays(record):
    with MockClaude(cassette=record(lambda client: run_agent(client, edit=pick(2)))) as claude:
        assert len(run_agent(claude.client())) == 2


def test_the_prefix_check_sees_what_masks_hide(record):
    def session(client, *times):
        first = ask(client, model="claude-fable-5-1", system=f"It is {times[0]}.")
        history = [
            user("What is the weather in Paris?"),
            {"role": "assistant", "content": first.content},
            user(text_block("Go on.")),
        ]
        return ask(client, history, model="claude-fable-5-1", system=f"It is {times[1]}.")

    path = record(
        lambda client: session(client, "09:00:00", "09:00:00"), unchecked().reply(thinking("Hm."), "Hi.", times=2)
    )
    assert session(MockClaude(cassette=path, mask="timestamps").client(), "10:00:00", "10:00:00")
    with pytest.raises(anthropic.BadRequestError, match="bound to a different conversation"):
        session(MockClaude(cassette=path, mask="timestamps").client(), "10:00:00", "10:00:01")


def test_in_api_mode_a_recording_outranks_a_rule_only_for_what_was_recorded(tmp_path):
    recorded = unchecked().reply("Hi.")
    post(recorded, top_k=5)
    path = save(tmp_path / "a.json", recorded)
    assert post(MockClaude(cassette=path, check="api"), top_k=5).status_code == 200
    assert post(MockClaude(cassette=path, check="api"), top_k=5, max_tokens=-1).status_code == 400
    assert post(MockClaude(cassette=path), top_k=5).status_code == 400


def test_an_unused_recording_fails(record):
    with (
        pytest.raises(CheckFailed, match=r"exchange 2 of .*\[recording-unused\]"),
        MockClaude(cassette=record(run_agent)) as claude,
    ):
        ask(claude.client())


def test_drifted_conversations_get_the_recording_most_like_them(record):
    def argue(client, sides, run):
        return [ask(client, system=f"Argue {side}. Run {run}").content[0].text for side in sides]

    path = record(lambda client: argue(client, ["for", "against"], 1), unchecked().reply("For.").reply("Against."))
    assert argue(MockClaude(cassette=path, drift="notice").client(), ["against", "for"], 2) == ["Against.", "For."]


def test_questions_that_differ_only_in_their_context_get_their_own_replies(record):
    def greet(client, language):
        return ask(client, [user(f"<system-reminder>In {language}.</system-reminder> Hi.")]).content[0].text

    path = record(
        lambda client: [greet(client, "French"), greet(client, "German")], unchecked().reply("Salut").reply("Hallo")
    )
    with MockClaude(cassette=path) as claude:
        assert [greet(claude.client(), language) for language in ("German", "French")] == ["Hallo", "Salut"]
