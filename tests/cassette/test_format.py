import difflib
import gzip
import json
import random
from base64 import b64encode
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mockclaude import MockClaude, files, thinking
from mockclaude.api.stand_ins import stand_in_for
from mockclaude.api.stream import Style, to_events
from mockclaude.api.values import to_bytes
from mockclaude.cassette.exchange import Exchange
from mockclaude.cassette.format.decoding import decode
from mockclaude.cassette.format.encoding import CLOSING, FORMAT, Encoder
from tests.cassette.recordings import exchanges_of, save, unchecked
from tests.checks.cases import MARK
from tests.corpus import reading
from tests.support import LONG, PARAMS, ROOT, assistant, post, result, run_agent, script_weather, user, weather_call


def long_session(turns, *, conversations=1, stream=False, window=None):
    """Interleaved tool loops, each with a cache marker that moves to its last block."""
    claude = unchecked().reply(lambda request: [thinking(f"Step {request.number}."), weather_call()], times=None)
    histories = [[user(f"Conversation {index}")] for index in range(conversations)]
    for turn in range(turns // conversations):
        for history in histories:
            last = history[-1]
            marked = user({**last["content"][0], "cache_control": MARK}) if turn else last
            sent = [*history[:-1], marked][-(window or 0) :]
            post(claude, messages=sent, stream=stream, **PARAMS)
            content = claude.requests[-1].response["content"]
            history += [assistant(*content), user(result(content[-1]["id"], f"Result {turn}"))]
    return claude, histories


@pytest.mark.parametrize("options", [{}, {"stream": True}, {"conversations": 4}, {"window": 21}], ids=str)
def test_a_long_session_takes_at_most_three_times_the_conversation(tmp_path, options):
    claude, histories = long_session(200 if LONG else 60, **options)
    path = save(tmp_path / "a.json", claude)
    assert path.stat().st_size <= 3 * len(json.dumps(histories, separators=(",", ":")))
    assert files.load(path).exchanges == exchanges_of(claude)


def test_each_message_is_stored_once_and_the_same_traffic_gives_the_same_file():
    texts = [Encoder(exchanges_of(long_session(9, conversations=3)[0])).text() for _ in range(2)]
    assert texts[0] == texts[1]
    assert [texts[0].count(text) for text in ("Conversation 1", "Step 2.", "The current weather")] == [1, 1, 1]


def test_a_streamed_text_can_be_edited_by_hand(tmp_path):
    claude = script_weather(unchecked())
    run_agent(claude.client(), stream=True)
    path = save(tmp_path / "a.json", claude)
    path.write_text(
        path.read_text(encoding="utf-8").replace("It is 31°C.", "It is much warmer than that."), encoding="utf-8"
    )
    assert (
        run_agent(MockClaude(cassette=path).client(), stream=True)[-1].content[0].text == "It is much warmer than that."
    )


@pytest.mark.parametrize("name", ["weather.json", "weather_streamed.json"])
def test_the_shipped_recordings_replay(name):
    with MockClaude(cassette=ROOT / "cassettes" / name, drift="fail") as claude:
        assert "31°C" in run_agent(claude.client())[-1].content[0].text


def test_version_1_opens_whole():
    first, second, third = files.load(ROOT / "tests/data/version_1.json").exchanges
    assert [block["type"] for block in first.message["content"]] == ["thinking", "text", "tool_use"]
    assert second.request["messages"][1]["content"] == first.message["content"]
    assert second.request["messages"][2]["content"][0]["cache_control"] == MARK
    assert (second.request["tools"], second.message["content"][0]["text"]) == (first.request["tools"], "It is 31°C.")
    assert (third.status, "tools" in third.request) == (400, False)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text.replace('"version": 1', '"version": 4'), "format version 4, from a newer release"),
        (lambda text: text[: len(text) // 2], "it may have been cut short"),
        (lambda text: text.replace(' "exchanges"', '<<<<<<< HEAD\n "exchanges"'), "line 4: a merge-conflict marker"),
        (lambda text: text.replace('"like": 1', '"like": 7'), "exchange 2: it refers to exchange 7"),
        (lambda text: text.replace('"count": 1', '"count": 5'), "more messages than exchange 1 has"),
        (lambda text: text.replace('"status": 200', '"status": "ok"'), "exchange 1: response.status: Input should be"),
    ],
)
def test_a_damaged_cassette_says_what_is_wrong(tmp_path, damage, message):
    (tmp_path / "a.json").write_text(damage((ROOT / "tests/data/version_1.json").read_text("utf-8")), "utf-8")
    with pytest.raises(ValueError, match=message):
        MockClaude(cassette=tmp_path / "a.json")


