"""With no limit on history, a batch's replies are filed in the ledger only when needed. That changes no answer."""

import json
from random import Random

import pytest

from mockclaude.api.http import BATCHES, MESSAGES, HttpRequest
from mockclaude.double.double import Double
from mockclaude.double.settings import Settings
from mockclaude.replies.automatic import automatic_reply
from tests.support import HEADERS, PARAMS, assistant, user


def findings_and_answers(seed, history):
    random = Random(seed)
    double = Double(Settings(automatic=automatic_reply, history=history))
    conversations = []
    answers = []

    def send(method, path, body=None):
        answers.append(double.handle(HttpRequest(method, path, "", HEADERS, json.dumps(body).encode())).whole)
        return answers[-1]

    def next_request():
        question = user(f"Weather in place {random.randrange(5)}?")
        messages = [question]
        if conversations and random.random() < 0.6:
            *earlier, reply = random.choice(conversations)
            changed = {**reply, "content": reply["content"][-1:]}
            messages = [*earlier, random.choice([reply, reply, changed, assistant("Something else.")]), question]
        return {**PARAMS, "thinking": {"type": "adaptive"}, "messages": messages}

    def keep(params, message):
        if "content" in message:
            conversations.append([*params["messages"], {"role": "assistant", "content": message["content"]}])

    for _ in range(8):
        if random.random() < 0.3:
            params = next_request()
            keep(params, json.loads(send("POST", MESSAGES, params)))
            continue
        entries = {id: next_request() for id in "abc"}
        requests = [{"custom_id": id, "params": params} for id, params in entries.items()]
        id = json.loads(send("POST", BATCHES, {"requests": requests}))["id"]
        send("GET", f"{BATCHES}/{id}")
        for line in map(json.loads, send("GET", f"{BATCHES}/{id}/results").splitlines()):
            keep(entries[line["custom_id"]], line["result"].get("message", {}))
    return double.findings(), answers


@pytest.mark.parametrize("seed", range(10))
def test_filing_late_is_the_same_as_filing_at_once(seed):
    findings, answers = findings_and_answers(seed, history=None)
    assert any(finding.rule.startswith("echo-") for finding in findings)
    assert (findings, answers) == findings_and_answers(seed, history=1000)
