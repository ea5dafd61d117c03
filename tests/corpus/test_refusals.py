"""Requests that the live API is known to refuse get its status and its words, and their near misses pass."""

import json

import httpx
import pytest

from mockclaude import MockClaude
from tests.corpus import reading
from tests.corpus.manual import MANUAL, row
from tests.support import HEADERS, ROOT

# Other reports contradict these, so they are served.
DISPUTED = {"tool-tuple-items", "many-images-one-over-2000px", "cache-global-scope-not-a-prefix"}
OTHER_WORDS = {
    "routes/unknown_path",  # we cannot tell a path that does not exist from one that we do not serve, and say so
}


def read(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def from_the_corpus(name):
    return read(reading.folder() / name) if reading.folder() else []


REPORTED = read(ROOT / "tests" / "data" / "reported_refusals.jsonl")
SAMPLES, RECORDED = from_the_corpus("refusals.jsonl"), from_the_corpus("live-2026-10.jsonl")
needs_the_corpus = pytest.mark.skipif(not reading.folder(), reason=f"set {reading.VARIABLE} to the corpus folder")


def each_of(cases):
    return pytest.mark.parametrize("case", cases, ids=[case["name"] for case in cases])


def send(case, part="body"):
    claude = MockClaude(auto=True, strict_models=case.get("strict_models", case["status"] == 404))
    headers = {**HEADERS, "anthropic-beta": ",".join(case["betas"]) or None, **case.get("headers", {})}
    body = case[part]
    with httpx.Client(transport=claude.transport(), base_url="http://double") as client:
        return claude, client.request(
            case.get("method", "POST"),
            case.get("path", "/v1/messages"),
            headers={name: value for name, value in headers.items() if value is not None},
            content=body if body is None or isinstance(body, str) else json.dumps(body),
        )


def refused(cases):
    return sum(send(case)[1].status_code != 200 for case in cases)


@each_of([case for case in [*REPORTED, *SAMPLES, *RECORDED] if case["name"] not in DISPUTED])
def test_it_gets_the_apis_status_and_words(case):
    _, response = send(case)
    assert response.status_code == case["status"], response.text
    if case["words"] and case["name"] not in OTHER_WORDS:
        assert case["words"] in response.json()["error"]["message"]


@each_of([*REPORTED, *SAMPLES])
def test_its_near_miss_passes(case):
    claude, response = send(case, "near_miss")
    assert (response.status_code, [each.rule for each in claude.findings if each.verdict != "notice"]) == (200, [])


@needs_the_corpus
def test_a_disputed_case_is_served_with_a_notice():
    outcomes = {case["name"]: send(case) for case in SAMPLES if case["name"] in DISPUTED}
    assert {
        name: (response.status_code, {each.verdict for each in claude.findings})
        for name, (claude, response) in outcomes.items()
    } == dict.fromkeys(DISPUTED, (200, {"notice"}))


def test_the_manual_has_the_figures_for_the_reports():
    linked = [case for case in REPORTED if case["source"]]
    unlinked = [case for case in REPORTED if not case["source"]]
    for title, cases in {"Bug reports": linked, "Errors quoted in code and notes": unlinked}.items():
        before = sum(case["before_its_own_fix"] == "refused" for case in cases)
        assert row(title, len(cases), before, refused(cases)) in MANUAL


@needs_the_corpus
def test_the_manual_has_the_figures_for_the_corpus():
    errors = [case for case in RECORDED if case["status"] != 200]
    accepted = [case for case in RECORDED if case["status"] == 200]
    assert row("Accepted, in October and November 2026", len(accepted), refused(accepted)) in MANUAL
    assert row("Refused, in October and November 2026", len(errors), refused(errors)) in MANUAL
    assert row("Refused, by earlier reports", len(SAMPLES), refused(SAMPLES)) in MANUAL
