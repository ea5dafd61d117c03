"""Following the tutorial as a reader would, with a loopback server in the place of the live API."""

import shlex
import subprocess

from mockclaude import MockClaude, tool_use
from tests.docs.examples import blocks_in
from tests.environments import ROOT, offline

KEY = "sk-ant-api03-" + "Zq7Lm2Xv9" * 8


def follow_the_tutorial(python, folder):
    app = folder / "shop.py"
    app.write_text((ROOT / "docs/examples/shop.py").read_text(encoding="utf-8"), encoding="utf-8")
    commands = 0
    for language, text in blocks_in(ROOT / "docs/tutorial.md"):
        if language == "python":
            with (folder / "test_shop.py").open("a", encoding="utf-8") as file:
                file.write(f"{text}\n\n")
        elif language == "diff":
            old, new = (line[1:] for line in text.splitlines())
            app.write_text(app.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
        elif language == "console":
            command, *shown = text.splitlines()
            output = run(python, folder, shlex.split(command)[1:])
            assert [line for line in shown if line not in output] == [], output
            assert ("failed" in output) == ("failed" in text), output
            commands += 1
    assert commands == 6 and KEY not in (folder / "cassettes/refund.json").read_text(encoding="utf-8")


def run(python, folder, command):
    def output(variables):
        done = subprocess.run([python, "-B", "-m", *command], cwd=folder, env=variables, capture_output=True, text=True)
        return done.stdout + done.stderr

    variables = offline()
    if "--mockclaude-record=once" not in command:
        return output(variables)
    with MockClaude(serve=True) as api:
        api.reply(tool_use("refund", {"order": "A17", "amount": 250})).reply("It is done.")
        return output(variables | {"ANTHROPIC_BASE_URL": api.url, "ANTHROPIC_API_KEY": KEY})
