"""Each shortcut of a replay gives what the slow way does."""

import re
from random import Random

import pytest

from mockclaude import MockClaude, files
from mockclaude.api.catalog.models import ModelTable
from mockclaude.api.secrets.hiding import Secrets
from mockclaude.cassette.exchange import Exchange, requests_of
from mockclaude.cassette.format.encoding import Encoder
from mockclaude.cassette.matching.catalogue import SHORTLIST_LENGTH, Catalogue, Shelf, catalogue_of
from mockclaude.cassette.matching.questions import compile_masks
from mockclaude.cassette.matching.replay import Replay
from mockclaude.cassette.placeholders import bind, restored
from mockclaude.cassette.scrub import scrubbed
from tests.support import MODEL, QUESTION, assistant, post, result, text_block, tool, user

MODELS = ModelTable()
REPLY = post(MockClaude().reply("Warm.")).json()
MARK = {"cache_control": {"type": "ephemeral"}}


def body_of(facts, random):
    """One request, spelt in any of the ways that mean the same."""
    system, names, outputs, temperature = facts
    words = f"Rule {system % 5} of 2026-01-{random.choice([11, 12] if system > 8 else [11])}."
    words += f" Use ghp_{random.choice(['R7x2Kq9Lm', 'Z3v8Bn1Wc']) * 4}." * (system % 3 == 0)
    calls = [{"type": "tool_use", "id": f"toolu_{i}", "name": "a", "input": {}} for i in range(len(outputs))]
    results = [result(f"toolu_{i}", random.choice([text, [text_block(text)]])) for i, text in enumerate(outputs)]
    tools = [tool(name) | random.choice([{}, MARK, {"type": "custom"}]) for name in names]
    return {
        "model": MODEL,
        "max_tokens": random.choice([500, 900]),
        "temperature": random.choice([temperature, float(temperature)]),
        "system": random.choice([words, [text_block(words)], [text_block(words, **MARK)]]),
        "tools": random.sample(tools, len(tools)),
        "messages": [QUESTION, assistant(*calls), user(*random.sample(results, len(results)))],
        **random.choice([{}, {"stop_sequences": []}, {"metadata": {"user_id": "u"}}]),
    }


def traffic(seed, tmp_path):
    """A long cassette of one question, and requests of which most are in it."""
    random = Random(seed)

    def facts():
        outputs = random.choices(["x", "y"], k=2)
        return random.randrange(12), ["a", *random.sample("bc", random.randrange(3))], outputs, random.randrange(2)

    recorded = [facts() for _ in range(50)]
    exchanges = [Exchange(request=body_of(each, random), response=REPLY) for each in recorded]
    (tmp_path / "c.json").write_text(Encoder(scrubbed(exchanges, Secrets())).text(), encoding="utf-8")
    asked = [
        Exchange(request=body_of(each, random)) for each in random.sample(recorded, 12) + [facts() for _ in range(6)]
    ]
    return files.load(tmp_path / "c.json"), [request for _, request in requests_of(asked, MODELS)]


def exact_answers(catalogue, requests):
    replay, numbers = Replay(catalogue), []
    for request in requests:
        match = replay.for_question(request)
        numbers.append(None if match.changes else match.recording.number)
    return numbers


@pytest.mark.parametrize("masks", [(), "timestamps"], ids=["plain", "masked"])
@pytest.mark.parametrize("seed", range(3))
def test_a_long_shelf_offers_every_recording_that_fits(seed, masks, tmp_path, monkeypatch):
    file, requests = traffic(seed, tmp_path)
    catalogue = Catalogue([file], MODELS, compile_masks(masks))
    assert len(catalogue.shelf("", catalogue.recordings[0].key).recordings) > SHORTLIST_LENGTH
    monkeypatch.setattr(Shelf, "nearest", lambda shelf, request: shelf.recordings[:1])  # no help by luck
    quick = exact_answers(catalogue, requests)
    monkeypatch.setattr(Shelf, "likely", lambda shelf, request, loosely: iter(shelf.recordings))
    slow = exact_answers(catalogue, requests)
    assert list(map(bool, quick)) == list(map(bool, slow)) and any(slow) and not all(slow)


def test_a_shared_catalogue_answers_as_a_fresh_one(tmp_path):
    file, requests = traffic(7, tmp_path)
    shared, random = catalogue_of([file], MODELS, []), Random(7)

    def run(catalogue, order):
        replay, seen = Replay(catalogue), []
        for request in order:
            match = replay.for_question(request)
            replay.take(match.recording, match.recording.exchange.message)
            seen.append((match.recording.number, match.changes, match.values))
        return seen

    for _ in range(3):
        order = random.choices(requests, k=8)
        assert catalogue_of([file], MODELS, []) is shared
        assert run(shared, order) == run(Catalogue([file], MODELS, []), order)


@pytest.mark.parametrize("seed", range(4))
def test_what_is_scrubbed_bound_and_restored_is_what_it_was(seed, monkeypatch):
    random = Random(seed)
    for _ in range(100):
        values = ["q8Z" + "".join(random.choices('abXY019 &;"\\(,/=-é', k=10)) + "7w" for _ in range(3)]
        for index, value in enumerate(values):
            monkeypatch.setenv(f"SHOP_{index}_PASSWORD", value)
        hidden = [*values, "ghp_" + "R7x2Kq9Lm" * 4, "ACME-4417", "Ann Lee"]
        between = [" ", ", ", "\n", '"', " and ", "=", " [scrubbed] ", ") ", "/", ". "]
        text = "".join(random.choice(between) + random.choice(hidden) for _ in range(5)) + random.choice(["", *between])
        secrets = Secrets([re.compile(r"ACME-\d+|Ann Lee")])
        [clean] = scrubbed(
            [Exchange(request={"messages": [user(text)]}, response={"content": [text_block(text)]})], secrets
        )
        recorded = clean.request["messages"][0]["content"]
        assert not any(value in recorded for value in hidden)
        with secrets.in_force():
            bound = bind(recorded, text)
        assert len(set(bound)) == len(dict(bound)), text
        assert restored(clean.response, dict(bound)) == {"content": [text_block(text)]}
