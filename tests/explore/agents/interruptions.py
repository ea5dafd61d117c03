"""Bugs that show when the user stops a turn, and then goes on."""

import asyncio

from tests.explore.agents import parts, shop, ways
from tests.explore.agents.chats import AsyncChat, Chat
from tests.explore.agents.pairs import TALKING, pair
from tests.explore.agents.parts import (
    assistant,
    calls_of,
    echo,
    failure,
    require_finished,
    result,
    text_block,
    text_of,
    user,
)


@pair(
    "cancel-leaves-call-open",
    "The turn is taken back on Exception, which a cancellation is not, so a cancelled call has no result.",
    "https://github.com/charmbracelet/crush/issues/1860",
)
def cancel_leaves_call_open(faulty):
    client = parts.async_client()
    tools = shop.AsyncShop()
    history = []

    async def run(call):
        try:
            return result(call, await getattr(tools, call.name)(**call.input))
        except Exception as error:
            return failure(call, f"{type(error).__name__}: {error}")

    async def turn():
        while True:
            reply = await client.messages.create(
                model="claude-opus-4-8", max_tokens=2048, tools=shop.TOOLS, messages=history
            )
            require_finished(reply)
            if calls_of(reply) or text_of(reply).strip():
                history.append(assistant(echo(reply)))
            if not calls_of(reply):
                return text_of(reply)
            history.append(user([await run(call) for call in calls_of(reply)]))

    caught = Exception if faulty else BaseException

    async def send(text):
        start = len(history)
        history.append(user(text))
        try:
            return await turn()
        except caught:
            del history[start:]
            raise

    return send


@pair(
    "ctrl-c-saves-open-call",
    "On Ctrl-C the history is saved as it stands, with a call that has no result.",
    "https://github.com/earendil-works/pi/issues/3344",
)
class CtrlCSavesOpenCall(ways.KeepsJson, ways.Streams, ways.AnswersOpenCalls, ways.Continues, Chat):
    def on_failure(self, error):
        self.stopped = isinstance(error, KeyboardInterrupt)
        return super().on_failure(error)

    def recover(self):
        if not (self.faulty and self.stopped):
            super().recover()


@pair(
    "cancel-keeps-blank-text",
    "The text shown before a cancellation is kept, even when there was none yet.",
    "https://github.com/anthropics/claude-code/issues/23142",
    TALKING,
)
class CancelKeepsBlankText(ways.AsyncReadsEvents, ways.KeepsPartialText, ways.MarksCutText, AsyncChat):
    tools = ()

    def on_failure(self, error):
        self.cancelled = isinstance(error, asyncio.CancelledError)
        return super().on_failure(error)

    def keep_partial(self, text):
        if self.cancelled and (self.faulty or text.strip()):
            self.history.append(assistant([text_block(text)]))


@pair(
    "cancel-keeps-half-a-call",
    "All that was streamed before a cancellation is kept, even the start of a call.",
    "https://github.com/anomalyco/opencode/issues/10616",
)
class CancelKeepsHalfACall(ways.AsyncBacksOff, ways.AsyncReadsEvents, ways.AnswersOpenCalls, AsyncChat):
    def on_failure(self, error):
        if not isinstance(error, asyncio.CancelledError) or self.draft.complete:
            return super().on_failure(error)
        partial = self.draft.so_far()
        if self.faulty and partial.content:
            self.keep(partial)
        elif text_of(partial).strip():
            self.history.append(assistant(f"{text_of(partial)} [stopped]"))
        raise error
