import httpx

from mockclaude import MockClaude
from tests.support import ROOT, running


def test_a_server_greets_a_client_that_has_no_key():
    with running("serve", "--auto") as server, httpx.Client(base_url=server.url) as client:
        head, get = client.head("/api/hello"), client.get("/api/hello")
    assert (head.status_code, head.content) == (200, b"")
    assert (get.status_code, get.json()) == (200, {"message": "hello"})


def test_a_cassette_without_the_greeting_is_no_miss():
    claude = MockClaude(cassette=ROOT / "cassettes" / "weather.json")
    with httpx.Client(transport=claude.transport(), base_url="http://double") as client:
        assert [client.request(method, "/api/hello").status_code for method in ("GET", "HEAD", "POST")] == [200] * 3
    assert claude.findings == []
