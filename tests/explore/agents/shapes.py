"""Bugs that a finished reply of an unusual shape brings out."""

from tests.explore.agents import ways
from tests.explore.agents.chats import AsyncChat, Chat
from tests.explore.agents.pairs import REASONING, TALKING, pair
from tests.explore.agents.parts import GaveUp, assistant, text_block, text_of

THINKING = ("thinking", "redacted_thinking")


@pair(
    "first-block-is-text",
    "The answer is read from the first block, on a model that thinks unasked.",
    "https://github.com/Graphify-Labs/graphify/issues/2697",
    TALKING,
)
class FirstBlockIsText(ways.NeverRetries, ways.RaisesTheLimit, Chat):
    model = "claude-sonnet-5"
    tools = ()

    def on_end(self, reply):
        if not text_of(reply).strip():
            raise GaveUp("The reply has no text.")
        self.keep(reply)
        return reply.content[0].text if self.faulty else text_of(reply)


@pair(
    "empty-reply-kept",
    "A reply with no text is stored as an empty text block, which the API refuses from then on.",
    "https://github.com/block/buzz/pull/559",
)
class EmptyReplyKept(ways.KeepsJson, ways.Apologises, ways.AnswersOpenCalls, Chat):
    def on_end(self, reply):
        if self.faulty and not reply.content:
            self.history.append(assistant([text_block("")]))
        return super().on_end(reply) or "Done."


@pair(
    "last-block-is-call",
    "The loop goes on only if the last block is a call, so a call that text follows is never answered.",
    "no report: an order of blocks taken for granted",
)
class LastBlockIsCall(ways.AsyncStreams, ways.AwaitsInTurn, ways.FailsCutCalls, AsyncChat):
    model = "claude-opus-4-8"

    def wants_tools(self, reply):
        if self.faulty:
            return super().wants_tools(reply) and reply.content[-1].type == "tool_use"
        return super().wants_tools(reply)


@pair(
    "redacted-thinking-dropped",
    "Only blocks of known types are stored, and redacted_thinking is not among them.",
    "https://github.com/simonw/llm-anthropic/pull/87",
    REASONING,
)
class RedactedThinkingDropped(ways.ThinksOnABudget, ways.KeepsJson, ways.BacksOff, Chat):
    def stored(self, reply):
        blocks = super().stored(reply)
        if self.faulty:
            return [block for block in blocks if block["type"] in ("text", "thinking", "tool_use")]
        return blocks


@pair(
    "empty-thinking-dropped",
    "Thinking blocks with no text are left out of the history, although they are signed.",
    "https://github.com/earendil-works/pi/issues/6376",
    REASONING,
)
class EmptyThinkingDropped(ways.Thinks, ways.AsyncReadsEvents, ways.AsyncBacksOff, ways.ForgetsOldTurns, AsyncChat):
    def stored(self, reply):
        blocks = super().stored(reply)
        if self.faulty:
            return [block for block in blocks if block.type != "thinking" or block.thinking]
        return blocks


@pair(
    "thinking-hoisted",
    "A reply is stored with all of its thinking first, wherever that stood.",
    "https://github.com/NousResearch/hermes-agent/pull/35586",
    REASONING,
)
class ThinkingHoisted(ways.Logs, ways.Streams, ways.KeepsDicts, ways.RaisesTheLimit, ways.KeepsTheQuestion, Chat):
    model = "claude-opus-5-5"

    def stored(self, reply):
        blocks = super().stored(reply)
        if self.faulty:
            blocks.sort(key=lambda block: block["type"] not in THINKING)
        return blocks
