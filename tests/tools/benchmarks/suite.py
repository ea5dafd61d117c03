"""A whole pytest suite on each contestant, taking turns within each round, by processor time.

"The tests" runs from the first test's set-up to the last one's teardown, so it includes importing the contestant. "The
whole run" adds starting Python and pytest, and importing the SDK. Both include what aimock's server spends meanwhile.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path

from mockclaude import MockClaude
from mockclaude.cassette.exchange import Exchange
from mockclaude.cassette.format.encoding import Encoder
from mockclaude.cassette.readers.vcrpy import to_vcrpy
from tests.environments import confined
from tests.tools.benchmarks import suite_tests, traffic

ROUNDS = 3
JSON = {"content-type": "application/json"}
# By their fixtures in `suite_tests`.
CONTESTANTS = {
    "canned": "canned bytes",
    "canned_with_one_context": "canned bytes, certificates loaded once",
    "scripted": "mockclaude, scripted",
    "replayed": "mockclaude, replayed",
    "vcrpy": "vcrpy, not matching bodies",
    "cassetter": "cassetter, matching bodies",
    "aimock": "aimock, strict",
}


def write_suite(folder):
    shutil.copy(suite_tests.__file__, folder / "test_suite.py")
    (folder / "pytest.ini").write_text("[pytest]\n")
    for number in range(suite_tests.TESTS):
        with MockClaude() as claude:
            suite_tests.script(claude, number)
            suite_tests.agent(number)
        exchanges = [
            Exchange(request=each.body, response=each.response, response_headers=JSON) for each in claude.requests
        ]
        (folder / f"{number}.json").write_text(Encoder(exchanges).text())
        (folder / f"{number}.yaml").write_text(to_vcrpy(exchanges))
        (folder / f"{number}.jsonl").write_text("\n".join(json.dumps(each.response) for each in exchanges))


def seconds_of(process):
    """The processor time of a process that is still running. It needs Linux."""
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    user, system = int(fields[11]), int(fields[12])
    return (user + system) / os.sysconf("SC_CLK_TCK")


def seconds_of_children():
    times = os.times()
    return times.children_user + times.children_system


def run(contestant, folder, aimock):
    command = [sys.executable, "-m", "pytest", "-q", "-x"]
    if contestant in ("scripted", "replayed"):
        command += ["-p", "pytest_mockclaude"]
    url = f"http://127.0.0.1:{aimock.port}"
    variables = confined(CONTESTANT=contestant, AIMOCK_URL=url, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    server_before, before = seconds_of(aimock), seconds_of_children()
    result = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    assert f"{suite_tests.TESTS} passed" in result.stdout and not result.returncode, result.stdout + result.stderr
    server = seconds_of(aimock) - server_before if contestant == "aimock" else 0
    return {
        "the tests": float((folder / "seconds").read_text()) + server,
        "the whole run": seconds_of_children() - before + server,
    }


def main():
    rounds = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder, traffic.server(traffic.aimock_command, folder) as aimock:
        write_suite(Path(folder))
        for _ in range(ROUNDS):
            for contestant in CONTESTANTS:
                rounds[contestant].append(run(contestant, Path(folder), aimock))

    print(", ".join(f"{name} {version(name)}" for name in ("anthropic", "pytest", "vcrpy", "cassetter")))
    print("| | the tests | ratio | the whole run | ratio |\n|---|---|---|---|---|")
    for contestant, title in CONTESTANTS.items():
        cells = []
        for column in ("the tests", "the whole run"):
            seconds = [each[column] for each in rounds[contestant]]
            ratios = [ours / floor[column] for ours, floor in zip(seconds, rounds["canned"], strict=True)]
            cells += [f"{statistics.median(seconds):.2f} s", f"{statistics.median(ratios):.2f}"]
        print(f"| {title} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
