"""`check` does not pass what it has not judged."""

import json

import pytest
import yaml
from click.testing import CliRunner

from mockclaude.cli import main

API = "https://api.anthropic.com"
ROUTER = "https://router.example/api/v1/chat/completions"
ASKED = {"model": "claude-opus-4-8", "max_tokens": 50, "messages": [{"role": "user", "content": "Hello?"}]}
REPLY = {
    "id": "msg_1",
    "type": "message",
    "role": "assistant",
    "content": [{"type": "text", "text": "Hello."}],
    "stop_reason": "end_turn",
}


def call(uri, sent=None, got=None, status=200, method="POST"):
    sent, got = (json.dumps(body) if isinstance(body, dict) else body for body in (sent, got))
    return {
        "request": {"method": method, "uri": uri, "body": sent},
        "response": {"status": {"code": status}, "body": {"string": got}},
    }


JUDGED = call(f"{API}/v1/messages", ASKED, REPLY)
OTHER_MAKER = call(ROUTER, {**ASKED, "model": "openai/gpt-5"}, {"model": "openai/gpt-5", "choices": []})
MODELS = call(f"{API}/v1/models", got={"data": []}, method="GET")


def cassette(path, *interactions):
    path.write_text(yaml.dump({"interactions": list(interactions)}))
    return path


def check(*arguments):
    return CliRunner().invoke(main, ["check", *map(str, arguments)])


@pytest.mark.parametrize(
    ("interactions", "why"),
    [([], "it holds no traffic"), ([OTHER_MAKER], "it holds no traffic"), ([MODELS], "none of its requests")],
)
def test_judging_nothing_fails(tmp_path, interactions, why):
    path = cassette(tmp_path / "a.yaml", *interactions)
    for named in (path, tmp_path):
        run = check(named)
        assert run.exit_code == 2
        assert f"{path}: not judged\n  {why}" in run.output


UNJUDGED = {
    "router": (call(ROUTER, {**ASKED, "model": "anthropic/claude-haiku-4.5"}, {}), "OpenAI-style"),
    "router's choice": (call(ROUTER, {"model": "auto"}, 'data: {"model":"claude-haiku-4-5"}\n\n'), "OpenAI-style"),
    "responses": (call("https://router.example/v1/responses", {"model": "claude-opus-4-8"}, {}), "OpenAI-style"),
    "named in the path": (call("https://cloud.example/my-claude/invocations", {"messages": []}, {}), "OpenAI-style"),
    "compatibility layer": (call(f"{API}/v1/chat/completions", ASKED, {}), "OpenAI-style"),
    "legacy": (call(f"{API}/v1/complete", {"model": "claude-2.1", "prompt": "Hi"}, {}), "legacy"),
    "legacy at a gateway": (call("https://gateway.example/v1/complete", {"model": "claude-2.1"}, {}), "legacy"),
    "stripped": (call(f"{API}/v1/messages", None, REPLY), "request body was stripped"),
    "redacted": (call(f"{API}/v1/messages", "<redacted>", REPLY), "request body was stripped"),
    "stripped batch": (call(f"{API}/v1/messages/batches", None, {"id": "msgbatch_1"}), "request body was stripped"),
    "stripped reply": (call("https://gateway.example/v1/messages", ASKED, ""), "response was stripped"),
}


@pytest.mark.parametrize("name", UNJUDGED)
def test_a_call_that_cannot_be_judged_fails_even_beside_one_that_can(tmp_path, name):
    interaction, why = UNJUDGED[name]
    path = cassette(tmp_path / "a.yaml", JUDGED, interaction)
    run = check(path)
    assert run.exit_code == 2
    assert f"{path}: not judged" in run.output and why in run.output and "not judged: 1" in run.output

    [entry] = json.loads(check(path, "--format", "json").output)["files"]
    [reason] = entry["not_judged"]
    assert " 2: " in reason and why in reason


FINE = {
    "another maker": OTHER_MAKER,
    "another maker, asked about Claude": call(ROUTER, {"model": "gpt-5", "input": "Who is Claude?"}, {}),
    "telemetry": call("https://traces.example/api/generations", ASKED, {}),
    "unreadable elsewhere": call(ROUTER, b"\x1f\x8b\x00", b"\x1f\x8b\x00"),
    "models": MODELS,
    "files": call(f"{API}/v1/files", "--edge--", {"id": "file_1"}),
    "a body that the API refused too": call(f"{API}/v1/messages", "{", {"type": "error"}, status=400),
}


@pytest.mark.parametrize("name", FINE)
def test_other_traffic_beside_judged_traffic_passes(tmp_path, name):
    assert check(cassette(tmp_path / "both.yaml", JUDGED, FINE[name])).exit_code == 0
    cassette(tmp_path / "alone.yaml", FINE[name])
    assert check(tmp_path).exit_code == 0


def test_a_scenario_or_a_batch_is_enough(tmp_path):
    (tmp_path / "scenario.yaml").write_text("replies: [Hello.]")
    assert check(tmp_path / "scenario.yaml").exit_code == 0

    sent = {"requests": [{"custom_id": "a", "params": ASKED}]}
    batch = call(f"{API}/v1/messages/batches", sent, {"id": "msgbatch_1", "type": "message_batch"})
    assert check(cassette(tmp_path / "batch.yaml", batch)).exit_code == 0
