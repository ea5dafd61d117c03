"""Where `cassette=True` leads."""

import hashlib
import re
from pathlib import Path

import pytest

_LONGEST_NAME = 120


def default_cassette(item: pytest.Item) -> Path:
    name = item.nodeid.partition("::")[2].replace("::", ".")
    safe = re.sub(r"[^\w.\[\]-]", "_", name, flags=re.ASCII)[:_LONGEST_NAME]
    if safe != name:  # two tests must not share a file
        safe += "-" + hashlib.sha256(name.encode("utf-8", "replace")).hexdigest()[:8]
    return item.path.parent / "cassettes" / item.path.stem / f"{safe}.json"
