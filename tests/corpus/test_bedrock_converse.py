"""Real traffic with Bedrock's Converse, read as vcrpy would have saved it."""

import gzip
import json

import httpx
import pytest
from botocore.eventstream import EventStreamBuffer

from mockclaude import MockClaude
from mockclaude.api.catalog.models import ModelTable
from mockclaude.cassette.format.encoding import Encoder
from mockclaude.checks.policy import Policy
from mockclaude.double.audit import audit
from tests.cassette.recordings import from_vcrpy
from tests.corpus import reading
from tests.corpus.test_bedrock_invoke import body_of, interaction
from tests.platforms.converse_cases import assert_fits_the_service_model

pytestmark = pytest.mark.skipif(not reading.folder(), reason=f"set {reading.VARIABLE} to the corpus folder")


def is_converse(raw):
    return "/converse" in raw["path"] or "converse" in raw["request"].get("input", ())


def cassettes():
    for path in sorted((reading.folder() / "bedrock").glob("*.jsonl.gz")):
        for line in gzip.decompress(path.read_bytes()).splitlines():
            if raw := list(filter(is_converse, json.loads(line)["exchanges"])):
                yield raw, from_vcrpy({"interactions": list(map(interaction, raw))})


def content(data):
    """A reply, or a stream's events without their padding."""
    if data.startswith(b"{"):
        return json.loads(data)
    buffer = EventStreamBuffer()
    buffer.add_data(data)
    return [(frame.headers[":event-type"], {**json.loads(frame.payload), "p": ""}) for frame in buffer]


def send(claude, raw):
    with httpx.Client(transport=claude.transport(), headers={"authorization": "fake"}) as client:
        return client.post(f"https://{raw['host']}{raw['path']}", json=raw["request"])


def test_no_accepted_request_is_refused():
    audited = [each for _, exchanges in cassettes() for each in audit(exchanges, Policy(), ModelTable())]
    accepted = [each for each in audited if each.exchange.status == 200]
    assert len(accepted) == 139
    assert [each.findings for each in accepted if each.predicted_status not in (200, None)] == []


def test_every_recorded_refusal_is_given_in_the_same_words():
    refused = [each for raw, _ in cassettes() for each in raw if each["status"] != 200]
    assert len(refused) == 5
    assert [send(MockClaude(auto=True), each).json() for each in refused] == [each["response"] for each in refused]


def test_every_recording_replays_with_its_content_unchanged(tmp_path):
    for raw, exchanges in cassettes():
        (tmp_path / "a.json").write_text(Encoder(exchanges).text(), "utf-8")
        claude = MockClaude(cassette=tmp_path / "a.json", check="api")
        for each in raw:
            response = send(claude, each)
            assert (response.status_code, content(response.content)) == (each["status"], content(body_of(each)))


def test_our_own_reply_to_every_opening_request_fits_botocores_model():
    for raw, _ in cassettes():
        if raw[0]["status"] == 200 and len(raw[0]["request"].get("messages", ())) == 1:
            assert_fits_the_service_model(send(MockClaude(auto=True), raw[0]))
