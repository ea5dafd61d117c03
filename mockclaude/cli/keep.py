"""`keep`: using a recording that was kept aside."""

from collections.abc import Sequence
from pathlib import Path

import click

from ..cassette.location import shown
from ..cassette.recording import aside
from ..checks.report import printable
from .options import as_usage_error


@click.command()
@click.argument("paths", metavar="FILE.partial...", nargs=-1, required=True, type=click.Path(path_type=Path))
def keep(paths: Sequence[Path]) -> int:
    """Put a recording that was kept aside into its cassette.

    \b
    Example:
      mockclaude keep cassettes/.mockclaude/agent.json.partial
    """
    for kept in paths:
        with as_usage_error():
            path, count = aside.keep(kept)
        click.echo(printable(f"put {count} exchanges into {shown(path)}"))
    return 0
