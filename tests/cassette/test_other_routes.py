"""Finding the recording for a request that is not a message."""

from hypothesis import given
from hypothesis import strategies as st

from mockclaude.api.catalog.models import ModelTable
from mockclaude.api.values import first_difference
from mockclaude.cassette.exchange import Exchange
from mockclaude.cassette.files import Loaded
from mockclaude.cassette.matching.catalogue import Catalogue
from mockclaude.cassette.matching.misses import explain_route_miss
from mockclaude.cassette.matching.other_routes import RouteMatcher, route_request
from mockclaude.cassette.matching.replay import Replay
from mockclaude.cassette.placeholders import fits


def replay_of(*exchanges):
    return Replay(Catalogue([Loaded("a.json", exchanges=list(exchanges))], ModelTable(), []))


def test_a_placeholder_stands_for_one_value():
    def request(secret, name):
        return f"/v1/vaults?key={secret}&a=1", {"name": name, "token": secret, "url": f"https://a.test/?k={secret}"}

    recorded = (request("[scrubbed:secret:1]", name) for name in "ab")
    replay = replay_of(*(Exchange("POST", path, request=body) for path, body in recorded))
    match = replay.for_route("POST", *request("hunter2", "b"))
    assert (match.recording.number, match.values) == (2, {1: "hunter2"})
    assert replay.for_route("POST", *request("two words", "b")) is None
    assert replay.for_route("POST", *request("hunter2", "c")) is None
    assert explain_route_miss(replay, "POST", *request("hunter2", "c")).endswith(": name changed at body.name.")


def test_uploads_are_told_apart():
    replay = replay_of(Exchange(path="/v1/files", request_digest="aa"))
    assert replay.for_route("POST", "/v1/files", "bb") is None
    assert "uploaded content" in explain_route_miss(replay, "POST", "/v1/files", "bb")
    replay.take(replay.for_route("POST", "/v1/files?beta=true", "aa").recording)
    assert "already used" in explain_route_miss(replay, "POST", "/v1/files", "aa")
    assert explain_route_miss(replay, "GET", "/v1/files", None) == ""


def test_an_upload_recorded_without_a_digest_replays():
    replay = replay_of(Exchange(path="/v1/files"))
    assert replay.for_route("POST", "/v1/files", "aa").recording.number == 1
    assert replay.for_route("POST", "/v1/files", {"a": 1}) is None


def requests(*words):
    texts = st.lists(st.sampled_from(words), min_size=1, max_size=2).map("".join)
    return st.builds(lambda key, token: route_request("POST", f"/v1/x?key={key}", {"token": token}), texts, texts)


@given(st.lists(requests("a", "b", "[scrubbed:value:1]"), max_size=8), requests("a", "b", "secret"))
def test_the_index_finds_what_a_scan_finds(recorded, live):
    matcher = RouteMatcher()
    keys = {matcher.add(request): request for request in recorded}
    scanned = {key for key, request in keys.items() if not first_difference(request, live, "", fits)}
    assert set(matcher.keys(live)) & set(keys) == scanned
