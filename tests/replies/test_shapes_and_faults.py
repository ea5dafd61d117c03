import anthropic
import httpx
import pytest

from mockclaude import THINK_TOOL, MockClaude, thinking
from mockclaude.api import sse
from mockclaude.replies.shapes import SHAKEN
from tests.support import (
    ADAPTIVE,
    HEADERS,
    INTERLEAVED,
    LONG,
    MANUAL,
    PARAMS,
    QUESTION,
    ROOT,
    WEATHER,
    ask,
    kinds,
    post,
    rules,
    run_agent,
    script_weather,
    weather_call,
)

T, U = thinking("Reasons."), weather_call()
SETTINGS = [
    {},
    {"thinking": ADAPTIVE, "model": "claude-fable-5-1"},
    {"thinking": MANUAL, "model": "claude-haiku-4-5"},
    {"thinking": MANUAL, "model": "claude-sonnet-4-6", "extra_headers": {"anthropic-beta": INTERLEAVED}},
]


def visible(responses):
    blocks = (block for response in responses for block in response.content)
    return [block.text if block.type == "text" else block.input for block in blocks if "thinking" not in block.type]


def assert_correct_client_passes(params, stream, **arguments):
    claude = script_weather(MockClaude(**arguments))
    responses = run_agent(claude.client(), stream=stream, **params)
    assert visible(responses) == ["Let me check.\n\n", {"location": "Paris"}, "It is 31°C."], arguments
    assert claude.findings == [], arguments


@pytest.mark.parametrize("params", SETTINGS)
@pytest.mark.parametrize("shape", [shape.name for shape in SHAKEN])
def test_a_correct_client_passes_each_shape(shape, params):
    for stream in (False, True):
        assert_correct_client_passes(params, stream, shape=shape)


def test_a_correct_client_passes_mixed_shapes():
    for seed in range(1000 if LONG else 120):
        assert_correct_client_passes(SETTINGS[seed % 4], seed % 3 > 0, shape="mixed", seed=seed)


@pytest.mark.parametrize(
    ("shape", "script", "layout"),
    [
        ("redacted-between", [T, U], "thinking redacted_thinking thinking tool_use"),
        ("thinking-between-calls", [T, U, "Hi.", U], "thinking tool_use thinking text tool_use"),
        ("two-thinking", ["Hi."], "thinking thinking text"),
        ("no-thinking", [T, "Hi."], "text"),
        ("empty-text-between", [T, U], "thinking text thinking tool_use"),
        ("fallback", [T, U], "thinking tool_use fallback thinking tool_use"),
        ("think-tool", [U], "tool_use tool_use"),
    ],
)
def test_a_shape_by_name(shape, script, layout):
    params = {**PARAMS, "tools": [WEATHER, THINK_TOOL], "fallbacks": "default"}
    content = post(MockClaude().reply(*script, shape=shape), **params).json()["content"]
    assert " ".join(block["type"] for block in content) == layout


def test_a_shape_is_not_served_where_the_model_could_not_produce_it():
    claude = MockClaude().reply("Hi.", shape="two-thinking")
    assert kinds(ask(claude.client(), thinking=None)) == ["text"]
    assert "two-thinking was not served: thinking is off" in claude.findings[0].message


def test_a_shape_never_pushes_the_script_past_max_tokens():
    message = ask(MockClaude(shape="redacted-between").reply("Hi.").client(), max_tokens=5)
    assert (kinds(message), message.stop_reason) == (["text"], "end_turn")


def test_empty_thinking_has_no_delta():
    assert "thinking_delta" not in post(MockClaude().reply(T, U, shape="empty-thinking"), stream=True, **PARAMS).text


@pytest.mark.parametrize("serve", [False, True])
def test_chunks_end_inside_a_character(serve):
    with MockClaude(serve=serve) as claude:
        claude.reply("🌧", shape="split-characters")
        url = claude.url if serve else "https://api.anthropic.com"
        body = {**PARAMS, "messages": [QUESTION], "stream": True}
        with httpx.stream("POST", f"{url}/v1/messages", json=body, headers=HEADERS) as response:
            assert any(chunk.endswith(b"\xf0") for chunk in list(response.iter_raw()))


@pytest.mark.parametrize(
    ("at", "last"),
    [
        ("in_thinking", "thinking_delta"),
        ("before_signature", "thinking_delta"),
        ("after_signature", "signature_delta"),
        ("in_text", "text_delta"),
        ("in_tool_input", "input_json_delta"),
        ("after_tool_use", "content_block_stop"),
        ("before_stop", "content_block_stop"),
        (1, "message_start"),
    ],
)
def test_a_stream_ends_at_the_chosen_point(at, last):
    claude = MockClaude().reply(T, "Hi.", U, fault="end", at=at, times=2)
    event = sse.parse(post(claude, stream=True, **PARAMS).text)[-1]
    assert event.get("delta", event)["type"] == last
    assert ask(claude.client(), stream=True).stop_reason is None


def test_a_point_that_the_reply_lacks_is_noticed():
    claude = MockClaude().reply("Hi.", fault="end", at="in_tool_input")
    assert "message_stop" not in post(claude, stream=True).text
    assert rules(claude) == ["reply-unrealistic"]


def test_nothing_sleeps_unless_asked(monkeypatch):
    sleeps = []
    monkeypatch.setattr("time.sleep", sleeps.append)
    claude = MockClaude().reply("Hi.").reply("Hi.", delay=3, pace=0.5)
    ask(claude.client(), stream=True)
    assert sleeps == []
    ask(claude.client(), stream=True)
    assert sleeps == [3, 0.5, 0.5, 0.5, 0.5, 0.5]


def test_faults_in_a_scenario_file(tmp_path):
    path = tmp_path / "faults.yaml"
    path.write_text("replies:\n- error: 529\n- {content: Hi., fault: error, at: in_text}\n- Done.\n")
    with MockClaude(scenario=path) as claude:
        with pytest.raises(anthropic.APIStatusError, match="Overloaded"):
            ask(claude.client(), stream=True)
        assert ask(claude.client(), stream=True).content[0].text == "Done."


def test_the_thought_never_reaches_the_customer():
    tools = [
        THINK_TOOL,
        *({"name": name, "input_schema": {"type": "object"}} for name in ("get_booking", "cancel_booking")),
    ]
    with MockClaude(scenario=ROOT / "cassettes/airline.yaml") as claude:
        responses = run_agent(claude.client(), "Please cancel ZX81QP.", tools=tools, thinking=None)
    content = [block for response in responses for block in response.content]
    to_customer = " ".join(block.text for block in content if block.type == "text")
    calls = [block for block in content if block.type == "tool_use"]
    assert [call.name for call in calls] == ["get_booking", "think", "cancel_booking"]
    assert "voucher" in calls[1].input["thought"] and "voucher" not in to_customer
