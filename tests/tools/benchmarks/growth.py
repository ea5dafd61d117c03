"""How the double's own time and memory grow with the conversation."""

import gc
import json
import time
import tracemalloc

from mockclaude.api.http import HttpRequest
from tests.tools.benchmarks import traffic

HEADERS = {"x-api-key": "k", "anthropic-version": "2026-10-21"}


def serve(script, requests):
    claude, times = traffic.scripted(script), []
    for request in requests:
        http = HttpRequest("POST", "/v1/messages", "", dict(HEADERS), json.dumps(request).encode())
        start = time.process_time()
        assert claude._double.handle(http).status == 200
        times.append(time.process_time() - start)
    return claude, min(times[-9:])


def main():
    print(
        "| turns | last request | time in the double | per KB | memory held | per byte sent last |\n" + "|---" * 6 + "|"
    )
    for turns in (100, 1000):
        script, requests = traffic.tool_loop(turns)
        size = len(json.dumps(requests[-1])) / 1000
        gc.collect()
        seconds = serve(script, requests)[1]
        gc.collect()
        tracemalloc.start()
        claude, _ = serve(script, requests)
        gc.collect()
        held = tracemalloc.get_traced_memory()[0] / 1000
        tracemalloc.stop()
        claude.verify()
        print(
            f"| {turns} | {size:.0f} KB | {seconds * 1e3:.2f} ms | {seconds * 1e6 / size:.1f} µs "
            f"| {held / 1000:.1f} MB | {held / size:.1f} |"
        )


if __name__ == "__main__":
    main()
