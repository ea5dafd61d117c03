"""How the edits in a string are shown."""

import random
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mockclaude.api.values import Difference
from mockclaude.checks.edits import edits_between
from mockclaude.checks.findings import contrast

RULES = [f"Rule {number}: answer politely, and keep to the facts." for number in range(200)]
PROMPT = "\n".join(RULES)


def shown(before, after):
    return contrast(Difference("system", before, after), "was", "now")


def test_one_short_edit_is_one_pair():
    assert shown(PROMPT, PROMPT.replace("7: answer politely", "7: answer rudely", 1)) == [
        "  was  ...' keep to the facts.\\nRule 7: answer politely, and keep to the facts.\\nRu'...",
        "  now  ...' keep to the facts.\\nRule 7: answer rudely, and keep to the facts.\\nRule'...",
    ]


@pytest.mark.parametrize("text", [PROMPT, " ".join(RULES), "".join(filter(str.isalnum, PROMPT)), "A policy. " * 900])
def test_each_edit_has_a_pair(text):
    lines = shown(text, text[:500] + "ONE" + text[500:3000] + "TWO" + text[3002:6000] + "SIX" + text[6000:])
    assert len(lines) == 6
    assert all(word in line for word, line in zip(("ONE", "TWO", "SIX"), lines[1::2], strict=True))


def test_nearby_edits_share_a_pair():
    assert len(shown(PROMPT, PROMPT.replace("Rule 9: answer politely, and", "Rule 9; answer politely, but"))) == 2


def test_a_long_deletion_is_shown_by_its_start_and_end():
    lines = shown(PROMPT, "\n".join(["Hello.", *RULES[:50], *RULES[120:], "Bye."]))
    assert len(lines) == 6
    assert "Rule 50" in lines[2] and "'...'" in lines[2] and "Rule 120" in lines[2]


def test_the_pairs_are_bounded():
    lines = shown(PROMPT, PROMPT.replace("politely", "rudely"))
    assert len(lines) == 61 and lines[-1] == "  and 169 more edits"  # the first two share a pair


def test_a_key_is_hidden_before_the_text_is_cut():
    text = f"{PROMPT} sk-ant-{'k' * 90} "
    assert "kk" not in "".join(shown(f"a{text}a{text}a", f"b{text}b{text}b"))


texts = st.lists(st.sampled_from([*RULES[:4], "a", "b", " ", "\n", ".", "x" * 20])).map("".join)


@given(texts, texts)
def test_the_edits_turn_one_string_into_the_other(before, after):
    rebuilt, done = "", 0
    for old, new in edits_between(before, after):
        assert done <= old.start and old.of(before) != new.of(after)
        rebuilt += before[done : old.start] + new.of(after)
        done = old.end
    assert rebuilt + before[done:] == after


@pytest.mark.parametrize("separator", ["", " ", "\n"])
@pytest.mark.parametrize("change", ["few", "many", "shuffled", "unrelated"])
def test_a_megabyte_is_quick(separator, change):
    generator = random.Random(0)
    words = [generator.randbytes(10).hex() for _ in range(50_000)]
    others = {
        "few": [word.upper() if index % 5000 == 0 else word for index, word in enumerate(words)],
        "many": [word.upper() if index % 2 else word for index, word in enumerate(words)],
        "shuffled": generator.sample(words, len(words)),
        "unrelated": [word[::-1] for word in words],
    }
    start = time.process_time()
    lines = shown(separator.join(words), separator.join(others[change]))
    assert time.process_time() - start < 5
    assert len(lines) <= 61
