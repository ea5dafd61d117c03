"""The server's routes and guards, over a socket."""

import http.client
import os
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import httpx
import pytest

from mockclaude import MockClaude, thinking
from mockclaude.adapters.server.access import Access
from mockclaude.adapters.server.asgi import App
from mockclaude.adapters.server.listener import Listener, Server
from mockclaude.double.double import Double
from mockclaude.double.settings import Settings
from tests.support import HEADERS, MODEL, QUESTION, ask, assistant, run_agent, running, sdk, user

BODY = {"model": MODEL, "max_tokens": 99, "messages": [QUESTION]}
KEY = "sk-ant-api03-" + "q" * 30


@pytest.fixture(scope="module")
def shared_server():
    with running("serve", "--quiet") as process:
        yield process


@pytest.fixture
def server(shared_server):
    shared_server.http.post("/_mockclaude/reset")
    return shared_server.http


def said(response):
    return response.json()["content"][0]["text"]


def test_the_control_routes(server):
    assert server.get("/_mockclaude/health").json() == {"status": "ok"}
    assert server.post("/_mockclaude/replies", json={"replies": [{"content": "Queued."}]}).json() == {"queued": 1}
    assert said(server.post("/v1/messages", json=BODY)) == "Queued."
    assert "automatic reply" in said(server.post("/v1/messages", json=BODY))
    server.post("/v1/messages", json={**BODY, "top_k": 1})
    assert [(each["status"], each["body"]["messages"]) for each in server.get("/_mockclaude/requests").json()] == [
        (status, [QUESTION]) for status in (200, 200, 400)
    ]
    [finding] = server.get("/_mockclaude/findings").json()
    assert (finding["rule"], finding["verdict"], finding["path"], finding["request"]) == (
        "sampling-deprecated",
        "rejected",
        "top_k",
        3,
    )
    server.post("/_mockclaude/reset")
    assert server.get("/_mockclaude/requests").json() == server.get("/_mockclaude/findings").json() == []


def test_the_clock_route_expires_threads(server):
    beta = {"anthropic-beta": "message-threads-2026-08-12"}
    first = server.post("/v1/messages", json={**BODY, "thread": {"type": "create"}}, headers=beta).json()
    assert server.post("/_mockclaude/clock", json={"advance": 301}).status_code == 200
    thread = {"type": "continue", "previous_message_id": first["id"]}
    assert server.post("/v1/messages", json={**BODY, "thread": thread}, headers=beta).status_code == 404


@pytest.mark.parametrize(
    ("route", "body", "status", "message"),
    [
        ("replies", b'{"replies": ["Fine.", {"contnet": "x"}]}', 400, "replies.1.contnet: unknown key"),
        ("replies", b"{", 400, "not valid JSON"),
        ("clock", b'{"advance": -1}', 400, "moves forward"),
        ("health", b"", 405, "use GET"),
        ("nothing", b"", 404, "no such control route"),
    ],
)
def test_a_bad_control_request(server, route, body, status, message):
    response = server.post(f"/_mockclaude/{route}", content=body)
    assert response.status_code == status and message in response.json()["error"]["message"]
    assert "automatic reply" in said(server.post("/v1/messages", json=BODY))


def test_sessions_do_not_see_each_other(server, shared_server):
    for name in ("a", "b"):
        server.post(f"/_session/{name}/_mockclaude/replies", json={"replies": [f"For {name}."]})
    assert ask(sdk(f"{shared_server.url}/_session/b")).content[0].text == "For b."
    assert said(server.post("/v1/messages", json=BODY, headers={"x-mockclaude-session": "a"})) == "For a."
    server.post("/_session/a/v1/messages", json={})
    counts = [len(server.get(f"{prefix}/_mockclaude/findings").json()) for prefix in ("/_session/a", "/_session/b", "")]
    assert counts == [1, 0, 0]


@pytest.mark.parametrize("route", ["", "view", "requests", "findings", "health"])
@pytest.mark.parametrize(
    "headers",
    [
        {"host": "evil.example"},
        {"host": "localhost.evil.example"},
        {"origin": "https://evil.example"},
        {"origin": "null"},
    ],
)
def test_control_routes_refuse_a_foreign_host_or_origin(server, route, headers):
    assert server.get(f"/_mockclaude/{route}", headers=headers).status_code == 403
    assert server.get(f"/_mockclaude/{route}").status_code == 200


@pytest.mark.parametrize(
    ("token", "sent", "status"),
    [(None, "", 403), ("s3cret", "", 401), ("s3cret", "wrong", 401), ("s3cret", "s3cret", 200)],
)
def test_beyond_loopback_control_routes_need_the_token(token, sent, status):
    double = Double(Settings())
    url = Server(App(lambda session: double, Access(exposed=True, token=token)), Listener()).url
    assert httpx.get(f"{url}/_mockclaude/requests", params={"token": sent}).status_code == status
    assert httpx.get(f"{url}/_mockclaude/", headers={"authorization": f"Bearer {sent}".strip()}).status_code == status
    assert httpx.get(f"{url}/v1/models", headers=HEADERS).status_code == 200


