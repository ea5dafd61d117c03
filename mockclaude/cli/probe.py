"""`probe`: any client, run once for each awkward shape."""

import json
import tempfile
from collections import Counter
from collections.abc import Sequence
from textwrap import indent

import click

from ..adapters.intercept import environment
from ..api.secrets.hiding import hide_keys
from ..api.values import Json, read_json
from ..checks.report import printable
from ..explore.trial import Score, Trial
from ..replies.shapes import BY_NAME, SHAPES
from .options import TakesCommand, allow_option, format_option
from .process import Child, Signals

_OUTPUT_LINES = 8
_TIMED_OUT = 124


@click.command(cls=TakesCommand)
@click.option("--tool", metavar="NAME", help="The tool to call. The client will run it, so choose a harmless one.")
@click.option("--input", "tool_input", metavar="JSON", help="The tool's input.  [default: made from its schema]")
@click.option(
    "--shape", "names", multiple=True, type=click.Choice(list(BY_NAME)), metavar="NAME", help="Only this shape."
)
@click.option("--all", "everything", is_flag=True, help="Also the shapes that a client must repair.")
@click.option(
    "--timeout", type=click.FloatRange(0, min_open=True), default=120, show_default=True, help="Seconds a run."
)
@allow_option
@format_option
def probe(
    *,
    tool: str | None,
    tool_input: str | None,
    names: Sequence[str],
    everything: bool,
    timeout: float,
    allow: frozenset[str],
    output: str,
    command: list[str],
) -> int:
    """Run a client once for each awkward reply, and score its echo.

    COMMAND should ask one question with thinking on, and run its tool loop to the end.

    \b
    Example:
      mockclaude probe --tool get_weather -- python agent.py
    """
    from ..adapters.server.asgi import App  # the other commands need no server
    from ..adapters.server.listener import Listener, Server

    if not command:
        raise click.UsageError(
            "give the client's command after --, as in: mockclaude probe --tool NAME -- python agent.py"
        )
    arguments = None if tool_input is None else read_json(tool_input)
    if tool_input is not None and not isinstance(arguments, dict):
        raise click.BadParameter("expected a JSON object", param_hint="--input")
    shapes = [BY_NAME[name] for name in names] or [shape for shape in SHAPES if everything or shape.use != "repair"]

    signals, trials = Signals(), list[Trial]()
    server = Server(App(lambda session: trials[-1].double), Listener())
    rows: list[Json] = []
    for shape in shapes:
        trials.append(Trial(shape, tool, arguments, allow))
        status, said = _run(command, server.url, signals, timeout)
        if signals.received:
            return 128 + signals.received
        rows.append(_row(trials[-1].result(), status, said))
        if output == "text":
            click.echo(_line(rows[-1], with_output=not any(row["output"] for row in rows[:-1])))

    counts = Counter(row["result"] for row in rows)
    if output == "json":
        click.echo(json.dumps({"shapes": rows, "summary": counts}, indent=1))
    else:
        click.echo(f"\n{', '.join(f'{count} {result}' for result, count in counts.items())}")
    if counts["altered"] or counts["rejected"]:
        return 1
    # Only a client that was tested, and ran to its end, has passed.
    crashes = (row["exit_status"] for row in rows if row["exit_status"] and not BY_NAME[row["shape"]].cut_at)
    return next(crashes, 0 if counts["exact"] else 1)


def _run(command: list[str], url: str, signals: Signals, timeout: float) -> tuple[int, str]:
    with tempfile.TemporaryFile() as output:
        child = Child(command, environment.for_command(url), signals, output)
        try:
            status = child.wait(timeout)
        finally:
            child.clean_up()
        output.seek(max(0, output.tell() - 8000))
        lines = output.read().decode("utf-8", "replace").splitlines()[-_OUTPUT_LINES:]
    if status is None:
        status, lines = _TIMED_OUT, [*lines, f"(stopped after {timeout:g} seconds)"]
    return status, hide_keys("\n".join(lines))


def _row(result: Score, status: int, said: str) -> Json:
    finding = result.finding
    return {
        "shape": result.shape,
        "result": result.result,
        "reason": result.reason,
        "finding": finding and finding.to_json(),
        "exit_status": status,
        "output": said if status and not finding else None,
    }


def _line(row: Json, *, with_output: bool) -> str:
    finding = row["finding"]
    detail = f"[{finding['rule']}]" if finding else row["reason"] or ""
    if row["exit_status"] and not finding:
        detail = f"{detail}{'; ' * bool(detail)}the command exited with {row['exit_status']}"
    below = finding["message"] if finding else row["output"] if with_output else None
    return printable(
        f"{row['shape']:<24}{row['result']:<12}{detail}".rstrip() + (f"\n{indent(below, '    ')}" if below else "")
    )
