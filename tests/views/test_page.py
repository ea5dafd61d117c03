import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from mockclaude import MockClaude, thinking, tool_use
from mockclaude.views import page
from tests.cassette.recordings import save, unchecked
from tests.checks.cases import change
from tests.support import cli, post, run_agent, user
from tests.views.browser import CHROMIUM, chromium, screenshot, trimming_session

needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")
ATTACK = '"><img src=x onerror="document.title=1"></pre></script><script>document.title=1</script>'


def rendered(url):
    return chromium(url, "--dump-dom", "--virtual-time-budget=3000")


@needs_chromium
def test_the_live_page_shows_blocks_and_marks_invisible_differences():
    with MockClaude(serve=True) as claude:
        trimming_session(claude, ATTACK)
        dom = rendered(f"{claude.url}/_mockclaude/")
    assert {"thinking", "redacted", "text", "call", "result"} <= set(re.findall(r'class="block (\w+)"', dom))
    assert "Let me check Oslo.<del>·↵\n↵\n</del>" in dom and "3 requests, 1 finding" in dom
    assert "<img" not in dom and "<title>mockclaude: inspector</title>" in dom


@needs_chromium
def test_conversations_appear_as_they_happen():
    with MockClaude(serve=True, auto=True) as claude:
        show = page.live_view

        def then_a_request_arrives(requests):
            if not requests:
                post(claude, messages=[user("A late question.")])
            return show(requests)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(page, "live_view", then_a_request_arrives)
            dom = rendered(f"{claude.url}/_mockclaude/")
    assert "A late question." in dom and "No requests yet" not in dom


@needs_chromium
def test_light_and_dark_differ(tmp_path):
    for scheme in (0, 1):
        screenshot(tmp_path / f"{scheme}.png", f"--blink-settings=preferredColorScheme={scheme}")
    assert (tmp_path / "0.png").read_bytes() != (tmp_path / "1.png").read_bytes()


@needs_chromium
def test_a_page_on_localhost_can_call_the_api():
    class App(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("content-type", "text/html")
            self.end_headers()
            self.wfile.write(script.encode())

    with MockClaude(serve=True) as claude, HTTPServer(("127.0.0.1", 0), App) as app:
        claude.reply("Hello, browser.")
        script = f"""<body><script>fetch("{claude.url}/v1/messages", {{
            method: "POST",
            headers: {{"x-api-key": "k", "anthropic-version": "2023-06-01", "content-type": "application/json"}},
            body: JSON.stringify({{model: "claude-opus-4-8", max_tokens: 99,
                messages: [{{role: "user", content: "Hi"}}]}}),
        }}).then(r => r.json()).then(message => document.body.append(message.content[0].text))</script>"""
        threading.Thread(target=app.serve_forever, args=(0.01,), daemon=True).start()
        dom = rendered(f"http://127.0.0.1:{app.server_port}/")
        app.shutdown()
    assert "Hello, browser." in dom


def test_show_html_is_one_file_in_which_text_stays_text(tmp_path):
    claude = (
        unchecked()
        .reply(thinking(ATTACK), ATTACK, {"type": ATTACK}, tool_use("get_weather", {ATTACK: ATTACK}))
        .reply("Done.")
    )
    run_agent(
        claude.client(), ATTACK, edit=change(1, text=f"\u200b{ATTACK}"), output=ATTACK, model=ATTACK, system=ATTACK
    )
    cassette = save(tmp_path / "a.json", claude)
    cli("show", cassette, "--html", tmp_path / "a.html")
    html = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert cli("show", "--html", cassette).stdout.strip() == html.strip()
    assert "<ins>&lt;U+200B&gt;</ins>" in html
    assert not re.search(r"<(img|script|link|iframe)|url\(|@import", html)
