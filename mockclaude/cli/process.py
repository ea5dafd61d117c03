"""Running the user's command so that signals reach it and nothing outlives it."""

import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO

import click

_GRACE = 2.0
_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT") if hasattr(signal, name)]


class Signals:
    """Notes a request to stop, and passes it on to the running command."""

    def __init__(self) -> None:
        self.received: int | None = None
        self.children: set[Child] = set()
        for number in _STOP_SIGNALS:
            signal.signal(number, self._handle)

    def _handle(self, number: int, frame: object) -> None:
        self.received = number
        for child in list(self.children):
            child.send(number)


class Child:
    """The user's command, and every process that it starts."""

    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        signals: Signals,
        output: IO[bytes] | None = None,
        errors: IO[bytes] | None = None,
    ) -> None:
        """With `output`, the command writes there and reads nothing."""
        stdin = None
        if output:
            stdin = subprocess.DEVNULL
        try:
            # In a group of its own, so that whatever it starts can be signalled too.
            self._process = subprocess.Popen(
                command, env=environment, stdin=stdin, stdout=output, stderr=errors or output, start_new_session=True
            )
        except OSError as error:
            raise click.ClickException(f"cannot run {command[0]}: {error.strerror}") from None
        self._signals = signals
        signals.children.add(self)
        if signals.received:
            self.send(signals.received)

    def send(self, number: int) -> bool:
        """Returns whether anything was left to receive it."""
        with suppress(OSError):
            if hasattr(os, "killpg"):
                os.killpg(self._process.pid, number)
                return True
            self._process.terminate()
        return False

    def wait(self, seconds: float) -> int | None:
        """Its exit status as a shell gives it; None while it runs."""
        try:
            status = self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            return None
        if status < 0:  # a signal ended it
            return 128 - status
        return status

    def clean_up(self) -> None:
        """Asks whatever is left to end, and after a short wait kills it."""
        deadline = time.monotonic() + _GRACE
        alive = self.send(signal.SIGTERM)
        while alive and time.monotonic() < deadline:
            time.sleep(0.02)
            self._process.poll()
            alive = self.send(0)
        if alive:
            self.send(signal.SIGKILL)
        self._process.wait()
        self._signals.children.discard(self)
