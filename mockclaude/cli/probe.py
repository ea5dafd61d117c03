"""`probe`: a program in any language, put through every situation."""

import json
import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING

import click

from .. import files
from ..api.values import Json, did_you_mean, read_json
from ..checks.report import printable
from ..replies.shapes import BY_NAME, SHAPES
from .options import TakesCommand, allow_option, as_usage_error, format_option

if TYPE_CHECKING:  # the other commands need neither the explorer nor a server
    from ..explore.kinds.kind import Kind
    from ..explore.report import Hints, Report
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
    from ..explore.search import Search
    from ..explore.situation import read_situation
    from ..explore.trial import Trial
    from .probed import Interrupted, Probed

    if not command:
        example = "mockclaude probe --tool NAME -- python agent.py"
        raise click.UsageError(f"give the client's command after --, as in: {example}")
    is_a_scorecard = only_shapes or bool(shapes)
    if situation is not None and is_a_scorecard:
        raise click.UsageError("--situation runs one situation, so it cannot go with --shape or --only-shapes")
    paths, tools = _files_and_tools(paths, tools)
    with as_usage_error():
        pinned = None if situation is None else read_situation(situation)
        loaded = [files.load(Path(path)) for path in paths]
        if save:
            save.mkdir(parents=True, exist_ok=True)
    jobs = jobs or min(os.cpu_count() or 1, _MOST_JOBS)
    probed = Probed(command, loaded, _with_inputs(tools, inputs), allow, seed, timeout, jobs)

    may_call_think = "think" in tools or bool(shapes)
    shapes = shapes or [shape.name for shape in SHAPES if everything or shape.use != "repair"]
    try:
        [plain] = probed.run_all([Trial()])
        search = Search(plain, probed.run_all, runs=runs, seed=seed)
        if undeclared := _undeclared(tools, plain):
            search.give_up(undeclared)
        elif pinned is not None:
            search.pin(pinned)
        else:
            kinds = _kinds(shapes, with_the_rest=not is_a_scorecard, may_call_think=may_call_think)
            search.explore(kinds, pairs=not is_a_scorecard)
    except Interrupted:
        return 128 + (probed.signals.received or 0)

    report = search.report
    report.hints = _hints(probed, paths, inputs)
    if save:
        with as_usage_error():
            for cause in report.faults:
                cause.save(save)

    if pinned is not None:
        shapes = ["plain"]
    scores = [_score(shape, probed, report, undeclared) for shape in shapes]
    if output == "json":
        _show_json(scores, report)
    elif pinned is not None:
        _show_one_situation(scores[0], report)
    elif is_a_scorecard:
        _show_scorecard(scores, report)
    else:
        _show_everything(scores, report)
    return _exit_status(scores, probed.exits[plain].status, report, is_a_scorecard)


# What was asked for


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


def _kinds(shapes: Sequence[str], *, with_the_rest: bool, may_call_think: bool) -> list["Kind"]:
    from ..explore.kinds import KINDS

    kinds = []
    for kind in KINDS.values():
        if kind.name == "think-tool" and not may_call_think:
            continue
        if kind.name in shapes or (with_the_rest and not kind.on_request):
            kinds.append(kind)
    return kinds


# What came of it


def _hints(probed: "Probed", paths: Sequence[str], inputs: Sequence[str]) -> "Hints":
    from ..explore.report import Hints

    words = ["mockclaude", "probe", *paths]
    for option, values in (("--tool", probed.tools), ("--input", inputs), ("--allow", sorted(probed.allow))):
        for value in values:
            words += [option, value]
    if probed.seed:
        words += ["--seed", str(probed.seed)]
    if probed.timeout != _USUAL_TIMEOUT:
        words += ["--timeout", f"{probed.timeout:g}"]
    return Hints(lambda text: shlex.join([*words, "--situation", text, "--", *probed.command]), "--allow {}".format)


def _score(shape: str, probed: "Probed", report: "Report", obstacle: str | None) -> "Score":
    from ..explore.scorecard import Score, score

    for trial, exit in probed.exits.items():
        names = [variation.kind.name for variation in trial.situation] or ["plain"]
        if names == [shape]:
            found = score(shape, trial, has_tools=bool(probed.tools))
            if obstacle:
                found = Score(shape, "not tested", obstacle)
            return found._replace(exit_status=exit.status, said=exit.said)
    reason = obstacle or report.not_tried.get(shape, "it calls the tool think, which --tool does not name")
    return Score(shape, "not tested", reason)


def _show_json(scores: Sequence["Score"], report: "Report") -> None:
    from ..explore.scorecard import scorecard_json

    document = scorecard_json(scores) | report.to_json()
    for fault, cause in zip(document["faults"], report.faults, strict=True):
        fault["repeat"] = report.hints.repeat(cause.situation)
    click.echo(json.dumps(document, indent=1))


def _show_one_situation(plain: "Score", report: "Report") -> None:
    if plain.exit_status:
        click.echo(f"With nothing varied, the command exited with {plain.exit_status}.")
        click.echo(printable(indent(plain.said, "    ")) + "\n")
    click.echo(report)


def _show_scorecard(scores: Sequence["Score"], report: "Report") -> None:
    from ..explore.scorecard import scorecard_text

    click.echo(scorecard_text(scores, with_findings=True))
    for cause in report.faults:
        if not cause.is_about_a_request:  # the scorecard has those
            click.echo(f"\n{cause.to_text(report.hints)}")


def _show_everything(scores: Sequence["Score"], report: "Report") -> None:
    from ..explore.scorecard import scorecard_text

    click.echo(scorecard_text(scores, with_findings=False))
    click.echo(f"\n{report}")


def _exit_status(scores: Sequence["Score"], of_the_plain_run: int, report: "Report", is_a_scorecard: bool) -> int:
    """Only a client that was tested, and ran to its end wherever nothing went wrong, has passed."""
    if any(cause.rule != "nothing-shaken" for cause in report.faults):
        return 1
    for each in scores:
        may_give_up = BY_NAME[each.shape].cut_at
        if each.exit_status and not may_give_up:
            return each.exit_status
    if of_the_plain_run:
        return of_the_plain_run
    if is_a_scorecard:
        return int(all(each.result == "not tested" for each in scores))
    return int(bool(report.faults))
