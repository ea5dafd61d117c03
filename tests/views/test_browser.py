"""The live page, in Chromium."""

import os
import re
import subprocess
import threading
from base64 import b64encode
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest
import yaml

from mockclaude import MockClaude
from tests.support import MODEL, WEATHER, ask, assistant, read_until, result, running, sdk, text_block, user
from tests.views.browser import ATTACK, CHROMIUM, PIXEL, chromium, queue, say, screenshot, serving, trimming_session

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A script's error, or anything that the page's policy blocks, fails the test."""
    page = browser.new_page(viewport={"width": 1280, "height": 700}, permissions=["clipboard-read", "clipboard-write"])
    problems = []
    page.on("pageerror", problems.append)
    page.on("console", lambda message: "Content Security Policy" in message.text and problems.append(message.text))
    yield page
    page.close()
    assert problems == []


@pytest.fixture
def server():
    with serving() as server:
        yield server


def tab_to(page, selector):
    for _ in range(60):
        if page.evaluate("selector => document.activeElement.matches(selector)", selector):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab never reaches {selector}")


def test_the_root_leads_to_an_empty_page_that_fills(page, server):
    page.goto(server.url)
    expect(page.locator("#connect")).to_contain_text(f"ANTHROPIC_BASE_URL={server.url}")
    expect(page.locator("#empty")).to_be_visible()
    say(server, user("A late question."))
    expect(page.locator("#steps")).to_contain_text("A late question.")
    expect(page.locator("#empty")).to_be_hidden()


def test_blocks_are_told_apart_and_invisible_differences_marked(page):
    with MockClaude(serve=True) as claude:
        trimming_session(claude, ATTACK)
        page.goto(f"{claude.url}/_mockclaude/")
        expect(page.locator("#summary")).to_have_text("3 requests, 1 finding")
        assert all(
            page.locator(f".block.{kind}").count() for kind in ("thinking", "redacted", "text", "call", "result")
        )
        assert page.locator("del").text_content() == "·↵\n↵\n"
        assert page.locator("img").count() == 0 and page.title() == "mockclaude: inspector"


@pytest.mark.parametrize("width", [1280, 380])
def test_nothing_moves_under_the_reader(page, server, width):
    page.set_viewport_size({"width": width, "height": 700})
    question = user("\n".join(f"Line {number}." for number in range(200)))
    reply = say(server, question).json()["content"]
    page.goto(server.url)
    page.wait_for_selector("[data-part=parameters] dl")
    page.locator(".long pre").first.evaluate(
        "pre => { pre.scrollIntoView(); pre.scrollTop = 300; getSelection().selectAllChildren(pre) }"
    )
    measure = """() => {
        const pre = document.querySelector('.long pre');
        return [pre.scrollTop, pre.getBoundingClientRect().top, String(getSelection())];
    }"""
    before = page.evaluate(measure)
    say(server, question, assistant(*reply), user("Go on."))
    say(server, user("Another conversation."))
    expect(page.locator(".row")).to_have_count(3)
    expect(page.locator(".step")).to_have_count(2)
    assert page.evaluate(measure) == before and before[0] == 300 and "Line 199." in before[2]


def test_a_reply_that_arrives_leaves_the_selection(page, upstream):
    release = threading.Event()
    upstream.answers.append((200, {}, [release, b'{"content": [{"type": "text", "text": "At last."}]}']))
    with serving(upstream=upstream.url, automatic=None) as server:
        threading.Thread(target=say, args=(server, user("A slow one.")), daemon=True).start()
        page.goto(server.url)
        expect(page.locator(".request")).to_contain_text("waiting")
        page.locator(".step pre").evaluate("pre => getSelection().selectAllChildren(pre)")
        release.set()
        expect(page.locator(".step")).to_contain_text("At last.")
    assert page.evaluate("String(getSelection())") == "A slow one."


def test_an_old_failure_is_reached_and_a_scrolled_list_holds_still(page, server):
    say(server, user("The bad one."), top_k=1)
    for number in range(300):
        say(server, user(f"Good {number}."))
    page.goto(server.url)
    row = page.locator(".row", has_text="Good 250.")
    row.scroll_into_view_if_needed()
    before = row.bounding_box()
    page.wait_for_event("response")
    say(server, user("One more."))
    expect(page.locator("#newer")).to_have_text("↑ 1 newer")
    assert row.bounding_box() == before
    page.click("#newer")
    expect(page.locator(".row").first).to_contain_text("One more.")
    page.click("#older")
    expect(page.locator(".row")).to_have_count(302)
    page.click("#failing")
    expect(page.locator(".row")).to_have_count(1)
    expect(page.locator(".finding")).to_contain_text("sampling-deprecated")


def test_a_whole_visit_by_keyboard(page, server):
    queue(server, "First answer.")
    say(server, user("A needle " + "x " * 15_000 + "the very end"))
    say(server, user("A needle too."), top_k=1)
    say(server, user("Hay."))
    page.goto(server.url)
    expect(page.locator(".row")).to_have_count(3)
    keys = page.keyboard
    keys.type("/needle")
    expect(page.locator(".row")).to_have_count(2)
    keys.press("Enter")
    keys.press("ArrowDown")
    expect(page.locator("#details")).to_contain_text("reply 1 of the queue")
    assert page.url.endswith("#request-1")

    tab_to(page, "#download")
    with page.expect_download() as download:
        keys.press("Enter")
    assert yaml.safe_load(download.value.path().read_text()) == {"replies": ["First answer."]}

    tab_to(page, ".long input")
    expect(page.locator(".step .rest")).to_be_hidden()
    keys.press("Space")
    expect(page.locator(".step .rest")).to_be_visible()
    expect(page.locator(".step .rest")).to_contain_text("the very end")

    tab_to(page, "[data-part=curl] summary")
    keys.press("Enter")
    page.wait_for_selector("[data-part=curl] .copy")
    keys.press("Tab")
    keys.press("Enter")
    expect(page.locator("#toast")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()").startswith(f"curl -sS -X POST {server.url}/v1/messages")

    keys.press("/")
    keys.press("Tab")
    keys.press("ArrowDown")  # failing
    expect(page.locator(".row")).to_have_count(1)
    tab_to(page, "#open-queue")
    keys.press("Enter")
    keys.type("From the page.")
    keys.press("Tab")
    keys.press("Enter")
    expect(page.locator("#open-queue")).to_contain_text("1 waiting")
    assert say(server).json()["content"][-1]["text"] == "From the page."


def test_queueing_each_kind_of_reply_behind_a_token(page):
    with serving(token="s3cret") as server:
        page.goto(f"{server.url}/_session/a?token=s3cret")
        for kind, content in [("tool", '{"location": "Oslo"}'), ("error", "Slow down."), ("json", '{"contnet": 1}')]:
            page.click("#open-queue")
            page.select_option("#queue [name=kind]", kind)
            if kind == "tool":
                page.fill("[name=tool]", "get_weather")
            page.fill("[name=content]", content)
            page.click(".actions button")
        expect(page.locator("#queue-error")).to_contain_text("did you mean 'content'?")
        assert say(server, session="a", tools=[WEATHER]).json()["content"][-1]["input"] == {"location": "Oslo"}
        assert say(server, session="a").json()["error"]["message"] == "Slow down."


def queue_in(server, session, *replies):
    server.post(f"/_session/{session}/_mockclaude/replies", json={"replies": replies}).raise_for_status()


def test_waiting_replies_are_listed_and_one_is_removed(page):
    with serving(token="s3cret") as server:
        server.headers["authorization"] = "Bearer s3cret"
        queue_in(server, "a", "First.", "<img src=x>", {"content": "Third.", "times": 2}, {"error": 429})
        page.goto(f"{server.url}/_session/a?token=s3cret")
        page.click("#open-queue")
        replies = page.locator("#waiting li")
        expect(replies).to_contain_text(["First.", "<img src=x>", "reply 3, 2 times", "error 429"])

        # A slow double click: the next reply has moved under the pointer.
        page.get_by_label("Remove session a, reply 2").click()
        expect(replies).to_have_count(3)
        expect(page.locator("#waiting h2")).to_be_focused()
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)

        assert [say(server, session="a").json()["content"][-1]["text"] for _ in range(2)] == ["First.", "Third."]
        expect(replies).to_contain_text(["Third.", "error 429"])
        expect(page.locator("#open-queue")).to_have_text("Queue a reply (2 waiting)")


def test_a_double_click_queues_once(page, server):
    held = []
    page.route("**/replies?*", lambda route: held.append(route))
    page.goto(server.url)
    for number, text in enumerate(["Once.", "Again."], 1):
        page.click("#open-queue")
        page.fill("[name=content]", text)
        page.dblclick(".actions button")
        page.keyboard.press("Enter")
        page.wait_for_event("response")
        assert len(held) == number
        held[-1].continue_()
        expect(page.locator("#queue")).to_be_hidden()
    expect(page.locator("#waiting li")).to_contain_text(["Once.", "Again."])


def test_waiting_replies_are_counted_by_session(page, server):
    queue_in(server, "a", "For a.")
    queue_in(server, "b", "For b.", "For b too.")
    say(server, session="c")
    page.goto(server.url)
    expect(page.locator("#sessions button")).to_have_text(["a0· 1 waiting", "b0· 2 waiting", "c1"])
    expect(page.locator("#open-queue")).to_have_text("Queue a reply (3 waiting)")
    for session, words, listed in [("c", "", 0), ("b", " (2 waiting)", 2)]:
        page.click(f"#sessions [value={session}]")
        expect(page.locator("#open-queue")).to_have_text(f"Queue a reply{words}")
        expect(page.locator("#waiting li")).to_have_count(listed)
    page.goto(f"{server.url}/_session/a/")
    expect(page.locator("#open-queue")).to_have_text("Queue a reply (1 waiting)")


def test_a_filter_leaves_no_unrelated_conversation(page, server):
    say(server, user("The bad one."), session="a", top_k=1)
    say(server, user("Older in b."), session="b")
    say(server, user("Newer in b."), session="b")
    say(server, user("In no session."))
    steps, session = page.locator("#steps"), page.locator("#session")
    page.goto(server.url)
    expect(session).to_have_text("default session")

    page.click(".row:has-text('Older in b.')")
    page.click("#sessions [value=b]")
    expect(page.locator(".row")).to_have_count(2)
    expect(steps).to_contain_text("Older in b.")  # it still matches, so it stays
    expect(session).to_have_text("session b")

    page.click("#sessions [value=a]")
    expect(steps).to_contain_text("The bad one.")
    expect(session).to_have_text("session a")
    assert "#" not in page.url

    page.select_option("#filters [name=session]", "*")
    page.click(".row:has-text('Older in b.')")
    expect(steps).to_contain_text("Older in b.")
    page.click("#failing")
    expect(steps).to_contain_text("The bad one.")

    page.click(".row")
    page.click("#sessions [value=b]")  # none of its requests fails
    expect(page.locator("#no-match")).to_be_visible()
    for gone in ("#conversation", "#details", "#gone"):
        expect(page.locator(gone)).to_be_hidden()
    say(server, user("Bad in b."), session="b", top_k=1)
    expect(steps).to_contain_text("Bad in b.")


@pytest.mark.parametrize(
    ("header", "prefix", "variable"),
    [
        (None, "", "ANTHROPIC_API_KEY"),  # whichever the installed SDK sends
        ("x-api-key", "", "ANTHROPIC_API_KEY"),
        ("authorization", "Bearer ", "ANTHROPIC_API_KEY"),
        ("authorization", "Bearer ", "ANTHROPIC_AUTH_TOKEN"),
    ],
)
def test_a_copied_command_reads_the_key_from_the_environment(page, server, tmp_path, header, prefix, variable):
    if header:
        del server.headers["x-api-key"]
        server.headers[header] = f"{prefix}zq7-private-key"
        say(server)
    else:
        ask(sdk(server.url).with_options(api_key="zq7-private-key"))
    page.goto(server.url)
    page.click("[data-part=curl] summary")
    page.click("[data-part=curl] .copy")
    expect(page.locator("#toast")).to_have_text("Copied")
    command = page.evaluate("navigator.clipboard.readText()")
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), variable: "zq8-from-the-shell"}
    subprocess.run(["sh"], input=command, env=environment, text=True, capture_output=True, check=True, timeout=60)

    first, again = (
        {name: record.sent.headers.get(name, "") for name in ("x-api-key", "authorization")}
        for record in server.sessions.get("").journal().records
    )
    assert again == {name: value.replace("zq7-private-key", "zq8-from-the-shell") for name, value in first.items()}
    assert "zq7" in str(first) and "zq7" not in command


def test_requests_and_conversations_have_tokens_and_a_cost(page, server):
    usage = {"input_tokens": 2000, "cache_read_input_tokens": 8000, "output_tokens": 1000}
    queue(server, {"content": "One.", "usage": usage}, {"content": "Two.", "usage": usage}, "Three.")
    messages = [user("Start."), assistant("One."), user("More."), assistant("Two."), user("Last.")]
    say(server, *messages[:1])
    page.goto(server.url)
    each = "10,000 tokens in (80% from the cache), 1,000 out, $0.0390"
    expect(page.locator(".total")).to_have_text(each)
    expect(page.locator("#details")).to_contain_text("$0.0390")
    say(server, *messages[:3])
    expect(page.locator(".spent")).to_have_text([each, each])
    expect(page.locator(".total")).to_have_text("20,000 tokens in (80% from the cache), 2,000 out, $0.0780")
    say(server, *messages, model="claude-new-9")
    expect(page.locator(".total")).to_have_text(re.compile(r"out, no price for claude-new-9 \(estimated tokens\)$"))


def test_many_sessions_each_have_counts_and_a_mark(page, server):
    for number in range(124):
        say(server, session=f"worker-{number}", **({"top_k": 1} if number == 77 else {}))
    page.goto(server.url)
    expect(page.locator("#summary")).to_have_text("124 requests, 1 finding")
    expect(page.locator("#sessions button")).to_have_count(124)
    expect(page.locator("#sessions .fails")).to_have_text("worker-771 of 1 failing")
    expect(page.locator("#sessions .fails")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") == 1280
    tab_to(page, "#sessions .fails")
    page.keyboard.press("Enter")
    expect(page.locator(".row")).to_have_count(1)
    page.click(".row")
    expect(page.locator(".finding")).to_contain_text("sampling-deprecated")
    page.goto(f"{server.url}/_session/wroker-1/")
    expect(page.locator("#unknown")).to_be_visible()
    assert len(server.sessions.doubles()) == 124


def test_changes_faults_and_other_routes_are_shown(page, server):
    queue(server, "Hi.", {"content": "Lost.", "fault": "drop"}, {"error": 429, "message": "Slow down."})
    say(server, user("Hello."), system="Be brief.")
    with suppress(httpx.TransportError):
        say(server, user("Hello."), assistant("Hi."), user("More."), system="Be kind.", model="claude-haiku-4-5")
    say(server, user("Again."))
    server.get("/v1/models")
    server.post("/v1/messages/count_tokens", json={"model": MODEL, "messages": [user("Count me.")]})
    page.goto(f"{server.url}/_mockclaude/#request-2")
    for words in ("Be brief.", "Be kind.", "claude-haiku-4-5", "Changed since request 1: model, system"):
        expect(page.locator("#steps")).to_contain_text(words)
    rows = ["count_tokens", "GET /v1/models", "429 Slow down.", "connection dropped, no response", "200 end_turn"]
    expect(page.locator(".row")).to_contain_text(rows)
    page.select_option("[name=route]", "GET /v1/models")
    expect(page.locator(".row")).to_have_count(1)


def test_text_stays_text_in_every_part_and_fits_a_phone(page, server):
    def image(media_type, data):
        return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}

    svg = b64encode(f"<svg xmlns='http://www.w3.org/2000/svg'>{ATTACK}</svg>".encode()).decode()
    linked = {"type": "image", "source": {"type": "url", "url": f"{server.url}/never-fetched{ATTACK}"}}
    call = {"type": "tool_use", "id": ATTACK, "name": ATTACK, "input": {ATTACK: ATTACK}}
    images = [image("image/png", PIXEL), image("image/svg+xml", svg), image("image/png", ATTACK), linked]
    messages = [user(text_block(ATTACK), *images), assistant(call), user(result(ATTACK, ATTACK))]
    body = {"model": ATTACK + "m" * 300, "system": ATTACK, "tools": [{"name": ATTACK}], ATTACK: ATTACK}
    server.post("/v1/messages", json={**body, "messages": messages}, headers={"x-note": ATTACK})
    page.set_viewport_size({"width": 380, "height": 700})
    page.goto(server.url)
    page.wait_for_selector(".part")
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    expect(page.locator(".part > div:empty")).to_have_count(0)
    expect(page.locator(".media", has_text="svg+xml")).to_contain_text(ATTACK)
    assert page.locator("img").evaluate_all("all => all.map(each => each.naturalWidth)") == [1]
    assert (page.locator("script").count(), page.locator("svg").count()) == (1, 0)
    assert page.evaluate("document.documentElement.scrollWidth") == 380


def test_the_terminals_links_lead_to_the_page_until_the_server_stops(page):
    with running("serve") as process:
        say(process.http, user("Fine."))
        say(process.http, user("Wrong."), session="w1", top_k=1)
        request, finding = (read_until(process, "#request-1").split()[-1] for _ in range(2))
        page.goto(finding)
        expect(page.locator(".finding")).to_be_focused()
        page.goto(request)
        expect(page.locator("#steps")).to_contain_text("Fine.")
        expect(page.locator("#offline")).to_be_hidden()
    expect(page.locator("#offline")).to_contain_text("The server is not answering")
    expect(page.locator("#steps")).to_contain_text("Fine.")


def test_light_and_dark_differ(browser, tmp_path):
    for scheme in ("light", "dark"):
        screenshot(browser, tmp_path / f"{scheme}.png", color_scheme=scheme)
    assert (tmp_path / "light.png").read_bytes() != (tmp_path / "dark.png").read_bytes()


def test_a_page_on_localhost_can_call_the_api(page):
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
        threading.Thread(target=app.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{app.server_port}/")
        expect(page.locator("body")).to_contain_text("Hello, browser.")
        page.close()  # the browser's idle connection would hold up the shutdown
        app.shutdown()
