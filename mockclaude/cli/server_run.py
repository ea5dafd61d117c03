"""A server from its start to its report, with or without a command."""

import errno
import gc
import os
import time
from collections import Counter, deque
from collections.abc import Sequence

import click

from ..adapters.intercept import environment
from ..adapters.server.access import TOKEN_VARIABLE, Access
from ..adapters.server.sessions import Sessions
from ..cassette.files import Loaded
from ..cassette.recording.recorder import Recorder
from ..checks.journal import Record
from ..checks.report import format_report, printable
from ..checks.verdict import Verdict
from ..double.settings import Settings
from ..platforms import NAMES
from ..views.outcomes import session_prefix
from ..views.terminal import log_line
from .library import Library
from .options import as_usage_error
from .process import Child, Signals

DEFAULT_PORT = 8787
_NO_REQUEST_ADVICE = "The client must read ANTHROPIC_BASE_URL."
_TICK = 0.05
_RELOAD_EVERY = 0.25
_UNPRINTED_LINES = 10_000


class ServerRun:
    """The server runs in a thread. This one prints, reloads files and minds the command, which would hold it up."""

    def __init__(
        self,
        settings: Settings,
        files: Sequence[Loaded],
        recorder: Recorder | None,
        quiet: bool,
        library: Library | None = None,
    ) -> None:
        self._recorder = recorder
        self._quiet = quiet
        self._library = library
        self._upstream = settings.upstream
        if recorder:
            self._upstream = recorder.upstream
        self._policy = settings.policy
        self._secrets = settings.secrets
        self._sessions = Sessions(settings, files, recorder, self._log)
        self._unprinted: deque[tuple[str, Record]] = deque(maxlen=_UNPRINTED_LINES)
        self._next_reload = 0.0
        self._url = ""

    def _log(self, session: str, record: Record) -> None:
        if record.findings or not self._quiet:
            self._unprinted.append((session, record))

    def until_done(self, host: str, port: int | None, command: list[str], platforms: Sequence[str]) -> int:
        """Serves until the command ends or a signal comes, and returns the exit status."""
        signals = Signals()
        if port is None:
            port = 0 if command else DEFAULT_PORT
        self._url = self._listen(host, port)
        # The history is many long-lived objects with no cycles, which the collector would scan again and again.
        gc.set_threshold(50_000)
        click.echo(f"mockclaude is listening on {self._url}")
        if self._library:
            for line in self._library.not_read():
                click.echo(printable(line), err=True)

        if not command:
            self._wait_for_a_signal(signals)
            return self._report(self._sessions.verdict(), succeeded=True, complete=False)

        status = self._run_command(command, platforms, signals)
        complete = status == 0 and not signals.received
        verdict = self._sessions.verdict(complete=complete)
        if status == 0:
            verdict = verdict.needing_traffic(self._policy, _NO_REQUEST_ADVICE)
        own_status = self._report(verdict, succeeded=complete, complete=complete)
        return status or own_status

    def _listen(self, host: str, port: int) -> str:
        from ..adapters.server.asgi import App  # the other commands need no server
        from ..adapters.server.listener import Listener, Server

        try:
            listener = Listener(host, port)
        except OSError as error:
            problem = f"cannot listen on {host}:{port}: {error.strerror}"
            if error.errno == errno.EADDRINUSE:
                problem = f"port {port} is already in use. Choose another, or --port 0 for any"
            raise click.ClickException(problem) from None
        if self._upstream and self._upstream.replace("localhost", "127.0.0.1") == listener.url:
            problem = "the upstream is this proxy itself. Pass --upstream, or unset ANTHROPIC_BASE_URL"
            raise click.ClickException(problem)

        access = Access(listener.exposed, os.environ.get(TOKEN_VARIABLE))
        app = App(self._sessions.get, access, self._sessions)
        return Server(app, listener).url

    def _wait_for_a_signal(self, signals: Signals) -> None:
        variables = f"ANTHROPIC_BASE_URL={self._url}"
        if not self._upstream:
            variables += " ANTHROPIC_API_KEY=any"
        click.echo(f"Point a client at it: export {variables}\nInspector: {self._url}/_mockclaude/")
        while not signals.received:
            time.sleep(_TICK)
            self._tick()
        self._tick()

    def _run_command(self, command: list[str], platforms: Sequence[str], signals: Signals) -> int:
        recording = bool(self._upstream)
        variables = environment.for_command(self._url, recording=recording, platforms=platforms or NAMES)
        child = Child(command, variables, signals)
        try:
            while (status := child.wait(_TICK)) is None:
                self._tick()
        finally:
            child.clean_up()
        self._tick()
        return status

    def _tick(self) -> None:
        lines = self._log_lines() + self._reload()
        if lines:
            click.echo("\n".join(lines))

    def _log_lines(self) -> list[str]:
        lines = []
        with self._secrets.in_force():
            for _ in range(len(self._unprinted)):  # the server goes on adding to it
                session, record = self._unprinted.popleft()
                inspector = f"{self._url}{session_prefix(session)}/_mockclaude/"
                lines.append(log_line(session, record, inspector))
        return lines

    def _reload(self) -> list[str]:
        """Returns what there is to say of the files."""
        if self._library is None or time.monotonic() < self._next_reload:
            return []
        changed, news = self._library.refresh()
        if changed:
            self._sessions.use(self._library.files)
        self._next_reload = time.monotonic() + _RELOAD_EVERY
        return [printable(line) for line in news]

    def _report(self, verdict: Verdict, *, succeeded: bool, complete: bool) -> int:
        """Prints the verdict, saves any recording, and returns the exit status.

        `succeeded`: no command failed or was stopped. `complete`: there was a command, and it ran to its end.
        """
        counts = Counter(finding.rule for finding in verdict.failures + verdict.notices)
        if not verdict.requests and "nothing-checked" not in counts:
            click.echo(f"No request arrived, so nothing was checked. {_NO_REQUEST_ADVICE}")
        unused = [finding for finding in verdict.notices if finding.request is None]
        if unused:
            click.echo(format_report(unused))
        if verdict.failures:
            report = format_report(verdict.failures, "--allow {}".format)
            click.echo(f"\n{report}\n")

        is_saved = True
        if self._recorder and verdict.requests:
            is_saved = self._save(self._recorder, passed=succeeded and verdict.passed, complete=complete)
        elif self._recorder:  # even where that is waived, it is no proof that the old recordings are out of date
            self._save(self._recorder, passed=False, complete=complete)

        for rule, count in counts.most_common():
            click.echo(f"{count:6}  {rule}")
        click.echo(f"mockclaude: {len(verdict.failures)} failing, {len(verdict.notices)} other findings")
        if self._upstream and not self._recorder:
            click.echo(f"requests watched: {verdict.requests}, echoes compared: {verdict.echoes}")
        if not is_saved:
            return 1
        return verdict.exit_status

    def _save(self, recorder: Recorder, *, passed: bool, complete: bool) -> bool:
        double = self._sessions.get("")
        with as_usage_error():
            problem = double.save_recording(passed=passed, interrupted=not complete)
        click.echo(printable(problem or recorder.outcome or "nothing was recorded"))
        return not problem