def test_the_token_comes_from_the_environment():
    with running("serve", env={**os.environ, "MOCKCLAUDE_TOKEN": "s3cret"}) as process:
        assert [process.http.get(f"/_mockclaude/health{query}").status_code for query in ("", "?token=s3cret")] == [
            401,
            200,
        ]


@pytest.mark.parametrize("route", ["part?request=1&name=curl", "scenario?request=1"])
def test_the_inspectors_other_routes_have_the_same_guards(server, route):
    server.post("/v1/messages", json=BODY)
    attempts = [{}, {"host": "evil.example"}, {"origin": "https://evil.example"}]
    assert [server.get(f"/_mockclaude/{route}", headers=each).status_code for each in attempts] == [200, 403, 403]


def test_pages_on_localhost_may_call_the_api_and_others_may_not(server):
    page = {"origin": "http://localhost:5173"}
    preflight = server.options("/v1/messages", headers={**page, "access-control-request-headers": "x-api-key"})
    assert preflight.headers["access-control-allow-headers"] == "x-api-key"
    for stream in (False, True):
        response = server.post("/v1/messages", json={**BODY, "stream": stream}, headers=page)
        assert response.headers["access-control-allow-origin"] == page["origin"]
    assert server.post("/v1/messages", json=BODY, headers={"origin": "https://evil.example"}).status_code == 403


def test_keys_never_appear_in_the_routes_or_the_page(server):
    server.post("/v1/messages", json={**BODY, "messages": [user(f"Use {KEY}")]}, headers={"x-api-key": KEY})
    server.post(
        "/v1/messages", json={**BODY, "model": KEY, KEY: 1}, headers={"authorization": "Bearer gateway-secret-1"}
    )
    for route in ("requests", "findings", "view"):
        text = server.get(f"/_mockclaude/{route}").text
        assert "[scrubbed]" in text and "qqqq" not in text and "gateway-secret" not in text


@pytest.mark.parametrize(
    "body",
    [b"", b"\xff", b"null", b"[" * 100_000, b'{"messages": [[[]]], "model": {}}', b'{"a": NaN}'],
    ids=lambda body: repr(body[:12]),
)
def test_a_malformed_body_gets_the_apis_envelope(server, body):
    response = server.post("/v1/messages", content=body)
    assert (response.status_code, response.json()["error"]["type"]) == (400, "invalid_request_error")


def test_a_body_past_the_limit_is_refused_before_it_is_sent(shared_server):
    connection = http.client.HTTPConnection(urlsplit(shared_server.url).netloc, timeout=30)
    connection.request("POST", "/v1/messages", headers={"content-length": str(129 << 20), "x-api-key": "test"})
    assert connection.getresponse().status == 413
    connection.close()


def test_faults_and_hang_ups_log_no_traceback():
    with running("serve") as process:
        faults = [
            {"content": "Some words.", "fault": fault, "at": at}
            for fault in ("drop", "stall")
            for at in ("start", "middle")
        ]
        process.http.post("/_mockclaude/replies", json={"replies": faults})
        for _ in faults:
            with pytest.raises(httpx.TransportError):
                process.http.post("/v1/messages", json={**BODY, "stream": True}, timeout=0.3)
        with socket.create_connection(("127.0.0.1", urlsplit(process.url).port)) as half_sent:
            half_sent.sendall(b"POST /v1/messages HTTP/1.1\r\nhost: localhost\r\ncontent-length: 50\r\n\r\n{")
        assert process.http.get("/_mockclaude/health").status_code == 200
        process.terminate()
        assert process.communicate()[1] == ""


def test_dropping_old_history_causes_no_false_finding():
    with running("serve", "--history", "2", "--quiet") as process:
        client = sdk(process.url)
        signed = {**thinking("Hm."), "signature": "c2NyaXB0ZWQ=" * 9}
        process.http.post(
            "/_mockclaude/replies", json={"replies": ["First.", [signed, "Second."], "Third.", "4", "5", "6"]}
        )
        answers = [ask(client).content for _ in range(6)]
        for content in answers:
            ask(client, [QUESTION, {"role": "assistant", "content": content}, user("More.")])
        assert process.http.get("/_mockclaude/findings").json() == []
        assert len(process.http.get("/_mockclaude/requests").json()) == 2
        fresh = ask(client, [user("New.")]).content[-1].text
        with pytest.raises(Exception, match="echo-past-thinking-dropped"):
            ask(client, [user("New."), assistant(fresh), user("More.")])


def test_the_fixtures_server_has_the_same_routes():
    with MockClaude(serve=True) as claude:
        httpx.post(f"{claude.url}/_mockclaude/replies", json={"replies": ["Hi."]})
        assert run_agent(claude.client())[0].content[0].text == "Hi."


def test_an_exit_hook_of_the_users_is_still_served():
    program = """
import atexit, httpx, mockclaude
atexit.register(lambda: print(httpx.get(url + "/v1/models", timeout=60, trust_env=False).status_code))
with mockclaude.MockClaude(serve=True) as claude:
    url = claude.url
    httpx.get(url + "/api/hello", trust_env=False)
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=100)
    assert (run.returncode, run.stdout, run.stderr) == (0, "400\n", "")
