"""How a batch's time and memory grow with its entries. No SDK is involved."""

import json
import resource
import subprocess
import sys
import time

from mockclaude import MockClaude
from mockclaude.api.http import HttpRequest
from tests.tools.benchmarks.growth import HEADERS
from tests.tools.benchmarks.traffic import ANSWER, small_calls


def measure(count):
    entries = [{"custom_id": f"r{n}", "params": params} for n, params in enumerate(small_calls(count)[1])]
    body, handle = json.dumps({"requests": entries}).encode(), MockClaude().reply(ANSWER, times=None)._double.handle

    def send(method, path="", body=b""):
        return handle(HttpRequest(method, f"/v1/messages/batches{path}", "", HEADERS, body)).whole

    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    id = json.loads(send("POST", body=body))["id"]
    send("GET", f"/{id}")
    assert send("GET", f"/{id}/results").count(b'"succeeded"') == count
    seconds, kilobytes = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    memory = f"{kilobytes / 1024:.0f} MB | {kilobytes / count:.1f} KB"
    print(f"| {count:,} | {seconds:.1f} s | {seconds * 1e6 / count:.0f} µs | {memory} |")


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(int(sys.argv[1]))
    else:
        print("| entries | time | an entry | peak memory | an entry |\n" + "|---" * 5 + "|", flush=True)
        for count in (10_000, 100_000):
            subprocess.run([sys.executable, "-m", "tests.tools.benchmarks.batches", str(count)], check=True)
