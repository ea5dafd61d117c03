"""Some clients answer a refusal by sending the request again with less in it. Only the first cause is worth telling."""

from typing import NamedTuple

from cachetools import FIFOCache

from ..clients.context import own_parts
from ..clients.recognition import client_of, sub_agent_id
from ..common.stable import stable_bytes
from ..common.values import Json, as_str, digest
from ..conversation.request import Request

_MOST_KEPT = 1000


class Refusal(NamedTuple):
    rule: str
    message: str
    details: Json | None
    is_final: bool  # what the client leaves out of a retry would hide the fault, not mend it


class Refusals:
    def __init__(self) -> None:
        self._by_question: FIFOCache[bytes, Refusal] = FIFOCache(_MOST_KEPT)

    def add(self, request: Request, refusal: Refusal) -> None:
        if question := _question(request):
            self._by_question[question] = refusal

    def retried_by(self, request: Request) -> Refusal | None:
        return self._by_question.get(_question(request)) if self._by_question else None


def _question(request: Request) -> bytes:
    """What every retry keeps. Empty for a client that takes a refusal as final."""
    client = client_of(request.headers, request.system.blocks)
    session = request.headers.get(client.session_header) if client and client.retries_refusals else None
    if not session or request.counting:
        return b""
    users = (link.message for link in request.history.links() if link.message.role == "user")
    said = [as_str(x.get("tool_use_id") or x.get("text")).strip() for each in users for x in own_parts(each.blocks)]
    return digest(stable_bytes([session, sub_agent_id(request.headers), list(filter(None, said))]))
