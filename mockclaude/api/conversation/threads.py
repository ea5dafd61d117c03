"""Message threads: the conversations that the server holds for the client."""

import math

from cachetools import FIFOCache

from ..values import Json, as_dict, as_list, as_str, first_difference
from .request import Request, Thread

LIFETIME = 300
_FIXED = ("tool_choice", "thinking", "context_management", "output_config", "cache_control")


def differing_fields(thread: Thread, request: Request) -> list[str]:
    return [name for name, value in _fixed(request).items() if first_difference(thread.fixed[name], value, name)]


def _fixed(request: Request) -> Json:
    fields = request.fields
    servers = [{**as_dict(server), "authorization_token": None} for server in as_list(fields.get("mcp_servers"))]
    return {
        "model": request.model.id,
        **{name: fields.get(name) or None for name in _FIXED},
        "mcp_servers": servers,
        "container.skills": as_dict(fields.get("container")).get("skills"),
        "betas": [] if request.recorded else sorted(request.betas),
        "fallbacks": fields.get("fallbacks") is not None,
    }


def continued_id(body: Json) -> str | None:
    """The reply that a request continues from; None if it is not a continuation."""
    thread = as_dict(body.get("thread"))
    return as_str(thread.get("previous_message_id")) if thread.get("type") == "continue" else None


class Threads:
    def __init__(self, limit: int | None = None) -> None:
        self._by_reply: FIFOCache[str, Thread] = FIFOCache(limit or math.inf)

    def find(self, body: Json, now: float = 0) -> Thread | None:
        thread = self._by_reply.get(continued_id(body) or "")
        return thread if thread and now - thread.stored_at <= LIFETIME else None

    def store(self, request: Request, message: Json, now: float = 0) -> None:
        """Notes that `message` answered `request`, if that is part of a thread."""
        if not request.fields.get("thread") or (request.thread is None and continued_id(request.fields) is not None):
            return
        if request.thread:
            request.thread.continued = True
        kinds = [as_dict(block).get("type") for block in message["content"]]
        cut_call = message.get("stop_reason") == "max_tokens" and kinds[-1:] == ["tool_use"]
        if message.get("stop_reason") and not cut_call and "fallback" not in kinds:
            history = request.history.extend([{"role": "assistant", "content": message["content"]}])
            thread = Thread(history, request.system, request.tools, _fixed(request), now)
            self._by_reply[as_str(message.get("id"))] = thread
