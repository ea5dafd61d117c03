"""A request as tests see it."""

from copy import deepcopy
from typing import Any

from ..api.blocks import text_of
from ..api.caching import CacheUse
from ..api.request import Request
from ..api.values import Json, as_dict
from ..checks.findings import Finding
from ..checks.secrets import safe_headers


class ReceivedRequest:
    """What arrived. `body` is the raw JSON; the helpers read the whole conversation, also when a thread holds it."""

    __slots__ = ("_cache", "_request", "findings", "method", "number", "path", "response", "status")

    def __init__(self, number: int, method: str, path: str, request: Request) -> None:
        self.number = number
        self.method = method
        self.path = path
        self.status: int | None = None
        self.response: Json | None = None  # the message that answered it
        self.findings: list[Finding] = []
        self._request = request
        self._cache = CacheUse()

    @property
    def headers(self) -> dict[str, str]:
        """With lower-case names, and credentials hidden."""
        return safe_headers(self._request.headers)

    @property
    def body(self) -> Json:
        return self._request.body()

    @property
    def model(self) -> str:
        return self._request.model_name

    @property
    def system(self) -> str:
        return text_of(self._request.system.blocks)

    @property
    def messages(self) -> list[Any]:
        return [link.message.copy() for link in self._request.history.links()]

    @property
    def tools(self) -> list[str]:
        """The names of the declared tools."""
        return list(self._request.declared_tools())

    @property
    def user_text(self) -> str:
        """What the user last said, leaving tool results aside."""
        return text_of(self._request.turn_start().message.blocks)

    @property
    def tool_results(self) -> list[Json]:
        """The tool_result blocks of the final turn."""
        blocks = (block for link in self._request.last_turn() for block in link.message.blocks)
        return [deepcopy(block) for block in blocks if block["type"] == "tool_result"]

    @property
    def usage(self) -> Json:
        return as_dict(as_dict(self.response).get("usage"))

    def __repr__(self) -> str:
        return f"<request {self.number}: {self.method} {self.path} {self.model} -> {self.status}>"
