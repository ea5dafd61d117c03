"""A saved scenario gives the same client the same replies."""

import json
import re
from random import Random
from typing import get_args

import anthropic
import pytest
import yaml

from mockclaude import MockClaude, cite, redacted_thinking, thinking, tool_use, web_search
from mockclaude.api.stream import to_message
from mockclaude.cassette.exchange import Exchange
from mockclaude.checks.policy import Policy
from mockclaude.cli.files import records_of
from mockclaude.replies.script import Point
from mockclaude.views.conversations import group
from mockclaude.views.scenario import scenario_text, to_scenario
from tests.support import ADAPTIVE, MODEL, SUMMARIZED, WEATHER, ask, http_library, result, run_agent, user, weather_call

TEXTS = [
    *("OK", "It is 31°C.", "no", "12:30", "1e3", "null", "~", "[REDACTED]", "Note: it rains", "Order #12", "- a", "="),
    *('{"a": 1}', " padded ", "a\n b\n\n", "\tx\r\ny", "a\x85b\u2028", "&nbsp *x", "'", "<<", "text:\u00a0x", "é🤔"),
    "One, two. END Three, four.",
    "A long answer, with 12,345 words; " * 4 + "and 漢字漢字 at its end " * 3,
]
RAW = ['{"location": "Par', '{"location":"Paris"}', '{"location": Paris}', '{"a": {"b": 1}', "[1]"]
ENDINGS = [
    {"stop_reason": "max_tokens"},
    {"stop_reason": "pause_turn"},
    {"stop_reason": "end_turn"},
    {"stop_reason": "refusal"},
    {"stop_details": {"category": "cyber", "explanation": "No."}},
    {"fields": {"stop_sequence": "###"}},
    {"fields": {"model": "claude-other", "container": {"id": "container_1"}}},
]
EXTRAS = [
    {"usage": {"input_tokens": 150_000}},
    {"usage": {"output_tokens": 1, "service_tier": "priority"}},
    {"headers": {"anthropic-ratelimit-tokens-remaining": "0", "x-trace": "007"}},
    {"delay": 60},  # longer than the client waits
    *({"shape": name} for name in ("tiny-deltas", "whole-deltas", "empty-thinking", "redacted-between")),
]
ERRORS = [
    {},
    {"message": "Slow down: now."},
    {"error_code": "spend_limit"},
    {"retry_after": 0},
    {"retry_after": 1.5},
    {"headers": {"x-should-retry": "false", "retry-after": "Wed, 21 Oct 2026 07:28:00 GMT"}},
]
SEARCH = {"type": "web_search_20250305", "name": "web_search"}
CACHED = [{"type": "text", "text": "Be exact. " * 900, "cache_control": {"type": "ephemeral"}}]
UNSTABLE_HEADERS = ("request-id", "content-length")  # they follow from the ids and signatures
OPAQUE = re.compile(r'"(id|tool_use_id|request_id|signature|data|encrypted_\w+)": "[^"]+"')


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)


def random_content(random):
    text = random.choice(TEXTS)
    opening = random.choice([[], [], [thinking(random.choice(TEXTS))], [thinking("Hm."), redacted_thinking()]])
    rest = [
        *[[text]] * 4,
        [],
        [text, random.choice(TEXTS)],
        [text, weather_call(random.choice(TEXTS))],
        [weather_call(), tool_use("get_weather")],
        [tool_use("get_weather", raw=random.choice(RAW))],
        [web_search("weather"), cite(text)],
    ]
    return opening + random.choice(rest)


def random_script(random, check):
    claude = MockClaude(check)
    for _ in range(40):
        if random.random() < 0.15:
            claude.error(random.choice([400, 429, 500, 529]), **random.choice(ERRORS))
            continue
        options = {}
        if random.random() < 0.2:
            options |= random.choice(ENDINGS)
        if random.random() < 0.25:
            options |= random.choice(EXTRAS)
        if random.random() < 0.2:
            options["fault"] = random.choice(["drop", "end", "error", "stall"])
            options["at"] = random.choice([*get_args(Point), random.randrange(9)])
        claude.reply(*random_content(random), **options)
    return claude.reply("Enough.", times=None)


