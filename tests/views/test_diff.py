import pytest
from hypothesis import given
from hypothesis import strategies as st

from mockclaude.api.values import Difference
from mockclaude.views.diff import pieces, side_by_side

LONG = "All work and no play. " * 118 + "End."
TEXT = st.text("ab \n.", max_size=40)


@given(TEXT, TEXT)
def test_the_pieces_spell_both_texts(before, after):
    found = pieces(before, after)
    assert ("".join(old for old, _ in found), "".join(new for _, new in found)) == (before, after)


@pytest.mark.parametrize(
    ("before", "after", "marked"),
    [
        (f"\n {LONG} \n", LONG, [("\n ", ""), (" \n", "")]),
        (f" {LONG}x{LONG}\n", f"{LONG}y{LONG}", [(" ", ""), ("xAll", "yAll"), ("\n", "")]),
        ("ha " * 900, "ha " * 400 + "ho " + "ha " * 499, [("ha", "ho")]),
        ("a" * 3000, "a" * 1500 + "b" + "a" * 1499, [("a", "b")]),
        ("a  " * 2000, "a " * 2000, [(" ", "")] * 2000),
    ],
    ids=["stripped", "stripped and edited", "repetitive", "one long word", "respaced"],
)
def test_only_what_differs_is_marked(before, after, marked):
    assert [(old, new) for old, new in pieces(before, after) if old != new] == marked


def test_both_ends_of_a_long_text_are_on_the_page():
    shown = side_by_side(Difference("", f" {LONG}\n", LONG), ("sent", "echoed"))
    assert "<del>·</del>All" in shown and "End.<del>↵\n</del>" in shown and "<ins>" not in shown
