"""Message threads: the conversations that the server holds for the client."""

import math

from cachetools import FIFOCache

from ..values import Json, as_dict, as_list, as_str, first_difference
from .request import Request, Thread
from .weight import Scale

LIFETIME = 300
_MOST_IDS_KEPT = 50_000
_FIXED = ("tool_choice", "thinking", "context_management", "output_config", "cache_control")


def differing_fields(thread: Thread, request: Request) -> list[str]:
    """The fields that a continuation had to repeat, and did not."""
    names = []
    for name, value in _fixed(request).items():
        if first_difference(thread.fixed[name], value, name):
            names.append(name)
    return names


def _fixed(request: Request) -> Json:
    fields = request.fields
    fixed: Json = {"model": request.model.id}
    for name in _FIXED:
        fixed[name] = fields.get(name) or None

    servers = as_list(fields.get("mcp_servers"))
    fixed["mcp_servers"] = [{**as_dict(server), "authorization_token": None} for server in servers]
    fixed["container.skills"] = as_dict(fields.get("container")).get("skills")
    fixed["betas"] = [] if request.recorded else sorted(request.betas)
    fixed["fallbacks"] = fields.get("fallbacks") is not None
    return fixed


def continued_id(body: Json) -> str | None:
    """The reply that a request continues from; None if it is not a continuation."""
    thread = as_dict(body.get("thread"))
    if thread.get("type") != "continue":
        return None
    return as_str(thread.get("previous_message_id"))


def _can_be_continued(message: Json) -> bool:
    stop_reason = message.get("stop_reason")
    kinds = [as_dict(block).get("type") for block in message["content"]]
    if not stop_reason or "fallback" in kinds:
        return False
    ends_in_a_cut_call = stop_reason == "max_tokens" and kinds[-1:] == ["tool_use"]
    return not ends_in_a_cut_call


class Threads:
    """The stored threads, each by the id of its last reply. With a `limit`, only so many of the newest."""

    def __init__(self, limit: int | None = None) -> None:
        self._by_reply: FIFOCache[str, Thread] = FIFOCache(limit or math.inf)
        self._stored_at: FIFOCache[str, float] = FIFOCache(_MOST_IDS_KEPT)  # these outlast their threads

    def find(self, body: Json, now: float = 0) -> Thread | None:
        thread = self._by_reply.get(continued_id(body) or "")
        if thread is None or now - thread.stored_at > LIFETIME:
            return None
        return thread

    def forgot(self, body: Json, now: float) -> bool:
        """Whether the request continues a thread that would still be here, had there been room."""
        id = continued_id(body) or ""
        if id in self._by_reply or id not in self._stored_at:
            return False
        return now - self._stored_at[id] <= LIFETIME

    def keep_only(self, kept: Scale) -> None:
        """Forgets the threads that no request on the scale has led to."""
        for id, thread in list(self._by_reply.items()):
            if thread.history.parent not in kept:
                del self._by_reply[id]

    def store(self, request: Request, message: Json, now: float = 0) -> None:
        """Notes that `message` answered `request`, if that is part of a thread."""
        if not request.fields.get("thread"):
            return
        if request.thread:
            request.thread.continued = True
        elif continued_id(request.fields) is not None:  # it continues a thread that we never saw
            return
        if not _can_be_continued(message):
            return

        reply = {"role": "assistant", "content": message["content"]}
        history = request.history.extend([reply])
        thread = Thread(history, request.system, request.tools, _fixed(request), now)
        id = as_str(message.get("id"))
        self._by_reply[id] = thread
        self._stored_at[id] = now
