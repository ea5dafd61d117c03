import pytest

from mockclaude import MockClaude, code_execution, tool_use
from mockclaude.api import sse
from tests.replies.test_server_tools import CODE, ask, both_ways
from tests.support import QUESTION, WEATHER, assistant, post, results_for, rules, user

EAGER = [{**WEATHER, "eager_input_streaming": True}]
MALFORMED = '{"location": Paris}'


def test_malformed_input_is_streamed_as_written():
    claude = MockClaude().reply(tool_use("get_weather", raw=MALFORMED), "Hm.", times=2)
    response = post(claude, stream=True, tools=EAGER)
    assert "".join(event.get("delta", {}).get("partial_json", "") for event in sse.parse(response.text)) == MALFORMED
    assert "raw_input" not in response.text
    with pytest.raises(ValueError, match="Unable to parse tool parameter JSON"):
        ask(claude, stream=True, tools=EAGER)
    assert claude.findings == []


@pytest.mark.parametrize("params", [{"stream": True, "tools": [WEATHER]}, {"tools": EAGER}])
def test_malformed_input_needs_an_eager_stream(params):
    claude = MockClaude().reply(tool_use("get_weather", raw=MALFORMED))
    post(claude, **params)
    assert rules(claude) == ["reply-unrealistic"]


@both_ways
def test_cut_input_stops_with_max_tokens(stream):
    claude = MockClaude(scenario=[[{"tool_use": "get_weather", "raw": '{"days": 2, "location": "Pa'}]])
    reply = ask(claude, stream=stream, tools=EAGER)
    assert (reply.stop_reason, reply.content[0].input, claude.findings) == ("max_tokens", {"days": 2}, [])


@pytest.mark.parametrize(("raw", "status"), [(MALFORMED, 200), ('{"location": "Paris"}', 400)])
def test_only_input_that_was_not_json_may_be_repaired(raw, status):
    claude = MockClaude().reply(tool_use("get_weather", raw=raw)).reply("Done.")
    call = sse.parse(post(claude, stream=True, tools=EAGER).text)[1]["content_block"] | {"input": {"INVALID_JSON": raw}}
    assert (
        post(claude, tools=EAGER, messages=[QUESTION, assistant(call), user(*results_for([call]))]).status_code
        == status
    )


@both_ways
def test_headers_and_fields(stream):
    fields = {"model": "claude-haiku-4-5", "container": {"id": "container_mine"}}
    claude = MockClaude().reply(code_execution("ls"), headers={"Request-Id": "req_mine"}, fields=fields, times=2)
    reply = ask(claude, stream=stream, tools=[CODE])
    assert (reply.model, reply.container.id, claude.findings) == ("claude-haiku-4-5", "container_mine", [])
    assert post(claude, stream=stream, tools=[CODE]).headers.get_list("request-id") == ["req_mine"]


@both_ways
@pytest.mark.parametrize(
    ("script", "ending"),
    [
        ({"stop_reason": "stop_sequence"}, ("stop_sequence", "END", None)),
        ({"fields": {"stop_sequence": "FIN"}}, ("stop_sequence", "FIN", None)),
        ({"stop_details": {"category": "bio"}}, ("refusal", None, "bio")),
    ],
)
def test_a_stop_reason_and_its_companions(script, ending, stream):
    reply = ask(MockClaude(scenario=[{"content": "Hi.", **script}]), stream=stream, stop_sequences=["END", "FIN"])
    assert (reply.stop_reason, reply.stop_sequence, reply.stop_details and reply.stop_details.category) == ending


def test_a_reply_that_is_cut_first_loses_its_scripted_ending():
    reply = ask(MockClaude().reply("Many words. " * 20, stop_details={"category": "bio"}), max_tokens=3)
    assert (reply.stop_reason, reply.stop_details) == ("max_tokens", None)


@pytest.mark.parametrize(
    "options", [{"headers": {"a": "b\r\nc: d"}}, {"headers": {"Content-Length": "1"}}, {"fields": {"usage": {}}}]
)
def test_what_cannot_be_set(options):
    with pytest.raises(ValueError, match=r"header|argument of its own"):
        MockClaude().reply("Hi.", **options)
