"""A reply's usage never says that its request did not fit."""

import anthropic
import pytest

from mockclaude import MockClaude
from tests.adapters.clouds import aws_client
from tests.support import ask, rules, text_block, user

WINDOW = 200_000
SMALL = {"model": "claude-haiku-4-5", "thinking": None, "tools": None}
A_LITTLE_OVER = "word " * 230_000
CLEARING = {"context_management": {"edits": [{"type": "clear_tool_uses_20250919"}]}}
CLEARING_BETA = {"anthropic-beta": "context-management-2025-06-27"}


def total(usage):
    cached = usage.cache_creation_input_tokens + usage.cache_read_input_tokens
    return usage.input_tokens + cached + usage.output_tokens


@pytest.mark.parametrize("serve", [False, True])
@pytest.mark.parametrize("stream", [False, True])
def test_a_prompt_that_might_fit_is_reported_as_fitting(serve, stream):
    messages = [user(A_LITTLE_OVER)]
    with MockClaude(auto=True, serve=serve) as claude:
        client = anthropic.Anthropic(base_url=claude.url if serve else None)
        assert client.messages.count_tokens(model=SMALL["model"], messages=messages).input_tokens > WINDOW
        assert total(ask(client, messages, stream, **SMALL).usage) == WINDOW


def test_so_is_what_the_cache_wrote_and_read():
    client = MockClaude(auto=True).client()
    messages = [user(text_block(A_LITTLE_OVER, cache_control={"type": "ephemeral"}))]
    written, read = (ask(client, messages, **SMALL).usage for _ in range(2))
    assert total(written) == total(read) == WINDOW
    assert written.cache_creation.ephemeral_5m_input_tokens == written.cache_creation_input_tokens > 0
    assert read.cache_read_input_tokens > read.input_tokens > 0


def test_so_is_a_prompt_that_the_server_was_asked_to_edit():
    client = MockClaude(auto=True).client()
    reply = ask(client, [user(A_LITTLE_OVER * 2)], extra_body=CLEARING, extra_headers=CLEARING_BETA, **SMALL)
    assert total(reply.usage) == WINDOW


def test_so_is_one_on_converse():
    with MockClaude(auto=True):
        messages = [{"role": "user", "content": [{"text": A_LITTLE_OVER}]}]
        reply = aws_client().converse(modelId="us.anthropic.claude-haiku-4-5-20251001-v1:0", messages=messages)
    assert reply["usage"]["totalTokens"] == WINDOW


def test_so_is_a_replay_to_a_model_with_a_smaller_window(upstream, tmp_path):
    large = {**SMALL, "model": "claude-opus-4-8"}
    path = tmp_path / "large.json"
    upstream.claude.reply("Hi.", usage={"input_tokens": 300_000})
    with MockClaude(cassette=path, record="once", upstream=upstream.url) as claude:
        ask(claude.client(), **large)
    assert ask(MockClaude(cassette=path).client(), **large).usage.input_tokens == 300_000
    assert total(ask(MockClaude(cassette=path, drift="notice").client(), **SMALL).usage) == WINDOW


def test_a_scripted_count_stays_and_the_estimate_makes_room():
    claude = MockClaude().reply("Hi.", usage={"cache_read_input_tokens": 190_000})
    usage = ask(claude.client(), [user("word " * 50_000)], **SMALL).usage
    assert (usage.cache_read_input_tokens, total(usage), rules(claude)) == (190_000, WINDOW, [])


def test_a_scripted_count_over_the_window_is_noticed():
    claude = MockClaude().reply("Hi.", usage={"input_tokens": 1_000_000})
    assert ask(claude.client(), **SMALL).usage.input_tokens == 1_000_000
    assert rules(claude) == ["reply-unrealistic"]
