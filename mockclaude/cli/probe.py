"""`probe`: a program in any language, put through every situation."""

import json
import os
import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, NamedTuple

import click

from .. import files
from ..api.values import Json, did_you_mean, read_json
from ..checks.report import printable
from ..replies.shapes import BY_NAME, SHAPES
from .options import TakesCommand, allow_option, format_option

if TYPE_CHECKING:  # the other commands need neither the explorer nor a server
    from ..explore.kinds.kind import Kind
    from ..explore.report import Report
    from ..explore.scorecard import Score
    from ..explore.trial import Trial
    from .probed import Probed

_USUAL_TIMEOUT = 120
_MOST_JOBS = 8


@click.command(cls=TakesCommand)
@click.argument("paths", nargs=-1, metavar="[FILE]")
@click.option("--tool", "tools", multiple=True, metavar="NAME", help="A tool to call. The client will really run it.")
@click.option("--input", "inputs", multiple=True, metavar="JSON", help="A tool's input.  [default: from its schema]")
@click.option("--situation", metavar="TEXT|FILE", help="Only this situation, such as cut-call@2.")
@click.option(
    "--shape", "shapes", multiple=True, type=click.Choice(list(BY_NAME)), metavar="NAME", help="Only this shape."
)
@click.option("--only-shapes", is_flag=True, help="Only score the echo of each shape.")
@click.option("--all", "everything", is_flag=True, help="Also the shapes that a client must repair.")
@click.option("--runs", type=click.IntRange(2), metavar="N", help="The most runs to make.  [default: 200]")
@click.option("--jobs", "-j", type=click.IntRange(1, 64), metavar="N", help="Runs at once.  [default: one a core]")
@click.option("--seed", type=int, default=0, metavar="N", help="Varies the pairs of situations, and ids.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    default=_USUAL_TIMEOUT,
    show_default=True,
    help="Seconds a run.",
)
@click.option("--save", type=click.Path(file_okay=False, path_type=Path), help="Save each fault's situation here.")
@allow_option
@format_option
def probe(
    *,
    paths: Sequence[str],
    tools: Sequence[str],
    inputs: Sequence[str],
    situation: str | None,
    shapes: Sequence[str],
    only_shapes: bool,
    everything: bool,
    runs: int | None,
    jobs: int | None,
    seed: int,
    timeout: float,
    save: Path | None,
    allow: frozenset[str],
    output: str,
    command: list[str],
) -> int:
    """Run a client again and again, while the API fails and its replies vary.

    COMMAND should ask one question, and run its tool loop to the end. FILE is a scenario or a cassette to answer from.
    Without one, replies are automatic. The exit status is 1 if a fault is found.

    \b
    Example:
      mockclaude probe --tool get_weather -- python agent.py
    """
    from ..explore.report import Hints
    from ..explore.search import Search
    from ..explore.situation import read_situation
    from ..explore.trial import Trial
    from .probed import Interrupted, Probed

    if not command:
        example = "mockclaude probe --tool NAME -- python agent.py"
        raise click.UsageError(f"give the client's command after --, as in: {example}")
    pinned = None if situation is None else read_situation(situation)
    paths, tools = _files_and_tools(paths, tools)
    loaded = [files.load(Path(path)) for path in paths]
    jobs = jobs or min(os.cpu_count() or 1, _MOST_JOBS)
    probed = Probed(command, loaded, _with_inputs(tools, inputs), allow, seed, timeout, jobs)

    shapes = shapes or [shape.name for shape in SHAPES if everything or shape.use != "repair"]
    is_a_scorecard = only_shapes or _was_given("shapes")
    try:
        [plain] = probed.run_all([Trial()])
        search = Search(plain, probed.run_all, runs=runs, seed=seed)
        report = search.report
        if undeclared := _undeclared(tools, plain):
            search.give_up(undeclared)
        elif pinned is not None:
            search.pin(pinned)
        else:
            search.explore(_kinds(shapes, tools, only=is_a_scorecard), pairs=not is_a_scorecard)
    except Interrupted:
        return 128 + (probed.signals.received or 0)

    options = [*paths, *_repeated("--tool", tools), *_repeated("--input", inputs), *_repeated("--allow", sorted(allow))]
    if timeout != _USUAL_TIMEOUT:
        options += ["--timeout", f"{timeout:g}"]
    report.hints = Hints(
        lambda text: shlex.join(["mockclaude", "probe", *options, "--situation", text, "--", *command]),
        "--allow {}".format,
    )
    for cause in report.faults if save else ():
        cause.save(save or Path())

    rows = [_row(name, probed, report, undeclared) for name in (["plain"] if pinned is not None else shapes)]
    _show(rows, report, output, with_report=not is_a_scorecard)
    return _exit_status(rows, probed.exits[plain].status, report, is_a_scorecard)


