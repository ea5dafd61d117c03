"""The API's lists, which are paged by id, and the bodies of the list of models."""

import re
from collections.abc import Callable, Mapping
from urllib.parse import parse_qsl

from ..exceptions import InvalidValue
from ..values import Json
from .models import EFFORTS, THINKING_TYPES, Model, ModelTable

_LINES = ("haiku", "sonnet", "opus", "fable", "mythos")


def limit_of(query: Mapping[str, str]) -> int:
    """Raises InvalidValue."""
    limit = query.get("limit", "20")
    if not (re.fullmatch(r"[0-9]{1,4}", limit) and 1 <= int(limit) <= 1000):
        raise InvalidValue("limit: must be a whole number from 1 to 1000")
    return int(limit)


def page(ids: list[str], query: Mapping[str, str], describe: Callable[[str], Json], noun: str) -> Json:
    """Raises InvalidValue for a query that cannot be followed."""
    limit = limit_of(query)
    for name in ("before_id", "after_id"):
        if name in query and query[name] not in ids:
            raise InvalidValue(f"{name}: not the id of a listed {noun}")

    if "before_id" in query:
        rest = ids[: ids.index(query["before_id"])]
        shown = rest[-limit:]
    elif "after_id" in query:
        rest = ids[ids.index(query["after_id"]) + 1 :]
        shown = rest[:limit]
    else:
        rest = ids
        shown = rest[:limit]

    return {
        "data": [describe(id) for id in shown],
        "has_more": len(rest) > limit,
        "first_id": shown[0] if shown else None,
        "last_id": shown[-1] if shown else None,
    }


def describe(model: Model) -> Json:
    return {
        "type": "model",
        "id": model.id,
        "display_name": _display_name(model),
        "created_at": f"{model.created}T00:00:00Z",
        "line": next((line for line in _LINES if line in model.id), None),
        "max_input_tokens": model.context,
        "max_tokens": model.max_output,
        "capabilities": _capabilities(model),
        "lifecycle": model.lifecycle,
        "deprecated_at": _midnight(model.deprecated),
        "retires_at": _midnight(model.retires),
    }


def _display_name(model: Model) -> str:
    undated = re.sub(r"-\d{8}$", "", model.id)
    dotted = re.sub(r"(?<=\d)-(?=\d)", ".", undated)
    return dotted.replace("-", " ").title()


def _midnight(date: str | None) -> str | None:
    if not date:
        return date
    return f"{date}T00:00:00Z"


def _capabilities(model: Model) -> Json:
    """A capability that the table does not track is given as supported, since no rule refuses it."""
    yes = {"supported": True}
    compaction = {"supported": model.compaction}
    efforts = {name: {"supported": name in model.efforts} for name in EFFORTS}
    thinking_types = {name: {"supported": name in model.thinking_types} for name in THINKING_TYPES}
    return {
        "async_tools": yes,
        "batch": yes,
        "image_input": yes,
        "pdf_input": yes,
        "citations": {"supported": model.citations},
        "code_execution": {"supported": model.programmatic_calls},
        "compaction": {**compaction, "summarize": compaction},
        "context_management": {
            **yes,
            "clear_tool_uses_20250919": yes,
            "clear_thinking_20251015": yes,
            "compact_20260112": compaction,
        },
        "effort": {"supported": bool(model.efforts), **efforts},
        "server_tools": {**yes, "code_execution": yes, "web_search": yes},
        "structured_outputs": {"supported": model.structured_output},
        "thinking": {**yes, "types": thinking_types},
    }


def page_of_models(models: ModelTable, query: str) -> Json:
    """Raises InvalidValue for a query that cannot be followed."""
    pairs = parse_qsl(query)
    stages = set()
    for name, value in pairs:
        if name in ("lifecycle", "lifecycle[]"):
            stages.update(value.split(","))
    if not stages <= {"active", "deprecated", "retired"}:
        raise InvalidValue("lifecycle: Input should be 'active', 'deprecated' or 'retired'")

    by_id = {model.id: model for model in models.listed(stages)}
    return page(list(by_id), dict(pairs), lambda id: describe(by_id[id]), "model")
