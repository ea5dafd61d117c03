"""The index of scrubbed questions finds the recordings that comparing each one would."""

from hypothesis import given
from hypothesis import strategies as st

from mockclaude.api.catalog.models import ModelTable
from mockclaude.cassette.exchange import Exchange, requests_of
from mockclaude.cassette.matching.questions import Matcher
from tests.support import assistant, user


def conversations(*words):
    texts = st.lists(st.sampled_from(words), min_size=1, max_size=3).map("".join)
    return st.lists(st.lists(texts, min_size=1, max_size=2), min_size=1, max_size=8)


def requests(listed):
    bodies = [{"messages": [m for text in texts for m in (user(text), assistant("Example."))][:-1]} for texts in listed]
    return [request for _, request in requests_of([Exchange(request=body) for body in bodies], ModelTable())]


@given(conversations("a", "b", "[scrubbed:value:1]", "[scrubbed:text]"), conversations("a", "b", "secret", " "))
def test_any_question_finds_what_a_scan_finds(recorded, live):
    matcher = Matcher([])
    keys = {request: matcher.add(request, answered=False) for request in requests(recorded)}
    for request in requests(live):
        scanned = {
            key for old, key in keys.items() if matcher.question_difference(old, request, matcher.same_text)[1] is None
        }
        assert set(matcher.keys(request, {})) & set(keys.values()) == scanned