def _was_given(name: str) -> bool:
    return bool(click.get_current_context().params[name])


def _files_and_tools(arguments: Sequence[str], tools: Sequence[str]) -> tuple[list[str], list[str]]:
    """In `--tool a b`, the second name arrives as if it were a file. No tool's name has a dot."""
    names = [name for given in tools for name in given.split(",") if name]
    paths = []
    for argument in arguments:
        if names and not Path(argument).suffix and not Path(argument).is_file():
            names.append(argument)
        else:
            paths.append(argument)
    return paths, names


def _with_inputs(tools: Sequence[str], inputs: Sequence[str]) -> dict[str, Json | None]:
    """The first input is for the first tool, and so on."""
    values = [read_json(text) for text in inputs]
    if not all(isinstance(value, dict) for value in values):
        raise click.BadParameter("expected a JSON object", param_hint="--input")
    if len(values) > len(tools):
        raise click.BadParameter("each one needs a --tool", param_hint="--input")
    return dict.fromkeys(tools) | dict(zip(tools, values, strict=False))


def _undeclared(tools: Sequence[str], plain: "Trial") -> str | None:
    """A name that is mistyped would leave the whole tool loop untested."""
    declared = sorted({name for step in plain.steps for name in step.request.declared_tools()})
    for name in tools:
        if name not in declared and plain.steps and not plain.steps[-1].has_failed:
            return f"no request declares the tool {name!r}.{did_you_mean(name, declared)}".removesuffix(".")
    return None


def _kinds(shapes: Sequence[str], tools: Sequence[str], *, only: bool) -> list["Kind"]:
    from ..explore.kinds import KINDS

    if "think" not in tools and not _was_given("shapes"):
        shapes = [name for name in shapes if name != "think-tool"]
    return [kind for kind in KINDS.values() if kind.name in shapes or not (only or kind.on_request)]


def _repeated(option: str, values: Sequence[str]) -> list[str]:
    return [word for value in values for word in (option, value)]


class _Row(NamedTuple):
    """A line of the scorecard."""

    score: "Score"
    exit_status: int = 0
    said: str = ""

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

    def to_text(self, *, with_output: bool, with_finding: bool) -> str:
        score = self.score
        details = []
        below = None
        if score.finding:
            details.append(f"[{score.finding.rule}]")
            if with_finding:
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


def _row(shape: str, probed: "Probed", report: "Report", obstacle: str | None) -> _Row:
    from ..explore.scorecard import Score, score

    for trial, exit in probed.exits.items():
        if ([variation.kind.name for variation in trial.situation] or ["plain"]) == [shape]:
            if obstacle:
                return _Row(Score(shape, "not tested", obstacle), *exit)
            return _Row(score(shape, trial, has_tools=bool(probed.tools)), *exit)
    reason = obstacle or report.not_tried.get(shape, "it calls the tool think, which --tool does not name")
    return _Row(Score(shape, "not tested", reason))


def _show(rows: Sequence[_Row], report: "Report", output: str, *, with_report: bool) -> None:
    counts = Counter(row.score.result for row in rows)
    if output == "json":
        shapes = [row.to_json() for row in rows]
        click.echo(json.dumps({"shapes": shapes, "summary": counts, **report.to_json()}, indent=1))
        return

    for index, row in enumerate(rows):
        has_shown_output = any(earlier.output for earlier in rows[:index])
        click.echo(row.to_text(with_output=not has_shown_output, with_finding=not with_report))
    click.echo("\n" + ", ".join(f"{count} {result}" for result, count in counts.items()))
    if with_report:
        click.echo(f"\n{report}")
        return
    for cause in report.faults:
        if not cause.is_about_a_request:
            click.echo(f"\n{cause.to_text(report.hints)}")


def _exit_status(rows: Sequence[_Row], of_the_plain_run: int, report: "Report", is_a_scorecard: bool) -> int:
    """Only a client that was tested, and ran to its end wherever nothing went wrong, has passed."""
    if any(cause.rule != "nothing-shaken" for cause in report.faults):
        return 1
    for row in rows:
        may_give_up = BY_NAME[row.score.shape].cut_at
        if row.exit_status and not may_give_up:
            return row.exit_status
    if of_the_plain_run:
        return of_the_plain_run
    if is_a_scorecard:
        return int(all(row.score.result == "not tested" for row in rows))
    return int(bool(report.faults))
