"""The rules on batches: a request that breaks each, and a near miss."""

from mockclaude import MockClaude
from tests.support import MODEL, QUESTION, post

PARAMS = {"model": MODEL, "max_tokens": 99, "messages": [QUESTION]}


def batch(*ids):
    body = {"requests": [{"custom_id": id, "params": PARAMS} for id in ids]}
    return lambda claude: post(claude, body, path="/v1/messages/batches")


CASES = {
    "batch-invalid": (batch("a" * 65), batch("a" * 64)),
    "batch-id-duplicate": (batch("a", "a"), batch("a", "A")),
}


def streamed_entry(folder):
    claude = MockClaude()
    post(claude, {"requests": [{"custom_id": "a", "params": {**PARAMS, "stream": True}}]}, path="/v1/messages/batches")
    return claude


SITUATIONS = {"batch-param-unsupported": streamed_entry}
