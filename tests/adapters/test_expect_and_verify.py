"""A test in another language expects a finding, and asks for the verdict."""

from tests.support import MODEL, QUESTION, running, user

BODY = {"model": MODEL, "max_tokens": 99, "messages": [QUESTION]}


def test_expect_and_verify():
    with running("serve") as process:
        http = process.http

        def verdict():
            answer = http.post("/_mockclaude/verify").json()
            return answer["ok"], [finding["rule"] for finding in answer["findings"]], answer["report"]

        assert http.post("/_mockclaude/expect", json={"rule": "nope"}).status_code == 400
        http.post("/_mockclaude/expect", json={"rule": "user-content-empty"})
        http.post("/v1/messages", json={**BODY, "messages": [user("")]})
        assert verdict() == (True, [], "")
        http.post("/_mockclaude/expect", json={"rule": "text-empty"})
        http.post("/v1/messages", json={**BODY, "messages": [user("")]})
        ok, rules, report = verdict()
        assert (ok, rules) == (False, ["user-content-empty", "expected-not-found"]) and "request 2" in report
        assert http.post("/messages", json=BODY).json()["role"] == "assistant"  # from a base URL that lacks /v1
        process.terminate()
        assert process.wait() == 0
