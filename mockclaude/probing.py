"""`probe`: a chat object, put through every situation."""

import logging
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from .api.exceptions import InvalidType, InvalidValue
from .api.values import did_you_mean
from .checks.policy import Waiver
from .checks.report import CheckFailed
from .mock import hosted

if TYPE_CHECKING:  # exploring imports much that a plain test does not need
    from .explore.report import Report
    from .explore.trial import Trial


def probe(
    start: Callable[[], Any],
    *,
    tools: str | Iterable[str] = (),
    turns: str | Sequence[str] | None = None,
    runs: int | None = None,
    seed: int = 0,
    allow: Waiver | Iterable[Waiver] = (),
    situation: str | os.PathLike[str] | None = None,
    save: str | os.PathLike[str] | None = None,
    **arguments: Any,
) -> "Report":
    """Chats with an app again and again, while the API fails, replies are cut, tools raise and the user cancels.

    It goes on after each mishap as a user would. It raises `CheckFailed` if it finds a fault, and otherwise returns
    the report. The exception has the report too, as `report`.

    >>> def test_the_agent_survives():
    ...     mockclaude.probe(lambda: Agent().ask, tools=["get_order"])

    Args:
        start: Makes a fresh chat, and returns its `send(text)`. Either may be async.
        tools: The names of those that may be called. They really run, with input that is made from their schemas.
        turns: What the user says.
        runs: The most runs to make. By default that is 200, or 50 for each request if there are more than four.
        seed: Varies the pairs of situations that are tried, and ids and signatures.
        allow: Rules to switch off, as for `MockClaude`.
        situation: Only this one, such as "cut-call@2", or the path of a saved one.
        save: A folder to write each fault's situation into.
        arguments: For `MockClaude`, such as `scenario=` for replies of your own.
    """
    import asyncio  # not at the top, since every `import mockclaude` would pay for it
    from concurrent.futures import ThreadPoolExecutor

    __tracebackhide__ = True
    prober = _Prober(start, _as_texts("tools", tools), turns, {"seed": seed, "allow": allow, **arguments})
    if runs is not None and runs < 2:
        raise InvalidValue(f"runs counts the plain run too, so it is at least 2; got {runs!r}")
    explore = partial(prober.explore, runs, seed, situation)
    if asyncio._get_running_loop():  # an async chat needs a loop of its own
        with ThreadPoolExecutor(1) as pool:
            report = pool.submit(explore).result()
    else:
        report = explore()

    for cause in report.faults if save else ():
        cause.save(Path(save or ""))
    if report.faults:
        failure = CheckFailed(str(report))
        failure.report = report
        raise failure
    return report


class _Prober:
    """Runs one app in trial after trial."""

    def __init__(
        self, start: Callable[[], Any], tools: list[str], turns: str | Sequence[str] | None, arguments: dict[str, Any]
    ) -> None:
        from .explore.chat import USUAL_TURNS, more_turns

        if not callable(start):
            raise InvalidType("start must make a chat and return its send, as in lambda: Chat().send")
        self._start = start
        self._tools = tools
        self._arguments = arguments
        self._is_scripted = any(arguments.get(name) for name in ("scenario", "cassette", "auto"))
        self._turns = more_turns(USUAL_TURNS, len(tools))
        if turns is not None:
            self._turns = _as_texts("turns", turns)
        if not self._turns:
            raise InvalidValue("turns needs at least one text")

    def explore(self, runs: int | None, seed: int, situation: str | os.PathLike[str] | None) -> "Report":
        from .explore.search import Search, one_by_one
        from .explore.situation import read_situation
        from .explore.trial import Trial

        pinned = None if situation is None else read_situation(situation)
        plain = Trial()
        self._run(plain)
        search = Search(
            plain, one_by_one(self._run if pinned is not None else self._run_silently), runs=runs, seed=seed
        )
        self._check_tools(plain)
        if pinned is None:
            return search.explore()
        return search.pin(pinned)

    def _run_silently(self, trial: "Trial") -> None:
        """What the app prints and logs in hundreds of runs would bury the report. `situation=` shows it for one."""
        level = logging.root.manager.disable
        logging.disable()
        try:
            with redirect_stdout(_sink()), redirect_stderr(_sink()):
                self._run(trial)
        finally:
            logging.disable(level)

    def _run(self, trial: "Trial") -> None:
        from .explore.assistant import UNEVEN_ROUNDS, Assistant
        from .explore.chat import TURNS_AFTERWARDS, User, more_turns
        from .explore.hosting import running

        turns = max([len(self._turns), *(variation.kind.turns for variation in trial.situation)])
        rounds = UNEVEN_ROUNDS if turns > len(self._turns) else (1,)
        trial.assistant = Assistant(dict.fromkeys(self._tools), rounds=rounds)
        if trial.situation or not self._is_scripted:
            turns += TURNS_AFTERWARDS
        trial.is_chat = True
        trial.turns_to_vary = len(self._turns)
        trial.is_scripted = self._is_scripted

        with ExitStack() as stack:
            instruments = stack.enter_context(running(trial))
            _, run = hosted(self._arguments)
            run.start()
            stack.callback(run.end)
            User(trial, instruments).chat(self._start, more_turns(self._turns, turns))

    def _check_tools(self, plain: "Trial") -> None:
        """A name that is mistyped would leave the whole tool loop untested."""
        for step in plain.steps:
            choice = step.request.tool_choice
            if step.request.forces_tool and not (self._is_scripted or step.calls or step.has_failed):
                wanted = choice.get("name") or "some tool"
                raise InvalidValue(f"request {step.number} forces a call of {wanted}. If it may run, name it in tools")
        if any(step.has_failed for step in plain.steps):
            return
        declared = sorted({name for step in plain.steps for name in step.request.declared_tools()})
        for name in self._tools:
            if plain.steps and name not in declared:
                raise InvalidValue(f"no request declares the tool {name!r}.{did_you_mean(name, declared)}")


@cache
def _sink() -> TextIO:
    """It stays open, since the app may keep it."""
    return open(os.devnull, "w", encoding="utf-8", errors="replace")


def _as_texts(name: str, given: str | Iterable[str]) -> list[str]:
    texts = [given] if isinstance(given, str) else list(given)
    for text in texts:
        if not isinstance(text, str):
            raise InvalidType(f"{name} takes strings; got {text!r}")
    return texts
