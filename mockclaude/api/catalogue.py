"""The bodies of `GET /v1/models`."""

import re
from collections.abc import Mapping

from ..common.values import Json
from . import paging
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
    by_id = {model.id: model for model in models}
    return paging.page(list(by_id), query, lambda id: describe(by_id[id]), "model")
