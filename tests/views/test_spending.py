"""Tokens and cost in what `mockclaude show` writes."""

import pytest

from mockclaude.cassette.exchange import Exchange
from mockclaude.cassette.format.encoding import Encoder
from tests.support import MODEL, assistant, cli_in_process, text_block, user

CACHED = {"input_tokens": 2000, "cache_read_input_tokens": 8000, "output_tokens": 1000}


def shown(tmp_path, *usages, model=MODEL, options=()):
    """Of a conversation with a turn for each usage."""
    messages, exchanges = [], []
    for number, usage in enumerate(usages):
        content = [text_block(f"Answer {number}.")]
        messages.append(user(f"Question {number}."))
        request = {"model": model, "max_tokens": 2000, "messages": list(messages)}
        response = {"type": "message", "role": "assistant", "content": content, "stop_reason": "end_turn"}
        exchanges.append(Exchange(request=request, response=response | ({"usage": usage} if usage else {})))
        messages.append(assistant(*content))
    (tmp_path / "a.json").write_text(Encoder(exchanges).text())
    return cli_in_process("show", tmp_path / "a.json", *options).stdout


@pytest.mark.parametrize("options", [(), ("--html",)])
def test_each_request_and_the_conversation(tmp_path, options):
    output = shown(tmp_path, CACHED, {"input_tokens": 1, "output_tokens": 0}, None, options=options)
    assert "10,000 tokens in (80% from the cache), 1,000 out, $0.0390" in output
    assert "1 token in (0% from the cache), 0 out, $0.0000050" in output
    assert "10,001 tokens in (80% from the cache), 1,000 out, $0.0390; leaves out 1 request with no usage" in output
    assert "estimated" not in output.lower()


@pytest.mark.parametrize("options", [(), ("--html",)])
def test_a_missing_price_is_said_in_words(tmp_path, options):
    output = shown(tmp_path, CACHED | {"input_tokens": 1}, model="<b>new", options=options)
    name = "&lt;b&gt;new" if options else "<b>new"
    assert f"(over 99% from the cache), 1,000 out, no price for {name}" in output and "$0" not in output