def attempt(client, seen, messages, params):
    """Notes all that the client sees. Returns the reply's content, or None if it failed."""
    try:
        if not params["stream"]:
            message = client.messages.create(messages=messages, **params).to_dict(mode="json")
            seen.append(message)
            return message["content"]
        events = []
        for event in client.messages.create(messages=messages, **params):
            events.append(event.to_dict(mode="json"))
            seen.append(events[-1])
    except (anthropic.APIError, http_library.TransportError) as error:
        seen.append([type(error).__name__, getattr(error, "body", None)])
        return None
    if not events or events[-1]["type"] != "message_stop":
        return None
    return to_message(events)["content"]


def converse(client, seen, random):
    params = {
        "model": random.choice([MODEL, MODEL, "claude-sonnet-4-6"]),
        "system": random.choice(["Be brief.", "Be brief.", "Be brief.\nBe kind.", "Triage: this", CACHED]),
        "thinking": random.choice([SUMMARIZED, ADAPTIVE]),
        "max_tokens": random.choice([4096, 4096, 40, 12]),
        "stop_sequences": random.choice([["END"], ["STOP", "END"]]),
        "tools": [WEATHER, SEARCH],
        "stream": random.random() < 0.6,
    }
    messages = [user(random.choice(["Hi", "Hi", "Hi there", "Why: #1?"]))]
    for _ in range(random.randint(1, 4)):
        content = attempt(client, seen, messages, params)
        whim = random.random()
        if not content:
            if whim < 0.3:
                messages.append(user("Are you there?"))
            continue
        if whim < 0.1:  # the user asks for another answer
            continue
        if whim < 0.2:
            content = [block for block in content if block["type"] != "thinking"] or content
        results = [result(block["id"]) for block in content if block["type"] == "tool_use"]
        messages.append({"role": "assistant", "content": content})
        messages.append(user(*results or [random.choice(["More", "Hi"])]))


def run_client(claude, seed):
    random = Random(seed)
    seen = []

    def note_response(response):
        headers = {name: value for name, value in response.headers.items() if name not in UNSTABLE_HEADERS}
        seen.append([response.status_code, headers])

    http_client = http_library.Client(transport=claude.transport(), event_hooks={"response": [note_response]})
    with claude.client(http_client=http_client, timeout=30, max_retries=random.choice([0, 2])) as client:
        for _ in range(random.randint(1, 3)):
            converse(client, seen, random)
    return [OPAQUE.sub("", json.dumps(each, sort_keys=True)) for each in seen]


def records(claude):
    return claude._double.journal().records


@pytest.mark.parametrize("seed", range(60))
def test_a_saved_scenario_gives_the_client_the_same_replies(tmp_path, seed):
    check = ("off", "strict")[seed % 2]
    claude = random_script(Random(f"script {seed}"), check)
    seen = run_client(claude, seed)
    for name in ("saved.yaml", "saved.json"):
        path = tmp_path / name
        path.write_text(scenario_text(records(claude), is_yaml=name.endswith("yaml")), encoding="utf-8")
        again = run_client(MockClaude(check, scenario=path), seed)
        for now, before in zip(again, seen, strict=True):
            assert now == before


def test_an_ordinary_conversation_is_saved_as_it_was_scripted():
    claude = MockClaude().error(529).reply(thinking("Hm."), weather_call()).reply("Warm.")
    run_agent(claude.client())
    call = {"tool_use": "get_weather", "input": {"location": "Paris"}}
    assert to_scenario(records(claude)) == {"replies": [{"error": 529}, [{"thinking": "Hm."}, call], "Warm."]}


def test_conversations_are_told_apart_by_one_line_of_their_system_prompts():
    claude = MockClaude().reply("A").reply("B")
    for role in ("Triage.", "Answer."):
        ask(claude.client(), system=f"You work for us.\n{role}\nBe brief.")
    assert to_scenario(records(claude))["conversations"] == [
        {"when": {"system": "Triage."}, "replies": ["A"]},
        {"when": {"system": "Answer."}, "replies": ["B"]},
    ]


