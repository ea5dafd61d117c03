"""Who may talk to the server. Prompts are private, and any web page can send requests to localhost."""

import hmac
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import parse_qsl

from ...api.values import to_bytes

TOKEN_VARIABLE = "MOCKCLAUDE_TOKEN"
_NO_TOKEN_SET = f"the server is bound beyond loopback, so control routes need {TOKEN_VARIABLE} set at start-up"
_WRONG_TOKEN = f"control routes need the value of {TOKEN_VARIABLE}, as a bearer token or as ?token="

_LOOPBACK = r"(([a-z0-9-]+\.)*localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?"
_LOOPBACK_HOST = re.compile(_LOOPBACK, re.IGNORECASE)
_LOOPBACK_ORIGIN = re.compile(f"https?://{_LOOPBACK}", re.IGNORECASE)


class Refusal(NamedTuple):
    status: int
    message: str


@dataclass(frozen=True)
class Access:
    """What a caller needs for the control routes and the inspector."""

    exposed: bool = False  # bound beyond loopback
    token: str | None = None

    def refuse_control(self, headers: Mapping[str, str], query: str) -> Refusal | None:
        host = headers.get("host", "")
        if not self.exposed and not _LOOPBACK_HOST.fullmatch(host):
            return Refusal(403, "control routes answer only to a loopback Host")

        if "origin" in headers:
            _, _, origin_host = headers["origin"].partition("://")
            if origin_host != host:
                return Refusal(403, "control routes do not answer other origins")

        if self.token:
            given = _token_in(headers, query)
            if not hmac.compare_digest(to_bytes(given), to_bytes(self.token)):
                return Refusal(401, _WRONG_TOKEN)
        elif self.exposed:
            return Refusal(403, _NO_TOKEN_SET)
        return None


def _token_in(headers: Mapping[str, str], query: str) -> str:
    in_query = dict(parse_qsl(query)).get("token")
    if in_query:
        return in_query
    return headers.get("authorization", "").removeprefix("Bearer ")


def cors_headers(headers: Mapping[str, str]) -> list[tuple[str, str]] | None:
    """For a request from a page; None if the page is not on localhost."""
    if not _LOOPBACK_ORIGIN.fullmatch(headers["origin"]):
        return None
    return [
        ("access-control-allow-origin", headers["origin"]),
        ("access-control-allow-methods", "GET, POST"),
        ("access-control-allow-headers", headers.get("access-control-request-headers", "*")),
        ("access-control-expose-headers", "*"),
        ("vary", "origin"),
    ]
