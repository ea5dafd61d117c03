"""Bugs that only a long conversation brings out."""

import copy
from datetime import date

import anthropic

from tests.explore.agents import ways
from tests.explore.agents.chats import AsyncChat, Chat
from tests.explore.agents.pairs import REASONING, pair
from tests.explore.agents.parts import SYSTEM, GaveUp, is_question, text_block


def is_too_long(error):
    return isinstance(error, anthropic.BadRequestError) and "prompt is too long" in error.message


@pair(
    "window-orphans-result",
    "Only the last messages are sent, and the cut can fall between a call and its result.",
    "https://github.com/oguzbilgic/kern-ai/issues/66",
)
class WindowOrphansResult(ways.CachesTheHistory, ways.Apologises, ways.RaisesTheLimit, Chat):
    def messages(self):
        start = max(len(self.history) - 11, 0)
        while not self.faulty and not is_question(self.history[start]):
            start -= 1
        return self.history[start:]


@pair(
    "old-pairs-dropped",
    "Old turns are dropped two messages at a time, as if no turn held a call.",
    "https://github.com/bug-ops/zeph/issues/6762",
)
class OldPairsDropped(ways.AsyncStreams, ways.KeepsDicts, ways.MarksCutText, ways.KeepsTheQuestion, AsyncChat):
    def begin(self, text):
        while len(self.history) > 14:
            del self.history[:2]
        while not self.faulty and self.history and not is_question(self.history[0]):
            del self.history[0]
        super().begin(text)


@pair(
    "cache-markers-pile-up",
    "Each request marks its last block for caching in the history itself, until there are more than four marks.",
    "https://github.com/Bike4Mind/bike4mind/issues/2127",
)
class CacheMarkersPileUp(ways.KeepsDicts, ways.Streams, ways.AnswersOpenCalls, Chat):
    def messages(self):
        messages = self.history if self.faulty else copy.deepcopy(self.history)
        last = messages[-1]
        if is_question(last):
            last["content"] = [text_block(last["content"])]
        last["content"][-1]["cache_control"] = {"type": "ephemeral"}
        return messages


@pair(
    "reminder-before-results",
    "After five rounds of tools a reminder is added, ahead of the results.",
    "https://github.com/NousResearch/hermes-agent/pull/65369",
)
class ReminderBeforeResults(ways.AsyncBacksOff, ways.Apologises, ways.ForgetsOldTurns, AsyncChat):
    def begin(self, text):
        super().begin(text)
        self.rounds = 0

    def keep_results(self, results):
        self.rounds += 1
        if self.rounds % 5 == 0:
            results.insert(0 if self.faulty else len(results), text_block("Remember that the customer is waiting."))
        super().keep_results(results)


@pair(
    "too-long-retried-for-ever",
    "A prompt that is too long is trimmed and sent again, even when nothing is left to trim.",
    "https://github.com/huggingface/ml-intern/pull/213",
)
class TooLongRetriedForEver(ways.FailsCutCalls, ways.Dispatches, Chat):
    def ask(self):
        while True:
            try:
                return self.fetch()
            except anthropic.BadRequestError as error:
                if not is_too_long(error):
                    raise
                if not self.before and not self.faulty:
                    raise GaveUp("This turn alone is too long.") from error
                del self.history[: len(self.before)]
                self.before = []


@pair(
    "too-long-message-kept",
    "A message that made the prompt too long stays in the history, so no later one fits.",
    "https://github.com/CommandCodeAI/command-code/issues/891",
)
class TooLongMessageKept(ways.KeepsJson, ways.Apologises, ways.KeepsTheQuestion, ways.NeverRetries, AsyncChat):
    def on_failure(self, error):
        if self.faulty and is_too_long(error):
            self.before = self.history
        return super().on_failure(error)


@pair(
    "date-in-system-prompt",
    "The system prompt holds today's date, so on the next day the thinking in the history no longer belongs to it.",
    "https://github.com/pydantic/pydantic-ai/issues/7984",
    REASONING,
)
class DateInSystemPrompt(ways.BacksOff, ways.AnswersOpenCalls, Chat):
    model = "claude-fable-5-1"

    def begin(self, text):
        if self.faulty or not self.history:
            self.system = f"{SYSTEM} This chat is from {date.today()}."
        super().begin(text)
