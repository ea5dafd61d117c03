"""`probe`: any client, run once for each awkward shape."""

import json
import tempfile
from collections import Counter
from collections.abc import Sequence
from textwrap import indent
from typing import NamedTuple

import click

from ..adapters.intercept import environment
from ..api.secrets.hiding import hide_keys
from ..api.values import Json, read_json
from ..checks.policy import Policy
from ..checks.report import printable
from ..checks.verdict import Verdict
from ..explore.trial import Score, Trial
from ..replies.shapes import BY_NAME, SHAPES, Shape
from .options import TakesCommand, allow_option, format_option
from .process import Child, Signals

_OUTPUT_BYTES = 8000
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
        example = "mockclaude probe --tool NAME -- python agent.py"
        raise click.UsageError(f"give the client's command after --, as in: {example}")
    arguments = _read_input(tool_input)

    signals = Signals()
    trials: list[Trial] = []
    server = Server(App(lambda session: trials[-1].double), Listener())
    rows: list[_Row] = []
    for shape in _choose_shapes(names, everything=everything):
        trials.append(Trial(shape, tool, arguments, allow))
        status, said = _run(command, server.url, signals, timeout)
        if signals.received:
            return 128 + signals.received
        row = _Row(trials[-1].result(), status, said)
        if output == "text":
            has_shown_output = any(earlier.output for earlier in rows)
            click.echo(row.to_text(with_output=not has_shown_output))
        rows.append(row)

    counts = Counter(row.score.result for row in rows)
    if output == "json":
        shapes = [row.to_json() for row in rows]
        click.echo(json.dumps({"shapes": shapes, "summary": counts}, indent=1))
    else:
        summary = ", ".join(f"{count} {result}" for result, count in counts.items())
        click.echo(f"\n{summary}")
    return _exit_status(rows)


def _read_input(text: str | None) -> Json | None:
    if text is None:
        return None
    value = read_json(text)
    if not isinstance(value, dict):
        raise click.BadParameter("expected a JSON object", param_hint="--input")
    return value


def _choose_shapes(names: Sequence[str], *, everything: bool) -> list[Shape]:
    if names:
        return [BY_NAME[name] for name in names]
    return [shape for shape in SHAPES if everything or shape.use != "repair"]


def _run(command: list[str], url: str, signals: Signals, timeout: float) -> tuple[int, str]:
    """The command's exit status, and the last lines of its output."""
    with tempfile.TemporaryFile() as output:
        child = Child(command, environment.for_command(url), signals, output)
        try:
            status = child.wait(timeout)
        finally:
            child.clean_up()
        output.seek(max(0, output.tell() - _OUTPUT_BYTES))
        text = output.read().decode("utf-8", "replace")

    lines = text.splitlines()[-_OUTPUT_LINES:]
    if status is None:
        status = _TIMED_OUT
        lines.append(f"(stopped after {timeout:g} seconds)")
    return status, hide_keys("\n".join(lines))


class _Row(NamedTuple):
    """One run of the command."""

    score: Score
    exit_status: int
    said: str

    @property
    def output(self) -> str | None:
        """What it said, if it failed and no finding explains that."""
        if self.exit_status and not self.score.finding:
            return self.said
        return None

    def to_json(self) -> Json:
        finding = self.score.finding
        return {
            "shape": self.score.shape,
            "result": self.score.result,
            "reason": self.score.reason,
            "finding": finding and finding.to_json(),
            "exit_status": self.exit_status,
            "output": self.output,
        }

    def to_text(self, *, with_output: bool) -> str:
        score = self.score
        details = []
        below = None
        if score.finding:
            details.append(f"[{score.finding.rule}]")
            below = score.finding.message
        else:
            if score.reason:
                details.append(score.reason)
            if self.exit_status:
                details.append(f"the command exited with {self.exit_status}")
            if with_output:
                below = self.output

        text = f"{score.shape:<24}{score.result:<12}{'; '.join(details)}".rstrip()
        if below:
            text += "\n" + indent(below, "    ")
        return printable(text)


def _exit_status(rows: Sequence[_Row]) -> int:
    """Only a client that was tested, and ran to its end, has passed."""
    verdict = Verdict()
    for row in rows:
        verdict += row.score.verdict()
    if not verdict.passed:
        return verdict.exit_status

    for row in rows:
        may_give_up = BY_NAME[row.score.shape].cut_at
        if row.exit_status and not may_give_up:
            return row.exit_status
    return verdict.needing_traffic(Policy(), "No shape was tested.").exit_status
