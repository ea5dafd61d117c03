"""Unquoted text in a YAML scenario is served as typed, or refused with its line and the way to quote it."""

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from mockclaude import MockClaude, files
from mockclaude.replies.scenarios import yaml_review, yaml_text
from tests.support import post

TEXTS = [
    *("Your order #123 shipped", "Press the # key", "Press #", "Café 🔎 is in #general", "Done.  #1 is next", "#1 fan"),
    *("# Title", "42 #1", "&nbsp is a space", "&nbsp; is a space", "&c", "& more", "! Stop now", "!important note"),
    *("!", "!!! Wow", "!!wow that", "[REDACTED]", "[a, b, c]", "[1, 2]", "[1] Smith", "[link](url)", "[unclosed"),
    *("{name}", "{{name}}", "{name} is here", '{"a": 1}', '{"error": "gone"}', '{"text": "a", "n": 1}', '[{"a": 1}]'),
    *("*bold*", "*sigh", "* item", "% done", "@ann hi", "`code`", "| a | b |", "|", "> quoted", ">", ">5", "? what"),
    *('"Hi" she said', "'Tis", ", and", "Note: this", "null", "~", "<<"),
]
AS_TYPED = ["42", "3.10", "True", "false", "-0", "1e3", "C# and a#b", "a [b], {c} & d!", "-5 degrees", "no"]
PLACES = ["- {}", "- content: {}", "- - {}", "- - text: {}"]


def write(tmp_path, replies):
    path = tmp_path / "scenario.yaml"
    path.write_bytes(f"replies:\n{replies}".encode())
    return path


def refusal(tmp_path, replies):
    path = write(tmp_path, replies)
    with pytest.raises(files.BadFile) as error:
        files.load(path)
    return str(error.value).removeprefix(f"{path}: ")


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("text", TEXTS)
def test_text_that_yaml_would_misread_is_refused(tmp_path, place, text):
    for ending in ("", "\r\n- Bye.\r\n"):
        message = refusal(tmp_path, "- Hi.\n" + place.format(text) + ending)
        assert message.startswith("line 3: ") and "quotes" in message, message


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("text", AS_TYPED)
def test_text_with_one_reading_is_served_as_typed(tmp_path, place, text):
    claude = MockClaude(scenario=write(tmp_path, place.format(text)))
    assert post(claude).json()["content"][0]["text"] == text


@pytest.mark.parametrize(
    ("replies", "line", "says"),
    [
        ("- Your order\n  #123 shipped", 3, "'#123 shipped' as a comment"),
        ("- - thinking: It is\n      bug #7", 3, "'#7' as a comment"),
        ("- # Title\n\n  The body.", 2, "'# Title' as a comment"),
        ("- content: # Title\n    The body.", 2, "'# Title' as a comment"),
        ("- content: Hi\n  when: #42", 3, "'#42' as a comment"),
        ("- error: 400\n  message: Bad item #2", 3, "'#2' as a comment"),
        ("- - code_execution: ls # all", 2, "'# all' as a comment"),
        ("- - type: text\n    text: Bug #7", 3, "'#7' as a comment"),
        ("- - tool_use: paint\n    input:\n      colour: #ff0000", 4, "'#ff0000' as a comment"),
        ("- - tool_use: t\n    input:\n      op: >\n      n: 1", 4, "the block is empty"),
        ("- - {tool_use: t, input: {location: Paris, France}}", 2, "'France' as a key with no value"),
        ("- - {tool_use: t, input: {amount: 1,000}}", 2, "'000' as a key with no value"),
        ("- {content: Yes, it is}", 2, "'it is' as a key with no value"),
        ("- - {tool_use: t, input: {q: &c and so on}}", 2, "'&c' as an anchor"),
        ("  [Yes, it is.]", 2, "splits 'Yes, it is.' at the comma"),
        ("- [{thinking: Hm.}, Yes, it is.]", 2, "splits 'Yes, it is.' at the comma"),
        ("- [thinking: Hm, well]", 2, "splits 'Hm, well' at the comma"),
        ("- <<: {content: [REDACTED]}", 2, "as a list of blocks"),
    ],
)
def test_a_refusal_says_how_yaml_reads_it(tmp_path, replies, line, says):
    message = refusal(tmp_path, replies)
    assert message.startswith(f"line {line}: ") and says in message, message


