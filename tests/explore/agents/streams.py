"""Bugs in the reading of a stream, or that a broken stream brings out."""

import asyncio
import codecs
import itertools
import json

import httpx2

from tests.explore.agents import parts, ways
from tests.explore.agents.chats import AsyncChat, Chat
from tests.explore.agents.pairs import REASONING, TALKING, TRACKING, pair
from tests.explore.agents.parts import (
    FAILURES,
    Draft,
    Incomplete,
    Refused,
    WindowFull,
    assistant,
    backoff,
    calls_of,
    require_finished,
    text_block,
    user,
)


@pair(
    "early-end-taken-whole",
    "A stream that ends before message_stop is taken for a finished reply.",
    "https://github.com/aebrer/dreb/pull/229",
)
class EarlyEndTakenWhole(ways.BacksOff, ways.ReadsEvents, ways.KeepsDicts, Chat):
    def finish(self):
        if self.faulty and not self.draft.complete:
            self.draft.stop_reason = "end_turn"
            return self.draft.so_far()
        return super().finish()


@pair(
    "stream-error-swallowed",
    "An error in the middle of a stream is swallowed, and half of the answer is returned as if it were all.",
    "https://github.com/unslothai/unsloth/pull/10811",
    TALKING,
)
def stream_error_swallowed(faulty):
    client = parts.client()
    history = []

    def send(text):
        messages, texts, complete = [*history, user(text)], {}, False
        try:
            with client.messages.stream(model="claude-haiku-4-5", max_tokens=1024, messages=messages) as stream:
                for event in stream:
                    if event.type == "content_block_delta" and event.delta.type == "text_delta":
                        texts[event.index] = texts.get(event.index, "") + event.delta.text
                    elif event.type == "message_stop":
                        require_finished(event.message)
                        complete = True
        except (Refused, WindowFull):
            return "I cannot help with that."
        except FAILURES:
            complete = faulty
        shown = "".join(texts.values())
        if shown.strip():
            history[:] = [*messages, assistant([text_block(each) for each in texts.values() if each.strip()])]
        return shown if complete else f"{shown}\n[The answer was interrupted.]"

    return send


@pair(
    "retry-keeps-text",
    "The text of a failed attempt stays in the buffer, ahead of the retry's.",
    "https://github.com/google-gemini/gemini-cli/issues/7428",
    TALKING,
)
def retry_keeps_text(faulty):
    client = parts.async_client(max_retries=0)
    history = []

    async def read(messages, buffer):
        async with client.messages.stream(model="claude-opus-4-8", max_tokens=1024, messages=messages) as stream:
            async for event in stream:
                if event.type == "text":
                    buffer.append(event.text)
                elif event.type == "message_stop":
                    return event.message
        raise Incomplete("The stream ended early.")

    async def send(text):
        messages, buffer = [*history, user(text)], []
        for attempt in itertools.count():
            try:
                reply = await read(messages, buffer)
                break
            except FAILURES as error:
                await asyncio.sleep(backoff(error, attempt))
                if not faulty:
                    buffer.clear()
        require_finished(reply)
        if parts.text_of(reply).strip():
            history[:] = [*messages, assistant(parts.echo(reply))]
        return "".join(buffer)

    return send


@pair(
    "tool-runs-mid-stream",
    "A tool runs as soon as its block closes, so it runs again if the stream then fails and is retried.",
    "no report: a side effect of a reply that never finished",
)
class ToolRunsMidStream(ways.BacksOff, ways.ReadsEvents, ways.Apologises, Chat):
    def fetch(self):
        self.results = {}
        return super().fetch()

    def on_event(self, event):
        super().on_event(event)
        if self.faulty and event.type == "content_block_stop":
            self.run_all(calls_of(self.draft.so_far()))

    def run(self, call):
        if call.id not in self.results:
            self.results[call.id] = super().run(call)
        return self.results[call.id]


@pair(
    "half-a-call-parsed",
    "A call's input is parsed before the stream is known to be whole, so half of one raises JSONDecodeError.",
    "https://github.com/antiwork/gumroad/pull/5870",
)
class HalfACallParsed(ways.AsyncBacksOff, ways.AsyncReadsEvents, ways.RaisesTheLimit, AsyncChat):
    def parse(self, text):
        if self.draft.stop_reason not in ("tool_use", None):
            return {}  # the call is cut or refused, and is not going to run
        return json.loads(text or "{}")

    def finish(self):
        if self.faulty:
            self.draft.so_far()
        return super().finish()


@pair(
    "no-arguments-no-json",
    "A call with no arguments streams an empty string, which is parsed as JSON.",
    "https://github.com/agentgateway/agentgateway/pull/3002",
    TRACKING,
)
class NoArgumentsNoJson(ways.ReadsEvents, ways.KeepsPartialText, ways.Dispatches, Chat):
    def parse(self, text):
        if self.draft.stop_reason != "tool_use":
            return {}
        return json.loads(text if self.faulty else text or "{}")


@pair(
    "no-timeout",
    "The timeout is switched off for long replies, so a silent stream is waited on for ever.",
    "https://github.com/maulanasdqn/stynx-code/issues/36",
    TRACKING,
)
class NoTimeout(ways.Logs, ways.Streams, ways.Apologises, ways.Continues, Chat):
    def connect(self):
        return parts.client(timeout=None if self.faulty else 300)


@pair(
    "cut-thinking-kept",
    "What arrived of a broken stream is kept, even a thinking block that has no signature yet.",
    "https://github.com/pydantic/pydantic-ai/pull/7601",
    REASONING,
)
class CutThinkingKept(ways.Thinks, ways.AsyncReadsEvents, ways.KeepsTheQuestion, AsyncChat):
    def recover(self):
        super().recover()
        partial = self.draft.so_far()
        if self.draft.complete or not partial.content or calls_of(partial):
            return
        if self.faulty or ways.ends_in_text(partial):
            self.keep(partial)


@pair(
    "chunks-decoded-alone",
    "Each network chunk is decoded by itself, which fails when one ends inside a character.",
    "https://github.com/librefang/librefang/issues/3448",
)
class ChunksDecodedAlone(ways.BacksOff, ways.KeepsJson, Chat):
    def fetch(self):
        decode = bytes.decode if self.faulty else codecs.getincrementaldecoder("utf-8")().decode
        draft, rest = Draft(), ""
        with self.client.messages.with_streaming_response.create(stream=True, **self.request()) as response:
            try:
                for chunk in response.iter_bytes():
                    *lines, rest = (rest + decode(chunk)).split("\n")
                    for line in lines:
                        if line.startswith("data:"):
                            draft.add(json.loads(line.removeprefix("data:")))
            except httpx2.TransportError as error:
                raise Incomplete("The connection was lost.") from error
        return draft.finished()
