"""Plays a chat through a situation that is scripted by hand, and says what happened. No explorer takes part."""

import asyncio
import pkgutil
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from unittest.mock import patch

from mockclaude import CheckFailed, MockClaude
from tests.explore.agents import shop
from tests.explore.agents.pairs import chatting
from tests.explore.agents.parts import FAILURES

PATIENCE = 3600  # seconds of waiting in one turn
MOST_REQUESTS = 40  # in one turn
WAIVED = ["reply-unrealistic", "tool-not-declared", "echo-turn-dropped"]  # odd calls, and turns that are taken back
INTERRUPTIONS = (asyncio.CancelledError, KeyboardInterrupt)
CLEAN_ENDS = (str, *FAILURES, *INTERRUPTIONS)


class Hang(BaseException):
    """Ends a turn that would not have ended. No agent catches it for good."""


@dataclass
class Play:
    """One chat. What is not scripted on `claude` gets an automatic reply, and waiting takes no time."""

    claude: MockClaude
    send: Callable | None = None
    ends: list = field(default_factory=list)  # of each turn: its answer, or what it raised
    runs: list = field(default_factory=list)  # of tools: the name, then the arguments
    tool_error: BaseException | None = None  # what the next tool raises
    impatient: bool = False  # whether the user stops the turn at its next wait
    waited: float = 0
    earlier_requests: int = 0

    def say(self, *texts):
        for text in texts:
            self.waited = 0
            self.earlier_requests = len(self.claude.requests)
            try:
                self.ends.append(self.send(text))
            except (Exception, Hang, *INTERRUPTIONS) as error:
                self.ends.append(error)

    @property
    def faults(self):
        """The ids of the rules that were broken, and the names of the exceptions that nobody meant."""
        rules = {finding.rule for finding in self.claude.findings if finding.verdict != "notice"}
        return rules | {type(end).__name__ for end in self.ends if not isinstance(end, CLEAN_ENDS)}

    @property
    def goes_on(self):
        return "automatic reply" in str(self.ends[-1])

    def too_many_requests(self, request):
        if request.number - self.earlier_requests > MOST_REQUESTS:
            self.waited = float("inf")
        return self.waited > PATIENCE

    def backend(self, action, *arguments):
        self.runs.append((action, *arguments))
        error, self.tool_error = self.tool_error, None
        if error:
            raise error
        return "done"

    def sleep(self, seconds):
        if self.impatient:
            self.impatient = False
            raise KeyboardInterrupt
        self.waited += seconds
        if self.waited > PATIENCE:
            raise Hang

    async def sleep_async(self, seconds):
        if self.impatient:
            self.impatient = False
            asyncio.current_task().cancel()
        await asyncio.sleep(0)
        self.sleep(seconds)


def simulated(name, stand_in):
    """Patches a sleep for this thread alone, since the double's server sleeps in another."""
    real, thread = pkgutil.resolve_name(name), threading.current_thread()

    def sleep(seconds):
        is_ours = seconds > 0 and threading.current_thread() is thread
        return stand_in(seconds) if is_ours else real(seconds)

    return patch(name, sleep)


def played(start, situation):
    """Calls `situation` with the `Play` of a fresh chat, which it scripts and talks to."""
    # A faulty chat breaks rules, and one that gives up leaves replies unused. The caller judges `faults`.
    with suppress(CheckFailed), MockClaude(auto=True, allow=WAIVED) as claude:
        play = Play(claude)
        # An agent that asks without end and never waits is sent a wait, in which it is stopped.
        claude.reply("Too late.", delay=1, when=play.too_many_requests, times=None)
        with (
            patch.object(shop, "backend", play.backend),
            simulated("time.sleep", play.sleep),
            simulated("asyncio.sleep", play.sleep_async),
            simulated("anyio.sleep", play.sleep_async),
            chatting(start) as play.send,
        ):
            situation(play)
    return play
