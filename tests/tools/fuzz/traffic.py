"""Coverage-guided fuzzing of what arrives over HTTP, with atheris installed:

python -m tests.tools.fuzz.traffic converse|frames|results -max_total_time=60
"""

import json
import random
import struct
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["mockclaude"]):
    from mockclaude import CheckFailed, MockClaude, redacted_thinking, thinking, tool_use
    from mockclaude.api.http import Forward, HttpRequest, UpstreamResponse
    from mockclaude.platforms import eventstream

from tests.platforms.converse_cases import CASES, HELLO, MODEL_ID, TOOL_CONFIG, user
from tests.support import ADAPTIVE, HEADERS, PARAMS, QUESTION, WEATHER, post

FOLDER = Path(tempfile.mkdtemp())
BATCHES = "/v1/messages/batches"
CONVERSE = {
    "messages": [user(HELLO)],
    "toolConfig": TOOL_CONFIG,
    "additionalModelRequestFields": {"thinking": ADAPTIVE},
}
INVOKE = {"anthropic_version": "bedrock-2023-05-31", "max_tokens": 4096, "thinking": ADAPTIVE, "tools": [WEATHER]}
ACTIONS = [
    ("converse", CONVERSE),
    ("converse-stream", CONVERSE),
    ("invoke-with-response-stream", {**INVOKE, "messages": [QUESTION]}),
]
BATCH = {"requests": [{"custom_id": "a", "params": {**PARAMS, "messages": [QUESTION]}}]}
ODD_VALUES = [None, True, -1, 0, 1.5, 10**30, "", "x", "\ud800", [], [None], [[]], {}, {"type": 1}, [{}]]


def request(path, body=None):
    content = body if isinstance(body, bytes) else b"" if body is None else json.dumps(body).encode()
    return HttpRequest("GET" if body is None else "POST", path, "", HEADERS, content)


def scripted():
    return MockClaude().reply(thinking("Hm."), redacted_thinking(), "So.", tool_use("get_weather", {"location": "a"}))


def record_and_replay(exchanges):
    """Each is a request and the body of the upstream's answer. Nothing is sent: the answer is handed to the relay."""
    path = FOLDER / "a.json"
    path.unlink(missing_ok=True)
    recording = MockClaude(cassette=path, record="all", upstream="http://127.0.0.1:1", keep_errors=True)
    with suppress(CheckFailed), recording as claude:
        for sent, body in exchanges:
            if isinstance(forward := claude._double.handle(sent), Forward):
                forward.finished(UpstreamResponse(200, {}, body))
    assert_nothing_broke(claude)
    claude = MockClaude(cassette=path)
    for sent, _ in exchanges:
        claude._double.handle(sent)
    assert_nothing_broke(claude)


def assert_nothing_broke(claude):
    assert not {"reply-failed", "internal-error"} & {finding.rule for finding in claude.findings}, claude.findings


def read_converse(data):
    claude = MockClaude(auto=True)
    for action in ("converse", "converse-stream"):
        claude._double.handle(request(f"/model/{MODEL_ID}/{action}", data))
    claude._double.handle(request(f"/model/{MODEL_ID}/count-tokens", b'{"input": {"converse": %b}}' % data))
    assert_nothing_broke(claude)


def converse_seeds():
    for case in CASES.values():
        claude, seen = MockClaude(auto=True), []
        claude._run.handle = lambda sent, claude=claude, seen=seen: seen.append(sent) or claude._double.handle(sent)
        case[0](claude)
        yield from (sent.body for sent in seen if len(sent.body) < 4000)


def read_frames(data):
    """A JSON list of names and payloads is framed first, since changed bytes seldom leave a frame whole."""
    with suppress(ValueError, TypeError, AttributeError, RecursionError, struct.error):
        data = b"".join(eventstream.Frame(name, payload).encode() for name, payload in list(json.loads(data)))
    for action, body in ACTIONS:
        record_and_replay([(request(f"/model/{MODEL_ID}/{action}", body), data)])


def frame_seeds():
    for action, body in ACTIONS:
        yield (content := post(scripted(), body, path=f"/model/{MODEL_ID}/{action}").content)
        yield json.dumps([frame[:2] for frame in eventstream.decode(content)]).encode()


def batch_traffic():
    claude = scripted()
    made = claude._double.handle(request(BATCHES, BATCH))
    path = f"{BATCHES}/{json.loads(made.whole)['id']}"
    later = [request(path), request(f"{path}/results")]
    return [(request(BATCHES, BATCH), made.whole)] + [(sent, claude._double.handle(sent).whole) for sent in later]


*BEFORE_RESULTS, (ASK_FOR_RESULTS, RESULTS) = batch_traffic()


def read_results(data):
    record_and_replay([*BEFORE_RESULTS, (ASK_FOR_RESULTS, data)])


def mutate(data, max_size, seed):
    """Mostly puts an odd value somewhere in the JSON, which changed bytes seldom do."""
    chance = random.Random(seed)
    with suppress(ValueError, RecursionError):
        if chance.random() < 0.7 and (places := list(places_in(value := json.loads(data)))):
            (parent, key), (other, other_key) = chance.choice(places), chance.choice(places)
            parent[key] = chance.choice([*ODD_VALUES, json.loads(json.dumps(other[other_key]))])
            if chance.random() < 0.15:
                del parent[key]
            return json.dumps(value).encode()[:max_size]
    return atheris.Mutate(data, max_size)


def places_in(value):
    for key in value if isinstance(value, dict) else range(len(value) if isinstance(value, list) else 0):
        yield value, key
        yield from places_in(value[key])


TARGETS = {
    "converse": (read_converse, converse_seeds),
    "frames": (read_frames, frame_seeds),
    "results": (read_results, lambda: [RESULTS]),
}

if __name__ == "__main__":
    target, seeds = TARGETS[sys.argv[1]]
    (FOLDER / "seeds").mkdir()
    for index, seed in enumerate(seeds()):
        (FOLDER / "seeds" / str(index)).write_bytes(seed)
    arguments = [sys.argv[0], str(FOLDER / "seeds"), f"-artifact_prefix={FOLDER}/", *sys.argv[2:]]
    atheris.Setup(arguments, target, custom_mutator=mutate)
    atheris.Fuzz()
