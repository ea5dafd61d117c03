"""Skipping the messages that a body repeats never changes what is read."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic_core import from_json

from mockclaude.api.conversation.history import History
from mockclaude.api.conversation.parsing import BodyParser

EMPTY = History()
parse_body = BodyParser(EMPTY).parse
LONG = {"role": "user", "content": "Weather? " * 600}
CALL = {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "f", "input": {"n": 1, "on": True}}]}
LAST = {"role": "user", "content": 'Météo "messages":['}
MESSAGES = [LONG, CALL, LAST]


def compact(value, **options):
    return json.dumps(value, separators=(",", ":"), **{"ensure_ascii": False, **options}).encode()


BODY = compact({"max_tokens": 9, "messages": MESSAGES, "model": "m"})


def outcome(parse, body):
    try:
        return repr(parse(body))
    except ValueError as error:
        return f"refused: {error}"


def assert_read_in_full(body, known=MESSAGES):
    _held = EMPTY.extend(known)  # links are weak
    assert outcome(parse_body, body) == outcome(lambda data: from_json(data, allow_inf_nan=False), body)


def test_repeated_messages_are_not_parsed_again():
    history = EMPTY.extend([LONG, CALL])
    messages = parse_body(BODY)["messages"]
    assert messages == MESSAGES
    assert [sent is link.message.raw for sent, link in zip(messages, history.links(), strict=False)] == [True, True]
    assert EMPTY.extend(messages).parent is history


@pytest.mark.parametrize(
    "body",
    [
        BODY.replace(b'"n":1', b'"n":true'),
        BODY.replace(b'"n":1', b'"n":1.0'),
        BODY.replace(b'"n":1,"on":true', b'"on":true,"n":1'),
        BODY.replace(b'"model":"m"', b'"messages":[]'),
        BODY.replace(compact(LAST), b""),
        BODY.replace(b'"model":"m"', b'"model":NaN'),
        compact({"metadata": {"messages": MESSAGES}, "messages": [LAST]}),
        compact({'not "messages': MESSAGES, "messages": [LAST]}),
        compact([{"messages": MESSAGES}]),
        compact({"messages": MESSAGES}, ensure_ascii=True),
    ],
    ids=range(10),
)
def test_a_body_that_only_looks_like_the_last_one(body):
    assert_read_in_full(body)


@pytest.mark.parametrize("value", ["\ud83d", float("inf"), json.loads("[" * 198 + "1" + "]" * 198)], ids=range(3))
def test_a_message_from_a_file_does_not_excuse_a_bad_body(value):
    known = [LONG, {"role": "assistant", "content": value}, LAST]
    body = compact({"messages": known}, ensure_ascii=True)
    assert outcome(parse_body, body).startswith("refused")
    assert_read_in_full(body, known)


PLACES = st.integers(0, 70) | st.integers(len(BODY) - 220, len(BODY))


@given(PLACES, st.integers(0, 3), st.text('"[]{},:\\ 1e', max_size=3))
def test_any_edit_of_the_bytes(place, removed, added):
    assert_read_in_full(BODY[:place] + added.encode() + BODY[place + removed :])


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), max_size=12))
def test_conversations_that_take_turns(turns):
    root = History()
    parser, held = BodyParser(root), []
    for first, second in turns:
        messages = [{**LONG, "n": first}, {**CALL, "n": second}, LAST]
        read = parser.parse(compact({"messages": messages}))["messages"]
        assert read == messages
        earlier = next(
            (each.links()[0].message.raw for each in held if each.links()[0].message.raw["n"] == first), None
        )
        assert earlier is None or read[0] is earlier
        held.append(root.extend(read))


STEPS = st.tuples(st.integers(0, 20), st.integers(0, 6), st.lists(st.sampled_from([CALL, LAST, LONG]), max_size=3))


@given(st.lists(st.tuples(STEPS, st.booleans()), max_size=15))
def test_conversations_that_grow_branch_and_are_forgotten(steps):
    root, sent, held = History(), [[LONG]], []
    parser = BodyParser(root)
    for (source, cut, added), forget in steps:
        earlier = sent[source % len(sent)]
        sent.append(earlier[: max(1, len(earlier) - cut)] + added)
        read = parser.parse(compact({"system": "x" * source, "messages": sent[-1]}))["messages"]
        history = root.extend(read)
        assert [link.message.raw for link in history.links()] == read == sent[-1]
        held = [history] if forget else [*held, history]


def test_the_parser_lets_go_of_conversations_that_nothing_else_holds():
    root = History()
    parser = BodyParser(root)
    for number in range(20):
        body = compact({"messages": [{**LONG, "n": number}, CALL, LAST]})
        held = root.extend(parser.parse(body)["messages"])
        assert root.extend(parser.parse(body)["messages"]) is held
    assert len(parser._trails) <= 2
