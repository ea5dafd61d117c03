"""A distinct secret is planted in each place, and every output is searched for all of them."""

import gc
import html
import json
import re
import signal
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote, quote_plus

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from mockclaude import MockClaude, tool_use
from mockclaude.api.secrets.hiding import Secrets, hide_credentials, hide_keys, hide_quoted
from mockclaude.cassette.exchange import Exchange
from mockclaude.cassette.scrub import scrubbed
from mockclaude.cli import main
from mockclaude.views.details import PARTS
from tests.cassette.recordings import whole_text
from tests.support import HEADERS, MODEL, post, running, user

# Whatever is planted holds this, so that one search finds any of them, however it was escaped.
MARK = "zq7"
PROXY_LOGIN = b64encode(b"proxy:zq7-proxy-password").decode()
SECRET_HEADERS = {
    "x-api-key": "zq7-api-key-0001",
    "authorization": "Bearer zq7/bearer+token==",
    "proxy-authorization": f"Basic {PROXY_LOGIN}",
    "cookie": "theme=dark; sid=zq7-first-cookie; other=zq7two",
    "x-portkey-api-key": "zq7-gateway-key",
    "helicone-auth": "Bearer zq7-gateway-auth",
    "x-amz-security-token": "zq7-session/token",
}
MCP_URL = "https://zq7user:zq7%40pass@mcp.example.com/s/zq7PathKey0123456789abc/sse?anything=zq7query#zq7fragment"
BODY = {
    "model": MODEL,
    "max_tokens": 1000,
    "messages": [user("I am zq7-42, and my key is zq7-gateway-key.")],
    "metadata": {"user_id": "user_zq7device"},
    "mcp_servers": [{"type": "url", "name": "m", "url": MCP_URL, "authorization_token": "zq7mcp"}],
    "tools": [{"type": "mcp_toolset", "mcp_server_name": "m"}],
}
TARGET = "/v1/messages?beta=true&key=zq7%2Fquery-key"
SENT = {**HEADERS, **SECRET_HEADERS, "anthropic-beta": "mcp-client-2025-04-04"}
VAULT = {"auth": {"token": "zq7-vault", "access_token": "zq7-access", "refresh": {"clientSecret": "zq7-client"}}}
PATTERN = r"zq7-\d\d"
JSON = {"content-type": "application/json"}


def error_quoting_everything():
    quoted = json.dumps([SECRET_HEADERS, TARGET, BODY])
    alone = "zq7-proxy-password zq7two zq7@pass zq7user zq7query zq7mcp zq7/query-key zq7/bearer+token=="
    forms = [alone, quote(alone, safe=""), quoted, quoted.replace("/", "\\/"), quote(quoted), html.escape(quoted)]
    return {"type": "error", "error": {"type": "invalid_request_error", "message": " ".join(forms)}}


def script(upstream):
    upstream.answers += [
        (400, JSON, [json.dumps(error_quoting_everything()).encode()]),
        (200, JSON, [b'{"id": "tnl_1", "tunnel_token": "zq7-issued", "next_page_token": "page_0123456789"}']),
    ]
    upstream.claude.reply("Hello.")


def send_everything(http):
    return [
        http.post(TARGET, json=BODY, headers=SENT),
        http.post("/v1/vaults/v/credentials", json=VAULT, headers=SENT),
        http.post(TARGET, json=BODY, headers=SENT),
    ]


def leaks(outputs):
    found = {
        name: re.findall(rf".{{0,30}}(?:{MARK}|{PROXY_LOGIN[:20]}).{{0,20}}", text) for name, text in outputs.items()
    }
    return {name: places for name, places in found.items() if places}


def command(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), standalone_mode=False, catch_exceptions=False)
    return result.output


def test_no_output_of_the_proxy_holds_a_planted_secret(tmp_path, upstream):
    script(upstream)
    path = tmp_path / "a.json"
    with running("record", path, "--upstream", upstream.url, "--scrub", PATTERN, "--keep-errors") as process:
        assert [each.status_code for each in send_everything(process.http)] == [400, 200, 200]
        process.http.post(TARGET, json={**BODY, "extra": "zq7-43", "model": "zq7-gateway-auth"}, headers=SENT)
        outputs = {route: process.http.get(f"/_mockclaude/{route}").text for route in ("requests", "findings", "view")}
        outputs["inspector"] = "".join(
            process.http.get(f"/_mockclaude/{route}", params={"request": number, "name": name}).text
            for number in range(1, 5)
            for route, name in [("view", ""), ("scenario", ""), *(("part", name) for name in PARTS)]
        )
        assert process.http.get("/_mockclaude/view?search=zq7-gateway").json()["rows"] == []
        process.send_signal(signal.SIGINT)
        outputs["log"] = "".join(process.communicate(timeout=30))
    outputs |= {file.name: whole_text(file) for file in tmp_path.rglob("*.json*")}
    assert [name for name, text in outputs.items() if "[scrubbed" not in text] == []
    assert leaks(outputs) == {}
    assert "zq7-gateway-key" in str(upstream.seen[0])