def test_the_same_question_twice_is_saved_in_order_and_is_used_up():
    claude = MockClaude().reply("A").reply("B")
    ask(claude.client()), ask(claude.client())
    scenario = to_scenario(records(claude))
    assert scenario == {"in_order": True, "replies": ["A", "B"]}
    client = MockClaude(scenario=scenario).client()
    assert [ask(client).content[0].text for _ in "AB"] == ["A", "B"]
    with pytest.raises(anthropic.APIStatusError, match="is in_order, and has no reply left"):
        ask(client)


def test_a_question_with_a_secret_still_finds_its_conversation():
    claude = MockClaude(scrub=r"zq7-\d+").reply("For zq7-1.").reply("B")
    questions = ["zq7-1 wants a refund", "zq7-1 wants a receipt"]
    for question in questions:
        ask(claude.client(), [user(question)])
    assert "zq7" not in scenario_text(records(claude))
    client = MockClaude(scenario=to_scenario(records(claude))).client()
    assert ask(client, [user(questions[1])]).content[0].text == "B"


def test_the_inspector_keeps_a_retry_with_the_stream_that_broke():
    claude = MockClaude().reply("Half of it.", fault="drop", at="before_stop").reply("All of it.")
    with pytest.raises((anthropic.APIConnectionError, http_library.TransportError)):
        ask(claude.client(), stream=True)
    ask(claude.client(), stream=True)
    assert [len(conversation) for conversation in group(records(claude))] == [2]


def saved_from_a_recording(stream=False, **answer):
    request = {"model": MODEL, "max_tokens": 100, "messages": [user("Hi")], "stream": stream}
    return yaml.safe_load(scenario_text(records_of([Exchange(request=request, **answer)], Policy("off"))))


@pytest.mark.parametrize("body", ["<p>Bad gateway</p>", {"type": "error", "error": {"type": "odd", "message": "Hm."}}])
def test_a_recorded_error_of_another_form_keeps_its_body(body):
    answer = {"text" if isinstance(body, str) else "response": body}
    scenario = saved_from_a_recording(status=502, **answer)
    with pytest.raises(anthropic.InternalServerError) as caught:
        ask(MockClaude(scenario=scenario).client(max_retries=0))
    assert caught.value.body == body


def test_a_recorded_stream_that_ends_early_ends_in_the_same_block():
    pieces = [{"type": "text_delta", "text": text} for text in ("He", "llo")]
    events = [
        {"type": "message_start", "message": {"type": "message", "role": "assistant", "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": piece} for piece in pieces),
    ]
    client = MockClaude(scenario=saved_from_a_recording(stream=True, events=events)).client()
    *_, last = client.messages.create(model=MODEL, max_tokens=100, messages=[user("Hi")], stream=True)
    assert last.delta.text == "Hello"


def test_a_recorded_stream_keeps_the_error_that_ended_it():
    failure = {"type": "error", "error": {"type": "api_error", "message": "Internal server error"}}
    start = {"type": "message_start", "message": {"type": "message", "role": "assistant", "content": []}}
    for events in ([failure], [start, failure]):
        client = MockClaude(scenario=saved_from_a_recording(stream=True, events=events)).client()
        with pytest.raises(anthropic.APIStatusError) as caught:
            ask(client, stream=True)
        assert caught.value.body == failure


@pytest.mark.parametrize(
    ("scenario", "words"),
    [
        ({"in_order": True, "conversations": [{"replies": ["A"]}]}, "the list under replies"),
        ([{"error": 500, "body": "Down.", "message": "Down."}], "body is the whole error"),
        ([{"content": "A", "stream_error": {"type": "api_error"}}], "needs fault: error"),
    ],
)
def test_keys_that_would_do_nothing_are_refused(scenario, words):
    with pytest.raises(ValueError, match=words):
        MockClaude(scenario=scenario)
