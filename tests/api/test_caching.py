import pytest

from mockclaude import CheckFailed, MockClaude
from tests.checks.cases import HOUR, MARK
from tests.support import WEATHER, assistant, post, text_block, tool, user

LONG = "A long and stable policy. " * 400


def system(text=LONG, control=MARK):
    return [text_block(text, cache_control=control)]


def counts(claude, **params):
    usage = post(claude, **{"system": system(), **params}).json()["usage"]
    return usage["input_tokens"], usage["cache_creation_input_tokens"], usage["cache_read_input_tokens"]


@pytest.fixture
def double():
    return MockClaude().reply("OK", times=None)


def test_the_second_call_reads_what_the_first_wrote(double):
    rest, written, read = counts(double)
    assert 0 < rest < 30 and written > 1024 and read == 0
    assert counts(double) == (rest, 0, written)
    double.assert_cache_hit()
    body = {name: double.requests[0].body[name] for name in ("model", "system", "messages")}
    assert post(double, body, path="/v1/messages/count_tokens").json() == {"input_tokens": rest + written}


@pytest.mark.parametrize("automatic", [False, True])
def test_a_marker_that_moves_forward_keeps_hitting(double, automatic):
    history, cached = [], 0
    for turn in range(4):
        last = user(text_block(f"Question {turn}", cache_control=None if automatic else MARK))
        rest, written, read = counts(
            double, system=LONG, messages=[*history, last], cache_control=MARK if automatic else None
        )
        assert read == cached and written > 0 and 0 < rest < 10
        history, cached = [*history, user(f"Question {turn}"), assistant("OK")], read + written


@pytest.mark.parametrize(("control", "lifetime"), [(MARK, 300), (HOUR, 3600)])
def test_a_hit_renews_an_entry_and_time_ends_it(double, control, lifetime):
    counts(double, system=system(control=control))
    for _ in range(2):
        double.advance(lifetime)
        assert counts(double, system=system(control=control))[2]
    double.advance(lifetime + 1)
    assert not counts(double, system=system(control=control))[2]
    with pytest.raises(CheckFailed, match="the entry had expired"):
        double.assert_cache_hit()


def test_writes_are_split_by_lifetime(double):
    usage = post(double, system=[*system(control=HOUR), *system(LONG * 2)]).json()["usage"]
    split = usage["cache_creation"]
    assert split["ephemeral_5m_input_tokens"] == pytest.approx(2 * split["ephemeral_1h_input_tokens"], abs=3)
    assert sum(split.values()) == usage["cache_creation_input_tokens"]


@pytest.mark.parametrize(("blocks", "hits"), [(19, True), (20, False)])
def test_a_marker_looks_back_twenty_positions(double, blocks, hits):
    counts(double)
    content = [*[text_block("x")] * (blocks - 1), text_block("y", cache_control=MARK)]
    assert bool(counts(double, system=LONG, messages=[user(*content)])[2]) == hits


@pytest.mark.parametrize(
    ("first", "second", "reason"),
    [
        ({}, {"system": system("At 9:01. " + LONG)}, r"system\.0\.text changed\n  was  'A long"),
        ({"tools": [WEATHER, tool("b")]}, {"tools": [tool("b"), WEATHER]}, r"tools\.0\.name changed"),
        ({}, {"tools": [WEATHER]}, r"tools\.0 changed"),
        ({}, {"model": "claude-sonnet-5"}, "model changed"),
        ({"cache_control": MARK}, {"cache_control": MARK, "thinking": {"type": "adaptive"}}, r"thinking\.type changed"),
        (
            {"cache_control": MARK},
            {"cache_control": MARK, "messages": [user("Other.")]},
            r"messages\.0\.content\.0\.text",
        ),
        ({}, {"system": LONG}, "no cache_control marker"),
        ({"system": system("Short.")}, {"system": system("Short.")}, "claude-opus-4-8 caches from 1024"),
    ],
)
def test_a_miss_names_its_cause(double, first, second, reason):
    counts(double, **first), counts(double, **second)
    with pytest.raises(CheckFailed, match=f"request 2 missed the prompt cache: .*{reason}"):
        double.assert_cache_hit()


def test_the_billing_line_of_claude_code_is_no_part_of_the_cached_prefix(double):
    def billed(number):
        return [text_block(f"x-anthropic-billing-header: cc_version=2.1.358; cch={number};"), *system()]

    written = counts(double, system=billed(1))[1]
    assert written and counts(double, system=billed(2))[1:] == (0, written)


def test_a_prefix_that_may_be_long_enough_is_cached(double):
    rare_words = system("quixotic zephyr marmalade " * 900)
    for _ in range(2):
        _, written, read = counts(double, model="claude-haiku-4-5", system=rare_words)
    assert not written and 0 < read < 4096
    double.assert_cache_hit()


@pytest.mark.parametrize(("own", "top", "status"), [(MARK, HOUR, 400), (HOUR, MARK, 200), (HOUR, HOUR, 200)])
def test_a_top_level_marker_comes_last(double, own, top, status):
    response = post(double, system=system(control=own), cache_control=top)
    assert response.status_code == status
    assert ("must not come after" in response.text) == (status == 400)
