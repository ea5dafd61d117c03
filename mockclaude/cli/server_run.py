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
        self._recorder, self._quiet, self._library = recorder, quiet, library
        self._upstream = recorder.upstream if recorder else settings.upstream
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
        signals = Signals()
        url = self._url = self._listen(host, port if port is not None else 0 if command else DEFAULT_PORT)
        # The history is many long-lived objects with no cycles, which the collector would scan again and again.
        gc.set_threshold(50_000)
        click.echo(f"mockclaude is listening on {url}")
        status: int | None = None
        if command:
            variables = environment.for_command(url, recording=bool(self._upstream), platforms=platforms or NAMES)
            child = Child(command, variables, signals)
            try:
                while (status := child.wait(_TICK)) is None:
                    self._tick()
            finally:
                child.clean_up()
        else:
            key = "" if self._upstream else " ANTHROPIC_API_KEY=any"
            click.echo(f"Point a client at it: export ANTHROPIC_BASE_URL={url}{key}\nInspector: {url}/_mockclaude/")
            while not signals.received:
                time.sleep(_TICK)
                self._tick()
        self._tick()
        # Without a command, a signal is the only way to end. With one, it ends a run that had not finished.
        interrupted = bool(signals.received)
        ran_to_its_end = bool(command) and not status and not interrupted
        verdict_status = self._report(had_a_command=bool(command), complete=ran_to_its_end)
        return status or verdict_status

    def _listen(self, host: str, port: int) -> str:
        from ..adapters.server.asgi import App  # the other commands need no server
        from ..adapters.server.listener import Listener, Server

        try:
            listener = Listener(host, port)
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                raise click.ClickException(
                    f"port {port} is already in use. Choose another, or --port 0 for any"
                ) from None
            raise click.ClickException(f"cannot listen on {host}:{port}: {error.strerror}") from None
        if self._upstream and self._upstream.replace("localhost", "127.0.0.1") == listener.url:
            raise click.ClickException(
                "the upstream is this proxy itself. Pass --upstream, or unset ANTHROPIC_BASE_URL"
            )
        access = Access(listener.exposed, os.environ.get(TOKEN_VARIABLE))
        return Server(App(self._sessions.get, access, self._sessions), listener).url

    def _line(self, session: str, record: Record) -> str:
        return log_line(session, record, f"{self._url}{session_prefix(session)}/_mockclaude/")

    def _tick(self) -> None:
        with self._secrets.in_force():
            lines = [self._line(*self._unprinted.popleft()) for _ in range(len(self._unprinted))]
        if self._library and time.monotonic() >= self._next_reload:
            changed, news = self._library.refresh()
            if changed:
                self._sessions.use(self._library.files)
            lines += map(printable, news)
            self._next_reload = time.monotonic() + _RELOAD_EVERY
        if lines:
            click.echo("\n".join(lines))

    def _report(self, *, had_a_command: bool, complete: bool) -> int:
        """Prints the verdict, saves any recording, and returns the exit status."""
        verdict = self._sessions.verdict(complete=complete)
        if complete:
            verdict = verdict.needing_traffic(self._policy, _NO_REQUEST_ADVICE)
        elif not verdict.requests:
            click.echo(f"No request arrived, so nothing was checked. {_NO_REQUEST_ADVICE}")
        if unused := [finding for finding in verdict.notices if finding.request is None]:
            click.echo(format_report(unused))
        if verdict.failures:
            click.echo(f"\n{format_report(verdict.failures, '--allow {}'.format)}\n")

        unsaved = None
        if self._recorder:
            passed = verdict.passed and (complete or not had_a_command)
            with as_usage_error():
                unsaved = self._sessions.get("").save_recording(passed=passed, interrupted=not complete)
            click.echo(printable(unsaved or self._recorder.outcome or "nothing was recorded"))

        for rule, count in Counter(finding.rule for finding in verdict.failures + verdict.notices).most_common():
            click.echo(f"{count:6}  {rule}")
        click.echo(f"mockclaude: {len(verdict.failures)} failing, {len(verdict.notices)} other findings")
        if self._upstream and not self._recorder:
            click.echo(f"requests watched: {verdict.requests}, echoes compared: {verdict.echoes}")
        return 1 if unsaved else verdict.exit_status
