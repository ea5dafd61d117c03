"""The rules that no single request breaks. Each function returns a double whose `verify()` reports its rule."""

from contextlib import ExitStack
from contextvars import Context
from unittest.mock import patch

import httpx

from mockclaude import MockClaude
from mockclaude.adapters.server.sessions import MAX_SESSIONS, Sessions
from mockclaude.double.settings import Settings
from tests.support import (
    HEADERS,
    PARAMS,
    QUESTION,
    ROOT,
    Upstream,
    assistant,
    post,
    reporting_own_faults,
    results_for,
    user,
    weather_call,
)

WEATHER = ROOT / "cassettes" / "weather.json"


def asked(claude, **fields):
    post(claude, **fields)
    return claude


def recording_from_nowhere(folder):
    with Upstream() as upstream:
        pass
    return asked(MockClaude(cassette=folder / "a.json", record="all", upstream=upstream.url))


def recording_an_overload(folder):
    with Upstream() as upstream:
        upstream.claude.error(529)
        return asked(MockClaude(cassette=folder / "a.json", record="all", upstream=upstream.url))


def replaying_what_is_now_scrubbed(folder):
    return asked(MockClaude(cassette=WEATHER, scrub="Paris"), **PARAMS)


def returning_another_result(folder):
    call = {"tool_use": "get_weather", "input": {"location": "Paris"}, "result": "-3°C"}
    claude = MockClaude(scenario={"replies": [[call], "Cold."]})
    content = post(claude, **PARAMS).json()["content"]
    return asked(claude, **PARAMS, messages=[QUESTION, assistant(*content), user(*results_for(content))])


def with_a_check_that_raises(folder):
    with reporting_own_faults(), patch("mockclaude.checks.review.apply_rules", side_effect=KeyError("type")):
        return asked(MockClaude(auto=True))


def side_by_side(folder):
    with ExitStack() as stack:
        doubles = [Context().run(stack.enter_context, MockClaude()) for _ in range(2)]
        Context().run(httpx.get, "https://mockclaude.invalid/v1/models", headers=HEADERS)
    return doubles[1]


def keeping_only_the_last_exchange(folder):
    claude, messages = MockClaude(forbid=["echo-loop-trimmed"]).reply(weather_call(), times=None), [QUESTION]
    for _ in range(2):
        content = post(claude, messages=messages, **PARAMS).json()["content"]
        messages = [QUESTION, assistant(*content), user(*results_for(content))]
    return asked(claude, messages=messages, **PARAMS)


def serving_nobody():
    settings = Settings()
    return Sessions(settings, ()).verdict().needing_traffic(settings.policy, "")


def coming_back_after_eviction():
    sessions = Sessions(Settings(), ())
    for number in range(MAX_SESSIONS + 1):
        sessions.get(str(number))
    return sessions.get("0").verdict()


# These return a server's verdict.
OF_A_SERVER = {"nothing-checked": serving_nobody, "session-evicted": coming_back_after_eviction}

SITUATIONS = {
    "internal-error": with_a_check_that_raises,
    "echo-loop-trimmed": keeping_only_the_last_exchange,
    "no-reply": lambda folder: asked(MockClaude()),
    "reply-unused": lambda folder: MockClaude().reply("Hi."),
    "expected-not-found": lambda folder: MockClaude().expect("text-empty"),
    "drift": lambda folder: asked(
        MockClaude(cassette=WEATHER, drift="notice", allow="recording-unused"), system="New.", **PARAMS
    ),
    "drift-refused": lambda folder: asked(MockClaude(cassette=WEATHER), system="New."),
    "recording-unused": lambda folder: MockClaude(scenario={"replies": ["Hi."]}),
    "tool-result-changed": returning_another_result,
    "recording-unscrubbed": replaying_what_is_now_scrubbed,
    "recording-not-saved": recording_an_overload,
    "upstream-unreachable": recording_from_nowhere,
    "double-ambiguous": side_by_side,
}
