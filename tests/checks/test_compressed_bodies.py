import gzip
import json

import pytest

from mockclaude import MockClaude
from tests.support import MODEL, QUESTION, post, rules

BODY = {"model": MODEL, "max_tokens": 16, "messages": [QUESTION]}
PLAIN = json.dumps(BODY).encode()
PACKED = gzip.compress(PLAIN)
GZIP = {"content-encoding": "gzip"}


@pytest.mark.parametrize(
    "content",
    [PACKED, gzip.compress(PLAIN[:9]) + gzip.compress(PLAIN[9:]), PLAIN],
    ids=["gzip", "two members", "not compressed"],
)
def test_a_gzip_body_is_read(content):
    claude = MockClaude(auto=True)
    assert post(claude, content=content, headers=GZIP).status_code == 200
    assert (claude.requests[0].body, claude.findings) == (BODY, [])


@pytest.mark.parametrize(
    ("content", "headers"),
    [(PACKED[:-9], GZIP), (PACKED[:10] + b"\xff" * 20, GZIP), (PACKED[:-8] + bytes(8), GZIP), (PACKED, {})],
    ids=["cut short", "damaged", "wrong checksum", "undeclared"],
)
def test_one_that_cannot_be_read_is_refused(content, headers):
    claude = MockClaude(auto=True)
    assert post(claude, content=content, headers=headers).status_code == 400
    assert rules(claude) == ["body-invalid-json"]


def test_unpacking_stops_at_the_limit():
    # The damage lies past the limit, so reading that far would give another rule.
    content = gzip.compress(bytes(1 << 20)) * 200 + b"damage"
    claude = MockClaude(auto=True)
    assert post(claude, content=content, headers=GZIP).status_code == 413
    assert rules(claude) == ["body-too-large"]


def test_it_is_relayed_as_it_came_and_replays_uncompressed(upstream, tmp_path):
    upstream.claude.reply("Hi.")
    with MockClaude(cassette=tmp_path / "a.json", record="all", upstream=upstream.url) as claude:
        post(claude, content=PACKED, headers=GZIP)
    [(_, headers, body)] = upstream.seen
    assert (headers["content-encoding"], body) == ("gzip", PACKED)
    assert post(MockClaude(cassette=tmp_path / "a.json"), BODY).json()["content"][0]["text"] == "Hi."
