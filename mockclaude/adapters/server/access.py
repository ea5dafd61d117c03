"""Who may talk to the server. Prompts are private, and any web page can send requests to localhost."""

import hmac
import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import parse_qsl

from ...api.values import to_bytes

TOKEN_VARIABLE = "MOCKCLAUDE_TOKEN"
_LOOPBACK = r"(([a-z0-9-]+\.)*localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?"
_LOOPBACK_HOST = re.compile(_LOOPBACK, re.IGNORECASE)
_LOOPBACK_ORIGIN = re.compile(f"https?://{_LOOPBACK}", re.IGNORECASE)


@dataclass(frozen=True)
class Access:
    exposed: bool = False  # bound beyond loopback
    token: str | None = None

    def refuse_control(self, headers: Mapping[str, str], query: str) -> tuple[int, str] | None:
        host, origin = headers.get("host", ""), headers.get("origin")
        if not self.exposed and not _LOOPBACK_HOST.fullmatch(host):
            return 403, "control routes answer only to a loopback Host"
        if origin is not None and origin.partition("://")[2] != host:
            return 403, "control routes do not answer other origins"
        if not self.exposed and not self.token:
            return None
        if not self.token:
            return 403, f"the server is bound beyond loopback, so control routes need {TOKEN_VARIABLE} set at start-up"
        given = dict(parse_qsl(query)).get("token") or headers.get("authorization", "").removeprefix("Bearer ")
        if not hmac.compare_digest(to_bytes(given), to_bytes(self.token)):
            return 401, f"control routes need the value of {TOKEN_VARIABLE}, as a bearer token or as ?token="
        return None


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
