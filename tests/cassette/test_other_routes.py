"""Finding the recording for a request that is not a message."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mockclaude.api.models import ModelTable
from mockclaude.cassette.exchange import Exchange
from mockclaude.cassette.matching import fits
from mockclaude.cassette.other_routes import RouteMatcher, route_request
from mockclaude.cassette.replay import Replay
from mockclaude.common.values import first_difference


def replay_of(*exchanges):
    return Replay([SimpleNamespace(name="a.json", exchanges=exchanges)], ModelTable(), [])


@pytest.mark.parametrize("hidden", ["[scrubbed]", "%5Bscrubbed%5D"])
def test_what_was_scrubbed_matches_anything(hidden):
    def request(secret, name):
        return f"/v1/vaults?key={secret}&a=1", {"name": name, "token": secret, "url": f"https://a.test/?k={secret}"}

    replay = replay_of(*(Exchange("POST", path, request=body) for path, body in (request(hidden, n) for n in "ab")))
    assert replay.for_route("POST", *request("hunter2", "b")) is replay.recordings[1]
    assert replay.for_route("POST", *request("hunter2", "c")) is None
    assert replay.explain_route_miss("POST", *request("hunter2", "c")).endswith(": name changed at body.name.")


def test_uploads_are_told_apart():
    replay = replay_of(Exchange(path="/v1/files", request_digest="aa"))
    assert replay.for_route("POST", "/v1/files", "bb") is None
    assert "uploaded content" in replay.explain_route_miss("POST", "/v1/files", "bb")
    replay.take(replay.for_route("POST", "/v1/files?beta=true", "aa"))
    assert "already used" in replay.explain_route_miss("POST", "/v1/files", "aa")
    assert replay.explain_route_miss("GET", "/v1/files", None) == ""


def test_an_upload_recorded_without_a_digest_replays():
    replay = replay_of(Exchange(path="/v1/files"))
    assert replay.for_route("POST", "/v1/files", "aa") is replay.recordings[0]
    assert replay.for_route("POST", "/v1/files", {"a": 1}) is None


def requests(*words):
    texts = st.lists(st.sampled_from(words), min_size=1, max_size=2).map("".join)
    return st.builds(lambda key, token: route_request("POST", f"/v1/x?key={key}", {"token": token}), texts, texts)


@given(st.lists(requests("a", "b", "[scrubbed]"), max_size=8), requests("a", "b", "secret"))
def test_the_index_finds_what_a_scan_finds(recorded, live):
    matcher = RouteMatcher()
    keys = {matcher.add(request): request for request in recorded}
    scanned = {key for key, request in keys.items() if not first_difference(request, live, "", fits)}
    assert set(matcher.keys(live)) & set(keys) == scanned
