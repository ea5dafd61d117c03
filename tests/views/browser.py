"""Headless Chromium, and a session worth looking at. `python -m tests.views.browser` writes the README's screenshot."""

import os
import shutil
import subprocess
import tempfile
from contextlib import suppress

import anthropic

from mockclaude import MockClaude, redacted_thinking, thinking
from tests.support import ROOT, assistant, blocks, result, user, weather_call
from tests.support import ask as send

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--no-proxy-server", "--hide-scrollbars"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]


def chromium(url, *flags):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [CHROMIUM, *FLAGS, f"--user-data-dir={profile}", *flags, url]
        return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout


def trimming_session(claude, question="Should I pack an umbrella for Paris or Oslo?"):
    claude.reply(thinking("I need both forecasts. Paris first."), weather_call())
    claude.reply(
        thinking("Paris is dry. Now Oslo."),
        redacted_thinking(),
        "Paris is fine. Let me check Oslo. \n\n",
        weather_call("Oslo"),
    )
    messages = [user(question)]
    with suppress(anthropic.BadRequestError):
        for output in ("31°C, sunny", "9°C, rain", ""):
            content = blocks(send(claude.client(), messages, system="You are a travel assistant."))
            trimmed = [{**block, "text": block["text"].strip()} if "text" in block else block for block in content]
            messages += [assistant(*trimmed), user(result(content[-1]["id"], output))]
    claude.expect("echo-text-changed")


def screenshot(path, *flags):
    with MockClaude(serve=True) as claude:
        trimming_session(claude)
        chromium(
            f"{claude.url}/_mockclaude/",
            f"--screenshot={path}",
            "--window-size=1000,900",
            "--virtual-time-budget=2000",
            *flags,
        )


if __name__ == "__main__":
    screenshot(ROOT / "docs/inspector.png")
