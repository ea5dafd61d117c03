"""The command that `probe` explores: each run has a double and a server to itself, so runs go side by side."""

import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from threading import Event
from time import monotonic
from typing import IO, NamedTuple

import click

from ..adapters.intercept import environment
from ..adapters.server.asgi import App
from ..adapters.server.listener import Listener, Server
from ..api.secrets.hiding import hide_keys
from ..api.values import Json
from ..cassette.files import Loaded
from ..checks.policy import Policy
from ..checks.table import RULES
from ..double.double import Double
from ..double.settings import Settings
from ..explore.assistant import Assistant
from ..explore.director import Director
from ..explore.output import ending_at_the_timeout, ending_in
from ..explore.trial import Trial
from ..replies.shapes import BY_NAME
from .process import Child, Signals

TIMED_OUT = 124
_OUTPUT_BYTES = 32_000
_OUTPUT_LINES = 8
_SECONDS_BETWEEN_LOOKS = 0.1
_SECONDS_TO_STOP = 1.0


class Interrupted(Exception):
    """The user has asked us to stop."""


class Exit(NamedTuple):
    status: int
    said: str  # the last lines of its output


@dataclass
class Probed:
    """`tools` gives the input for each name, or None for one that is made from its schema."""

    command: list[str]
    files: Sequence[Loaded]
    tools: Mapping[str, Json | None]
    allow: frozenset[str]
    seed: int
    timeout: float
    jobs: int
    signals: Signals = field(default_factory=Signals)
    exits: dict[Trial, Exit] = field(default_factory=dict)
    _idle: SimpleQueue[Server] = field(default_factory=SimpleQueue)

    def run_all(self, trials: Sequence[Trial]) -> Iterator[Trial]:
        """Yields them in order. If the caller stops, so do the runs that are left."""
        is_unwanted = Event()
        is_shown = sys.stderr.isatty() and len(trials) > 2
        bar = click.progressbar(
            length=len(trials), label="Probing", show_pos=True, file=sys.stderr, hidden=not is_shown
        )
        with bar, ThreadPoolExecutor(self.jobs) as pool:
            try:
                for trial in pool.map(lambda trial: self._run(trial, is_unwanted), trials):
                    if self.signals.received:
                        raise Interrupted
                    bar.update(1)
                    yield trial
            finally:
                is_unwanted.set()

    def _run(self, trial: Trial, is_unwanted: Event) -> Trial:
        if is_unwanted.is_set() or self.signals.received:
            return trial
        double = self._double_for(trial)
        server = self._idle_server()
        server.app.double_for = lambda session: double
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            child = Child(self.command, environment.for_command(server.url), self.signals, output, errors)
            try:
                status = self._wait(child, is_unwanted)
            finally:
                child.clean_up()
            if not is_unwanted.is_set():  # or else we have ended it, which says nothing about it
                self._note_the_end(trial, status, _tail(output), _tail(errors))
        self._idle.put(server)
        return trial

    def _idle_server(self) -> Server:
        try:
            return self._idle.get_nowait()
        except Empty:
            return Server(App(lambda session: None), Listener())

    def _double_for(self, trial: Trial) -> Double:
        names = [variation.kind.name for variation in trial.situation]
        shape = next((BY_NAME[name] for name in names if name in BY_NAME), BY_NAME["plain"])
        trial.assistant = Assistant(self.tools, shape, rounds=(len(self.tools),))
        trial.is_scripted = bool(self.files)

        # A changed echo is a fault, but it is answered as in production, so that the client runs to its end.
        changes = [rule.id for rule in RULES.values() if rule.verdict == "altered" and not rule.optional]
        policy = Policy("api", self.allow, frozenset(changes))
        return Double(Settings(policy=policy, seed=self.seed, real_time=True), self.files, director=Director(trial))

    def _wait(self, child: Child, is_unwanted: Event) -> int | None:
        deadline = monotonic() + self.timeout
        while (left := deadline - monotonic()) > 0 and not is_unwanted.is_set():
            status = child.wait(min(left, _SECONDS_BETWEEN_LOOKS))
            if status is not None:
                return status
            if self.signals.received:  # it has had the signal too, and may ignore it
                return child.wait(_SECONDS_TO_STOP)
        return None

    def _note_the_end(self, trial: Trial, status: int | None, output: str, errors: str) -> None:
        lines = [*output.splitlines(), *errors.splitlines()][-_OUTPUT_LINES:]
        step = trial.last_step
        if status is None:
            status = TIMED_OUT
            lines.append(f"(stopped after {self.timeout:g} seconds)")
            trial.endings.append(ending_at_the_timeout(step))
        elif status:
            trial.endings.append(ending_in(status, errors, step))
        elif step:
            step.outcome = [output, errors] if errors.strip() else output
        self.exits[trial] = Exit(status, hide_keys("\n".join(lines)))


def _tail(file: IO[bytes]) -> str:
    file.seek(max(0, file.tell() - _OUTPUT_BYTES))
    return file.read().decode("utf-8", "replace")
