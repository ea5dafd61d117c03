"""Every miss and drift says what happened."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mockclaude import MockClaude
from mockclaude.api.values import first_difference
from mockclaude.cassette.matching.changes import Comparer
from mockclaude.cassette.placeholders import fits
from tests.cassette.recordings import save, unchecked
from tests.support import assistant, post, result, text_block, tool, user

IMAGE = {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}
DOCUMENT = {"type": "document", "source": {"type": "url", "url": "https://example.com/a.pdf"}}
A, B, C = map(text_block, "ABC")
ONE, TWO, LAST = [user("1?"), assistant("One.")], [user("2?"), assistant("Two.")], user("3?")
CALL = {"type": "tool_use", "id": "toolu_1", "name": "a", "input": {}}
NOTE = {"role": "system", "content": "Be brief."}


def said(*blocks):
    return {"messages": [user(*blocks)]}


def chat(*messages):
    return {"messages": list(messages)}


def returned(*content, **more):
    return chat(LAST, assistant(CALL), user(result("toolu_1", *content, **more)))


def replay(tmp_path, recorded, live):
    recorder = unchecked().reply("Other.").reply("Hi.")
    post(recorder, messages=[user("Something else.")])
    post(recorder, **recorded)
    claude = MockClaude(cassette=save(tmp_path / "a.json", recorder), check="off")
    post(claude, **live)
    [finding] = claude.findings
    assert "(nothing)" not in finding.message
    return finding


@pytest.mark.parametrize(
    ("recorded", "live", "words"),
    [
        (said(IMAGE, A), said(A, IMAGE), "blocks reordered\n  recorded  [image, text]\n  now       [text, image]"),
        (said(A, B, C), said(A, C, B), "blocks reordered\n  recorded  ['B', 'C']"),
        (said(A), said(IMAGE, A), "messages.0.content.0: image block added"),
        (said(A, B, C), said(C), "2 blocks removed"),
        (said(IMAGE, A), said(DOCUMENT, A), "type changed from image to document"),
        (said(A, B), said(A, text_block("B\n")), "text changed in whitespace only"),
        (chat(*ONE, *TWO, LAST), chat(*TWO, *ONE, LAST), "messages reordered"),
        (chat(*ONE, *TWO, LAST), chat(*TWO, LAST), "messages.0: 2 messages removed"),
        (chat(*ONE, LAST), chat(*ONE, *TWO, LAST), "messages.2: 2 messages added"),
        (chat(LAST), chat(LAST, user("And?")), "messages.1: user message added"),
    ],
)
def test_a_miss(tmp_path, recorded, live, words):
    finding = replay(tmp_path, recorded, live)
    assert finding.rule == "no-reply" and "exchange 2" in finding.message and words in finding.message


@pytest.mark.parametrize(
    ("recorded", "live", "words"),
    [
        ({"system": [A, B]}, {"system": [B, A]}, "blocks reordered in the system prompt"),
        ({"system": "A"}, {}, "text block removed in the system prompt"),
        ({"tools": [tool("a")]}, {"tools": [tool("b")]}, "tool removed: 'a'; tool added: 'b'"),
        ({"tools": [tool("a", x="string")]}, {"tools": [tool("a", x="number")]}, "from string to number in the tool"),
        ({"stop_sequences": ["a"]}, {}, "stop_sequences removed"),
        (returned("31"), returned("Down.", is_error=True), "the tool result became an error"),
        (returned("Down.", is_error=True), returned("31"), "the tool result is no longer an error"),
        (returned([IMAGE, A]), returned([A, IMAGE]), "blocks reordered in a tool result"),
        (chat(*ONE, LAST), chat(*ONE, LAST, NOTE), "system message added"),
        (chat(ONE[0], NOTE, ONE[1], LAST), chat(*ONE, LAST, NOTE), "system message moved"),
    ],
)
def test_drift(tmp_path, recorded, live, words):
    finding = replay(tmp_path, recorded, live)
    assert finding.rule == "drift-refused" and words in finding.message


VALUES = st.recursive(
    st.sampled_from(["a", "b", "[scrubbed:value:1]", 1, True, None]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["type", "text", "content"]), inner),
    max_leaves=6,
)


@given(VALUES, VALUES)
def test_every_difference_gets_words_and_nothing_else_does(before, after):
    worded = Comparer(fits).values(before, after, "x", "x")
    assert bool(worded) == bool(first_difference(before, after, "x", fits))
