"""Other projects' traffic, as a cassette of ours would hold it."""

import json

import httpx
import pytest

from mockclaude import MockClaude
from mockclaude.api.secrets.hiding import Secrets
from mockclaude.api.stand_ins import holds_an_id, sealed_in
from mockclaude.cassette.exchange import needless_polls
from mockclaude.cassette.format.encoding import Encoder
from mockclaude.cassette.scrub import scrubbed
from tests.cassette.signing import holds
from tests.corpus import reading
from tests.support import HEADERS

pytestmark = pytest.mark.skipif(not reading.folder(), reason=f"set {reading.VARIABLE} to the corpus folder")

ZEROED = "00000000-0000-0000-0000-000000000000"


def encodes_the_id(value):
    return holds(repr(value).replace(ZEROED, ""), ZEROED)


def test_a_value_that_holds_the_id_is_told_by_its_content():
    messages = (each.message for cassette in reading.cassettes() for each in cassette.exchanges)
    sealed = [each for message in messages for each in sealed_in(message) if encodes_the_id(each)]
    assert len(sealed) > 100 and [each[:12] for each in sealed if not holds_an_id(each)] == []


def test_scrubbed_cassettes_hold_no_id_and_replay_their_own_requests(tmp_path):
    path, faults, changed = tmp_path / "cassette.json", [], 0
    for cassette in reading.cassettes():
        clean = scrubbed(cassette.exchanges, Secrets())
        if encodes_the_id(clean):
            faults.append((cassette.path, "id"))
        if not cassette.usable or clean == cassette.exchanges:  # test_corpus.py replays those
            continue
        changed += 1
        path.write_text(Encoder(clean).text(), encoding="utf-8")
        claude, skipped = MockClaude(cassette=path, check="api"), needless_polls(cassette.exchanges)
        with httpx.Client(transport=claude.transport(), base_url="http://double") as client:
            for raw in (raw for index, raw in enumerate(cassette.raw) if index not in skipped):
                content = None if raw["request"] is None else json.dumps(raw["request"])
                headers = HEADERS | raw["request_headers"]
                response = client.request(raw["method"], raw["path"], content=content, headers=headers)
                if response.status_code != raw["status"]:
                    faults.append((cassette.path, response.text[:400]))
        faults += [(cassette.path, each.rule) for each in claude.findings if each.rule.startswith("drift")]
    print(f"{changed} of {len(reading.cassettes())} changed", *faults, sep="\n")
    assert changed > 100 and faults == []
