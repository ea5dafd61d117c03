"""Options and error handling that the commands share."""

from collections.abc import Iterator
from contextlib import contextmanager

import click

from ..api.catalog.models import ModelTable
from ..checks.policy import MODES, waiver_ids
from ..checks.table import rule_ids


@contextmanager
def as_usage_error() -> Iterator[None]:
    """Makes a bad value or an unreadable file one line of output, and status 2."""
    try:
        yield
    except ValueError as error:
        raise click.ClickException(str(error)) from None
    except OSError as error:
        problem = str(error)
        if error.filename:
            problem = f"{error.filename}: {error.strerror}"
        raise click.ClickException(problem) from None


def _rules(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> frozenset[str]:
    names = []
    for value in values:
        names += [name.strip() for name in value.split(",")]
    with as_usage_error():
        if parameter.name == "allow":
            return waiver_ids(names)
        return rule_ids(names)


def _models(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> ModelTable:
    if not all("=" in value for value in values):
        raise click.BadParameter("expected NEW=KNOWN, such as claude-opus-6=claude-opus-5-6")
    with as_usage_error():
        return ModelTable(dict(value.split("=", 1) for value in values))


check_option = click.option(
    "--check",
    "mode",
    type=click.Choice(MODES),
    default="strict",
    show_default=True,
    help="strict also fails a changed echo that the live API accepts.",
)
allow_option = click.option(
    "--allow", multiple=True, metavar="ID", callback=_rules, help="Switch a rule off; ID:past, for finished turns."
)
forbid_option = click.option(
    "--forbid", multiple=True, metavar="ID", callback=_rules, help="Make a notice fail, or switch a rule on."
)
models_option = click.option(
    "--model",
    "models",
    multiple=True,
    metavar="NEW=KNOWN",
    callback=_models,
    help="Treat a new model like a known one.",
)
format_option = click.option(
    "--format", "output", type=click.Choice(["text", "json"]), default="text", show_default=True
)
scrub_option = click.option("--scrub", multiple=True, metavar="REGEX", help="Also keep this out of files and output.")


class TakesCommand(click.Command):
    """Passes what follows `--` as the argument `command`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = len(args)
        if "--" in args:
            split = args.index("--")
        if split == len(args) - 1:
            raise click.UsageError("there is no command after --")
        rest = super().parse_args(ctx, args[:split])
        ctx.params["command"] = args[split + 1 :]
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]