def test_a_scrubbed_cassette_replays_with_no_drift(tmp_path, upstream):
    upstream.claude.reply("Hello.")
    path = tmp_path / "a.json"
    with MockClaude(cassette=path, record="all", upstream=upstream.url, scrub=PATTERN) as claude:
        post(claude, BODY, path=TARGET, headers=SENT)
    assert leaks({"cassette": whole_text(path)}) == {}
    with MockClaude(cassette=path, drift="fail") as claude:
        assert post(claude, BODY, path=TARGET, headers=SENT).json()["content"][0]["text"] == "Hello."
    assert claude.findings == []


def test_a_drift_in_the_mcp_servers_shows_no_secret(tmp_path, upstream):
    upstream.claude.reply("Hello.")
    path, body = tmp_path / "a.json", {**BODY, "messages": [user("Hi.")]}
    with MockClaude(cassette=path, record="all", upstream=upstream.url) as claude:
        post(claude, {name: value for name, value in body.items() if name not in ("mcp_servers", "tools")})
    claude = MockClaude(cassette=path)
    post(claude, body, headers=SENT)
    assert "mcp.example.com" in "".join(finding.message for finding in claude.findings)
    assert leaks({"findings": str(claude.findings)}) == {}


def test_convert_and_show_hide_what_another_recorder_kept(tmp_path):
    def interaction(target, body, status, answer):
        request = {"method": "POST", "uri": f"https://api.anthropic.com{target}", "body": json.dumps(body)}
        request["headers"] = SECRET_HEADERS
        return {"request": request, "response": {"status": {"code": status}, "body": {"string": json.dumps(answer)}}}

    body = {**BODY, "messages": [user("Hi.")]}
    said = f"refused zq7-gateway-key zq7two zq7/query-key {TARGET} with {json.dumps(SECRET_HEADERS)} and {body}"
    interactions = [
        interaction(TARGET, body, 400, {"type": "error", "error": {"message": said}}),
        interaction("/v1/vaults", VAULT, 200, {"token": "zq7-issued"}),
    ]
    source = tmp_path / "vcr.yaml"
    source.write_text(json.dumps({"version": 1, "interactions": interactions}))
    outputs = {"show": command("show", source), "html": command("show", source, "--html")}
    for name, options in {"a.json": [], "b.yaml": [], "c.yaml": ["--to", "scenario"]}.items():
        command("convert", source, tmp_path / name, *options)
        outputs[name] = (tmp_path / name).read_text(encoding="utf-8") + whole_text(tmp_path / name)
    assert all("refused" in text for text in outputs.values())
    assert leaks(outputs) == {}


@pytest.mark.parametrize(
    "answer",
    [
        {"status": 502, "text": "<p>bad token zq7mcp</p>"},
        {"status": 200, "text": "<p>bad token zq7mcp</p>"},
        {"status": 422, "response": {"detail": [{"input": BODY["mcp_servers"], "name": "zq7mcp"}]}},
        {"events": [{"type": "error", "error": {"message": "bad token zq7mcp"}}]},
    ],
)
def test_an_error_of_any_form_is_scrubbed(answer):
    assert MARK not in repr(scrubbed([Exchange(request={**BODY, "messages": []}, **answer)], Secrets()))


def test_the_login_in_an_upstreams_url_is_hidden_when_quoted():
    secrets = Secrets()
    secrets.note_url("http://zq7user:zq7%40pass@127.0.0.1")
    with secrets.in_force():
        assert hide_keys(f"zq7user zq7@pass {b64encode(b'zq7user:zq7@pass').decode()}") == " ".join(["[scrubbed]"] * 3)


