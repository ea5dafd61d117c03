"""The tests that people write, each against the same SDK calls with no mockclaude, taking turns within each round."""

import gc
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import anthropic
import httpx2

from mockclaude import MockClaude, thinking, tool_use, watch
from tests.tools.benchmarks import traffic

JSON = {"content-type": "application/json"}
BEDROCK = {"aws_access_key": "fake", "aws_secret_key": "fake", "aws_region": "us-east-1"}
TOURS = itertools.count()  # no two rounds have the same conversation, as no two tests do
TEST = [
    *([thinking(traffic.THOUGHT), tool_use("get_weather", {"location": f"{n}"})] for n in range(3)),
    [traffic.ANSWER],
]
FIELDS = {f"field_{n}": {"type": "string", "description": traffic.ANSWER} for n in range(5)}
OTHER_TOOL = {"description": traffic.THOUGHT, "input_schema": {"type": "object", "properties": FIELDS}}
AGENT = {
    "model": "claude-fable-5-1",  # it binds thinking to all that came before
    "system": [{"type": "text", "text": traffic.THOUGHT * 50, "cache_control": {"type": "ephemeral"}}],
    "tools": [*traffic.LOOP["tools"], *({"name": f"tool_{n}", **OTHER_TOOL} for n in range(19))],
    "cache_control": {"type": "ephemeral"},
}


def conversations(script, count, build, settings):
    """The requests of `count` tool loops that take turns, with the responses that they got."""
    claude, requests, responses = MockClaude(), [], []
    histories = [[{"role": "user", "content": f"Tour {next(TOURS)}."}] for _ in range(count)]
    client = build(claude.transport())
    for blocks in script:
        for messages in histories:
            claude.reply(blocks)
            usual = {"model": client.model, "max_tokens": 1024, "messages": list(messages), **traffic.LOOP}
            requests.append({**usual, **settings})
            responses.append(
                client.messages.with_raw_response.create(**requests[-1], stream=client.streams).http_response
            )
            responses[-1].read()
            content = claude.requests[-1].response["content"]
            result = {"type": "tool_result", "tool_use_id": content[-1].get("id"), "content": traffic.ANSWER * 5}
            messages += [{"role": "assistant", "content": content}, {"role": "user", "content": [result]}]
    return requests, responses


def client_on(transport, *, streams=False, bedrock=False):
    # With no transport, a request that was not intercepted would reach only a closed port.
    http = httpx2.Client(transport=transport) if transport else httpx2.Client(proxy="http://127.0.0.1:1")
    client = (partial(anthropic.AnthropicBedrock, **BEDROCK) if bedrock else partial(anthropic.Anthropic, api_key="k"))(
        http_client=http
    )
    client.streams, client.model = streams, "us.anthropic." * bedrock + traffic.MODEL
    return client


def send(client, requests):
    for request in requests:
        if client.streams:
            with client.messages.stream(**request) as stream:
                stream.get_final_message()
        else:
            client.messages.create(**request)


def pairs(script, *, count=1, watched=False, settings=(), **kind):
    """For each round: the work on canned bytes, and the same with a new double or a new watch."""
    build, waiting = partial(client_on, **kind), []

    def canned(request):
        content, headers = waiting.pop()
        return httpx2.Response(200, content=content, headers=headers)

    floor, plain = build(httpx2.MockTransport(canned)), build(None)

    def on_canned_bytes(requests, responses, manager=nullcontext):
        waiting[:] = responses[::-1]
        with manager() as watching:
            send(floor, requests)
        assert not watching or not watching.findings

    def with_a_double(requests):
        with traffic.scripted([blocks for blocks in script for _ in range(count)]):
            send(plain, requests)

    while True:
        requests, responses = conversations(script, count, build, dict(settings))
        responses = [(each.content, {"content-type": each.headers["content-type"]}) for each in responses]
        unchecked = partial(on_canned_bytes, requests, responses)
        yield unchecked, partial(unchecked, watch) if watched else partial(with_a_double, requests)


def pytest_start(folder):
    Path(folder, "test_it.py").write_text("def test_it():\n    pass\n")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
    return partial(run, [*command, "-p", "no:mockclaude"]), partial(run, command)


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def later_turns(rounds):
    """Turns 2 to 4 alone, with no set-up: the time on canned bytes, and the ratio."""
    waiting = []
    floor = client_on(httpx2.MockTransport(lambda request: httpx2.Response(200, content=waiting.pop(), headers=JSON)))
    plain = client_on(None)

    def after_the_first(client, requests):
        send(client, requests[:1])
        return seconds(partial(send, client, requests[1:]))

    times = []
    for requests, responses in [conversations(TEST, 1, client_on, {}) for _ in range(rounds)]:
        waiting[:] = [response.content for response in reversed(responses)]
        canned = after_the_first(floor, requests)
        with traffic.scripted(TEST):
            times.append((canned, after_the_first(plain, requests)))
    return statistics.median(a for a, _ in times), statistics.median(b / a for a, b in times)


def main():
    loop = traffic.tool_loop(100)[0]
    with tempfile.TemporaryDirectory() as folder:
        cases = {
            "A new double, then four calls with thinking and a tool": (300, lambda: pairs(TEST)),
            "The same, streamed": (100, lambda: pairs(TEST, streams=True)),
            "The same, on Bedrock": (100, lambda: pairs(TEST, bedrock=True)),
            "The same, with 20 tools, a 7 KB system prompt and caching": (100, lambda: pairs(TEST, settings=AGENT)),
            "Eight 100-turn conversations, interleaved": (3, lambda: pairs(loop, count=8)),
            "A 20-turn session, watched": (30, lambda: pairs(loop[:20], watched=True)),
            "pytest's start, with the plugin installed and unused": (
                15,
                lambda: itertools.repeat(pytest_start(folder)),
            ),
        }
        print("| work | without mockclaude | ratio |\n|---|---|---|")
        floor, ratio = later_turns(300)
        print(f"| Turns 2 to 4 of a tool loop | {floor * 1000:.1f} ms | {ratio:.2f} |", flush=True)
        for name, (rounds, prepare) in cases.items():
            work = list(itertools.islice(prepare(), rounds + 1))
            gc.collect()
            times = [list(map(seconds, both)) for both in work][1:]
            floor, ratio = statistics.median(a for a, _ in times), statistics.median(b / a for a, b in times)
            print(f"| {name} | {floor * 1000:.1f} ms | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main()
