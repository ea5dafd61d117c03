"""A request as tests see it."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from ..api.blocks import text_of
from ..checks.findings import Finding
from ..common.secrets import safe_headers
from ..common.values import Json
from .records import Entry


@dataclass(frozen=True, repr=False)
class ReceivedRequest:
    """What arrived, and how it was answered. Every value is a copy, so editing one changes nothing.

    `body` is the raw JSON; the helpers read the whole conversation, also when a thread holds it.

    >>> request = claude.requests[-1]
    >>> request.user_text, request.tools, request.status
    ('What is the weather in Paris?', ['get_weather'], 200)
    """

    _entry: Entry

    @property
    def number(self) -> int:
        return self._entry.record.number

    @property
    def method(self) -> str:
        return self._entry.record.method

    @property
    def path(self) -> str:
        return self._entry.record.path

    @property
    def platform(self) -> str:
        """Such as "bedrock". The path, the body and the response are in the Messages API's form on every one."""
        return self._entry.record.platform

    @property
    def headers(self) -> dict[str, str]:
        """With lower-case names, and credentials hidden."""
        with self._entry.record.secrets.in_force():
            return safe_headers(self._entry.record.request.headers)

    @property
    def body(self) -> Json:
        return self._entry.record.request.body()

    @property
    def model(self) -> str:
        return self._entry.record.request.model_name

    @property
    def system(self) -> str:
        return text_of(self._entry.record.request.system.blocks)

    @property
    def messages(self) -> list[Any]:
        return [link.message.copy() for link in self._entry.record.request.history.links()]

    @property
    def tools(self) -> list[str]:
        """The names of the declared tools."""
        return list(self._entry.record.request.declared_tools())

    @property
    def user_text(self) -> str:
        """What the user last said, leaving aside tool results and the context that an agent program adds."""
        return self._entry.record.request.user_text()

    @property
    def tool_results(self) -> list[Json]:
        """The tool_result blocks of the final turn."""
        return deepcopy(self._entry.record.request.tool_results())

    @property
    def status(self) -> int | None:
        return self._entry.record.status

    @property
    def response(self) -> Json | None:
        """The message that answered it."""
        return deepcopy(self._entry.record.response)

    @property
    def usage(self) -> Json:
        return deepcopy(self._entry.record.usage)

    @property
    def findings(self) -> list[Finding]:
        return list(self._entry.record.findings)

    def __deepcopy__(self, memo: object) -> "ReceivedRequest":
        return self

    def __repr__(self) -> str:
        return f"<request {self.number}: {self.method} {self.path} {self.model} -> {self.status}>"
