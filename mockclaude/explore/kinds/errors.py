"""An HTTP error in place of the reply."""

from functools import partial

from ...api.conversation.request import Request
from ...replies.script import ErrorReply
from .kind import WITHOUT_END, Effect, Kind, Scene, require, require_a_clock

_SIX_HOURS = 6 * 3600
_SPEND_LIMIT = "You have reached your specified API usage limits. You will regain access next month."


def _error(status: int, scene: Scene) -> ErrorReply:
    return ErrorReply(status)


def _rate_limit(scene: Scene) -> ErrorReply:
    if scene.has_clock:
        return ErrorReply(429, retry_after=7)
    return ErrorReply(429, retry_after=1)  # the wait is real


def _long_rate_limit(scene: Scene) -> ErrorReply:
    require_a_clock(scene)
    return ErrorReply(429, retry_after=_SIX_HOURS)


def _spend_limit(scene: Scene) -> ErrorReply:
    require(scene.platform.name == "anthropic", "only the Claude API has a spend limit")
    return ErrorReply(429, _SPEND_LIMIT, "enforced_spend_limit_reached")


def _too_long(scene: Scene) -> ErrorReply:
    window = scene.request.context_window or 200_000
    return ErrorReply(400, f"prompt is too long: {window + 1234} tokens > {window} maximum")


def _is_no_shorter(first: Request, retry: Request) -> bool:
    is_same_model = retry.model_name == first.model_name and retry.betas == first.betas
    is_same_prompt = (retry.system.digest, retry.tools.digest) == (first.system.digest, first.tools.digest)
    return is_same_model and is_same_prompt and retry.history.digest == first.history.digest


_overloaded = partial(_error, 529)

KINDS = [
    Kind("overloaded", "got a 529", Effect.FAILURE, _overloaded, passes=True),
    Kind("server-error", "got a 500", Effect.FAILURE, partial(_error, 500), passes=True),
    Kind("rate-limit", "got a 429 with a short retry-after", Effect.FAILURE, _rate_limit, passes=True),
    Kind(
        "long-rate-limit",
        "got a 429 with a retry-after of six hours",
        Effect.FAILURE,
        _long_rate_limit,
        may_take_hours=True,
    ),
    Kind("overloaded-thrice", "got a 529 three times", Effect.FAILURE, _overloaded, retries=2, passes=True),
    Kind("outage", "got a 529 on every attempt", Effect.FAILURE, _overloaded, retries=WITHOUT_END, passes=True),
    Kind(
        "spend-limit",
        "got a 429 for a spend limit, which has no retry-after, on every attempt",
        Effect.FAILURE,
        _spend_limit,
        retries=WITHOUT_END,
    ),
    Kind(
        "prompt-too-long",
        "got a 400, since its prompt was too long",
        Effect.FAILURE,
        _too_long,
        retries=WITHOUT_END,
        holds=_is_no_shorter,
    ),
]
