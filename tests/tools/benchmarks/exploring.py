"""What a run of shake costs, against the plain test. Both are whole runs of pytest, less one with no test."""

import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

PLAIN_RUNS = 150
TEST = """
import anthropic, pytest
from mockclaude import thinking, tool_use

SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
TOOL = {"name": "look_up", "input_schema": SCHEMA}

def look_up(id):
    return "It has shipped."

def result(call):
    try:
        return {"type": "tool_result", "tool_use_id": call.id, "content": {"look_up": look_up}[call.name](**call.input)}
    except Exception as error:
        return {"type": "tool_result", "tool_use_id": call.id, "content": repr(error), "is_error": True}

def agent(question):
    client = anthropic.Anthropic()
    messages = [{"role": "user", "content": question}]
    for _ in range(10):
        settings = dict(model="claude-opus-4-8", max_tokens=999, thinking={"type": "adaptive"}, tools=[TOOL])
        if STREAMS:
            with client.messages.stream(messages=messages, **settings) as stream:
                reply = stream.get_final_message()
        else:
            reply = client.messages.create(messages=messages, **settings)
        if reply.stop_reason == "end_turn":
            return "".join(block.text for block in reply.content if block.type == "text")
        if reply.stop_reason != "tool_use":
            break
        results = [result(block) for block in reply.content if block.type == "tool_use"]
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
    raise RuntimeError("There is no answer.")

@pytest.mark.parametrize("run", range(RUNS))
def test_it(claude, run):
    for number in range(3):
        claude.reply(thinking("I need the order."), "Let me look.", tool_use("look_up", {"id": f"A{number}"}))
    claude.reply("All three have shipped.")
    assert agent("Where are my orders?") == "All three have shipped."
"""


def seconds(folder, streams, runs, *options):
    Path(folder, "test_it.py").write_text(f"STREAMS = {streams}\nRUNS = {runs}\n{TEST}")
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-B", "-m", "pytest", "-q", *options]
    output = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, output


for streams in (False, True):
    with tempfile.TemporaryDirectory() as folder:
        start = min(seconds(folder, streams, 1)[0] for _ in range(3))
        plain = (min(seconds(folder, streams, 1 + PLAIN_RUNS)[0] for _ in range(3)) - start) / PLAIN_RUNS
        total, output = min(seconds(folder, streams, 1, "--mockclaude-shake=all") for _ in range(3))
    runs = int(re.search(r"with (\d+) runs", output)[1])
    shaken = (total - start) / (runs - 1)
    print(f"streams={streams}: {runs} runs of {shaken * 1e3:.1f} ms; plain {plain * 1e3:.1f} ms; {shaken / plain:.2f}x")
