"""What is skipped because it passed before never changes a verdict."""

import json
from copy import deepcopy
from random import Random
from unittest.mock import patch

import pytest

from mockclaude import MockClaude, redacted_thinking, thinking, tool_use
from mockclaude.api import schema
from mockclaude.api.conversation import prefix, prompt_cache
from mockclaude.api.conversation.parsing import BodyParser
from mockclaude.api.http import HttpRequest, Progress, Response
from mockclaude.checks.context import Checkpoints
from tests.support import (
    HEADERS,
    LONG,
    MODEL,
    PARAMS,
    QUESTION,
    WEATHER,
    assistant,
    post,
    result,
    rules,
    text_block,
    tool,
    user,
)

SEEDS = 3000 if LONG else 30
WAIVERS = [
    *("echo-past-thinking-dropped", "echo-thinking-dropped", "echo-text-changed", "echo-signature-changed"),
    *("prefix-mismatch", "tool-use-unanswered", "signature-invalid", "echo-tool-call-dropped"),
]
BINDING = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
SETTINGS = {
    "model": [MODEL, "claude-fable-5-1", "claude-opus-5", "claude-opus-4-6"],
    "system": ["It is 9:00.", "It is 9:01.", "Classify."],
    "tools": [[WEATHER], [WEATHER, tool("other")], [WEATHER, WEATHER], [WEATHER, {"type": "novel", "name": "n"}]],
    "thinking": [{"type": "adaptive"}, BINDING, {"type": "disabled"}],
    "betas": ["thinking-binding-controls-2026-08-01,compact-2026-01-12", "from-the-future", ""],
    "path": ["/v1/messages", "/v1/messages", "/v1/messages/count_tokens"],
    "stream": [False, True],
    "cache_control": [None, {"type": "ephemeral"}, {"type": "ephemeral", "ttl": "1h"}, {"type": "lasting"}],
    "metadata": [{}, {"user_id": "u"}, {"user_id": 1}, None],
}
ODD_BLOCKS = [
    text_block(""),
    text_block("An example."),
    text_block("Hi.", novel=True),
    {"type": "compaction", "content": "So far."},
    {"type": "thinking", "thinking": "Mine.", "signature": "scripted-signature"},
    result("toolu_1", [{"type": "tool_reference", "tool_name": "other"}]),
]


def script(random):
    call = tool_use("get_weather", {"location": "Paris"}, id=random.choice([None, None, None, "toolu_1"]))
    signed = {"type": "thinking", "thinking": "Mine.", "signature": "scripted-signature"}
    opening = random.choice(
        [[], [thinking("Hm.")], [thinking("Hm.")], [thinking("Hm."), redacted_thinking()], [signed]]
    )
    return opening + random.choice(
        [["Fine."], ["An example."], ["Fine.\n"], [call], ["So.", call], [call, call | {"id": None}]]
    )


def edit(random, messages):
    index = random.randrange(len(messages))
    content = messages[index]["content"]
    position = random.randrange(len(content) or 1)
    match random.randrange(8):
        case 0:
            del messages[index : index + random.choice([1, 2])]
        case 1:
            del content[position : position + 1]
        case 2:
            content.insert(position, random.choice(ODD_BLOCKS))
        case 3:
            messages[index : index + 1] = [{**messages[index], "content": part} for part in (content[:1], content[1:])]
        case 4:
            content[:] = [
                {**block, "text": block["text"].strip() or "x"} if "text" in block else block for block in content
            ]
        case 5:
            for message in messages:
                message["content"] = [block for block in message["content"] if "thinking" not in block["type"]]
        case 6:
            messages.insert(
                index, {"role": random.choice(["assistant", "system"]), "content": [text_block("An example.")]}
            )
        case 7:
            content.reverse()


def run(seed):
    """Grows, branches and edits conversations. Returns each verdict."""
    random, verdicts, branches = Random(seed), [], [[]]
    claude = MockClaude(random.choice(["strict", "api"]), allow=random.sample(WAIVERS, random.choice([0, 1, 3, 6])))
    claude.reply(lambda request: script(Random(f"{seed} {request.number}")), times=None)
    usual = {name: random.choice(options[:2]) for name, options in SETTINGS.items()} | {"path": "/v1/messages"}
    for _ in range(40):
        messages = deepcopy(branches[-1] if random.random() < 0.7 else random.choice(branches))
        calls = [block["id"] for block in messages[-1]["content"] if block["type"] == "tool_use"] if messages else []
        if calls and random.random() < 0.9:
            results = list(map(result, calls))
            messages += map(user, results) if random.random() < 0.3 else [user(*results)]
        if not calls or random.random() < 0.2:
            messages.append(user(text_block(random.choice(["Continue.", "Continue.", "Why? " * 900]))))
        if random.random() < 0.3:
            edit(random, messages)
        settings = {name: random.choice(SETTINGS[name]) if random.random() < 0.07 else usual[name] for name in SETTINGS}
        path, headers = settings.pop("path"), {**HEADERS, "anthropic-beta": settings.pop("betas")}
        body = {**settings, "max_tokens": 999, "messages": messages}
        body = {
            key: value for key, value in body.items() if path == "/v1/messages" or key not in ("max_tokens", "stream")
        }
        sent = HttpRequest("POST", path, "", headers, json.dumps(body, separators=(",", ":")).encode())
        response = claude._double.handle(sent)
        assert isinstance(response, Response)
        if response.on_progress and random.random() < 0.8:
            response.on_progress(Progress(1.0, ended=True))
        received = claude.requests[-1]
        verdicts.append((received.status, [(f.rule, f.path, f.message) for f in received.findings], received.response))
        if content := (received.response or {}).get("content"):
            branches.append([*messages, assistant(*content)])
    return verdicts


class Forgetful(dict):
    def __contains__(self, key):
        return False

    def get(self, key, default=None):
        return super().get(key, default) if default is not None else None


@pytest.mark.parametrize("first", range(0, SEEDS, 30))
def test_the_verdict_with_every_cache_warm_is_the_verdict_with_none(first):
    statuses = []
    for seed in range(first, first + 30):
        warm = run(seed)
        with (
            patch.object(Checkpoints, "mark"),
            patch.object(Checkpoints, "mark_the_end"),
            patch.object(BodyParser, "_known_messages", return_value=([], 0)),
            patch.object(prefix, "_digests", Forgetful()),
            patch.object(prefix, "_system_digests", Forgetful()),
            patch.object(prompt_cache, "_by_message", Forgetful()),
            patch.object(prompt_cache, "_tool_positions", prompt_cache._tool_positions.__wrapped__),
            patch.object(schema, "is_well_formed", return_value=False),
        ):
            assert warm == run(seed), seed
        statuses += [status for status, _, _ in warm]
    assert 0.2 < statuses.count(200) / len(statuses) < 0.9


def test_a_result_that_was_there_in_an_earlier_request_is_still_missed():
    calls = assistant(*({"type": "tool_use", "id": id, "name": "get_weather", "input": {}} for id in "ab"))
    claude = MockClaude().reply("Fine.", times=None)
    start = [QUESTION, calls, user(result("a"))]
    reply = post(claude, messages=[*start, user(result("b"))], **PARAMS).json()["content"]
    assert post(claude, messages=[*start, assistant(*reply), user("And?")], **PARAMS).status_code == 400
    assert rules(claude) == ["tool-use-unanswered"]
