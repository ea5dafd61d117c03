"""What is found inside a conversation, and what is left alone. Tokens are put together here so no scanner trips."""

import base64
import html
import json
import random
import re
import subprocess
import sys
import time
from urllib.parse import quote

import pytest

from mockclaude.api.secrets.hiding import Secrets, hide_credentials, hide_quoted

RANDOM = "q7Zk2Lm9Xw4Rt8Bv1Nc6Hy3Jd5Fg0PsAe" * 4
HEX = "9f8a7c6e5d4b3a21" * 4
UUID = "3f2b8c1e-7a4d-4e9b-b6c2-5d8e1f0a9c73"
TOKENS = {
    "anthropic": "sk-" + "ant-api03-" + RANDOM[:90],
    "anthropic, short": "sk-" + "ant-abcdef",
    "aws": "AK" + "IA" + "Q7ZK2LM4XW4RT6BV",
    "bedrock": "AB" + "SK" + RANDOM[:40] + "+/" + RANDOM[:60] + "==",
    "discord": "M" + RANDOM[:23] + "." + RANDOM[:6] + "." + RANDOM[:38],
    "github": "gh" + "p_" + RANDOM[:36],
    "github, fine-grained": "github" + "_pat_" + RANDOM[:22] + "_" + RANDOM[:59],
    "gitlab": "gl" + "pat-" + RANDOM[:20],
    "google": "AI" + "za" + RANDOM[:35],
    "hugging face": "hf" + "_" + RANDOM[:34],
    "jwt": "ey" + "JhbGciOiJIUzI1NiJ9.ey" + "JzdWIiOiIxIn0." + RANDOM[:20] + "-_" + RANDOM[:21],
    "mailchimp": HEX[:32] + "-us" + "12",
    "npm": "npm" + "_" + RANDOM[:36],
    "openai": "sk-" + "proj-" + RANDOM[:50] + "_-" + RANDOM[:50],
    "pypi": "pypi-" + "AgEIcHlwaS5vcmc" + RANDOM[:80],
    "sendgrid": "SG" + "." + RANDOM[:22] + "." + RANDOM[:43],
    "slack": "xo" + "xb-1234567890-1234567890-" + RANDOM[:24],
    "square": "sq0" + "csp-" + RANDOM[:43],
    "stripe": "sk" + "_live_" + RANDOM[:99],
}


def found(text, secrets=None, **options):
    return [text[start:end] for start, end, _ in (secrets or Secrets()).find(text, **options)]


def taught(value):
    secrets = Secrets()
    secrets.note_conversation(value)
    return secrets


def call(arguments, kind="tool_use"):
    return {"role": "assistant", "content": [{"type": kind, "id": "toolu_1", "name": "run", "input": arguments}]}


@pytest.mark.parametrize("token", TOKENS.values(), ids=TOKENS)
@pytest.mark.parametrize(
    "around", ["{}", "Use {}.", 'KEY="{}"', "a\\n{}\\n", "a%20{}%20", "是{}。", "\x1b[32m{}\x1b[0m"]
)
def test_a_token_is_found_whole_and_hidden_where_it_is_shown(token, around):
    text = around.format(token)
    assert [(text[start:end], kind) for start, end, kind in Secrets().find(text)] == [(token, "token")]
    assert hide_credentials(text) == around.format("[scrubbed]")


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\\n", "\\\\n", "\n    "])
def test_the_body_of_a_private_key(newline):
    body = newline.join([RANDOM[:62] + "+/", RANDOM[:64], "Ab1=="])
    head, foot = ("-----" + word + " RSA PRIVATE" + " KEY-----" for word in ("BEGIN", "END"))
    assert found(newline.join([head, body, foot])) == [body]
    assert found(newline.join([head, RANDOM[:64], "and so on"])) == [RANDOM[:64]]
    assert found(f"It starts with {head} and ends with {foot}") == []


