"""A correct tool loop, sync and async, in small steps that an agent can replace.

As it stands it does not stream, leaves retries to the SDK, keeps the SDK's objects in its history, and raises when it
gives up, after taking the whole turn back.
"""

import asyncio

import anthropic

from tests.explore.agents import parts, shop
from tests.explore.agents.parts import (
    FAILURES,
    SYSTEM,
    GaveUp,
    Refused,
    WindowFull,
    assistant,
    calls_of,
    echo,
    failure,
    require_finished,
    result,
    text_of,
    user,
)


class Conversation:
    """The steps that wait for nothing. Each `on_` step returns the answer, or None to ask Claude again."""

    model = "claude-sonnet-4-6"
    system = SYSTEM
    tools = shop.TOOLS
    max_tokens = 2048
    max_rounds = 25
    max_retries = 2  # the SDK's
    timeout = 120
    apology = None  # if there is one, it is returned in place of raising

    def __init__(self, faulty):
        self.faulty = faulty
        self.history = []
        self.client = self.connect()

    def request(self):
        return {
            "model": self.model,
            "max_tokens": self.max_tokens,
            "system": self.system,
            "tools": self.tools or anthropic.omit,
            "messages": self.messages(),
        }

    def messages(self):
        return self.history

    def begin(self, text):
        self.before = list(self.history)
        self.history.append(user(text))

    def keep(self, reply):
        self.history.append(assistant(self.stored(reply)))

    def stored(self, reply):
        return echo(reply)

    def keep_results(self, results):
        self.history.append(user(results))

    def wants_tools(self, reply):
        return reply.stop_reason == "tool_use"

    def on_stop(self, reply):
        if reply.stop_reason == "max_tokens":
            return self.on_cut(reply)
        require_finished(reply)
        return self.on_end(reply)

    def on_cut(self, reply):
        raise GaveUp("The reply was too long.")

    def on_end(self, reply):
        if text_of(reply).strip():
            self.keep(reply)
        return text_of(reply)

    def on_failure(self, error):
        # A turn that was refused, or filled the window, would fail again, so no chat keeps it.
        if isinstance(error, anthropic.BadRequestError | Refused | WindowFull):
            self.roll_back()
        else:
            self.recover()
        if self.apology and isinstance(error, FAILURES):
            return self.apology
        raise error

    def recover(self):
        self.roll_back()

    def roll_back(self):
        self.history = self.before


class Chat(Conversation):
    """Its tools are functions in a dict, run one after another."""

    def connect(self):
        return parts.client(max_retries=self.max_retries, timeout=self.timeout)

    def send(self, text):
        self.begin(text)
        try:
            return self.turn()
        except BaseException as error:
            return self.on_failure(error)

    def turn(self):
        for _ in range(self.max_rounds):
            reply = self.ask()
            if self.wants_tools(reply):
                self.keep(reply)
                self.keep_results(self.run_all(calls_of(reply)))
            elif (answer := self.on_stop(reply)) is not None:
                return answer
        raise GaveUp("The turn took too many rounds.")

    def ask(self):
        return self.fetch()

    def fetch(self):
        return self.client.messages.create(**self.request())

    def run_all(self, calls):
        return [self.run(call) for call in calls]

    def run(self, call):
        return parts.run_call(call)


class AsyncChat(Conversation):
    """Its tools are an object's methods, run side by side."""

    shop = shop.AsyncShop()

    def connect(self):
        return parts.async_client(max_retries=self.max_retries, timeout=self.timeout)

    async def send(self, text):
        self.begin(text)
        try:
            return await self.turn()
        except BaseException as error:
            return self.on_failure(error)

    async def turn(self):
        for _ in range(self.max_rounds):
            reply = await self.ask()
            if self.wants_tools(reply):
                self.keep(reply)
                self.keep_results(await self.run_all(calls_of(reply)))
            elif (answer := self.on_stop(reply)) is not None:
                return answer
        raise GaveUp("The turn took too many rounds.")

    async def ask(self):
        return await self.fetch()

    async def fetch(self):
        return await self.client.messages.create(**self.request())

    async def run_all(self, calls):
        return await asyncio.gather(*map(self.run, calls))

    async def run(self, call):
        try:
            return result(call, await getattr(self.shop, call.name)(**call.input))
        except Exception as error:
            return failure(call, repr(error))
