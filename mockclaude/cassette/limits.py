"""Limits on the files that are read."""

from typing import Any

MAX_FILE_BYTES = 128 << 20  # after unpacking, and after expanding YAML aliases
MAX_YAML_NODES = 2_000_000
MAX_DEPTH = 220  # a request's 200 levels, and the cassette around it
TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"
_CONTAINERS = (dict, list)


def check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = (
            item.values() if isinstance(item, dict) else item for item in level if isinstance(item, _CONTAINERS)
        )
        level = [inner for container in containers for inner in container if isinstance(inner, _CONTAINERS)]
        if not level:
            return
    raise ValueError(TOO_DEEP)
