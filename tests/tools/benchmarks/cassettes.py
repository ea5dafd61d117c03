"""How a replay's time grows with its cassette: ten times the exchanges should take ten times as long."""

import json
import tempfile
import time
from pathlib import Path

from mockclaude import MockClaude
from mockclaude.api.http import HttpRequest
from mockclaude.cassette.exchange import Exchange
from mockclaude.cassette.files import Cassette, clear_cache
from mockclaude.cassette.format.encoding import Encoder
from tests.tools.benchmarks.growth import HEADERS
from tests.tools.benchmarks.off_path import compact, question
from tests.tools.benchmarks.traffic import ANSWER

ROUNDS = 3


def send(claude, body):
    return claude._double.handle(HttpRequest("POST", "/v1/messages", "", dict(HEADERS), compact(body)))


def write(path, bodies, *, named=False):
    answer = json.loads(send(MockClaude().reply(ANSWER), question("Hi")).whole)
    tests = [(f"test_{number}",) if named else () for number in range(len(bodies))]
    exchanges = [
        Exchange(request=body, response=answer, tests=names) for body, names in zip(bodies, tests, strict=True)
    ]
    path.write_text(Encoder(exchanges).text(), encoding="utf-8")


def tests_that_share_it(path, count):
    bodies = [question(f"Weather {number}?") for number in range(count)]
    write(path, bodies, named=True)
    yield
    for number, body in enumerate(bodies):
        claude = MockClaude(cassette=Cassette(path, "", f"test_{number}"))
        assert send(claude, body).status == 200
        claude.verify()


def system_prompts(path, count, *, edit="", status=200):
    write(path, [question("Classify.") | {"system": f"Document {number}."} for number in range(count)])
    yield
    claude = MockClaude(cassette=path)
    for number in reversed(range(count)):
        assert send(claude, question("Classify.") | {"system": f"Document {number}.{edit}"}).status == status


def drifted_system_prompts(path, count):
    return system_prompts(path, count, edit=" Be brief.", status=400)


def misses(path, count):
    write(path, [question(f"Weather {number}?") for number in range(count)])
    yield
    claude = MockClaude(cassette=path)
    for number in range(count):
        assert send(claude, question(f"Forecast {number}?")).status == 400


def seconds(case, count):
    """A case writes its cassette, yields, and replays it. Reading and indexing the file are timed too."""
    with tempfile.TemporaryDirectory() as folder:
        steps = case(Path(folder, "a.json"), count)
        next(steps)
        clear_cache()
        start = time.process_time()
        next(steps, None)
        return time.process_time() - start


def main():
    cases = {
        "Tests that share it, with one exchange each": tests_that_share_it,
        "One question under many system prompts": system_prompts,
        "The same, and every one has drifted": drifted_system_prompts,
        "Every request is a miss": misses,
    }
    print("| replay | 30 exchanges | 300 | ratio |\n|---|---|---|---|")
    for name, case in cases.items():
        few, many = (min(seconds(case, count) for _ in range(ROUNDS)) for count in (30, 300))
        print(f"| {name} | {few * 1e3:.0f} ms | {many * 1e3:.0f} ms | {many / few:.1f} |")


if __name__ == "__main__":
    main()