def test_every_doubtful_line_is_named_at_once(tmp_path):
    lines = refusal(tmp_path, "- Order #1\n- Fine.\n- [REDACTED]").splitlines()
    assert [line[:6] for line in lines] == ["line 2", "line 4"]


@pytest.mark.parametrize(
    "replies",
    [
        "- Hello  # a greeting\n- Hello\t# another\n- Hello  #",
        "- Hello\n#- Old\n  # indented\n- Bye\n  # - Older",
        "- 'Order #1' #quoted\n- |  # a block\n  Order #123\n",
        "- error: 529 #overloaded\n- content: Hi\n  fault: drop #lost\n  delay: 0.50 # seconds",
        "- # the first\n  - tool_use: t # a name\n    input: # its input\n      n: 3 #items\n      none: null #unset",
        "- - thinking: Hm.\n    #text: Old\n  - type: tool_use # a call\n    name: t # its name",
        "- &hi Hello\n- *hi\n- [*hi, *hi]\n- &unused {content: Hi}\n- &quoted 'Hi'",
        "- &base {content: Hi, times: 2}\n- <<: *base\n  times: 3",
        "- !!str 42\n- [!!str a, !!str b]\n- - {tool_use: t, input: {n: !!float 3.10}}",
        "- [{thinking: Hm.}, Hello]\n- [Hello, {tool_use: t}, Bye]\n- ['a', 'b']\n- []\n- [{redacted_thinking}, Hi]",
        "  [The sum is right.]",
        "  [\n    One., # the first\n    Two.,\n  ]",
        "- - {tool_use: t, input: {tags: [a, b], n: 1.0, small: 0.00001, none: , flag: True}}",
        '- - tool_use: t\n    input: {"price": 19.90, "sizes": [1.50]}',
        "- - {tool_search: q, tools: [a, b]}\n- {content: Hi, when: null, times: null}",
    ],
)
def test_yaml_that_is_meant_as_yaml_keeps_its_meaning(tmp_path, replies):
    path = write(tmp_path, replies)
    assert files.load(path).conversations
    text = path.read_text(encoding="utf-8")
    assert yaml_review.load(text) == yaml.safe_load(text.replace("\t", " "))


PIECES = [*"#&!*[]{},:-?|>%@`'\"\\~ \t\n\r\x85\u00a0\u2028\ufeff", " #", "a", "null", "3.10", "1e3", "<<", "word " * 25]
text = st.text() | st.lists(st.sampled_from(PIECES)).map("".join)
data = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(text, inner, max_size=3),
    max_leaves=6,
)
block = st.one_of(
    text,
    st.fixed_dictionaries({"thinking": text}),
    st.fixed_dictionaries({"tool_use": text, "input": st.dictionaries(text, data, max_size=3)}),
    st.fixed_dictionaries({"type": text, "text": text, "content": data}),
)
reply = st.one_of(
    st.fixed_dictionaries({"content": st.lists(block, max_size=3)}),
    st.fixed_dictionaries({"error": st.just(529), "message": text}),
)


@given(text, st.lists(reply, min_size=1, max_size=3))
@example("note:\u00a0this", [{"content": ["\tindented\nby a tab", "\n\tand below a blank line"]}])
def test_a_scenario_that_is_written_reads_back_the_same(when, replies):
    scenario = {"conversations": [{"when": when, "replies": replies}]}
    written = yaml_text.dump(scenario)
    assert yaml_text.survey(written) == {"conversations"}
    assert yaml_review.load(written) == scenario
