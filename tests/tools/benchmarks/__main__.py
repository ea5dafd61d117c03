"""The manual's figures for speed: `python -m tests.tools.benchmarks [PART...]`, where a part is a module here."""

import subprocess
import sys

from tests.environments import ROOT, node_with, offline, python_with

python = python_with("benchmark", "--reinstall-package=mockclaude", ROOT, "anthropic[bedrock]", "cassetter", "pytest")
aimock = node_with("aimock", "@copilotkit/aimock") / "node_modules/@copilotkit/aimock/dist/cli.js"
for part in sys.argv[1:] or [
    "suite",
    "calls",
    "everyday",
    "shares",
    "growth",
    "cassettes",
    "off_path",
    "exploring",
    "batches",
    "servers",
    "load",
]:
    subprocess.run(
        [python, "-m", f"tests.tools.benchmarks.{part}"], cwd=ROOT, env=offline(AIMOCK=str(aimock)), check=True
    )
