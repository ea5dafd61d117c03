"""Headless Chromium, and a session worth looking at. `python -m tests.views.browser` writes the manual's screenshot."""

import os
import shutil
from contextlib import contextmanager, suppress

import anthropic
import httpx

from mockclaude import MockClaude, redacted_thinking, thinking
from mockclaude.adapters.server.access import Access
from mockclaude.adapters.server.asgi import App
from mockclaude.adapters.server.listener import Listener, Server
from mockclaude.adapters.server.sessions import Sessions
from mockclaude.double.settings import Settings
from mockclaude.replies.automatic import automatic_reply
from tests.support import HEADERS, MODEL, ROOT, assistant, blocks, result, user, weather_call
from tests.support import ask as send

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
ATTACK = '"><img src=x onerror="document.title=1"></pre></script><script>document.title=1</script>'
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--no-proxy-server", "--hide-scrollbars"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@contextmanager
def serving(token=None, **settings):
    """What `mockclaude serve` runs, in this process. Yields a client for it, with `.url` and `.sessions`."""
    sessions = Sessions(Settings(**{"automatic": automatic_reply, "history": 5000, "real_time": True, **settings}), [])
    url = Server(App(sessions.get, Access(token=token), sessions), Listener()).url
    with httpx.Client(base_url=url, headers=HEADERS, timeout=30) as http:
        http.url, http.sessions = url, sessions
        yield http


def say(http, *messages, session="", **fields):
    body = {"model": MODEL, "max_tokens": 999, "messages": messages or [user("Hello.")], **fields}
    return http.post("/v1/messages", json=body, headers={"x-mockclaude-session": session})


def queue(http, *replies):
    http.post("/_mockclaude/replies", json={"replies": replies}).raise_for_status()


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


def screenshot(browser, path, **options):
    with MockClaude(serve=True) as claude:
        claude.reply("Bonjour !").error(429, "Too many requests this minute.").reply("Sunny all week.")
        client = claude.client(max_retries=0)
        client.messages.count_tokens(model=MODEL, messages=[user("Say hello in French.")])
        send(client, [user("Say hello in French.")], stream=True)
        for _ in range(2):
            with suppress(anthropic.RateLimitError):
                send(client, [user("Sum up the forecast for Rome.")])
        trimming_session(claude)
        page = browser.new_page(**{"viewport": {"width": 1360, "height": 980}, **options})
        page.goto(f"{claude.url}/_mockclaude/")
        page.wait_for_selector("[data-part=parameters] dl")
        page.screenshot(path=path)
        page.close()


if __name__ == "__main__":
    with chromium() as browser:
        screenshot(browser, ROOT / "docs/inspector.png")
