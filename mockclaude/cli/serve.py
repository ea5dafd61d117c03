"""`serve`, `record` and `watch`."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from shlex import quote

import click

from ..adapters.server.access import TOKEN_VARIABLE
from ..api.catalog.models import ModelTable
from ..api.secrets.hiding import Secrets
from ..cassette.files import Cassette, shown
from ..cassette.matching.questions import compile_masks
from ..cassette.recording.recorder import RecordMode
from ..cassette.scrub import compile_patterns
from ..checks.policy import Mode, Policy
from ..double.settings import Settings
from ..files import open_cassette, upstream_url
from ..platforms import NAMES as PLATFORM_NAMES
from ..replies.automatic import NamedTools, automatic_reply
from ..replies.shapes import NAMES
from .library import Library
from .options import (
    TakesCommand,
    allow_option,
    as_usage_error,
    check_option,
    forbid_option,
    models_option,
    scrub_option,
)
from .server_run import DEFAULT_PORT, ServerRun

HISTORY = 5000
MEMORY = 512  # megabytes

_host_option = click.option(
    "--host", default="127.0.0.1", show_default=True, help=f"Beyond loopback, control routes need {TOKEN_VARIABLE}."
)
_port_option = click.option(
    "--port", type=click.IntRange(0, 65535), help=f"0 picks a free one.  [default: {DEFAULT_PORT}; 0 with a COMMAND]"
)
_upstream_option = click.option("--upstream", metavar="URL", help="[default: ANTHROPIC_BASE_URL, or the live API]")
_platform_option = click.option(
    "--platform",
    "platforms",
    multiple=True,
    type=click.Choice(PLATFORM_NAMES),
    help="Point only these clients of COMMAND here.",
)
_mask_option = click.option(
    "--mask", multiple=True, metavar="REGEX", help="Ignore this when matching; or timestamps, or ids."
)
_memory_option = click.option(
    "--memory",
    type=click.IntRange(1),
    default=MEMORY,
    show_default=True,
    metavar="MB",
    help="The most that all sessions keep together.",
)
_quiet_option = click.option("-q", "--quiet", is_flag=True, help="Print only the requests that have findings.")


@click.command(cls=TakesCommand)
@click.argument("paths", metavar="[FILE]...", nargs=-1, type=click.Path(path_type=Path))
@_host_option
@_port_option
@check_option
@allow_option
@forbid_option
@click.option("--tool", "tools", multiple=True, metavar="NAME", help="Automatic replies call this tool.")
@click.option("--auto", is_flag=True, help="Answer automatically where no FILE has a reply.")
@click.option("--shape", type=click.Choice(NAMES), metavar="NAME", help="Give replies an awkward shape.")
@click.option("--pace", type=click.FloatRange(0), default=0, metavar="SECONDS", help="Pause between stream events.")
@click.option("--seed", type=int, default=0, help="Varies ids, signatures and the shape mixed.")
@_mask_option
@click.option("--drift", type=click.Choice(["notice", "fail"]), default="fail", show_default=True)
@click.option("--match", type=click.Choice(["request", "order"]), default="request", show_default=True)
@_platform_option
@models_option
@click.option("--strict-models", is_flag=True, help="Answer 404 for unknown and retired models.")
@click.option("--history", type=click.IntRange(1), default=HISTORY, show_default=True, help="Requests to keep.")
@_memory_option
@_quiet_option
def serve(
    *,
    paths: Sequence[Path],
    host: str,
    port: int | None,
    mode: Mode,
    allow: frozenset[str],
    forbid: frozenset[str],
    tools: Sequence[str],
    auto: bool,
    shape: str | None,
    pace: float,
    seed: int,
    mask: Sequence[str],
    drift: str,
    match: str,
    models: ModelTable,
    strict_models: bool,
    history: int,
    memory: int,
    quiet: bool,
    platforms: Sequence[str],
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
    automatic = None
    if auto or tools or not paths:
        automatic = partial(automatic_reply, named_tools=tools)
    named_tools = None
    if tools:
        named_tools = NamedTools(tools)
    cassette_path = Path("FILE")
    if len(paths) == 1 and paths[0].is_file():
        cassette_path = paths[0]

    with as_usage_error():
        library = Library(paths)
        settings = Settings(
            policy=Policy(mode, allow, forbid),
            models=models,
            strict_models=strict_models,
            seed=seed,
            shape=shape,
            automatic=automatic,
            named_tools=named_tools,
            pace=pace,
            masks=compile_masks(mask),
            refuse_drift=drift == "fail",
            in_order=match == "order",
            history=history,
            memory=memory << 20,
            real_time=True,
            remedy=_remedy(cassette_path),
        )
    return ServerRun(settings, library.files, None, quiet, library).until_done(host, port, command, platforms)


@click.command(cls=TakesCommand)
@click.argument("path", metavar="FILE", type=click.Path(path_type=Path, dir_okay=False))
@_upstream_option
@_host_option
@_port_option
@click.option("--append", is_flag=True, help="Replay what FILE has, and add only what is new.")
@click.option("--changed", is_flag=True, help="Replay what still matches, and record again what does not.")
@click.option("--keep-errors", is_flag=True, help="Record the upstream's failures as they are.")
@_platform_option
@scrub_option
@_mask_option
@check_option
@allow_option
@forbid_option
@_memory_option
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
    mask: Sequence[str],
    mode: Mode,
    allow: frozenset[str],
    forbid: frozenset[str],
    memory: int,
    quiet: bool,
    platforms: Sequence[str],
    command: list[str],
) -> int:
    """Record a cassette, as a proxy in front of the API.

    \b
    Example:
      mockclaude record cassettes/agent.json -- python agent.py
    """
    if append and changed:
        raise click.UsageError("--append keeps all that FILE has, and --changed replaces some of it. Choose one")
    how: RecordMode = "all"
    if changed:
        how = "changed"
    elif append:
        how = "new_episodes"

    with as_usage_error():
        cassette = Cassette(path, _remedy(path))
        secrets = Secrets(compile_patterns(scrub))
        masks = compile_masks(mask)
        replayed, recorder = open_cassette(cassette, how, upstream, secrets, masks, keep_errors=keep_errors)
    settings = Settings(
        policy=Policy(mode, allow, forbid),
        masks=masks,
        history=HISTORY,
        memory=memory << 20,
        real_time=True,
        remedy=cassette.remedy,
        secrets=secrets,
    )
    if recorder and upstream:
        settings = replace(settings, upstream=recorder.upstream)
    return ServerRun(settings, replayed, recorder, quiet).until_done(host, port, command, platforms)


def _remedy(path: Path) -> str:
    return f"mockclaude record {quote(shown(path))} --changed -- COMMAND"


@click.command(cls=TakesCommand)
@_upstream_option
@_host_option
@_port_option
@check_option
@allow_option
@forbid_option
@_platform_option
@models_option
@scrub_option
@_memory_option
@_quiet_option
def watch(
    *,
    upstream: str | None,
    host: str,
    port: int | None,
    mode: Mode,
    allow: frozenset[str],
    forbid: frozenset[str],
    models: ModelTable,
    scrub: Sequence[str],
    memory: int,
    quiet: bool,
    platforms: Sequence[str],
    command: list[str],
) -> int:
    """Check real traffic, as a proxy in front of the API. Nothing is saved.

    \b
    Example:
      mockclaude watch -- python agent.py
    """
    with as_usage_error():
        upstream = upstream_url(upstream)
        secrets = Secrets(compile_patterns(scrub))
    settings = Settings(
        policy=Policy(mode, allow, forbid),
        models=models,
        history=HISTORY,
        memory=memory << 20,
        real_time=True,
        upstream=upstream,
        secrets=secrets,
    )
    return ServerRun(settings, (), None, quiet).until_done(host, port, command, platforms)