def test_an_oversized_compressed_file_is_refused(tmp_path):
    (tmp_path / "a.yaml.gz").write_bytes(gzip.compress(bytes(1 << 20)) * 4096)
    with pytest.raises(ValueError, match="over the limit of 128 MB"):
        files.load(tmp_path / "a.yaml.gz")


def test_version_2_opens_whole():
    shared, upload = files.load(ROOT / "tests/data/version_2.json").exchanges
    assert (shared.tests, shared.request_digest) == (("test_a.py::test_a", "test_a.py::test_b"), None)
    assert (upload.tests, upload.request_digest) == ((), "ba7816bf8f01cfea414140de5dae2223")


# Version 3

LONGEST_LINE = 135  # a piece or a short value, with its key and indent
IMAGE = b64encode(random.Random(0).randbytes(3000)).decode()


def words(count, seed=0):
    """A paragraph with no newline and no punctuation."""
    choose = random.Random(seed).choices
    return " ".join("".join(choose("etaoinshrdlu", k=2 + index % 7)) for index in range(count))


PROMPT = words(1850)
TOOLS = [
    {
        "name": f"tool_{index}",
        "description": words(60, f"tool {index}"),
        "input_schema": {"type": "object", "properties": {name: {"type": "string"} for name in "fedcba"}},
    }
    for index in range(4)
]


def edited(text, at=0.5):
    middle = int(len(text) * at)
    return text[:middle] + " quite politely " + text[middle + 9 :]


def recording(name, system=PROMPT, *, calls=2, take=0, stream=False):
    """The exchanges of one test. Another `take` has other replies."""
    exchanges, messages = [], [user(f"A question from {name}")]
    for call in range(calls):
        seed = f"{name} {call} {take}"
        content = [
            {"type": "thinking", "thinking": words(5, seed), "signature": stand_in_for(words(90, seed))},
            {"type": "text", "text": words(30, seed)},
            {"type": "tool_use", "id": f"toolu_{seed}", "name": "tool_0", "input": {"to": seed, "from": 1}},
        ]
        reply = {"id": f"msg_{seed}", "role": "assistant", "content": content, "usage": {"output_tokens": 9}}
        request = {"model": "claude-opus-4-8", "system": system, "tools": TOOLS, "messages": messages}
        exchange = Exchange(request=request, response=reply, tests=(f"test_app.py::{name}",), date="2026-12-29")
        exchanges.append(replace(exchange, response=None, events=to_events(reply, Style())) if stream else exchange)
        messages = [*messages, assistant(*content), user(result(f"toolu_{seed}", "Done"))]
    return exchanges


def suite(system=PROMPT, **options):
    return {number: recording(f"test_{number:02}", system, **options) for number in range(0, 40, 2)}


def text_of(tests):
    return Encoder(exchange for number in sorted(tests) for exchange in tests[number]).text()


def changed_lines(before, after):
    lines = list(difflib.unified_diff(before.split("\n"), after.split("\n"), n=0))[2:]
    return [line for line in lines if not line.startswith("@@")]


def entries_of(tests, leaving_out):
    exchanges = [exchange for number in sorted(tests) for exchange in tests[number]]
    pairs = zip(exchanges, Encoder(exchanges).entries, strict=True)
    return [entry for exchange, entry in pairs if exchange not in tests.get(leaving_out, ())]


