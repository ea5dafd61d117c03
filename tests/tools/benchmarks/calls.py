"""SDK calls against each contestant, taking turns within each round, as ratios to canned bytes."""

import gc
import json
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import anthropic
import cassetter
import httpx2
import vcr

from mockclaude import MockClaude
from mockclaude.cassette.exchange import Exchange
from mockclaude.cassette.files import clear_cache
from mockclaude.cassette.format.encoding import Encoder
from mockclaude.cassette.readers.vcrpy import to_vcrpy
from tests.tools.benchmarks import traffic

ROUNDS = 15
JSON = {"content-type": "application/json"}


def contestants(folder, script, requests, aimock_url):
    """For each, a context manager that gives a client. Building clients is not the double's cost."""
    answers = traffic.answers(script, requests)
    exchanges = [
        Exchange(request=sent, response=got, response_headers=JSON) for sent, got in zip(requests, answers, strict=True)
    ]
    ours, theirs = Path(folder, f"{len(requests)}.json"), Path(folder, f"{len(requests)}.yaml")
    ours.write_text(Encoder(exchanges).text())
    theirs.write_text(to_vcrpy(exchanges))
    bodies, waiting = [json.dumps(answer).encode() for answer in answers], []
    canned = httpx2.MockTransport(lambda request: httpx2.Response(200, content=waiting.pop(), headers=JSON))
    floor = anthropic.Anthropic(api_key="k", http_client=httpx2.Client(transport=canned))
    # A contestant that let a request through would reach only this closed port.
    plain = anthropic.Anthropic(api_key="k", max_retries=0, http_client=httpx2.Client(proxy="http://127.0.0.1:1"))
    remote = anthropic.Anthropic(api_key="k", base_url=aimock_url)

    @contextmanager
    def using(client, manager):
        with manager:
            yield client

    @contextmanager
    def canned_bytes():
        waiting[:] = bodies[::-1]
        yield floor

    @contextmanager
    def over_a_socket():
        yield remote

    return {
        "floor": canned_bytes,
        "mockclaude, scripted": lambda: using(plain, traffic.scripted(script)),
        "mockclaude, replayed": lambda: clear_cache() or using(plain, MockClaude(cassette=ours)),
        "vcrpy, not matching bodies": lambda: using(plain, vcr.use_cassette(theirs, record_mode="none")),
        "cassetter, matching bodies": lambda: using(
            plain, cassetter.use_cassette(theirs, record_mode="none", match_on=["method", "uri", "json_body"])
        ),
        "aimock, strict": over_a_socket,
    }


def run(contestant, requests):
    """The time of each call, and of everything with set-up and teardown."""
    gc.collect()
    times, start = [], time.perf_counter()
    with contestant() as client:
        for request in requests:
            before = time.perf_counter()
            client.messages.create(**request)
            times.append(time.perf_counter() - before)
    return times, time.perf_counter() - start


def main():
    figures = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as folder, traffic.server(traffic.aimock_command, folder) as aimock:
        small, loop, single = traffic.small_calls(200), traffic.tool_loop(100), traffic.small_calls(1)
        fields = [contestants(folder, *work, f"http://127.0.0.1:{aimock.port}") for work in (small, loop, single)]
        for round in range(ROUNDS):
            for name in fields[0]:
                figures[name]["small call"].append(statistics.median(run(fields[0][name], small[1])[0]))
                if round < 5 or not name.startswith("cassetter"):  # it takes seconds
                    times, total = run(fields[1][name], loop[1])
                    figures[name]["call at turn 50"].append(statistics.median(times[45:56]))
                    figures[name]["100-turn session"].append(total)
                run(fields[2][name], single[1])
                times, total = run(fields[2][name], single[1])
                figures[name]["set-up and teardown"].append(total - sum(times))

    print(", ".join(f"{name} {version(name)}" for name in ("anthropic", "vcrpy", "cassetter")))
    floor = figures["floor"]
    print(f"| | {' | '.join(floor)} |\n|---{'|---' * len(floor)}|")
    for name, columns in figures.items():
        cells = [
            f"{statistics.median(values) * 1000:.2f} ms"
            if name == "floor" or column.startswith("set-up")
            else f"{statistics.median(a / b for a, b in zip(values, floor[column], strict=False)):.2f}"
            for column, values in columns.items()
        ]
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
