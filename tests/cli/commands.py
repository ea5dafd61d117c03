"""The command line in this process. What serves, or minds a program, needs a process of its own: `support.cli`."""

from click.testing import CliRunner

from mockclaude.cli import main


def invoke(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), prog_name="mockclaude", catch_exceptions=False)
