"""What the server shows of a request as it came, before a platform read it."""

import socket
from urllib.parse import urlsplit

from mockclaude.views.terminal import log_line
from tests.views.browser import say, serving

CONVERSE = "/model/us.anthropic.claude-opus-4-8/converse"


def test_a_cloud_request_keeps_its_own_path_and_body():
    with serving() as server:
        body = {"messages": [{"role": "user", "content": [{"text": "Hi."}]}], "inferenceConfig": {"maxTokens": 99}}
        server.post(CONVERSE, json=body, headers={"authorization": "Bearer zq7-private-key"})
        command = server.get("/_mockclaude/part?request=1&name=curl").json()["html"]
        [record] = server.sessions.get("").journal().records
    assert CONVERSE in command and "inferenceConfig" in command and "zq7" not in command
    assert "authorization: [scrubbed]" in command  # the key in the environment is not for a cloud
    assert log_line("", record, "").startswith(f"#1 POST {CONVERSE} ")


def test_a_body_that_is_not_json_is_shown_with_its_query():
    with serving() as server:
        server.post("/v1/messages?beta=true", content=b"{'model': oops")
        assert "oops" in server.get("/_mockclaude/part?request=1&name=request").text
        assert "/v1/messages?beta=true" in server.get("/_mockclaude/view").text


def test_sessions_are_listed_together_in_the_order_of_arrival():
    with serving() as server:
        for session in "aba":
            say(server, session=session)
        assert [row[0] for row in server.get("/_mockclaude/view").json()["rows"]] == ["a/2", "b/1", "a/1"]


def test_a_client_that_opens_with_http2_is_told_what_to_do(caplog):
    with serving() as server, socket.create_connection(("127.0.0.1", urlsplit(server.url).port)) as client:
        client.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        assert client.recv(99).startswith(b"HTTP/1.1 400")
    assert "this server speaks HTTP/1.1" in caplog.text
