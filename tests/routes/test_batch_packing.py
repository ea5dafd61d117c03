"""The entries of a large batch are packed. That changes nothing that a test or a client can see."""

import gc
import json
from enum import StrEnum
from random import Random

import pytest

from mockclaude import MockClaude
from mockclaude.api.conversation.history import History
from mockclaude.api.conversation.request import Request
from mockclaude.api.http import BATCHES, MESSAGES, HttpRequest
from mockclaude.double.routes import packing
from tests.support import HEADERS, assistant, user

NEVER = 10**6
PARAMS = {"model": "claude-opus-4-8", "max_tokens": 4096}
CACHED = [{"type": "text", "text": "Be brief. " * 3000, "cache_control": {"type": "ephemeral"}}]
EXTRAS = [
    {},
    {"thinking": {"type": "adaptive"}},
    {"thinking": {"type": "adaptive"}},
    {"system": CACHED},
    {"tools": [{"name": "look", "input_schema": {"type": "object"}}]},
    {"stream": False},
    {"max_tokens": 2},
    {"max_tokens": "many"},
    {"model": "claude-haiku-4-5"},
]


def send(claude, method, path, body=None):
    return claude._double.handle(HttpRequest(method, path, "", HEADERS, json.dumps(body).encode())).whole


def create(claude, entries):
    requests = [{"custom_id": id, "params": params} for id, params in entries.items()]
    return f"{BATCHES}/" + json.loads(send(claude, "POST", BATCHES, {"requests": requests}))["id"]


def results(claude, path):
    send(claude, "GET", path)
    return send(claude, "GET", f"{path}/results")


def session(seed):
    """All that is seen in a run of batches, and of requests that echo their replies."""
    random = Random(seed)
    claude = MockClaude()
    claude.reply("It is the first.", when="place 1", times=2)
    claude.error(529, when="place 2")
    claude.reply(lambda request: f"On {request.user_text} I have little.", when=lambda request: request.number % 7)
    claude.reply(lambda request: f"It is sunny, as you asked in {request.user_text}", times=None)
    conversations = []
    seen = []

    def next_request():
        question = user(f"Weather in place {random.randrange(6)}?")
        if conversations and random.random() < 0.4:
            params, content = random.choice(conversations)
            changed = [*content[:-1], {"type": "text", "text": content[-1].get("text", "") + " Or not."}]
            reply = {"role": "assistant", "content": random.choice([content, changed])}
            return {**params, "messages": [*params["messages"], reply, question]}
        if random.random() < 0.15:
            return {**PARAMS, "model": "claude-haiku-4-5", "messages": [question, assistant("Well,")]}
        return {**PARAMS, **random.choice(EXTRAS), "messages": [question]}

    def keep(params, message):
        if message.get("content"):
            conversations.append((params, message["content"]))
            if params["messages"][-1]["role"] == "assistant":  # a client may leave its prefill out of the history
                conversations.append(({**params, "messages": params["messages"][:-1]}, message["content"]))

    def look():
        seen.append([(vars(request), request.cost) for request in claude.requests])
        seen.append([(each.part, each.source, each.result, each.cache) for each in claude._double.journal().records])

    for _ in range(10):
        if random.random() < 0.3:
            params = next_request()
            seen.append(send(claude, "POST", MESSAGES, params))
            keep(params, json.loads(seen[-1]))
            continue
        entries = {id: next_request() for id in "abcde"}
        claude._double.plan_batch(expired=random.choice([(), "b"]))
        path = create(claude, entries)
        step = random.choice(["look", "cancel", "abandon", "lighten", None, None, None, None])
        if step == "abandon":
            continue
        if step == "look":
            look()
        elif step == "cancel":
            send(claude, "POST", f"{path}/cancel")
        elif step == "lighten":
            claude._double.lighten(0)
        seen.append(results(claude, path))
        for line in map(json.loads, seen[-1].splitlines()):
            keep(entries[line["custom_id"]], line["result"].get("message", {}))
    verdict = claude._double.verdict()
    look()
    for reply in claude._double._state.reviewer.ledger.newest():
        seen.append((reply.number, reply.before.digest, reply.blocks, reply.stop_reason, reply.joined_text))
    return seen, verdict, claude.cost, claude.usage


@pytest.mark.parametrize("seed", range(20))
def test_packed_entries_are_the_same_as_plain_ones(seed, monkeypatch):
    monkeypatch.setattr(packing, "LARGE", NEVER)
    plain = session(seed)
    monkeypatch.setattr(packing, "LARGE", 2)
    assert session(seed) == plain


def questions(count):
    return {f"r{n}": {**PARAMS, "messages": [user(f"Packed question {n}?")]} for n in range(count)}


def test_a_changed_echo_of_a_packed_reply_is_found(monkeypatch):
    monkeypatch.setattr(packing, "LARGE", 2)
    claude = MockClaude().reply("It is sunny in Paris today.", times=None)
    results(claude, create(claude, questions(3)))
    messages = [user("Packed question 1?"), assistant("It is sunny in Paris"), user("And?")]
    send(claude, "POST", MESSAGES, {**PARAMS, "messages": messages})
    [finding] = claude._double.findings()
    assert finding.rule.startswith("echo-")


def test_a_reply_that_cannot_be_packed_is_kept_as_it_is(monkeypatch):
    tier = StrEnum("Tier", ["priority"]).priority
    monkeypatch.setattr(packing, "LARGE", 2)
    claude = MockClaude().reply("Sunny.", times=None, usage={"speed": tier})
    assert results(claude, create(claude, questions(3))).count(b'"speed":"priority"') == 3


def test_a_large_batch_keeps_no_request_or_history_alive(monkeypatch):
    def alive():
        gc.collect()
        return sum(type(each) in (Request, History) for each in gc.get_objects())

    monkeypatch.setattr(packing, "LARGE", 10)
    claude = MockClaude().reply("Sunny.", times=None)
    before = alive()
    path = create(claude, questions(100))
    assert alive() - before < 20
    assert results(claude, path).count(b'"succeeded"') == 100
    assert alive() - before < 20
