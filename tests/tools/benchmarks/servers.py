"""Start-up time and small requests a second, ours and aimock's in turn, on loopback."""

import asyncio
import json
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from timeit import timeit

from mockclaude.adapters.server.sessions import Sessions
from mockclaude.api.http import MESSAGES, HttpRequest
from mockclaude.cli.serve import HISTORY
from mockclaude.double.settings import Settings
from mockclaude.replies.automatic import automatic_reply
from tests.tools.benchmarks import traffic

CONNECTIONS, REQUESTS, ROUNDS = 16, 5_000, 5
HEADERS = {"x-api-key": "k", "anthropic-version": "2023-06-01", "content-type": "application/json"}
REPEATING_ITS_FIRST_ANSWER = """
from mockclaude.cli import main
from mockclaude.double.double import Double

def handle(double, http, first_time=Double.handle):
    answer = first_time(double, http)
    Double.handle = lambda double, http: answer
    return answer

Double.handle = handle
main()
"""


async def drive(port, numbers):
    """Sends one distinct request for each number, over connections that are kept open."""
    pending = iter(numbers)

    async def connection():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for number in pending:
            writer.write(traffic.raw_request(number))
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            assert head.startswith(b"http/1.1 200"), head
            if b"content-length:" in head:
                await reader.readexactly(int(head.partition(b"content-length:")[2].partition(b"\r")[0]))
            else:
                await reader.readuntil(b"\r\n0\r\n\r\n")
        writer.close()

    await asyncio.wait_for(asyncio.gather(*(connection() for _ in range(CONNECTIONS))), 300)


def with_an_idle_double(folder, port):
    return [sys.executable, "-c", REPEATING_ITS_FIRST_ANSWER, "serve", "--quiet", "--port", port]


def with_no_socket(numbers):
    """Work that hands the same requests straight to a double like the server's."""
    double = Sessions(Settings(automatic=automatic_reply, history=HISTORY, real_time=True), []).get("")
    bodies = [traffic.raw_request(number).partition(b"\r\n\r\n")[2] for number in numbers]

    def work():
        for body in bodies:
            assert double.handle(HttpRequest("POST", MESSAGES, "", HEADERS, body)).status == 200

    return work


def main():
    figures, alone = defaultdict(list), []
    with tempfile.TemporaryDirectory() as folder:
        scenario = Path(folder, "scenario.json")
        scenario.write_text(json.dumps({"replies": [traffic.ANSWER]}))
        servers = {
            "mockclaude, automatic replies": (traffic.our_command, folder),
            "mockclaude, a scenario": (traffic.our_command, folder, scenario),
            "aimock, strict": (traffic.aimock_command, folder),
            "Our HTTP layer alone, repeating one answer": (with_an_idle_double, folder),
        }
        for _ in range(ROUNDS):
            alone.append(REQUESTS / timeit(with_no_socket(range(REQUESTS)), number=1))
            for name, arguments in servers.items():
                with traffic.server(*arguments) as process:
                    asyncio.run(drive(process.port, range(3000)))  # lets Node's compiler warm up
                    start = time.perf_counter()
                    asyncio.run(drive(process.port, range(3000, 3000 + REQUESTS)))
                    figures[name].append((REQUESTS / (time.perf_counter() - start), process.ready))
    medians = {
        name: [statistics.median(column) for column in zip(*rows, strict=True)] for name, rows in figures.items()
    }
    peer = medians["aimock, strict"]
    print("| | requests a second | start to first answer |\n|---|---|---|")
    for name, (rate, ready) in medians.items():
        print(f"| {name} | {rate:,.0f} ({rate / peer[0]:.2f}) | {ready * 1000:.0f} ms ({ready / peer[1]:.2f}) |")
    rate = statistics.median(alone)
    print(f"| Our double alone, with no socket | {rate:,.0f} ({rate / peer[0]:.2f}) | |")


if __name__ == "__main__":
    main()
