"""Legitimate ways in which chats differ, as classes to mix into `Chat` or `AsyncChat`. None of them is a bug."""

import asyncio
import itertools
import json
import logging
import time
from concurrent.futures import ThreadPoolExecutor

from tests.explore.agents import shop
from tests.explore.agents.parts import (
    APOLOGY,
    FAILURES,
    Draft,
    GaveUp,
    Incomplete,
    as_dicts,
    assistant,
    backoff,
    calls_of,
    failure,
    is_question,
    parse_input,
    result,
    text_block,
    text_of,
    user,
)

log = logging.getLogger(__name__)

# Logging


class Logs:
    """Logs each failure with its traceback, which is no crash."""

    def keep(self, reply):
        log.info("Keeping %d blocks, which stopped with %s.", len(reply.content), reply.stop_reason)
        super().keep(reply)

    def on_failure(self, error):
        log.error("The turn failed.", exc_info=error)
        return super().on_failure(error)


# Caching


POLICY = "Unused goods can be returned within thirty days. " * 600  # long enough for any model to cache


class CachesThePolicy:
    system = ({**text_block(POLICY), "cache_control": {"type": "ephemeral", "ttl": "1h"}},)


class CachesTheHistory:
    system = POLICY

    def request(self):
        return {**super().request(), "cache_control": {"type": "ephemeral"}}


# Thinking


class Thinks:
    def request(self):
        return {**super().request(), "thinking": {"type": "adaptive"}}


class ThinksOnABudget:
    model = "claude-haiku-4-5"

    def request(self):
        return {**super().request(), "thinking": {"type": "enabled", "budget_tokens": 1024}}


# Reading a reply


class Streams:
    def fetch(self):
        with self.client.messages.stream(**self.request()) as stream:
            if "message_stop" not in [event.type for event in stream]:
                raise Incomplete("The stream ended early.")
            return stream.get_final_message()


class AsyncStreams:
    async def fetch(self):
        async with self.client.messages.stream(**self.request()) as stream:
            if "message_stop" not in [event.type async for event in stream]:
                raise Incomplete("The stream ended early.")
            return await stream.get_final_message()


class Drafts:
    """The steps of reading raw events that sync and async share."""

    def begin(self, text):
        super().begin(text)
        self.draft = Draft()

    def parse(self, text):
        return parse_input(text)

    def on_event(self, event):
        self.draft.add(event.to_dict())

    def finish(self):
        return self.draft.finished()


class ReadsEvents(Drafts):
    def fetch(self):
        self.draft = Draft(self.parse)
        with self.client.messages.create(stream=True, **self.request()) as events:
            for event in events:
                self.on_event(event)
        return self.finish()


class AsyncReadsEvents(Drafts):
    async def fetch(self):
        self.draft = Draft(self.parse)
        async with await self.client.messages.create(stream=True, **self.request()) as events:
            async for event in events:
                self.on_event(event)
        return self.finish()


# Retries


class NeverRetries:
    max_retries = 0


class BacksOff:
    """Refuses to wait for more than a minute."""

    max_retries = 0

    def ask(self):
        for attempt in itertools.count():
            try:
                return self.fetch()
            except FAILURES as error:
                time.sleep(self.wait(error, attempt))

    def wait(self, error, attempt):
        return backoff(error, attempt)


class AsyncBacksOff:
    """Is patient: five attempts, and waits of up to ten minutes."""

    max_retries = 0

    async def ask(self):
        for attempt in itertools.count():
            try:
                return await self.fetch()
            except FAILURES as error:
                await asyncio.sleep(self.wait(error, attempt))

    def wait(self, error, attempt):
        return backoff(error, attempt, attempts=5, longest=600)


# A reply that max_tokens cut


class RaisesTheLimit:
    def begin(self, text):
        super().begin(text)
        self.max_tokens = type(self).max_tokens

    def on_cut(self, reply):
        if self.max_tokens >= 8192:
            raise GaveUp("The reply does not fit in any limit.")
        self.max_tokens *= 2


class Continues:
    """Asks for the rest of cut text, and joins the pieces."""

    max_pieces = 3

    def begin(self, text):
        super().begin(text)
        self.pieces = []

    def on_cut(self, reply):
        if not ends_in_text(reply) or len(self.pieces) >= self.max_pieces:
            return super().on_cut(reply)
        self.pieces.append(text_of(reply))
        self.keep(reply)
        self.ask_for_the_rest()
        return None

    def ask_for_the_rest(self):
        self.history.append(user("Go on from exactly where you stopped."))

    def on_end(self, reply):
        return "".join(self.pieces) + super().on_end(reply)


class MarksCutText:
    def on_cut(self, reply):
        if not ends_in_text(reply):
            return super().on_cut(reply)
        self.keep(reply)
        return f"{text_of(reply)} [cut short]"


class FailsCutCalls:
    """Runs no call of a cut reply, and tells Claude so."""

    def on_cut(self, reply):
        if not reply.content or reply.content[-1].type != "tool_use":
            return super().on_cut(reply)
        self.keep(reply)
        self.keep_results([failure(call, "Not run: the reply was cut. Call it again.") for call in calls_of(reply)])
        return None


def ends_in_text(reply):
    return bool(text_of(reply).strip()) and reply.content[-1].type == "text" and not calls_of(reply)


# Giving up


class Apologises:
    apology = APOLOGY


class KeepsTheQuestion:
    """Keeps the user's message and every finished round of a failed turn."""

    def recover(self):
        if self.history[-1]["role"] == "assistant":
            self.history.pop()


class AnswersOpenCalls:
    """Keeps all of a failed turn, and gives its open calls an error."""

    def keep(self, reply):
        super().keep(reply)
        self.open_calls = calls_of(reply)

    def recover(self):
        if self.history[-1]["role"] == "assistant":
            self.keep_results([failure(call, "Interrupted. It may have run.") for call in self.open_calls])


class KeepsPartialText(KeepsTheQuestion):
    """Keeps what the user saw of a stream that broke off. It goes with raw events, and no thinking."""

    def recover(self):
        super().recover()
        if not self.draft.complete:
            self.keep_partial(text_of(self.draft.so_far()))

    def keep_partial(self, text):
        if text.strip():
            self.history.append(assistant(text))


# The history


class KeepsDicts:
    def stored(self, reply):
        return as_dicts(super().stored(reply))


class KeepsJson(KeepsDicts):
    """Saves the history as text after each turn, and loads it for the next."""

    saved = "[]"

    def begin(self, text):
        self.history = json.loads(self.saved)
        super().begin(text)

    def on_stop(self, reply):
        answer = super().on_stop(reply)
        self.saved = json.dumps(self.history)
        return answer

    def on_failure(self, error):
        try:
            return super().on_failure(error)
        finally:
            self.saved = json.dumps(self.history)


class ForgetsOldTurns:
    def begin(self, text):
        starts = [index for index, message in enumerate(self.history) if is_question(message)]
        if len(starts) > 3:
            self.history = self.history[starts[-3] :]
        super().begin(text)


# Running tools


class Dispatches:
    def run(self, call):
        try:
            return result(call, shop.dispatch(call.name, call.input))
        except Exception as error:
            return failure(call, f"The tool failed: {error}")


class UsesThreads:
    def run_all(self, calls):
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(self.run, calls))


class AwaitsInTurn:
    async def run_all(self, calls):
        return [await self.run(call) for call in calls]