@pytest.mark.parametrize(
    ("around", "secret"),
    [
        ("curl -H 'Authorization: Bearer {}'", RANDOM[:30]),
        ('{{"Authorization": "Basic {}"}}', "YWxpY2U6aHVudGVyMg=="),
        ("aws_secret_access_key = {}", RANDOM[:20] + "/" + RANDOM[:19]),
        ("postgres://app:{}@db:5432/main", "hunter2"),
        ("redis://:{}@cache", "p@ss%2Fword"),
        ("https://{}@example.com/repo.git", HEX[:40]),
        ("https://{}:x-oauth-basic@example.com", HEX[:40]),
        ("See https://example.com/a?X-Amz-Expires=60&X-Amz-Signature={}.", HEX),
        ("https://example.com/a?X-Amz-Security-Token={}&b=1", "Fwo%2B" + RANDOM),
        ("(https://example.com/a?download&sv=2024&sig={})", RANDOM[:40] + "%3D"),
        ("https://example.com/#access_token={}&state=1", "abc.def"),
        ("https://example.com/maps?q=Paris&key={}", RANDOM[:24]),
    ],
)
@pytest.mark.parametrize(
    "escape",
    [str, json.dumps, lambda text: json.dumps(text).replace("/", "\\/").replace("&", "\\u0026"), html.escape],
)
def test_a_secret_that_its_place_gives_away(around, secret, escape):
    text = escape(around.format(secret))
    assert found(text) == [secret] or ("/" in secret and found(text) == [secret.replace("/", "\\/")])


@pytest.mark.parametrize(
    "text",
    [
        f"toolu_01{RANDOM[:22]} msg_01{RANDOM[:22]} {UUID} commit {HEX[:40]} sha256:{HEX}",
        "task-ant-colony risk-proj-" + "management-" * 4 + " hf_hub_download npm_config_registry",
        "Microsoft_Extensions_Logs.Config.DefaultLoggerLevelConfigure ACCAGTTGCATGCATGCATG",
        "Bearer authentication, Bearer YOUR_ACCESS_TOKEN, Bearer ${TOKEN}",
        "ssh://git@example.com/a https://example.com/@alice https://example.com:8080,bob@example.com",
        "postgres://user:password@host postgres://u:${PASSWORD}@host postgres://u:****@host",
        f"https://example.com/?key=name&code=404&page_token={RANDOM}&id={HEX}&key={UUID}&api_key=YOUR_API_KEY",
        "postgres://u:[scrubbed:secret:1]@h https://[scrubbed:token:2]@h/?sig=[scrubbed:secret:3]&token=[scrubbed]",
        RANDOM + "/" + TOKENS["aws"] + "+" + RANDOM,
        base64.b64encode(random.Random(0).randbytes(200_000)).decode(),
        base64.urlsafe_b64encode(random.Random(0).randbytes(200_000)).decode(),
    ],
    ids=lambda text: text[:20],
)
def test_ordinary_text_is_left_alone(text):
    assert found(text) == []
    assert hide_credentials(text) == text


