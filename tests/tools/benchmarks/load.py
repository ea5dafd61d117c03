"""The server under load, on loopback: many streams at once, clients that hang up, and memory over time. Linux only."""

import asyncio
import json
import os
import tempfile
import time
from http.client import HTTPConnection
from pathlib import Path

from tests.tools.benchmarks import traffic
from tests.tools.benchmarks.growth import HEADERS
from tests.tools.benchmarks.servers import drive

STREAMS = 500


def megabytes(process):
    return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def descriptors(process):
    return len(os.listdir(f"/proc/{process.pid}/fd"))


async def streams(port, *, hang_up):
    """How many arrived whole, and the most that were open together."""
    state = {"open": 0, "most": 0}

    async def one(number):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(traffic.raw_request(number, stream=True))
        data = await reader.readuntil(b"message_start")
        state["open"] += 1
        state["most"] = max(state.values())
        if not hang_up:
            data += await reader.readuntil(b"\r\n0\r\n\r\n")
            state["open"] -= 1
        writer.close()
        return f" {number}?".encode() in data and b"message_stop" in data

    whole = await asyncio.wait_for(asyncio.gather(*map(one, range(STREAMS))), 120)
    return sum(whole), state["most"]


def long_prompts(folder):
    """Distinct prompts of 500 KB over four sessions, with every setting at its default."""
    with traffic.server(traffic.our_command, folder) as process:
        connection = HTTPConnection("127.0.0.1", process.port)
        for number in range(1, 2001):
            messages = [{"role": "user", "content": f"Weather {number}? " + "Sunny all day. " * 33_333}]
            body = json.dumps({"model": traffic.MODEL, "max_tokens": 1024, "messages": messages})
            connection.request("POST", f"/_session/{number % 4}/v1/messages", body, HEADERS)
            response = connection.getresponse()
            answer = response.read()
            assert response.status == 200, answer
            if number % 500 == 0:
                print(f"after {number:,} prompts of 500 KB: {megabytes(process):.0f} MB")


def main():
    with tempfile.TemporaryDirectory() as folder:
        with traffic.server(traffic.our_command, folder, "--pace", "0.3", "--history", "500") as process:
            time.sleep(0.2)
            idle, start = descriptors(process), time.perf_counter()
            whole, most = asyncio.run(streams(process.port, hang_up=False))
            print(f"paced streams: {whole} of {STREAMS} whole, {most} at once, in {time.perf_counter() - start:.1f} s")
            sizes = []
            for _ in range(10):
                asyncio.run(streams(process.port, hang_up=True))
                time.sleep(0.2)
                sizes.append(megabytes(process))
            left = descriptors(process) - idle
            print(
                f"10 waves of {STREAMS} hang-ups: {left} sockets left; "
                f"{sizes[1]:.0f} MB after wave 2, {sizes[-1]:.0f} MB after wave 10"
            )
        with traffic.server(traffic.our_command, folder) as process:
            done = 0
            for total in (20_000, 100_000, 200_000):
                asyncio.run(drive(process.port, range(done, total)))
                done = total
                print(f"after {total:,} distinct requests: {megabytes(process):.0f} MB")
        long_prompts(folder)


if __name__ == "__main__":
    main()
