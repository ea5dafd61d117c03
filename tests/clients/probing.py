import json
import subprocess
import sys
from pathlib import Path

from tests.environments import ROOT, confined

AGENTS = Path(__file__).parent / "agents"


def probe(interpreter, agent, *arguments, shapes=(), **environment):
    """The scorecard's rows, by shape."""
    options = ["--tool", "get_weather", "--input", '{"location": "Paris"}', "--only-shapes", "--format", "json"]
    options += [f"--shape={shape}" for shape in shapes]
    command = [sys.executable, "-m", "mockclaude", "probe", *options, "--", interpreter, AGENTS / agent, *arguments]
    run = subprocess.run(command, stdout=subprocess.PIPE, text=True, cwd=ROOT, env=confined(**environment))
    return {row["shape"]: row for row in json.loads(run.stdout)["shapes"]}
