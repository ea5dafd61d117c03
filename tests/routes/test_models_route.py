import httpx

from mockclaude import MockClaude
from tests.support import HEADERS, rules


def send(claude, method, path="", headers=HEADERS):
    with httpx.Client(transport=claude.transport(), headers=headers) as client:
        return client.request(method, f"https://api.anthropic.com/v1/models{path}")


def test_the_lifecycle_filter():
    def stages(query):
        return {model["lifecycle"] for model in send(MockClaude(), "GET", f"?limit=99&{query}").json()["data"]}

    assert stages("") == {"active", "deprecated"}
    assert stages("lifecycle[]=retired&lifecycle[]=deprecated") == {"retired", "deprecated"}
    assert stages("lifecycle=active") == {"active"}
    assert send(MockClaude(), "GET", "?lifecycle=old").status_code == 400


def test_it_needs_a_key_and_takes_only_get():
    claude = MockClaude()
    assert send(claude, "DELETE", "/claude-haiku-4-5").status_code == 405
    assert send(claude, "GET", headers={}).status_code == 401
    assert rules(claude) == ["auth-missing"]


def test_dates_and_capabilities():
    haiku, old, new = (
        send(MockClaude(), "GET", f"/claude-{name}").json() for name in ("haiku-4-5", "opus-4-5", "haiku-5-5")
    )
    assert haiku["capabilities"]["code_execution"] == {"supported": False}
    assert haiku["capabilities"]["server_tools"]["code_execution"] == {"supported": True}
    assert old["capabilities"]["context_management"]["compact_20260112"] == {"supported": False}
    assert (old["deprecated_at"], new["created_at"]) == ("2026-11-23T00:00:00Z", "2026-10-07T00:00:00Z")