def assert_round_trip(exchanges):
    text = Encoder(exchanges).text()
    document = json.loads(to_bytes(text))
    for loaded in (decode(document), decode(json.loads(json.dumps(document, sort_keys=True, indent=4)))):
        assert loaded == exchanges
        assert list(map(exactly, loaded)) == list(map(exactly, exchanges))
    return text


def exactly(exchange):
    """What == overlooks: true against 1, the date, and the order of keys in a tool's input."""
    values = [exchange.request, exchange.response, exchange.events, exchange.date]
    return json.dumps(values, sort_keys=True), sorted(map(json.dumps, inputs_in(values)))


def inputs_in(value):
    if isinstance(value, dict):
        if "input" in value:
            yield value["input"]
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from inputs_in(item)


LONG_TEXTS = {
    "no punctuation": PROMPT,
    "sentences": " ".join(f"{words(3 + seed % 20, seed)}." for seed in range(150)),
    "lines": "\n".join(words(seed % 12, seed) for seed in range(300)),
    "compact JSON": json.dumps([{"id": seed, "a": words(1, seed)} for seed in range(500)], separators=(",", ":")),
    "Chinese": "".join(map(chr, random.Random(0).choices(range(0x4E00, 0x5000), k=5000))),
    "one word": PROMPT.replace(" ", ""),
    "escapes": "".join(random.Random(0).choices('ab"\\\x01\udc80', k=5000)),
}


@pytest.mark.parametrize("kind", LONG_TEXTS)
def test_an_edit_to_a_long_text_changes_a_few_short_lines(kind):
    text = LONG_TEXTS[kind]
    before = assert_round_trip(recording("test_a", text))
    assert max(map(len, to_bytes(before).decode().split("\n"))) <= LONGEST_LINE
    afters = [Encoder(recording("test_a", edited(text, step / 40))).text() for step in range(40)]
    counts = sorted(len(changed_lines(before, after)) for after in afters)  # removed and added
    usual, most = (6, 16) if kind == "escapes" else (4, 12)  # a piece full of escapes is hardly longer than the edit
    assert counts[20] <= usual and counts[-1] <= most


@pytest.mark.parametrize(
    "text", ["word " * 3000, "a" * 9000, "\n" * 900, "Be brief. " * 900], ids=lambda text: text[:4]
)
def test_a_text_that_repeats_itself_fills_its_lines(text):
    lines = assert_round_trip([Exchange(request={"system": text})]).split("\n")
    assert max(map(len, lines)) <= LONGEST_LINE and len(lines) < 25 + len(text) / 45


@pytest.mark.parametrize("stream", [False, True])
def test_an_edit_to_a_shared_prompt_shows_once(stream):
    before = text_of(suite(stream=stream))
    assert len(changed_lines(before, text_of(suite(edited(PROMPT), stream=stream)))) <= 5
    with_new_replies = changed_lines(before, text_of(suite(edited(PROMPT), take=1, stream=stream)))
    assert not [line for line in with_new_replies if "$same" in line or '"like"' in line or '"exchange"' in line]


def test_an_edit_to_a_shared_template_shows_once():
    def file_with(template):
        tests = {number: recording(f"test_{number}", f"{template} {words(30, number + 1)}") for number in range(10)}
        return assert_round_trip([exchange for exchanges in tests.values() for exchange in exchanges])

    before = file_with(PROMPT)
    assert len(before) < 4 * len(PROMPT)
    assert len(changed_lines(before, file_with(PROMPT[:5000] + words(40, "more") + PROMPT[5000:]))) <= 10


def test_one_test_that_has_the_edit_stores_only_the_edit():
    before, after = suite(), suite() | {10: recording("test_10", edited(PROMPT))}
    assert len("\n".join(changed_lines(text_of(before), text_of(after)))) < 600


@pytest.mark.parametrize("calls", [1, 5])
@pytest.mark.parametrize("number", [0, 10, 11, 38], ids=["first", "middle", "new", "last"])
def test_recording_one_test_leaves_the_others_alone(number, calls):
    before = suite()
    after = before | {number: recording(f"test_{number:02}", calls=calls, take=1)}
    assert entries_of(after, leaving_out=number) == entries_of(before, leaving_out=number)


