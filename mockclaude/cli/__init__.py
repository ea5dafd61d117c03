"""The `mockclaude` command."""

import io
import sys
from typing import Any

import click

from ..api.secrets.hiding import hide_keys
from ..checks.report import printable
from .check import check
from .convert import convert
from .files import keep, schema, show
from .probe import probe
from .serve import record, serve, watch


class _Commands(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        """Gives a mistake one line and status 2, in place of click's usage text."""
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        options["standalone_mode"] = False
        try:
            sys.exit(super().main(*arguments, **options))
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
        except click.ClickException as error:
            message = " ".join(error.format_message().splitlines())
            click.echo(f"mockclaude: {printable(hide_keys(message))}", err=True)
        except click.Abort:
            sys.exit(130)
        sys.exit(2)


@click.group(cls=_Commands, commands=[serve, watch, record, keep, check, show, convert, probe, schema])
@click.version_option(package_name="mockclaude")
@click.help_option("-h", "--help")
def main() -> None:
    """A test double for Anthropic's Messages API that checks what your client sends back.

    \b
    Exit status: 0 clean, 1 failing findings or nothing checked, 2 bad usage or an unreadable file.
    A failing COMMAND's own status wins.

    \b
    Example:
      mockclaude serve
    """
