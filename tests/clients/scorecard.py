"""Prints the tables in docs/explanation/checks.md: `python -m tests.clients.scorecard [anthropic] [bedrock]`."""

import json
import shutil
import subprocess
import sys

from tests.clients.probing import AGENTS, probe
from tests.clients.test_current import FRAMEWORKS, JAVASCRIPT
from tests.environments import node_with, python_with

# A column: its package, what the heading adds, the agent, the agent's arguments.
TABLES = {
    "anthropic": [
        ("langchain-anthropic", "", "with_langchain.py"),
        ("pydantic-ai-slim", "", "with_pydantic_ai.py"),
        ("litellm", "", "with_litellm.py"),
    ],
    "bedrock": [
        ("langchain-aws", ", `ChatBedrockConverse`", "with_langchain_aws.py"),
        ("langchain-aws", ", `ChatBedrock`", "with_langchain_aws.py", "invoke"),
        ("pydantic-ai-slim", "", "with_pydantic_ai_bedrock.py"),
        ("litellm", "", "with_litellm_bedrock.py"),
        ("@aws-sdk/client-bedrock-runtime", "", "with_aws_sdk.mjs"),
    ],
}


def cell(row):
    return f"{row['result']}: `{row['finding']['rule']}`" if row["finding"] else row["result"]


def column(python, javascript, package, detail, agent, *arguments):
    """The heading, and the rows unstreamed and streamed."""
    if agent.endswith(".mjs"):
        command = ["node", shutil.copy(AGENTS / agent, javascript)]
        version = json.loads((javascript / "node_modules" / package / "package.json").read_bytes())["version"]
    else:
        command = [python, agent]
        code = f"import importlib.metadata as m; print(m.version('{package}'))"
        version = subprocess.check_output([python, "-c", code], text=True).strip()
    return f"{package} {version}{detail}", [probe(*command, *arguments, mode) for mode in ("whole", "stream")]


def print_table(columns):
    print(f"| shape | {' | '.join(columns)} |\n|---{'|---' * len(columns)}|")
    for shape in next(iter(columns.values()))[0]:
        cells = (" / ".join(dict.fromkeys(cell(rows[shape]) for rows in modes)) for modes in columns.values())
        print(f"| `{shape}` | {' | '.join(cells)} |")
    print()


def main():
    python, javascript = python_with("scorecard", *FRAMEWORKS), node_with("scorecard-javascript", *JAVASCRIPT)
    for name in sys.argv[1:] or TABLES:
        print_table(dict(column(python, javascript, *each) for each in TABLES[name]))


if __name__ == "__main__":
    main()
