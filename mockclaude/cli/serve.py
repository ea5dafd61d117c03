"""`serve` and `record`."""

import errno
import gc
import os
import shutil
import time
from collections import deque
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from shlex import quote

import click

from ..adapters import environment
from ..adapters.access import TOKEN_VARIABLE, Access
from ..api.models import ModelTable
from ..cassette.files import Loaded
from ..cassette.matching import compile_masks
from ..cassette.recorder import Cassette, Recorder, RecordMode
from ..cassette.scrub import compile_patterns
from ..checks.report import format_report, printable
from ..checks.review import Mode, Policy
from ..common.secrets import Secrets
from ..core.recording import open_cassette
from ..core.settings import Settings
from ..engine.sessions import Sessions
from ..journal.records import Record
from ..replies.automatic import automatic_reply
from ..replies.shapes import NAMES
from ..views.terminal import log_line
from .library import Library
from .options import TakesCommand, allow_option, as_usage_error, check_option, models_option, scrub_option
from .process import Child, Signals

DEFAULT_PORT = 8787
HISTORY = 5000
_TICK = 0.05
_RELOAD_EVERY = 0.25
_UNPRINTED_LINES = 10_000

_host_option = click.option(
    "--host", default="127.0.0.1", show_default=True, help=f"Beyond loopback, control routes need {TOKEN_VARIABLE}."
)
_port_option = click.option(
    "--port", type=click.IntRange(0, 65535), help=f"0 picks a free one.  [default: {DEFAULT_PORT}; 0 with a COMMAND]"
)
_quiet_option = click.option("-q", "--quiet", is_flag=True, help="Print only the requests that have findings.")


@click.command(cls=TakesCommand)
@click.argument("paths", metavar="[FILE]...", nargs=-1, type=click.Path(path_type=Path))
@_host_option
@_port_option
@check_option
@allow_option
@click.option("--tool", "tools", multiple=True, metavar="NAME", help="Automatic replies call this tool.")
@click.option("--auto", is_flag=True, help="Answer automatically where no FILE has a reply.")
@click.option("--shape", type=click.Choice(NAMES), metavar="NAME", help="Give replies an awkward shape.")
@click.option("--pace", type=click.FloatRange(0), default=0, metavar="SECONDS", help="Pause between stream events.")
@click.option("--seed", type=int, default=0, help="Varies ids, signatures and the shape mixed.")
@click.option("--mask", multiple=True, metavar="REGEX", help="Ignore this when matching; or timestamps, or ids.")
@click.option("--drift", type=click.Choice(["notice", "fail"]), default="notice", show_default=True)
@models_option
@click.option("--strict-models", is_flag=True, help="Answer 404 for unknown and retired models.")
@click.option("--history", type=click.IntRange(1), default=HISTORY, show_default=True, help="Requests to keep.")
@_quiet_option
def serve(
    *,
    paths: Sequence[Path],
    host: str,
    port: int | None,
    mode: Mode,
    allow: frozenset[str],
    tools: Sequence[str],
    auto: bool,
    shape: str | None,
    pace: float,
    seed: int,
    mask: Sequence[str],
    drift: str,
    models: ModelTable,
    strict_models: bool,
    history: int,
    quiet: bool,
    command: list[str],
) -> int:
    """Serve scenarios and cassettes, or automatic replies.

    A FILE may be a folder, and is reloaded when it changes. With a COMMAND, runs it against the server, reports and
    exits.

    \b
    Examples:
      mockclaude serve
      mockclaude serve cassettes/weather.yaml -- npm test
    """
    for path in paths:
        if not path.exists() and shutil.which(path):
            raise click.UsageError(f"{path} is not a file. To run it as a command, put -- before it")
    with as_usage_error():
        library = Library(paths)
        settings = Settings(
            policy=Policy(mode, allow),
            models=models,
            strict_models=strict_models,
            seed=seed,
            shape=shape,
            automatic=partial(automatic_reply, named_tools=tools) if auto or tools or not paths else None,
            pace=pace,
            masks=compile_masks(mask),
            refuse_drift=drift == "fail",
            history=history,
            real_time=True,
            remedy=_remedy(paths[0] if len(paths) == 1 and paths[0].is_file() else Path("FILE")),
        )
    return _Run(settings, library.files, None, quiet, library).until_done(host, port, command)


