"""Prints the table in docs/recipes.md: `python -m tests.clients.scorecard`."""

import subprocess

from tests.clients.probing import probe
from tests.clients.test_current import FRAMEWORKS
from tests.environments import python_with

AGENTS = {
    "langchain-anthropic": "with_langchain.py",
    "pydantic-ai-slim": "with_pydantic_ai.py",
    "litellm": "with_litellm.py",
}


def cell(row):
    return f"{row['result']}: `{row['finding']['rule']}`" if row["finding"] else row["result"]


def main():
    python = python_with("scorecard", *FRAMEWORKS)
    columns = {}
    for package, agent in AGENTS.items():
        code = f"import importlib.metadata as m; print(m.version('{package}'))"
        version = subprocess.check_output([python, "-c", code], text=True).strip()
        columns[f"{package} {version}"] = [probe(python, agent, mode) for mode in ("whole", "stream")]
    print(f"| shape | {' | '.join(columns)} |\n|---{'|---' * len(columns)}|")
    for shape in next(iter(columns.values()))[0]:
        cells = (" / ".join(dict.fromkeys(cell(rows[shape]) for rows in modes)) for modes in columns.values())
        print(f"| `{shape}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
