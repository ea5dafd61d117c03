"""Tokens and dollars. The expected amounts are worked out from the published prices for a million tokens."""

import json
import pickle

import anthropic
import pytest

from mockclaude import MockClaude, MockClaudeError, watch, web_search
from tests.support import MODEL, QUESTION, ask

THOUSANDS = {"input_tokens": 2000, "output_tokens": 1000}  # $5 and $25
SEARCH = {"type": "web_search_20250305", "name": "web_search"}
ENTRY = {"custom_id": "a", "params": {"model": MODEL, "max_tokens": 99, "messages": [QUESTION]}}


def iteration(kind, **more):
    return {"type": kind, "input_tokens": 1000, "output_tokens": 0, **more}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("usage", "dollars"),
    [
        ({}, 0.035),
        ({"cache_read_input_tokens": 10_000}, 0.04),
        ({"cache_creation_input_tokens": 4000}, 0.06),
        ({"cache_creation_input_tokens": 4000, "cache_creation": {"ephemeral_1h_input_tokens": 4000}}, 0.075),
        ({"server_tool_use": {"web_search_requests": 2, "web_fetch_requests": 3}}, 0.055),
        ({"speed": "fast"}, 0.07),
        ({"iterations": [iteration("compaction"), iteration("message")]}, 0.04),
        ({"iterations": [iteration("advisor_message", model="claude-haiku-4-5")]}, 0.036),
    ],
)
def test_each_part_is_priced(claude, usage, dollars, stream):
    claude.reply("Hello.", usage=THOUSANDS | usage)
    ask(claude.client(), stream=stream)
    assert claude.cost == claude.requests[0].cost == pytest.approx(dollars)
    assert repr(claude.cost) == json.dumps(claude.cost)


def test_totals_leave_out_what_got_no_reply_and_say_what_is_estimated(claude):
    assert claude.cost == claude.usage["input_tokens"] == 0
    claude.error(529).reply(web_search("Paris"), "Hot.").reply("Hello.", usage=THOUSANDS)
    client = claude.client()
    client.messages.count_tokens(model=MODEL, messages=[QUESTION])
    replies = [ask(client, tools=[SEARCH]), ask(client)]
    assert claude.usage["output_tokens"] == sum(reply.usage.output_tokens for reply in replies)
    assert claude.usage["server_tool_use"]["web_search_requests"] == 1
    assert claude.usage.keys() <= anthropic.types.Usage.model_fields.keys() | {"output_tokens_details"}
    assert [request.cost > 0 for request in claude.requests] == [False, False, True, True]
    assert claude.cost == pytest.approx(sum(request.cost for request in claude.requests))
    assert repr(claude.cost).endswith("(from estimated tokens)")
    assert pickle.loads(pickle.dumps(claude.requests[-1])).cost == pytest.approx(0.035)


def run_a_batch(claude):
    batches = claude.client().messages.batches
    batch = batches.retrieve(batches.create(requests=[ENTRY]).id)
    return list(batches.results(batch.id))


def test_a_batch_is_half_price_live_and_replayed(tmp_path):
    with MockClaude(serve=True) as api:
        api.reply("Hello.", usage=THOUSANDS)
        with MockClaude(cassette=tmp_path / "a.json", record="once", upstream=api.url) as recording:
            run_a_batch(recording)
    with MockClaude(cassette=tmp_path / "a.json") as replaying:
        run_a_batch(replaying)
    assert [api.cost, recording.cost, replaying.cost] == pytest.approx([0.0175] * 3)


@pytest.mark.parametrize(("profile", "dollars"), [("global", 0.035), ("us", 0.0385)])
def test_a_regional_profile_costs_more(claude, profile, dollars):
    claude.reply("Hello.", usage=THOUSANDS)
    ask(claude.client(platform="bedrock"), model=f"{profile}.anthropic.{MODEL}")
    assert claude.cost == pytest.approx(dollars)


def test_a_model_with_no_price_is_never_free():
    claude = MockClaude(auto=True, models={"claude-opus-9": MODEL})
    ask(claude.client(), model="claude-opus-9")
    assert claude.usage["input_tokens"] > 0
    for holder in (claude, claude.requests[0]):
        with pytest.raises(LookupError, match="no price for 'claude-opus-9'") as caught:
            _ = holder.cost
        assert isinstance(caught.value, MockClaudeError)


def test_a_watch_prices_what_it_sees():
    client = MockClaude().reply("Hello.", usage=THOUSANDS).client()
    with watch() as watched:
        ask(client, stream=True)
    assert watched.cost == pytest.approx(0.035)
