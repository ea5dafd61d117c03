"""The API's lists, which are paged by id."""

import re
from collections.abc import Callable, Mapping

from ..common.values import Json


def limit_of(query: Mapping[str, str]) -> int:
    """Raises ValueError."""
    limit = query.get("limit", "20")
    if not (re.fullmatch(r"[0-9]{1,4}", limit) and 1 <= int(limit) <= 1000):
        raise ValueError("limit: must be a whole number from 1 to 1000")
    return int(limit)


def page(ids: list[str], query: Mapping[str, str], describe: Callable[[str], Json], noun: str) -> Json:
    """Raises ValueError for a query that cannot be followed."""
    limit = limit_of(query)
    for name in ("before_id", "after_id"):
        if name in query and query[name] not in ids:
            raise ValueError(f"{name}: not the id of a listed {noun}")
    if "before_id" in query:
        rest = ids[: ids.index(query["before_id"])]
        shown = rest[-limit:]
    else:
        rest = ids[ids.index(query["after_id"]) + 1 :] if "after_id" in query else ids
        shown = rest[:limit]
    first, last = (shown[0], shown[-1]) if shown else (None, None)
    return {"data": list(map(describe, shown)), "has_more": len(rest) > limit, "first_id": first, "last_id": last}
