import io
import json

import pytest

from tests.tools import conformance

KEY = "a-made-up-key"


@pytest.fixture
def run(upstream, monkeypatch):
    monkeypatch.setenv(conformance.KEY_VARIABLE, KEY)
    upstream.claude = conformance.like_the_api()

    def run(*rules, typed="y\n"):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        return conformance.main([upstream.url, *rules])

    return run


def test_only_the_rule_that_the_upstream_lacks_differs(run, upstream, capsys):
    answer = upstream.answer

    def answer_afresh(*request):  # the API remembers nothing from one case to the next
        upstream.claude = conformance.like_the_api(allow=["cache-too-many"])
        return answer(*request)

    upstream.answer = answer_afresh
    assert run() == 1
    output, count = capsys.readouterr().out, len(upstream.seen)
    assert count > 200 and f"Send {count} requests" in output
    assert output.partition("[y/N] ")[2] == (
        "\ncache-too-many, its case\n"
        "  ours   400 'A maximum of 4 blocks with cache_control may be provided. Found 5.'\n"
        "  theirs 200 ''\n"
        f"\n1 of {count} answers differ.\n"
    )
    assert {headers.get("x-api-key") for _, headers, _ in upstream.seen} == {KEY, None}
    assert max(len(body) for _, _, body in upstream.seen) <= conformance.MOST_BYTES


def test_replies_are_as_small_as_the_request_allows(run, upstream):
    assert run("text-empty", "budget-too-small") == 0
    assert [json.loads(body)["max_tokens"] for _, _, body in upstream.seen] == [1, 1, 1, 1025]
    assert run("body-not-object") == 0
    assert json.loads(upstream.seen[-1][2])["max_tokens"] == 1


@pytest.mark.parametrize("typed", ["n\n", "\n", ""])
def test_nothing_is_sent_without_a_yes(run, upstream, typed):
    with pytest.raises(SystemExit, match="Nothing was sent"):
        run("text-empty", typed=typed)
    assert upstream.seen == []


def test_it_stops_at_a_refused_key(run, upstream):
    upstream.answers.append((401, {}, [b"{}"]))
    with pytest.raises(SystemExit, match="refused the key"):
        run("text-empty")
    assert len(upstream.seen) == 1


def test_other_words_are_shown_as_text_and_without_the_key(run, upstream, capsys):
    upstream.answers.append((400, {}, [json.dumps({"error": {"message": f"\x1b[2J{KEY}"}}).encode()]))
    assert run("text-empty") == 1
    assert r"theirs 400 '\x1b[2J[key]'" in capsys.readouterr().out
