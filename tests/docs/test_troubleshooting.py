import ast
import re
from functools import cache

import pytest

from tests.support import ROOT


def quoted_messages():
    page = (ROOT / "docs/how-to/troubleshoot.md").read_text(encoding="utf-8")
    cells = [cell for cell in re.findall(r"^\| (.+?) \|", page, re.MULTILINE) if cell != "message"]
    quotes = [re.findall(r"(`+)(.+?)\1(?:,|$)", cell) for cell in cells]
    assert all(quotes), "each row starts with a message in backticks"
    return [message for row in quotes for _, message in row]


@cache
def source_strings():
    """Without docstrings and comments, which no user sees. An f-string's fields become {}."""
    strings = []
    for path in [*(ROOT / "mockclaude").rglob("*.py"), *(ROOT / "plugin").rglob("*.py")]:
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.JoinedStr):
                strings.append("".join(part.value if isinstance(part, ast.Constant) else "{}" for part in node.values))
            elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings:
                strings.append(node.value)
    return strings


@pytest.mark.parametrize("message", quoted_messages())
def test_each_quoted_message_is_in_the_source(message):
    pattern = re.compile(r"\{[^{}]*\}".join(map(re.escape, message.split("…"))))
    assert any(map(pattern.search, source_strings()))