def test_what_repeats_is_stored_once_and_read_as_one_object():
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": IMAGE}}
    exchanges = [
        Exchange(
            request={
                "system": [{"type": "text", "text": words(100, f"agent {number % 2}")}],
                "tools": TOOLS[number % 3 :],
                "messages": [user(image, {"type": "text", "text": str(number)}, image)],
            },
            response={"content": [{"type": "document", "source": {"data": IMAGE}}]},
            tests=(f"test_{number // 4}",),
        )
        for number in range(12)
    ]
    text = assert_round_trip(exchanges)
    once = [IMAGE, words(3, "agent 0"), words(3, "agent 1"), *(tool["name"] for tool in TOOLS)]
    assert [text.count(each) for each in once] == [1] * len(once)
    first, *_, last = decode(json.loads(text))
    assert first.request["tools"][-1] is last.request["tools"][-1]


def test_a_growing_transcript_takes_little_for_each_call():
    lines = [f"{words(12, seed)}\n" for seed in range(200)]
    exchanges = [Exchange(request={"messages": [user("".join(lines[:count]))]}) for count in range(200)]
    assert_round_trip(exchanges)
    assert max(map(len, Encoder(exchanges).entries)) < 500


def test_a_stand_in_takes_one_short_line():
    signature = stand_in_for(IMAGE)
    text = assert_round_trip([Exchange(response={"content": [{"type": "thinking", "signature": signature}]})])
    assert f'{{"$stand_in": ["{signature[:20]}", 4000]}}' in text and len(text) < 500


def test_the_date_and_spare_are_not_inherited():
    text = assert_round_trip([Exchange(date="2026-12-29", spare=True), Exchange()])
    assert (text.count('"date"'), text.count('"spare"')) == (1, 1)


def test_a_character_that_is_split_between_deltas_survives():
    reply = {"content": [{"type": "text", "text": "a\ud83d\ude00b"}]}
    assert_round_trip([Exchange(events=to_events(reply, Style(delta_size=2)))])


@pytest.mark.parametrize("stream", [False, True])
def test_a_long_reply_can_be_edited_by_hand_and_its_echo_follows(stream):
    document = json.loads(Encoder(recording("test_a", stream=stream)).text())
    response = document["exchanges"][0]["response"]
    block = response["events"][1]["block"] if stream else response["body"]["content"][1]
    block["text"]["$text"][1:] = ["and so on."]
    first, second = decode(document)
    assert first.message["content"][1]["text"] == block["text"]["$text"][0] + "and so on."
    assert second.request["messages"][1]["content"] == first.message["content"]


def test_a_file_can_be_appended_to_and_cut_at_any_entry():
    exchanges = recording("test_b") + recording("test_a", edited(PROMPT), stream=True) + [Exchange()]
    encoder = Encoder(exchanges[:1])
    text = encoder.text(unfinished=True, replaces=["0" * 24] * 9)
    for count, exchange in enumerate(exchanges[1:], 1):
        encoder.add(exchange)
        text = text.removesuffix(CLOSING) + ",\n" + encoder.entries[-1] + CLOSING
        assert decode(json.loads(text[:-12].rpartition(",\n  {")[0] + CLOSING)) == exchanges[:count]
    assert text == Encoder(exchanges).text(unfinished=True, replaces=["0" * 24] * 9)


