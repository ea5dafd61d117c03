"""Generated server-tool blocks have the keys that recorded ones have, at every depth."""

from collections import defaultdict
from functools import cache

import pytest

from mockclaude import MockClaude, cite
from mockclaude.api.stream import to_message
from tests.corpus import reading
from tests.replies.test_server_tools import USES, ask

pytestmark = pytest.mark.skipif(not reading.folder(), reason=f"set {reading.VARIABLE} to the corpus folder")


def key_sets(value, kind=None):
    if isinstance(value, list):
        for item in value:
            yield from key_sets(item, kind)
    elif isinstance(value, dict):
        yield (kind, value.get("type")), frozenset(value)
        for key, item in value.items():
            if key != "input" or value["type"] == "server_tool_use":
                yield from key_sets(item, value["name"] if key == "input" else key)


def of_message(message):
    usage = message.get("usage") or {}
    yield from key_sets([block for block in message["content"] if block["type"] != "tool_use"], "block")
    yield from key_sets(message.get("container"), "container")
    yield from key_sets(usage.get("server_tool_use"), "usage")


@cache
def recorded():
    found = defaultdict(set)
    for exchange in (each for cassette in reading.cassettes() for each in cassette.exchanges):
        message = to_message(exchange.events) if exchange.events else exchange.response
        if isinstance(message, dict) and "toolu_" in str(message.get("content")):
            for place, keys in of_message(message):
                found[place].add(keys)
    return found


@pytest.mark.parametrize(
    ("name", "error"), [*((name, None) for name in USES), ("web_search", "unavailable"), ("web_fetch", "unavailable")]
)
def test_generated_blocks_have_recorded_keys(name, error):
    build, params = USES[name]
    claude = MockClaude().reply(build(error=error), cite("Hot."))
    ask(claude, **params)
    generated = dict(of_message(claude.requests[0].response))
    generated.pop(("content", "code_execution_output"), None)  # no recording has a file from the Python-only tool
    assert len(generated) > 3
    assert {place: keys for place, keys in generated.items() if keys not in recorded()[place]} == {}
