"""One small app with a switch for each mistake, so that a test can show a fault and its near miss side by side."""

import asyncio
import json
import threading
import time
from contextlib import suppress

import anthropic

from mockclaude import CheckFailed, probe
from tests.support import MODEL, tool

REFUND = tool("refund", order="string")
SEARCH = {"type": "web_search_20250305", "name": "web_search"}
REFUNDS = []
CLIENT = anthropic.Anthropic(api_key="test", max_retries=0)
ASYNC_CLIENT = anthropic.AsyncAnthropic(api_key="test", max_retries=0)


class GaveUp(Exception):
    pass


def refund(order):
    REFUNDS.append(order)
    return "It is refunded."


def text_of(reply):
    return "".join(block.text for block in reply.content if block.type == "text")


class Chat:
    """With no mistakes, it is correct in every situation."""

    def __init__(self, *mistakes, **settings):
        self.makes = set(mistakes).__contains__
        self.settings = {"model": MODEL, "max_tokens": 1024, "tools": [REFUND], **settings}
        self.client = CLIENT.with_options(max_retries=2) if self.makes("leaves-waits-to-the-sdk") else CLIENT
        self.history = []
        self.is_busy = False
        self.shown = ""

    def send(self, text):
        if self.is_busy:
            raise GaveUp("Busy.")
        self.is_busy = True
        messages = self.history if self.makes("keeps-a-failed-turn") else list(self.history)
        messages.append({"role": "user", "content": text})
        self.start = len(messages)
        try:
            answer = self.turn(messages)
        except Exception:
            self.is_busy = self.makes("stays-busy")
            raise
        self.is_busy = False
        self.history = messages
        return answer

    def turn(self, messages):
        for _ in range(100 if self.makes("has-no-bound") else 10):
            reply = self.ask(messages)
            calls = [block for block in reply.content if block.type == "tool_use"]
            if reply.stop_reason == "tool_use" or (calls and self.makes("runs-any-call")):
                messages.append({"role": "assistant", "content": reply.content})
                messages.append({"role": "user", "content": [self.run(call) for call in calls]})
            elif reply.stop_reason == "pause_turn" and not self.makes("returns-any-text"):
                messages.append({"role": "assistant", "content": reply.content})
            else:
                return self.answer(messages, reply)
        raise GaveUp("Too many rounds.")

    def answer(self, messages, reply):
        if self.makes("reads-the-first-block"):
            return reply.content[0].text
        if self.makes("parses-the-text") and reply.stop_reason != "end_turn":
            return json.loads(text_of(reply))
        if self.makes("returns-any-text"):
            return text_of(reply)
        if self.makes("asks-twice"):
            self.client.messages.create(messages=messages, stream=True, **self.settings).close()
        if reply.stop_reason != "end_turn" or not text_of(reply):
            raise GaveUp(reply.stop_reason)
        messages.append({"role": "assistant", "content": reply.content})
        if self.makes("returns-the-last-block"):
            return reply.content[-1].text
        return self.shown if self.makes("keeps-failed-text") else text_of(reply)

    def ask(self, messages):
        self.shown = ""
        for attempt in range(10**6 if self.makes("never-gives-up") else 3):
            try:
                return self.fetch(messages)
            except anthropic.APIError as error:
                if self.makes("never-retries") or self.makes("leaves-waits-to-the-sdk"):
                    raise
                self.wait(error, attempt)
            if self.makes("starts-the-turn-again"):
                del messages[self.start :]
            if self.makes("adds-the-question-again"):
                messages.append(messages[-1])
        raise GaveUp("No answer.")

    def wait(self, error, attempt):
        headers = error.response.headers if isinstance(error, anthropic.APIStatusError) else {}
        seconds = float(headers.get("retry-after", 1))
        if seconds > 60 and not self.makes("sleeps-for-hours"):
            raise error
        if self.makes("deadlocks"):
            threading.Event().wait()
        time.sleep(0 if self.makes("retries-at-once") else seconds)

    def fetch(self, messages):
        settings = dict(self.settings, timeout=None if self.makes("has-no-timeout") else 60)
        if self.makes("stamps-the-prompt"):
            text = f"{len(messages)} messages so far. " + "Be kind and exact. " * 1500
            settings["system"] = [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]
        with self.client.messages.stream(messages=messages, **settings) as stream:
            for text in stream.text_stream:
                self.shown += text
            return stream.get_final_message()

    def run(self, call):
        result = {"type": "tool_result", "tool_use_id": call.id}
        if self.makes("lets-tools-raise"):
            return {**result, "content": refund(**call.input)}
        try:
            return {**result, "content": {"refund": refund}[call.name](**call.input)}
        except Exception as error:
            return {**result, "content": repr(error), "is_error": True}


class AsyncChat:
    """It keeps a call before the tool has run, and takes the turn back on `caught`."""

    def __init__(self, caught=BaseException):
        self.caught = caught
        self.history = []

    async def refund(self, order):
        await asyncio.sleep(0)
        return "It is refunded."

    async def send(self, text):
        start = len(self.history)
        self.history.append({"role": "user", "content": text})
        try:
            while (reply := await self.ask()).stop_reason == "tool_use":
                self.history.append({"role": "assistant", "content": reply.content})
                call = reply.content[-1]
                result = {"type": "tool_result", "tool_use_id": call.id, "content": await self.refund(**call.input)}
                self.history.append({"role": "user", "content": [result]})
        except self.caught:
            del self.history[start:]
            raise
        self.history.append({"role": "assistant", "content": reply.content})
        return text_of(reply)

    async def ask(self):
        settings = {"model": MODEL, "max_tokens": 1024, "tools": [REFUND], "messages": self.history}
        with suppress(anthropic.RateLimitError):
            return await ASYNC_CLIENT.messages.create(**settings)
        await asyncio.sleep(3600)
        return await ASYNC_CLIENT.messages.create(**settings)


def probed(start, **arguments):
    """The report, with faults or without."""
    try:
        return probe(start, **{"tools": ["refund"], **arguments})
    except CheckFailed as failure:
        return failure.report


def rules_in(report):
    return [cause.rule for cause in (*report.faults, *report.advice)]