def test_spans_are_merged_and_keep_out_of_placeholders():
    secrets = Secrets([re.compile(r"scrub\w+|id \S+|z*")])
    secrets.note({"x-api-key": TOKENS["github"]})
    text = f"[scrubbed:value:1] id {TOKENS['github']}! id 7"
    assert [(text[start:end], kind) for start, end, kind in secrets.find(text)] == [
        (f"id {TOKENS['github']}!", "secret"),
        ("id 7", "value"),
    ]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, "hunter2!") for name in ("A_TOKEN", "A_SECRET_B", "A_PASSWORD", "A_PASS", "A_KEY", "PGPASSWORD")),
        ("A_API_KEY", "correct-horse-battery"),
        ("API_KEY_STAGING", RANDOM[:20]),
        ("AWS_SECRET_ACCESS_KEY", "/" + RANDOM[:39]),
    ],
)
def test_the_value_of_a_variable(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    secrets = Secrets()
    secrets.note_environment()
    monkeypatch.delenv(name)
    for number in range(600):
        secrets.note({"x-api-key": f"another-key-{number}"})
    assert found(f"a {value} b {quote(value, safe='')}", secrets) == [value, quote(value, safe="")]


def test_a_login_inside_a_variable(monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgres://app:hunter%402@db/main")
    secrets = Secrets()
    secrets.note_environment()
    assert found("app, db and hunter@2", secrets) == ["hunter@2"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, RANDOM[:20]) for name in ("OLDPWD", "SSH_AUTH_SOCK", "A_TOKEN_FILE", "A_PUBLIC_KEY", "A_CACHE_KEY")),
        *(("A_PASSWORD", value) for value in ("postgres", "true", "8080", "test-key", "/run/secrets/db1")),
        ("TOKENIZERS_PARALLELISM", "false"),
        ("MAX_TOKENS", "200000000"),
        ("ORDER_KEY", "created_at_descending"),
        ("TOKEN_URL", "https://example.com/oauth2/token"),
    ],
)
def test_a_variable_that_is_no_secret(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    secrets = Secrets()
    secrets.note_environment()
    assert found(f"a {value} b", secrets) == []


def test_any_length_finds_a_plain_value_as_a_whole_word(monkeypatch):
    monkeypatch.setenv("A_TOKEN", "dummy")
    assert found("dummy dummyish", any_length=True) == ["dummy"]
    assert found("dummy dummyish") == []


@pytest.mark.parametrize("kind", ["tool_use", "server_tool_use", "mcp_tool_use"])
@pytest.mark.parametrize(
    ("arguments", "secret"),
    [
        ({"password": "swordfish"}, "swordfish"),
        ({"logins": [{"dbPassword": 4821}]}, "4821"),
        ({"api_keys": ["abcd"]}, "abcd"),
        ({"token": UUID}, UUID),
        ({"key": RANDOM[:20]}, RANDOM[:20]),
        ({"headers": {"Authorization": f"Bearer {HEX}"}}, HEX),
        ({"url": "postgres://app:hunter2@db"}, "hunter2"),
    ],
)
def test_a_tool_input_is_found_wherever_it_stands(kind, arguments, secret):
    secrets = taught({"messages": [call(arguments, kind)]})
    assert found(f"Log in with {secret}.", secrets) == [secret]
    with secrets.in_force():
        assert hide_credentials(f"with {secret}.") == "with [scrubbed]."


@pytest.mark.parametrize(
    "arguments",
    [
        {"password": "password", "new_password": "Password", "secret": True, "passphrase": "abc"},
        {"token": "ETH", "key": "customer_address_2", "auth": "oauth2", "max_tokens": 4096},
        {"key": UUID, "page_token": RANDOM, "idempotency_key": HEX, "public_key": RANDOM},
        {"key": f"uploads/{HEX}.png", "secret_name": "production", "password": "[scrubbed:secret:1]"},
    ],
)
def test_a_tool_input_that_is_no_secret(arguments):
    assert taught(call(arguments)).learned == 0


def test_learned_grows_only_with_a_new_value():
    secrets = taught(call({"password": "swordfish"}))
    secrets.note_conversation(call({"password": "swordfish"}))
    assert secrets.learned == 1
    assert found("swordfishes", secrets) == []


def test_the_organisation_is_hidden_and_the_rate_limits_are_not():
    for words in ("for your organization ({}) of 400000", "(org: {}, model: a)", '"organization_id": "{}"'):
        assert hide_quoted(words.format(UUID)) == words.format("[scrubbed]")
    secrets = Secrets()
    secrets.note({"anthropic-organization-id": UUID, "anthropic-ratelimit-tokens-limit": "400000"})
    assert (found(f"{UUID} 400000", secrets), secrets.learned) == ([UUID], 1)


@pytest.mark.parametrize(
    "unit",
    [
        *("a", "1", "\\", "sk-", "eyJ-", "eyJaaaaaaaaa.", "%20eyJaaaaaaaa", "xoxb-1-", "ABSKaaaaaaaaaaaaaaaaaaaa/"),
        *("a://", "a://a:", "x?a=b", "x?", "Bearer a", "[scrubbed:a", "-----BEGIN PRIVATE" + " KEY-----\n", "org "),
    ],
)
def test_repetitive_text_takes_linear_time(unit):
    text = unit * (300_000 // len(unit)) + "@="
    started = time.process_time()
    Secrets().find(text)
    hide_quoted(text)
    assert time.process_time() - started < 5  # quadratic would take minutes


def test_showing_a_token_does_not_import_the_kept_list():
    program = (
        "import sys, mockclaude; from mockclaude.api.secrets.hiding import hide_keys;"
        "print(hide_keys(sys.argv[1]), 'detect_secrets' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program, TOKENS["github"]], capture_output=True, text=True, check=True)
    assert done.stdout == "[scrubbed] False\n"
