"""The package as another project gets it: from a wheel, and from a git URL of the last commit."""

import shutil
import subprocess

import pytest

from tests.docs.tutorial import follow_the_tutorial
from tests.environments import ROOT, offline, python_with, uv


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_tutorial_and_the_command_work_outside_the_checkout(source, tmp_path):
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        uv("build", ROOT, "--out-dir", tmp_path / "dist")
        [requirement] = (tmp_path / "dist").glob("*.whl")
    python = python_with(f"from-{source}", "--reinstall-package=mockclaude", requirement, "anthropic")
    shutil.copy(ROOT / "docs/examples/my_app.py", tmp_path)
    follow_the_tutorial(python, tmp_path)

    def run(*command):
        return subprocess.run(
            command, cwd=tmp_path, env=offline(), stdout=subprocess.PIPE, text=True, check=True
        ).stdout

    command = python.with_name("mockclaude")
    assert "0 failing" in run(command, "serve", "--", python, "-c", "import my_app; my_app.my_agent('Hi')")
    assert "prefers-color-scheme" in run(command, "show", "--html", ROOT / "cassettes/weather.json")
    assert len(list(python.parent.parent.glob("lib/*/site-packages/*mockclaude/py.typed"))) == 2
