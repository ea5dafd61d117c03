import re

from mockclaude import thinking, tool_use
from tests.cassette.recordings import save, unchecked
from tests.checks.cases import change
from tests.support import cli, run_agent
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
    cli("show", cassette, "--html", tmp_path / "a.html")
    html = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert cli("show", "--html", cassette).stdout.strip() == html.strip()
    assert "<ins>&lt;U+200B&gt;</ins>" in html
    assert not re.search(r"<(img|script|link|iframe)|url\(|@import", html)