@click.command(cls=TakesCommand)
@click.argument("path", metavar="FILE", type=click.Path(path_type=Path, dir_okay=False))
@click.option("--upstream", metavar="URL", help="[default: ANTHROPIC_BASE_URL, or the live API]")
@_host_option
@_port_option
@click.option("--append", is_flag=True, help="Replay what FILE has, and add only what is new.")
@click.option("--changed", is_flag=True, help="Replay what still matches, and record again what does not.")
@click.option("--keep-errors", is_flag=True, help="Record the upstream's failures as they are.")
@scrub_option
@check_option
@allow_option
@_quiet_option
def record(
    *,
    path: Path,
    upstream: str | None,
    host: str,
    port: int | None,
    append: bool,
    changed: bool,
    keep_errors: bool,
    scrub: Sequence[str],
    mode: Mode,
    allow: frozenset[str],
    quiet: bool,
    command: list[str],
) -> int:
    """Record a cassette, as a proxy in front of the API.

    \b
    Example:
      mockclaude record cassettes/agent.json -- python agent.py
    """
    if append and changed:
        raise click.UsageError("--append keeps all that FILE has, and --changed replaces some of it. Choose one")
    how: RecordMode = "changed" if changed else "new_episodes" if append else "all"
    with as_usage_error():
        cassette, patterns = Cassette(path, _remedy(path)), compile_patterns(scrub)
        replayed, recorder = open_cassette(
            cassette, how, upstream, patterns, (), keep_errors=keep_errors, save_each=True
        )
    policy, secrets = Policy(mode, allow), Secrets(patterns)
    settings = Settings(policy, history=HISTORY, real_time=True, remedy=cassette.remedy, secrets=secrets)
    return _Run(settings, replayed, recorder, quiet).until_done(host, port, command)


def _remedy(path: Path) -> str:
    return f"mockclaude record {quote(str(path))} --changed -- COMMAND"


class _Run:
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
        self._secrets = settings.secrets
        self._sessions = Sessions(settings, files, recorder, self._log)
        self._unprinted: deque[tuple[str, Record]] = deque(maxlen=_UNPRINTED_LINES)
        self._next_reload = 0.0

    def _log(self, session: str, record: Record) -> None:
        if record.findings or not self._quiet:
            self._unprinted.append((session, record))

    def until_done(self, host: str, port: int | None, command: list[str]) -> int:
        signals = Signals()
        url = self._listen(host, port if port is not None else 0 if command else DEFAULT_PORT)
        # The history is many long-lived objects with no cycles, which the collector would scan again and again.
        gc.set_threshold(50_000)
        click.echo(f"mockclaude is listening on {url}")
        status: int | None = None
        if command:
            child = Child(command, environment.for_command(url, recording=bool(self._recorder)), signals)
            try:
                while (status := child.wait(_TICK)) is None:
                    self._tick()
            finally:
                child.clean_up()
        else:
            key = "" if self._recorder else " ANTHROPIC_API_KEY=any"
            click.echo(f"Point a client at it: export ANTHROPIC_BASE_URL={url}{key}\nInspector: {url}/_mockclaude/")
            while not signals.received:
                time.sleep(_TICK)
                self._tick()
        self._tick()
        failed = self._report(command_passed=not status, interrupted=bool(signals.received))
        return status or int(failed)

    def _listen(self, host: str, port: int) -> str:
        from ..adapters.asgi import App  # the other commands need no server
        from ..adapters.server import Listener, Server

        try:
            listener = Listener(host, port)
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                raise click.ClickException(
                    f"port {port} is already in use. Choose another, or --port 0 for any"
                ) from None
            raise click.ClickException(f"cannot listen on {host}:{port}: {error.strerror}") from None
        if self._recorder and self._recorder.upstream.rstrip("/").replace("localhost", "127.0.0.1") == listener.url:
            raise click.ClickException(
                "the upstream is this proxy itself. Pass --upstream, or unset ANTHROPIC_BASE_URL"
            )
        access = Access(listener.exposed, os.environ.get(TOKEN_VARIABLE))
        return Server(App(self._sessions.get, access, self._sessions.names), listener).url

    def _tick(self) -> None:
        with self._secrets.in_force():
            lines = [log_line(*self._unprinted.popleft()) for _ in range(len(self._unprinted))]
        if self._library and time.monotonic() >= self._next_reload:
            changed, news = self._library.refresh()
            if changed:
                self._sessions.use(self._library.files)
            lines += map(printable, news)
            self._next_reload = time.monotonic() + _RELOAD_EVERY
        if lines:
            click.echo("\n".join(lines))

    def _report(self, *, command_passed: bool, interrupted: bool) -> bool:
        failing, warnings = self._sessions.outcome()
        if unused := [finding for finding in warnings if finding.request is None]:
            click.echo(format_report(unused))
        if failing:
            click.echo(f"\n{format_report(failing, '--allow {}'.format)}\n")
        unsaved = None
        if self._recorder:
            with self._sessions.get("").locked(), as_usage_error():
                unsaved = self._recorder.finish(passed=command_passed and not failing, interrupted=interrupted)
            count, path, replaced = len(self._recorder.recorded), self._recorder.path, self._recorder.replaced
            saved = f"recorded {count} exchanges in {path}" + f", in place of {replaced}" * bool(replaced)
            click.echo(printable(unsaved or (saved if count else "nothing was recorded")))
        click.echo(f"mockclaude: {len(failing)} failing, {len(warnings)} other findings")
        return bool(failing or unsaved)
