"""A firing case and a near miss for the rules that public reports led to."""

from mockclaude import MockClaude
from tests.checks.cases import MARK, WEB, answered, beta
from tests.checks.situations import asked
from tests.support import result, text_block

PLAIN, MARKED = text_block("31°C"), text_block("Sunny.", cache_control=MARK)


def searching_from(country):
    return {"tools": [{**WEB, "user_location": {"type": "approximate", "country": country}}]}


CASES = {
    "search-country-unsupported": (searching_from("IL"), searching_from("DE")),
    "search-country-doubtful": (searching_from("KE"), searching_from("GB")),
    "search-location-empty": (searching_from(None), searching_from("US")),
    "search-domain-repeated": tuple(
        {"tools": [{**WEB, "blocked_domains": ["example.com", other]}]} for other in ("example.com", "example.org")
    ),
    "cache-inside-tool-result": (answered(result("a", [MARKED, PLAIN])), answered(result("a", [PLAIN, MARKED]))),
    "cache-twice-on-tool-result": (
        answered(result("a", [MARKED], cache_control=MARK)),
        answered(result("a", [PLAIN], cache_control=MARK)),
    ),
}

ADVISOR = {"type": "advisor_20260301", "name": "advisor", "model": "router/claude-opus-4-8"}
SITUATIONS = {
    "advisor-not-found": lambda folder: asked(
        MockClaude(auto=True, strict_models=True), tools=[ADVISOR], **beta("advisor-tool-2026-03-01")
    )
}
