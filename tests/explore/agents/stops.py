"""Bugs that a stop reason other than `end_turn` or `tool_use` brings out."""

import json

from tests.explore.agents import parts, ways
from tests.explore.agents.chats import AsyncChat, Chat
from tests.explore.agents.pairs import SEARCHING, TALKING, TRIAGING, pair
from tests.explore.agents.parts import GaveUp, Refused, calls_of, require_finished, text_of, user


@pair(
    "cut-call-runs",
    "Calls are run whatever the stop reason, even one whose input max_tokens cut.",
    "https://github.com/earendil-works/pi/pull/6285",
)
class CutCallRuns(ways.CachesTheHistory, ways.Streams, ways.FailsCutCalls, ways.MarksCutText, Chat):
    def wants_tools(self, reply):
        return bool(calls_of(reply)) if self.faulty else reply.stop_reason == "tool_use"


@pair(
    "cut-call-kept",
    "A reply that max_tokens cut is kept as it is, with a call that never gets a result.",
    "https://github.com/GaloyMoney/drua/pull/182",
)
class CutCallKept(ways.Logs, ways.KeepsDicts, ways.Apologises, AsyncChat):
    def on_cut(self, reply):
        if ways.ends_in_text(reply) or (self.faulty and calls_of(reply)):
            self.keep(reply)
        return f"{text_of(reply)}\n[I ran out of room.]"


@pair(
    "continued-by-prefill",
    "A cut reply is continued by ending the request on it, which models from 4.6 on refuse.",
    "https://github.com/anthropics/claude-cookbooks/issues/763",
    TALKING,
)
class ContinuedByPrefill(ways.Continues, ways.KeepsTheQuestion, Chat):
    model = "claude-opus-4-8"
    tools = ()

    def ask_for_the_rest(self):
        if not self.faulty:
            super().ask_for_the_rest()


@pair(
    "cut-retried-for-ever",
    "A cut reply is asked for again with a greater limit, and at the greatest limit without end.",
    "https://github.com/Boise-State-Development/agentcore-public-stack/pull/328",
)
class CutRetriedForEver(ways.AsyncStreams, ways.AnswersOpenCalls, AsyncChat):
    async def ask(self):
        self.max_tokens = 4096
        while (reply := await self.fetch()).stop_reason == "max_tokens":
            if self.max_tokens == 16384 and not self.faulty:
                break
            self.max_tokens = min(2 * self.max_tokens, 16384)
        return reply


@pair(
    "cut-json-parsed",
    "Structured output is trusted to be JSON, although max_tokens or a refusal can cut it.",
    "https://github.com/posit-dev/chatlas/issues/315",
    TRIAGING,
)
def cut_json_parsed(faulty):
    client = parts.client(max_retries=3)
    schema = {
        "type": "object",
        "properties": {"team": {"enum": ["shipping", "billing"]}, "urgent": {"type": "boolean"}},
        "required": ["team", "urgent"],
        "additionalProperties": False,
    }

    def send(text):
        reply = client.messages.create(
            model="claude-haiku-4-5",
            max_tokens=256,
            output_config={"format": {"type": "json_schema", "schema": schema}},
            messages=[user(text)],
        )
        if not text_of(reply).strip():
            raise GaveUp("The reply is empty.")
        if not faulty:
            require_finished(reply)
        return json.loads(text_of(reply))["team"]

    return send


@pair(
    "refusal-has-no-block",
    "The first block of a refusal is shown to the user, but a refusal can have none.",
    "https://github.com/lingarr-translate/lingarr/issues/402",
    TALKING,
)
class RefusalHasNoBlock(ways.CachesTheHistory, ways.BacksOff, ways.MarksCutText, ways.ForgetsOldTurns, Chat):
    tools = ()

    def on_stop(self, reply):
        if reply.stop_reason != "refusal":
            return super().on_stop(reply)
        self.roll_back()
        return reply.content[0].text if self.faulty else "I cannot help with that."


@pair(
    "refused-turn-kept",
    "A message that was refused stays in the history, so every later one is refused too.",
    "https://github.com/griffinwork40/agent-afk/pull/290",
)
class RefusedTurnKept(ways.AsyncStreams, ways.Apologises, ways.KeepsTheQuestion, ways.Continues, AsyncChat):
    model = "claude-sonnet-5"

    def on_failure(self, error):
        if self.faulty and isinstance(error, Refused):
            return self.apology
        return super().on_failure(error)


@pair(
    "pause-taken-for-end",
    "A turn that paused in a web search is treated as finished, so the user never gets the answer.",
    "https://github.com/vellum-ai/vellum-assistant/issues/40145",
    SEARCHING,
)
class PauseTakenForEnd(ways.RaisesTheLimit, Chat):
    tools = ({"type": "web_search_20250305", "name": "web_search"},)

    def begin(self, text):
        super().begin(text)
        self.said = ""

    def on_stop(self, reply):
        if reply.stop_reason != "pause_turn":
            return super().on_stop(reply)
        if self.faulty:
            return self.on_end(reply)
        self.keep(reply)
        self.said += text_of(reply)
        return None

    def on_end(self, reply):
        if not text_of(reply).strip():
            raise GaveUp("The search led to no answer.")
        return self.said + super().on_end(reply)


@pair(
    "stop-reason-unknown",
    "Stop reasons are looked up in a table that lacks model_context_window_exceeded.",
    "https://github.com/earendil-works/pi/issues/1869",
)
class StopReasonUnknown(ways.Streams, ways.UsesThreads, ways.Dispatches, ways.Continues, Chat):
    def on_stop(self, reply):
        steps = {"end_turn": self.on_end, "max_tokens": self.on_cut, "refusal": require_finished}
        step = steps[reply.stop_reason] if self.faulty else steps.get(reply.stop_reason, require_finished)
        return step(reply)
