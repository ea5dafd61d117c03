"""Bugs that an odd tool call, or a tool that raises, brings out."""

import asyncio

from tests.explore.agents import parts, shop, ways
from tests.explore.agents.chats import AsyncChat, Chat
from tests.explore.agents.pairs import TRACKING, pair
from tests.explore.agents.parts import (
    GaveUp,
    Incomplete,
    as_dicts,
    assistant,
    calls_of,
    echo,
    failure,
    require_finished,
    result,
    text_of,
    user,
)


@pair(
    "first-call-only",
    "Only the first call of a reply is answered.",
    "https://github.com/Chainlit/chainlit/issues/2662",
    TRACKING,
)
class FirstCallOnly(ways.Dispatches, ways.KeepsTheQuestion, ways.MarksCutText, Chat):
    def run_all(self, calls):
        return super().run_all(calls[:1] if self.faulty else calls)


@pair(
    "results-keyed-by-name",
    "Running calls are filed under the tool's name, so one of two calls of a tool loses its result.",
    "https://github.com/cline/cline/pull/8036",
)
class ResultsKeyedByName(ways.AsyncBacksOff, ways.KeepsDicts, ways.FailsCutCalls, AsyncChat):
    async def run_all(self, calls):
        async with asyncio.TaskGroup() as group:
            tasks = {call.name if self.faulty else call.id: group.create_task(self.run(call)) for call in calls}
        return [task.result() for task in tasks.values()]


@pair(
    "unknown-tool-crashes",
    "A tool is looked up outside the try block, so a name that Claude made up raises KeyError.",
    "https://github.com/deepset-ai/haystack/issues/11754",
)
class UnknownToolCrashes(ways.Logs, ways.Streams, ways.BacksOff, ways.UsesThreads, Chat):
    def run(self, call):
        function = shop.FUNCTIONS[call.name] if self.faulty else shop.FUNCTIONS.get(call.name)
        if function is None:
            return failure(call, f"There is no such tool. Use one of: {', '.join(shop.FUNCTIONS)}.")
        return super().run(call)


@pair(
    "arguments-trusted",
    "A call's arguments are bound outside the try block, so a missing or extra one raises TypeError.",
    "https://github.com/montycloud/moya/pull/22",
)
class ArgumentsTrusted(ways.AsyncStreams, ways.Apologises, ways.AwaitsInTurn, ways.RaisesTheLimit, AsyncChat):
    async def run(self, call):
        if call.name not in shop.FUNCTIONS:
            return failure(call, "There is no such tool.")
        try:
            running = getattr(self.shop, call.name)(**call.input)
        except TypeError as error:
            if self.faulty:
                raise
            return failure(call, f"Bad arguments: {error}")
        try:
            return result(call, await running)
        except Exception as error:
            return failure(call, repr(error))


@pair(
    "eager-input-trusted",
    "Tool input is streamed eagerly, and the SDK's ValueError for input that is not JSON escapes.",
    "https://github.com/leohenon/pi-anthropic-oauth/issues/11",
)
class EagerInputTrusted(ways.BacksOff, ways.AnswersOpenCalls, Chat):
    tools = tuple({**tool, "eager_input_streaming": True} for tool in shop.TOOLS)

    def fetch(self):
        # The helper forgives JSON that merely stops, so the finished text is checked as well.
        draft = parts.Draft()
        try:
            with self.client.messages.stream(**self.request()) as stream:
                for event in stream:
                    draft.add(event.to_dict(warnings=False))
        except ValueError as error:
            if self.faulty:
                raise
            raise Incomplete("A call's input is not JSON.") from error
        return draft.finished()


@pair(
    "tool-error-leaves-call-open",
    "A tool's exception ends the turn after its call was stored, so every later request is refused.",
    "https://github.com/letta-ai/letta/issues/3308",
)
def tool_error_leaves_call_open(faulty):
    client = parts.client(timeout=60)
    history = []

    def run(call):
        try:
            return result(call, shop.dispatch(call.name, call.input))
        except Exception as error:
            raise GaveUp(f"{call.name} failed.") from error

    def send(text):
        messages = history if faulty else list(history)
        messages.append(user(text))
        for _ in range(15):
            reply = client.messages.create(
                model="claude-sonnet-5", max_tokens=4096, tools=shop.TOOLS, messages=messages
            )
            require_finished(reply)
            if calls_of(reply) or text_of(reply).strip():
                messages.append(assistant(as_dicts(echo(reply))))
            if not calls_of(reply):
                history[:] = messages
                return text_of(reply)
            messages.append(user([run(call) for call in calls_of(reply)]))
        raise GaveUp("The turn took too many rounds.")

    return send


@pair(
    "tool-error-is-empty",
    "A tool's error is reported as str(error), which is empty for an exception with no message.",
    "https://github.com/jlevy/markform/issues/153",
)
class ToolErrorIsEmpty(ways.CachesThePolicy, ways.KeepsJson, ways.Continues, AsyncChat):
    async def run(self, call):
        try:
            return result(call, await asyncio.to_thread(shop.FUNCTIONS[call.name], **call.input))
        except Exception as error:
            return failure(call, str(error) if self.faulty else str(error) or type(error).__name__)
