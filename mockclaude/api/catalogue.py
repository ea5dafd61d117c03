"""The bodies of `GET /v1/models`."""

import re
from collections.abc import Mapping

from ..common.values import Json
from .models import EFFORTS, THINKING_TYPES, Model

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
        "deprecated_at": None,
        "retires_at": model.retires and f"{model.retires}T00:00:00Z",
    }


def _capabilities(model: Model) -> Json:
    """A capability that the table does not track is given as supported, since no rule refuses it."""
    yes = {"supported": True}
    return {
        **dict.fromkeys(("async_tools", "batch", "code_execution", "image_input", "pdf_input"), yes),
        "citations": {"supported": model.citations},
        "context_management": yes,
        "effort": {"supported": bool(model.efforts), **{x: {"supported": x in model.efforts} for x in EFFORTS}},
        "server_tools": {**yes, "code_execution": yes, "web_search": yes},
        "structured_outputs": {"supported": model.structured_output},
        "thinking": {**yes, "types": {x: {"supported": x in model.thinking_types} for x in THINKING_TYPES}},
    }


def page(models: list[Model], query: Mapping[str, str]) -> Json:
    """Raises ValueError for a query that cannot be followed."""
    ids = [model.id for model in models]
    limit = (
        int(query["limit"]) if re.fullmatch(r"[0-9]{1,4}", query.get("limit", "")) else 0 if "limit" in query else 20
    )
    if not 1 <= limit <= 1000:
        raise ValueError("limit: must be a whole number from 1 to 1000")
    for name in ("before_id", "after_id"):
        if name in query and query[name] not in ids:
            raise ValueError(f"{name}: not the id of a listed model")
    if "before_id" in query:
        rest = models[: ids.index(query["before_id"])]
        shown = rest[-limit:]
    else:
        rest = models[ids.index(query["after_id"]) + 1 :] if "after_id" in query else models
        shown = rest[:limit]
    return {
        "data": [describe(model) for model in shown],
        "has_more": len(rest) > limit,
        "first_id": shown[0].id if shown else None,
        "last_id": shown[-1].id if shown else None,
    }
