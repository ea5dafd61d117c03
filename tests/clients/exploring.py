"""Prints what `probe` finds in today's frameworks: `python -m tests.clients.exploring [--shake] [NAME ...]`.

With `--shake`, it prints the report of `--mockclaude-shake=all` on a happy path. The apps are in `chats/`.
"""

import argparse
import subprocess
from pathlib import Path

from tests.environments import ROOT, confined, python_with

CHATS = Path(__file__).parent / "chats"
REQUIREMENTS = {
    "tool_runner": ["anthropic"],
    "langchain": ["langchain", "langchain-anthropic"],
    "pydantic_ai": ["pydantic-ai-slim[anthropic]"],
    "litellm": ["litellm"],
    "strands": ["strands-agents[anthropic]"],
}
SHAKE = ["-m", "pytest", "-q", "--noconftest", "--mockclaude-shake=all", "happy_path.py"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shake", action="store_true")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(REQUIREMENTS))
    options = parser.parse_args()
    if unknown := set(options.names) - set(REQUIREMENTS):
        parser.error(f"no such framework: {', '.join(sorted(unknown))}")

    if not options.shake:
        print("| client | version | chats | rule | situation |\n|---|---|---|---|---|", flush=True)
    for name in options.names or REQUIREMENTS:
        python = python_with("exploring", "--reinstall-package=mockclaude", ROOT, "pytest", *REQUIREMENTS[name])
        arguments = SHAKE if options.shake else ["rows.py"]
        subprocess.run([python, *arguments], cwd=CHATS, env=confined(CHATS=f"on_{name}"), check=not options.shake)


if __name__ == "__main__":
    main()
