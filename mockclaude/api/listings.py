"""The API's lists, which are paged by id."""

import re
from collections.abc import Callable, Mapping
from urllib.parse import parse_qsl

from .exceptions import InvalidValue
from .models import EFFORTS, THINKING_TYPES, Model, ModelTable
from .values import Json


def limit_of(query: Mapping[str, str]) -> int:
    """Raises ValueError."""
    limit = query.get("limit", "20")
    if not (re.fullmatch(r"[0-9]{1,4}", limit) and 1 <= int(limit) <= 1000):
        raise InvalidValue("limit: must be a whole number from 1 to 1000")
    return int(limit)


def page(ids: list[str], query: Mapping[str, str], describe: Callable[[str], Json], noun: str) -> Json:
    """Raises ValueError for a query that cannot be followed."""
    limit = limit_of(query)
    for name in ("before_id", "after_id"):
        if name in query and query[name] not in ids:
            raise InvalidValue(f"{name}: not the id of a listed {noun}")
    if "before_id" in query:
        rest = ids[: ids.index(query["before_id"])]
        shown = rest[-limit:]
    else:
        rest = ids[ids.index(query["after_id"]) + 1 :] if "after_id" in query else ids
        shown = rest[:limit]
    first, last = (shown[0], shown[-1]) if shown else (None, None)
    return {"data": list(map(describe, shown)), "has_more": len(rest) > limit, "first_id": first, "last_id": last}


# The bodies of `GET /v1/models`.


_LINES = ("haiku", "sonnet", "opus", "fable", "mythos")


def describe(model: Model) -> Json:
    name = re.sub(r"(?<=\d)-(?=\d)", ".", re.sub(r"-\d{8}$", "", model.id))
    return {
        "type": "model",
        "id": model.id,
        "display_name": name.replace("-", " ").title(),
        "created_at": f"{model.created}T00:00:00Z",
        "line": next((line for line in _LINES if line in model.id), None),
        "max_input_tokens": model.context,
        "max_tokens": model.max_output,
        "capabilities": _capabilities(model),
        "lifecycle": model.lifecycle,
        "deprecated_at": model.deprecated and f"{model.deprecated}T00:00:00Z",
        "retires_at": model.retires and f"{model.retires}T00:00:00Z",
    }


def _capabilities(model: Model) -> Json:
    """A capability that the table does not track is given as supported, since no rule refuses it."""
    yes, compaction = {"supported": True}, {"supported": model.compaction}
    return {
        **dict.fromkeys(("async_tools", "batch", "image_input", "pdf_input"), yes),
        "citations": {"supported": model.citations},
        "code_execution": {"supported": model.programmatic_calls},
        "compaction": {**compaction, "summarize": compaction},
        "context_management": {
            **yes,
            "clear_tool_uses_20250919": yes,
            "clear_thinking_20251015": yes,
            "compact_20260112": compaction,
        },
        "effort": {"supported": bool(model.efforts), **{x: {"supported": x in model.efforts} for x in EFFORTS}},
        "server_tools": {**yes, "code_execution": yes, "web_search": yes},
        "structured_outputs": {"supported": model.structured_output},
        "thinking": {**yes, "types": {x: {"supported": x in model.thinking_types} for x in THINKING_TYPES}},
    }


def page_of_models(models: ModelTable, query: str) -> Json:
    """Raises ValueError for a query that cannot be followed."""
    pairs = parse_qsl(query)
    stages = [stage for name, value in pairs if name in ("lifecycle", "lifecycle[]") for stage in value.split(",")]
    if not set(stages) <= {"active", "deprecated", "retired"}:
        raise InvalidValue("lifecycle: Input should be 'active', 'deprecated' or 'retired'")
    by_id = {model.id: model for model in models.listed(stages)}
    return page(list(by_id), dict(pairs), lambda id: describe(by_id[id]), "model")
