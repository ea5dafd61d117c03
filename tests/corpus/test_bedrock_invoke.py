"""Real traffic with Bedrock's `invoke`, read as vcrpy would have saved it."""

import gzip
import json
from base64 import b64decode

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

pytestmark = pytest.mark.skipif(not reading.folder(), reason=f"set {reading.VARIABLE} to the corpus folder")


def cassettes():
    for path in sorted((reading.folder() / "bedrock").glob("*.jsonl.gz")):
        for line in gzip.decompress(path.read_bytes()).splitlines():
            raw = json.loads(line)["exchanges"]
            if raw := [
                each for each in raw if "invoke" in each["path"] or "invokeModel" in each["request"].get("input", ())
            ]:
                yield raw, from_vcrpy({"interactions": list(map(interaction, raw))})


def body_of(raw):
    return b64decode(raw["eventstream_base64"]) if "eventstream_base64" in raw else json.dumps(raw["response"]).encode()


def interaction(raw):
    request = {"method": "POST", "uri": f"https://{raw['host']}{raw['path']}", "body": json.dumps(raw["request"])}
    return {
        "request": request,
        "response": {"status": raw["status"], "headers": raw["response_headers"], "body": body_of(raw)},
    }


def content(data):
    if data.startswith(b"{"):
        return json.loads(data)
    buffer = EventStreamBuffer()
    buffer.add_data(data)
    events = [json.loads(b64decode(json.loads(frame.payload)["bytes"])) for frame in buffer]
    return [{key: value for key, value in event.items() if not key.startswith("amazon-")} for event in events]


def test_no_accepted_request_is_refused():
    audited = [each for _, exchanges in cassettes() for each in audit(exchanges, Policy(), ModelTable())]
    accepted = [each for each in audited if each.exchange.status == 200]
    assert len(accepted) == 51
    assert [each.findings for each in accepted if each.predicted_status not in (200, None)] == []


def test_every_recording_replays_with_its_content_unchanged(tmp_path):
    for raw, exchanges in cassettes():
        (tmp_path / "a.json").write_text(Encoder(exchanges).text(), "utf-8")
        claude = MockClaude(cassette=tmp_path / "a.json", check="api")
        with httpx.Client(transport=claude.transport(), headers={"authorization": "fake"}) as client:
            for each in raw:
                response = client.post(f"https://{each['host']}{each['path']}", json=each["request"])
                assert (response.status_code, content(response.content)) == (each["status"], content(body_of(each)))
