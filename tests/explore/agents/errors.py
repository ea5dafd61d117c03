"""Bugs that an API error brings out."""

import asyncio
import itertools
import time

import anthropic

from tests.explore.agents import parts, shop, ways
from tests.explore.agents.chats import AsyncChat, Chat
from tests.explore.agents.pairs import TALKING, TRACKING, pair
from tests.explore.agents.parts import (
    APOLOGY,
    FAILURES,
    GaveUp,
    assistant,
    backoff,
    calls_of,
    echo,
    is_transient,
    require_finished,
    run_call,
    text_of,
    user,
)


@pair(
    "retry-repeats-turn",
    "A retry starts the turn again from the user's message, so a tool that has run is run again.",
    "https://github.com/agno-agi/agno/issues/10366",
)
class RetryRepeatsTurn(ways.NeverRetries, ways.KeepsTheQuestion, Chat):
    def turn(self):
        start = len(self.history)
        for attempt in itertools.count():
            try:
                return super().turn()
            except anthropic.APIError as error:
                time.sleep(backoff(error, attempt))
                if self.faulty:
                    del self.history[start:]


@pair(
    "retry-repeats-question",
    "Each attempt adds the user's message to the history again.",
    "https://github.com/RooCodeInc/Roo-Code/pull/9249",
    TALKING,
)
def retry_repeats_question(faulty):
    client = parts.client(max_retries=0)
    history = []

    def attempt(text):
        messages = history if faulty else list(history)
        messages.append(user(text))
        reply = client.messages.create(model="claude-opus-4-8", max_tokens=1024, messages=messages)
        require_finished(reply)
        if text_of(reply).strip():
            history[:] = [*messages, assistant(echo(reply))]
        return text_of(reply)

    def send(text):
        for number in itertools.count():
            try:
                return attempt(text)
            except anthropic.APIError as error:
                time.sleep(backoff(error, number))

    return send


@pair(
    "retries-for-ever",
    "Every 429 is retried without a limit, even a spend limit that lasts until next month.",
    "https://github.com/diegosouzapw/OmniRoute/pull/3122",
)
class RetriesForEver(ways.Logs, ways.AsyncBacksOff, ways.Apologises, ways.RaisesTheLimit, AsyncChat):
    def wait(self, error, attempt):
        if self.faulty and isinstance(error, anthropic.RateLimitError):
            return min(2**attempt, 30)
        return super().wait(error, attempt)


@pair(
    "sleeps-for-hours",
    "The SDK is left to obey any retry-after, so the chat goes silent for hours.",
    "https://github.com/Yeachan-Heo/gajae-code/pull/1369",
    TRACKING,
)
class SleepsForHours(ways.CachesThePolicy, ways.MarksCutText, ways.Dispatches, Chat):
    def connect(self):
        connect = anthropic.Anthropic if self.faulty else parts.client
        return connect(max_retries=4)


@pair(
    "retries-end-in-none",
    "When its attempts run out, the retry loop returns None, which is then read as a reply.",
    "https://github.com/BerriAI/litellm/pull/32222",
)
class RetriesEndInNone(ways.NeverRetries, ways.KeepsDicts, ways.Continues, Chat):
    def ask(self):
        for seconds in (1, 2, 4):
            try:
                return self.fetch()
            except anthropic.APIError as error:
                if not is_transient(error):
                    raise
                time.sleep(seconds)
        if self.faulty:
            return None
        raise GaveUp("Claude cannot be reached.")


@pair(
    "retry-after-assumed",
    "The back-off reads retry-after from every busy answer, but a 529 or a spend limit has none.",
    "https://github.com/nextsnake/nextcore/issues/49",
)
class RetryAfterAssumed(ways.AsyncBacksOff, ways.AsyncStreams, ways.AnswersOpenCalls, AsyncChat):
    def wait(self, error, attempt):
        if isinstance(error, anthropic.RateLimitError | anthropic.OverloadedError):
            headers = error.response.headers
            seconds = headers["retry-after"] if self.faulty else headers.get("retry-after")
            if seconds is None and error.status_code == 429:
                raise GaveUp("The budget is used up.") from error
        return super().wait(error, attempt)


@pair(
    "status-code-assumed",
    "The handler reads status_code from every APIError, but a lost connection has none.",
    "https://github.com/denisneuf/python-amazon-ad-api/issues/150",
    TRACKING,
)
class StatusCodeAssumed(ways.Logs, ways.BacksOff, ways.Apologises, ways.UsesThreads, Chat):
    def wait(self, error, attempt):
        status = error.status_code if self.faulty else getattr(error, "status_code", None)
        if status == 529 and attempt < 2:
            return 20
        return super().wait(error, attempt)


@pair(
    "retry-awaits-again",
    "The request's coroutine is made once, and awaited again by the retry.",
    "https://github.com/livekit/agents/pull/5820",
)
class RetryAwaitsAgain(ways.NeverRetries, ways.AsyncReadsEvents, ways.FailsCutCalls, AsyncChat):
    async def ask(self):
        pending = self.fetch()
        for attempt in itertools.count():
            try:
                return await pending
            except FAILURES as error:
                await asyncio.sleep(backoff(error, attempt))
                if not self.faulty:
                    pending = self.fetch()


@pair(
    "error-pops-result",
    "After an error the last message is removed as if it were the question, but it can be a tool's result.",
    "no report: a session that is broken for good after an error",
)
def error_pops_result(faulty):
    client = parts.client()
    history = []

    def turn():
        while True:
            reply = client.messages.create(model="claude-opus-5-5", max_tokens=4096, tools=shop.TOOLS, messages=history)
            require_finished(reply)
            if reply.stop_reason == "end_turn":
                break
            results = [run_call(call) for call in calls_of(reply)]
            history.extend([assistant(echo(reply)), user(results)])
        if text_of(reply).strip():
            history.append(assistant(echo(reply)))
        return text_of(reply)

    def send(text):
        start = len(history)
        history.append(user(text))
        try:
            return turn()
        except FAILURES:
            del history[-1 if faulty else start :]
            return APOLOGY

    return send


@pair(
    "busy-for-good",
    "The flag that keeps two turns apart stays set after an error, so every later message is turned away.",
    "no report: a session that is broken for good after an error",
)
class BusyForGood(ways.NeverRetries, ways.KeepsTheQuestion, ways.AwaitsInTurn, AsyncChat):
    busy = False

    async def send(self, text):
        if self.busy:
            return "I am still working on your last message."
        self.busy = True
        try:
            answer = await super().send(text)
        except BaseException:
            if not self.faulty:
                self.busy = False
            raise
        self.busy = False
        return answer
