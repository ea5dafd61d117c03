"""What the less common uses cost, each against the plain case of the same size. No SDK is involved."""

import gc
import json
import statistics
import tempfile
import time
from pathlib import Path

from mockclaude import MockClaude, thinking
from mockclaude.api.http import HttpRequest
from mockclaude.cassette.exchange import Exchange
from mockclaude.cassette.format.encoding import Encoder
from tests.tools.benchmarks.growth import HEADERS
from tests.tools.benchmarks.traffic import ANSWER, LOOP, MODEL, THOUGHT

TURNS, REPLIES = 4000, 10_000


def compact(value):
    return json.dumps(value, separators=(",", ":")).encode()


def timed(claude, body):
    start = time.process_time()
    response = claude._double.handle(HttpRequest("POST", "/v1/messages", "", dict(HEADERS), body))
    seconds = time.process_time() - start
    assert response.status == 200, response
    return seconds, response


def chat(*, clock=False, thinks=True, drop=False, **arguments):
    """Yields the seconds per byte of each turn of a repeated "Continue."."""
    claude = MockClaude(**arguments).reply([thinking(THOUGHT)] * thinks, ANSWER, times=None)
    question = compact({"role": "user", "content": "Continue."})
    messages = [question]
    for turn in range(TURNS):
        head = compact({"model": MODEL, "max_tokens": 1024, "system": f"It is {turn * clock}.", **LOOP})[:-1]
        body = b'%b,"messages":[%b]}' % (head, b",".join(messages))
        seconds, response = timed(claude, body)
        yield seconds / len(body)
        messages += [compact({"role": "assistant", "content": json.loads(response.whole)["content"][drop:]}), question]


def question(text):
    return {"model": MODEL, "max_tokens": 1024, "messages": [{"role": "user", "content": text}]}


def queued(*, reverse=False):
    claude = MockClaude()
    for number in range(REPLIES):
        claude.reply(ANSWER, when=f"Weather {number}?" if reverse else None)
    for number in reversed(range(REPLIES)):
        yield timed(claude, compact(question(f"Weather {number}?")))[0]


def replayed(*, kept="hunter2"):
    answer = json.loads(timed(MockClaude().reply(ANSWER), compact(question("Hi")))[1].whole)
    with tempfile.TemporaryDirectory() as folder:
        exchanges = [Exchange(request=question(f"I am {kept}. Weather {n}?"), response=answer) for n in range(REPLIES)]
        Path(folder, "a.json").write_text(Encoder(exchanges).text())
        claude = MockClaude(cassette=Path(folder, "a.json"))
    for number in reversed(range(REPLIES)):
        yield timed(claude, compact(question(f"I am hunter2. Weather {number}?")))[0]


def main():
    groups = [
        {
            "plain": chat(),
            f"A system prompt that changes with each of {TURNS:,} turns": chat(clock=True),
            '`check="off"`': chat(check="off"),
        },
        {
            "plain": chat(thinks=False),  # so that it sends the same bytes
            "Old thinking dropped, under a waiver": chat(drop=True, allow="echo-past-thinking-dropped"),
            "The same, with a system prompt that changes": chat(
                clock=True, drop=True, allow="echo-past-thinking-dropped"
            ),
        },
        {"plain": queued(), f"{REPLIES:,} replies with `when`, used in reverse": queued(reverse=True)},
        {"plain": replayed(), f"{REPLIES:,} recordings that hold a placeholder": replayed(kept="[scrubbed:value:1]")},
    ]
    print("| case | against the plain case |\n|---|---|")
    gc.disable()  # one pause, which falls on either side by chance, would outweigh thousands of requests
    for group in groups:
        gc.collect()
        rounds = list(zip(*group.values(), strict=True))[-REPLIES if len(group) == 2 else -200 :]  # they take turns
        plain, *others = map(statistics.fmean, zip(*rounds, strict=True))
        for name, cost in zip(list(group)[1:], others, strict=True):
            print(f"| {name} | {cost / plain:.2f} |")


if __name__ == "__main__":
    main()