NAMES = st.sampled_from(
    ["$same", "$$same", "$text", "$stand_in", "$keys", "$removed", "$ref", "input", "data", "a/b", "~1", "", "0", "z"]
)
TEXTS = st.one_of(
    NAMES,
    st.text(st.sampled_from('a é"\\\n\udc80\u2028'), max_size=150),
    st.sampled_from([IMAGE[:200], stand_in_for(IMAGE[:200])]),
    st.lists(st.sampled_from([words(40, seed) for seed in range(3)] + ["\n"]), max_size=4).map("".join),
)
VALUES = st.recursive(
    TEXTS | st.sampled_from([None, True, False, 0, 1, 1.0, 2**70]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=8,
)


@st.composite
def cassettes(draw):
    """Exchanges that are made of a few values, so that much repeats."""
    values = st.sampled_from(draw(st.lists(VALUES, min_size=1, max_size=4)))
    objects = st.dictionaries(NAMES, values, max_size=3)
    exchanges, messages = [], []
    for _ in range(draw(st.integers(1, 5))):
        messages = [*messages[draw(st.integers(0, 2)) :], {"role": "user", "content": draw(values)}]
        content = [{"type": "text", "text": draw(TEXTS)}, {"type": "tool_use", "input": draw(objects)}]
        exchange = Exchange(
            request=draw(values | objects.map(lambda fields, sent=messages: {**fields, "messages": sent})),
            response={**draw(objects), "content": content},
            tests=draw(st.sampled_from([(), ("a",), ("b", "a")])),
            date=draw(st.sampled_from([None, "2026-12-29"])),
            spare=draw(st.booleans()),
        )
        answers = [{}, {"response": draw(values)}, {"response": None, "text": draw(TEXTS)}]
        answers.append({"response": None, "events": to_events(exchange.response, Style())})
        exchanges.append(replace(exchange, **draw(st.sampled_from(answers))))
        messages = [*messages, {"role": "assistant", "content": content}]
    return exchanges


@given(cassettes())
def test_any_exchanges_survive_even_a_sorted_file(exchanges):
    assert_round_trip(exchanges)


def test_the_deepest_request_survives(tmp_path):
    value = PROMPT
    for _ in range(199):
        value = {"a": value}
    (tmp_path / "a.json").write_text(Encoder([Exchange(request=value)]).text(), "utf-8")
    assert files.load(tmp_path / "a.json").exchanges == [Exchange(request=value)]


@pytest.mark.skipif(not reading.folder(), reason=f"set {reading.VARIABLE} to the corpus folder")
def test_every_exchange_of_the_corpus_survives():
    for cassette in reading.cassettes():
        assert_round_trip(cassette.exchanges)


def test_version_3_opens_whole():
    first, second, other, upload = files.load(ROOT / "tests/data/version_3.json").exchanges
    thought, _, call = first.message["content"]
    assert thought["signature"] == stand_in_for("CAIS" + "x" * 396)
    assert json.dumps(call["input"]) == '{"unit": "C", "location": "Paris", "$text": "$removed"}'
    assert second.request["messages"][1]["content"] == first.message["content"]
    assert second.request["messages"][2]["content"][0]["cache_control"] == MARK
    assert other.request["system"] == first.request["system"] + "Answer in French."
    assert (other.request["tools"], other.date, other.spare) == (first.request["tools"], "2026-12-30", True)
    assert (upload.request, upload.request_digest, upload.date, upload.spare) == (None, "ba7816bf", None, False)


def document_of(*requests, version=3, response=None):
    entries = [
        {
            "exchange": str(number) if version == 3 else number,
            "request": {"method": "POST", "path": "/v1/messages", "headers": {}, **request},
            "response": {"status": 200, "headers": {}, **(response or {})},
        }
        for number, request in enumerate(requests, 1)
    ]
    return {"format": FORMAT, "version": version, "exchanges": entries}


@pytest.mark.parametrize("version", [1, 2])
def test_an_old_placeholder_keeps_its_meaning(version):
    old, new = "[scrubbed]", "[scrubbed:text]"
    body = {"system": f"a {old} %5bSCRUBBED%5D", old: 1, "metadata": {"user_id": old}}
    batch = {"requests": [{"params": body}]}
    reply = {"content": [{"type": "text", "text": old}]}
    document = document_of(
        {"path": "/v1/messages?key=%5Bscrubbed%5D", "body": body, "messages": [user(old)]},
        {"body": {}, "messages": [{"request": 1, "from": 0, "count": 1}, {"reply": 1}]},
        {"body": batch},
        version=version,
        response={"body": reply},
    )
    first, second, third = decode(document)
    assert (first.path, first.response) == (f"/v1/messages?key={new}", reply)
    assert first.request == {**body, "system": f"a {new} {new}", "messages": [user(new)]}
    assert second.request["messages"][0] is first.request["messages"][0]
    assert second.request["messages"][1]["content"] == reply["content"]
    assert third.request["requests"][0]["params"] == {**body, "system": f"a {new} {new}"}


def test_in_version_3_the_old_placeholder_is_plain_text():
    assert_round_trip([Exchange(path="/a?b=%5Bscrubbed%5D", request={"messages": [user("[scrubbed]")]})])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"$same": "7/request/body"}, "it refers to '7/request/body', which does not come before it"),
        ({"$same": "1/request/body/b"}, "it refers to '1/request/body/b', which does not"),
        ({"a": {"$same": "2/request/body"}}, "it refers to '2/request/body', which does not"),
        ({"$same": 1}, "same must be a string"),
        ({"$text": "a"}, "text must be a list"),
        ({"$text": [1]}, "must be a string or a reference"),
        ({"$text": [], "a": 1}, "can have no other key"),
        ({"$text": [{"$same": "1/request/path"}]}, "which is not an earlier"),
        ({"$text": [{"$same": "1/request/body/a", "to": 3}]}, "pieces that '1/request/body/a' does not have"),
        ({"$stand_in": ["short", 400]}, "a seed of 20 characters and a length"),
        ({"$keys": "a"}, "keys must be a list"),
    ],
)
def test_a_damaged_value_says_where(body, message):
    with pytest.raises(ValueError, match=f"^exchange 2: .*{message}"):
        decode(document_of({"body": {"a": {"$text": ["x", "y"]}}}, {"body": body}))


