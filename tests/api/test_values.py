"""The quick way of writing JSON gives what the standard library's does."""

import json

from hypothesis import example, given
from hypothesis import strategies as st

from mockclaude.api.values import dumps, json_bytes, to_bytes

TEXTS = st.text(st.characters(exclude_categories=()))
EXACT = st.none() | st.booleans() | st.integers() | TEXTS


def json_of(leaves):
    return st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=10)


@given(json_of(EXACT))
@example(["\ud83d", "é\u2028\x7f\x1f"])
@example({"\ud83d": 2**70})
@example(json.loads("[" * 300 + "]" * 300))
def test_the_bytes_are_the_same(value):
    assert json_bytes(value) == to_bytes(dumps(value))


@given(json_of(st.floats()))
@example([1e-7, 1e-5, 1e16, -0.0, 1.0, float("inf"), float("nan")])
def test_a_float_keeps_its_value_and_stays_a_float(value):
    assert repr(json.loads(json_bytes(value))) == repr(value)
