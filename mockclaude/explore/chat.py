"""Playing the user of a chat: one who goes on after an error, and sometimes cancels a turn."""

import asyncio
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from inspect import CO_COROUTINE, isawaitable
from threading import get_ident
from types import FrameType
from typing import Any

from ..api.exceptions import InvalidType
from ..checks.user_code import users_frames
from .endings import Stuck
from .instruments import Instruments
from .trial import Trial

Start = Callable[[], Any]

USUAL_TURNS = (
    "Hello. Can you help me with something?",
    "Thank you. Please go on with the next step.",
)
TURNS_AFTERWARDS = 2
_LATER_WORDS = ("One more thing.", "Please check again.", "I am still not sure.", "And for next week?", "Once more.")
_SECONDS_AWAY = 3600  # after a failure, so that a circuit breaker has closed again
_SECONDS_BEFORE_CANCELLING = 0.5


class _CtrlC(KeyboardInterrupt):
    """The played user's. A real one ends the exploration."""


def more_turns(turns: Sequence[str], total: int) -> list[str]:
    """The user's own texts, and then others like them. No two are the same, since an app may keep its answers."""
    texts = list(turns)
    for number in range(total - len(turns)):
        repeats, index = divmod(number, len(_LATER_WORDS))
        texts.append(turns[number % len(turns)] + f" {_LATER_WORDS[index]}" * (repeats + 1))
    return texts


class User:
    """Has one chat with the app, inside a trial. An async chat keeps one event loop for all of its turns."""

    def __init__(self, trial: Trial, instruments: Instruments) -> None:
        self._trial = trial
        self._instruments = instruments
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._task: asyncio.Task[Any] | None = None  # of the turn in hand
        self._thread = get_ident()  # Ctrl-C reaches no other
        instruments.user = self

    def chat(self, start: Start, texts: Sequence[str]) -> None:
        """An exception from `start` is the caller's own."""
        with ExitStack() as stack:
            stack.callback(self._runner.close)
            send = start()
            if isawaitable(send):
                send = self._runner.run(_awaited(send))
            if not callable(send):
                raise InvalidType(f"start() must return the chat's send(text); got {type(send).__name__}")
            for text in texts:
                if not self._take_a_turn(send, text):
                    break

    def _take_a_turn(self, send: Callable[[str], Any], text: str) -> bool:
        """Returns whether the chat can go on."""
        trial = self._trial
        trial.user_turn += 1
        before = trial.last_step
        try:
            with self._instruments.guarded():
                outcome = self._whole(send(text))
        except (_CtrlC, asyncio.CancelledError):
            pass
        except (Exception, SystemExit, BaseExceptionGroup, Stuck) as error:
            trial.endings.append(self._instruments.ending_of(error, trial.last_step))
            if isinstance(error, SystemExit | Stuck):
                return False
        else:
            if trial.last_step and trial.last_step is not before:
                trial.last_step.outcome = outcome
            trial.is_doubtful = trial.is_doubtful and trial.struck[-1].user_turn != trial.user_turn
        finally:
            self._instruments.clock.interruption = None

        if trial.struck and trial.struck[-1].user_turn == trial.user_turn and not trial.struck[-1].is_retried:
            self._instruments.clock.skipped += _SECONDS_AWAY
        return True

    def _whole(self, outcome: Any) -> Any:
        """A chat may return its answer, a coroutine, or the answer's pieces."""
        if isawaitable(outcome) or isinstance(outcome, AsyncIterator):
            return self._runner.run(self._whole_async(outcome))
        if isinstance(outcome, Iterator):
            return _joined(list(outcome))
        return outcome

    async def _whole_async(self, outcome: Any) -> Any:
        self._task = asyncio.current_task()
        try:
            if isawaitable(outcome):
                outcome = await outcome
            if isinstance(outcome, AsyncIterator):
                return _joined([piece async for piece in outcome])
            return outcome
        finally:
            self._task = None

    # Cancelling

    def cancel_when_it_waits(self) -> None:
        if self._task:
            loop = self._task.get_loop()
            loop.call_soon_threadsafe(partial(loop.call_later, _SECONDS_BEFORE_CANCELLING, self._task.cancel))
        elif get_ident() == self._thread:
            self._instruments.clock.interruption = self._ctrl_c(sys._getframe())

    def cancel_in_a_tool(self, frame: FrameType) -> bool:
        task = self._task
        if task is None and get_ident() == self._thread:
            raise self._ctrl_c(frame)
        if task is None:
            return False
        if asyncio._get_running_loop() is None:  # it is in a thread
            task.get_loop().call_soon_threadsafe(task.cancel)
        elif not frame.f_code.co_flags & CO_COROUTINE:  # nothing can interrupt it
            return False
        elif asyncio.current_task() is task:
            raise asyncio.CancelledError  # as its first `await` would
        else:
            task.cancel()
        return True

    def _ctrl_c(self, frame: FrameType) -> _CtrlC:
        """Ctrl-C usually ends a program. It is held against one only if that has a handler for it."""
        names: set[str] = set()
        for each in users_frames(frame):
            names.update(each.f_code.co_names)
        self._trial.is_doubtful = names.isdisjoint({"KeyboardInterrupt", "BaseException"})
        return _CtrlC()


async def _awaited(awaitable: Awaitable[Any]) -> Any:
    return await awaitable


def _joined(pieces: list[Any]) -> object:
    """What was shown piece by piece cannot be taken back, so it is no plain string to the oracles."""
    if all(isinstance(piece, str) for piece in pieces):
        return {"streamed": "".join(pieces)}
    return pieces
