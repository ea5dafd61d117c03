import json

import httpx
import pytest

from mockclaude import MockClaude, files, thinking, tool_use
from mockclaude.api import sse
from mockclaude.api.documents import write_atomically
from mockclaude.api.stream import to_message
from mockclaude.cassette.exchange import needless_polls
from mockclaude.cassette.format.encoding import Encoder
from tests.corpus import measure, reading
from tests.corpus.manual import MANUAL, row
from tests.support import HEADERS, PARAMS, post

pytestmark = pytest.mark.skipif(not reading.folder(), reason=f"set {reading.VARIABLE} to the corpus folder")


def test_no_accepted_request_is_predicted_to_fail():
    assert len(measure.with_status(200)) >= 2584
    assert [(cassette.path, each.findings[0].rule) for cassette, each in measure.false_rejections()] == []
    assert row("Accepted, in the corpus", len(measure.with_status(200)), 0) in MANUAL


def test_recorded_400s_are_refused_in_the_same_words():
    refused, same, _ = measure.refusals()
    assert len(refused) >= 45 and same == refused
    assert row("Refused with a 400, in the corpus", len(measure.with_status(400)), len(refused)) in MANUAL


def test_every_kind_of_cassette_survives_saving_and_replays(tmp_path):
    path = tmp_path / "cassette.json"
    for cassette in (cassette for cassette in reading.varied() if cassette.usable):
        write_atomically(path, Encoder(cassette.exchanges).text())
        assert files.load(path).exchanges == cassette.exchanges, cassette.path
        claude = MockClaude(cassette=path, check="api")
        with httpx.Client(transport=claude.transport(), base_url="http://double") as client:
            skipped = needless_polls(cassette.exchanges)
            for raw in (raw for index, raw in enumerate(cassette.raw) if index not in skipped):
                content = None if raw["request"] is None else json.dumps(raw["request"])
                response = client.request(
                    raw["method"], raw["path"], content=content, headers=HEADERS | raw["request_headers"]
                )
                assert response.status_code == raw["status"], cassette.path
                if "sse" in raw:
                    assert sse.parse(response.text) == sse.parse(raw["sse"]), cassette.path
                else:
                    text = response.text.replace("http://double/", "https://api.anthropic.com/")  # in results_url
                    assert json.loads(text) == raw["response"], cassette.path


def test_every_variety_of_file_reads_as_its_recorded_traffic():
    folder = reading.folder() / "files"
    paths = list(files.files_in(folder))
    assert len(paths) == len((folder / "INDEX.tsv").read_text().splitlines()) - 1
    known = [
        (each.request, each.status, each.message) for cassette in reading.cassettes() for each in cassette.exchanges
    ]
    for path in paths:
        exchanges = files.load(path).exchanges
        assert exchanges, path
        for each in exchanges:
            # The corpus's own copies have had organisation ids zeroed inside signatures, so content is not compared.
            assert each.route != "/v1/messages" or each.status != 200 or each.message["content"], path
        first = next(each for each in exchanges if each.route == "/v1/messages")
        assert any((first.request, first.status) == entry[:2] for entry in known), path


def outline(events):
    """Each run of one kind of event, with its keys."""
    steps = [
        (event["type"], tuple(event), tuple(event.get("delta", ())), tuple(event.get("content_block", ())))
        for event in events
        if event["type"] != "ping"
    ]
    return [step for index, step in enumerate(steps) if step != steps[index - 1]]


def test_our_streams_match_the_newest_recordings_in_keys_and_order():
    compared = 0
    for cassette, each in measure.with_status(200):
        message = each.exchange.message
        kinds = {block["type"] for block in message["content"]}
        newest = "output_tokens_details" in message["usage"] and next(iter(message)) == "model"
        if not (each.exchange.events and newest and kinds <= {"text", "thinking", "tool_use"}):
            continue
        build = {
            "text": lambda block: block,
            "thinking": lambda block: thinking(block["thinking"]),
            "tool_use": lambda block: tool_use("get_weather", block["input"]),
        }
        claude = MockClaude().reply([build[block["type"]](block) for block in message["content"]])
        ours = sse.parse(post(claude, stream=True, **{**PARAMS, "max_tokens": 100_000}).text)
        assert outline(ours[:-2]) == outline(each.exchange.events[:-2]), cassette.path
        # The API has added keys since, so the recorded ones must be among ours and in our order.
        for theirs, mine in [
            (each.exchange.events[0]["message"], ours[0]["message"]),
            (each.exchange.events[0]["message"]["usage"], ours[0]["message"]["usage"]),
            (each.exchange.events[-2]["delta"], ours[-2]["delta"]),
            (each.exchange.events[-2]["usage"], ours[-2]["usage"]),
        ]:
            assert [key for key in mine if key in theirs] == [key for key in theirs if key != "server_tool_use"], (
                cassette.path
            )
        compared += to_message(ours) is not None
    assert compared >= 20