def test_recording_knows_the_login_in_the_upstreams_url(tmp_path, upstream):
    upstream.answers.append((400, JSON, [b'{"type": "error", "error": {"message": "zq7user gave zq7pass"}}']))
    path, url = tmp_path / "a.json", upstream.url.replace("//", "//zq7user:zq7pass@")
    with MockClaude(cassette=path, record="all", upstream=url, keep_errors=True) as claude:
        post(claude)
    assert "[scrubbed] gave [scrubbed]" in path.read_text(encoding="utf-8")


def test_ordinary_text_is_left_alone(tmp_path, upstream):
    said = (
        "My token=abc12345678 is in Europe/London; test-key, postgres, streamable-http: https://a:b@example.com/?key=1"
    )
    arguments = {"token": "ETH-0123456789abc", "password": "x", "url": "https://a.example/?key=1"}
    upstream.claude.reply(said, tool_use("pay", arguments))
    server = {"type": "url", "name": "m", "url": "https://postgres:pw@example.com/?transport=streamable-http"}
    tool = {"name": "pay", "input_schema": {"type": "object", "default": arguments}}
    body = {**BODY, "messages": [user(said)], "mcp_servers": [server], "tools": [tool]}
    headers = {**SENT, "x-api-key": "test-key", "cookie": "zone=Europe/London"}
    path = tmp_path / "a.json"
    with MockClaude(cassette=path, record="all", upstream=upstream.url) as claude:
        post(claude, body, headers=headers)
    text = whole_text(path)
    assert (text.count(said), text.count("ETH-0123456789abc"), text.count("a.example/?key=1")) == (2, 2, 2)
    assert said in command("show", path)


def test_cursors_and_counts_are_no_credentials():
    fields = {"page_token": "p_0123456789ab", "nextToken": "n_0123456789ab", "token_type": "bearer", "key": "team"}
    exchange = Exchange(path="/v1/things?page_token=p_0123456789ab&limit=5&beta", request=fields, response=fields)
    assert scrubbed([exchange], Secrets()) == [exchange]


@pytest.mark.parametrize(
    "message",
    [
        "x-api-key: header is required",
        "max_tokens: 100000000 > 64000",
        "messages.1.content.0.thinking.signature: Field required",
        "mcp_servers.0.authorization_token: Input should be a valid string",
        "unknown key: budget_tokens",
        "Bearer authentication is not supported",
    ],
)
def test_an_errors_own_words_are_kept(message):
    assert hide_quoted(message) == message


def test_a_key_in_use_outlasts_any_number_of_passing_ones():
    secrets = Secrets()
    for number in range(2000):
        secrets.note({"x-api-key": "zq7-api-key-0001", "x-signature": f"signature-{number:08}"})
    with secrets.in_force():
        assert hide_keys("zq7-api-key-0001") == "[scrubbed]"


def test_a_pattern_does_not_eat_the_placeholder():
    with Secrets([re.compile("[a-z]{3}")]).in_force():
        assert hide_keys(hide_keys("abc 1")) == "[scrubbed] 1"


@given(st.text(max_size=20), st.sampled_from([str, json.dumps, quote, quote_plus, html.escape]))
def test_a_secret_is_found_however_it_is_escaped(middle, escape):
    secret = f"zq7start{''.join(each for each in middle if each.isprintable())}zq7end"
    secrets = Secrets()
    secrets.note({}, body={"token": secret})
    with secrets.in_force():
        assert MARK not in hide_credentials(escape(secret))


@pytest.mark.parametrize("hide", [hide_credentials, hide_keys, hide_quoted])
def test_outside_any_double_the_secrets_of_all_are_hidden(hide):
    first, second = Secrets(), Secrets()
    first.note({"x-api-key": "zq7-first-gateway"})
    second.note({"x-api-key": "zq7-second-gateway"})
    text = "zq7-first-gateway and zq7-second-gateway"
    assert hide(text) == "[scrubbed] and [scrubbed]"
    with first.in_force():
        assert hide(text) == "[scrubbed] and zq7-second-gateway"
    del first
    gc.collect()
    assert hide(text) == "zq7-first-gateway and [scrubbed]"


def test_another_thread_hides_what_a_double_has_met():
    claude = MockClaude(auto=True, scrub=[r"ZQ7-\d+"])
    client = claude.client(api_key="zq7-thread-gateway")
    client.messages.create(model="claude-sonnet-4-6", max_tokens=9, messages=[{"role": "user", "content": "Hi"}])
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(hide_keys, "zq7-thread-gateway, ZQ7-12").result() == "[scrubbed], [scrubbed]"