def growing(first, grow, times):
    """Requests whose bodies are each made from a reference to the one before."""
    return [{"body": first}, *({"body": grow({"$same": f"{number}/request/body"})} for number in range(1, times))]


MEGABYTE = {"$stand_in": ["a" * 20, 1 << 20]}
BOMBS = {
    "a stand-in": [{"body": {"$stand_in": ["a" * 20, 10**12]}}],
    "values": growing([], lambda earlier: [earlier] * 10, 30),
    "texts": growing({"$text": ["a" * 100]}, lambda earlier: {"$text": [earlier] * 10}, 30),
    "empty pieces": growing({"$text": [""]}, lambda earlier: {"$text": [earlier] * 10}, 30),
    "exchanges": growing([MEGABYTE], lambda earlier: [earlier] * 50, 2) + [{"body": {"$same": "2/request/body"}}] * 9,
    "messages": [
        {"body": {}, "messages": [{"role": "user", "content": MEGABYTE}]},
        {"body": {}, "messages": [{"request": "1", "from": 0, "count": 1}] * 200},
    ],
}


@pytest.mark.parametrize("kind", BOMBS)
def test_a_small_file_cannot_expand_past_the_limit(kind):
    with pytest.raises(ValueError, match=r"^exchange \d+: .* expand past the limit of 128 MB"):
        decode(json.loads(json.dumps(document_of(*BOMBS[kind]))))


def test_references_cannot_nest_past_the_limit():
    with pytest.raises(ValueError, match="nested more than 220 levels"):
        decode(document_of(*growing([], lambda earlier: [earlier], 300)))


def test_references_cannot_multiply_events():
    block = {"index": 0, "block": {"type": "text", "text": ""}, "deltas": {"$same": "5/request/body"}}
    document = document_of(*growing({"$text": ["0 "]}, lambda earlier: {"$text": [earlier] * 10}, 6))
    document["exchanges"][-1]["response"]["events"] = [block]
    with pytest.raises(ValueError, match="more deltas than the file has characters"):
        decode(json.loads(json.dumps(document)))


def test_many_tests_may_share_more_than_the_limit():
    request = {"messages": [user({"type": "image", "source": {"data": IMAGE * 250}})]}
    exchanges = [Exchange(request=request, tests=(f"test_{number}",)) for number in range(150)]
    assert decode(json.loads(Encoder(exchanges).text())) == exchanges
