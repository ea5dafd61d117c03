"""The headers that the API puts on its answers, and the double's own refusals."""

import time
from functools import lru_cache

from ..api.errors import envelope
from ..api.http import Response, json_response
from ..checks.findings import Finding
from ..checks.table import RULES

_LIMITS = {"requests": 10_000, "tokens": 12_000_000, "input-tokens": 10_000_000, "output-tokens": 2_000_000}
_ORGANISATION = ("anthropic-organization-id", "00000000-0000-4000-8000-000000000000")


@lru_cache(maxsize=4)
def _rate_limits(second: int) -> list[tuple[str, str]]:
    reset = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second))
    return [
        (f"anthropic-ratelimit-{name}-{part}", str(value))
        for name, limit in _LIMITS.items()
        for part, value in (("limit", limit), ("remaining", limit - (name == "requests")), ("reset", reset))
    ]


def success_headers(request_id: str, now: float | None = None) -> list[tuple[str, str]]:
    """Only messages carry rate limits, so only they give the time."""
    return [("request-id", request_id), _ORGANISATION, *(() if now is None else _rate_limits(int(now)))]


def refusal(finding: Finding, request_id: str) -> Response:
    rule = RULES[finding.rule]
    message = finding.summary if rule.verdict == "rejected" else f"mockclaude: {finding.message} [{rule.id}]"
    headers = [("request-id", request_id), ("x-should-retry", "false"), ("x-mockclaude-rule", rule.id)]
    return json_response(rule.status, envelope(rule.status, message, request_id, finding.details), headers)
