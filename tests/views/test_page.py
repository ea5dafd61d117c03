import re

from mockclaude import thinking, tool_use
from mockclaude.cassette.exchange import Exchange
from mockclaude.cassette.format.encoding import Encoder
from tests.cassette.recordings import save, unchecked
from tests.checks.cases import change
from tests.support import MODEL, cli_in_process, post, run_agent, user
from tests.views.browser import ATTACK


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
    cli_in_process("show", cassette, "--html", tmp_path / "a.html")
    html = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert cli_in_process("show", "--html", cassette).stdout.strip() == html.strip()
    assert "<ins>&lt;U+200B&gt;</ins>" in html
    assert not re.search(r"<(img|script|link|iframe)|url\(|@import", html)


def test_an_html_file_gets_html_with_every_route_and_its_findings(tmp_path):
    claude = unchecked()
    post(claude, {"model": MODEL, "messages": [user(" ")]}, path="/v1/messages/count_tokens")
    body = claude.requests[0].body
    exchange = Exchange(path="/v1/messages/count_tokens", request=body, response={"input_tokens": 7})
    (tmp_path / "a.json").write_text(Encoder([exchange]).text())
    for name in ("a.html", "a.txt"):
        cli_in_process("show", tmp_path / "a.json", tmp_path / name)
    html, transcript = ((tmp_path / name).read_text(encoding="utf-8") for name in ("a.html", "a.txt"))
    assert html.startswith("<!doctype html>") and 'id="request-1-finding-1"' in html
    assert "request 1: POST /v1/messages/count_tokens -> 200\n    ! request 1" in transcript
