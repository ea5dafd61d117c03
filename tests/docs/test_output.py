import re
import shutil

from tests.docs.examples import examples_in
from tests.support import ROOT

PAGES = sorted((ROOT / "docs").rglob("*.md"))
DROPS_REDACTED = '[block for block in response.content if block.type != "redacted_thinking"]'


def without_line_numbers(text):
    return re.sub(r"\.py:\d+", ".py", text)


def test_the_findings_that_pages_show_are_what_is_printed(pytester):
    app = (ROOT / "docs/examples/my_app.py").read_text(encoding="utf-8")
    pytester.makepyfile(
        my_app=app.replace('"content": response.content', f'"content": {DROPS_REDACTED}'),
        test_chat=(ROOT / "tests/docs/mistakes.py").read_text(encoding="utf-8"),
    )
    shutil.copytree(ROOT / "cassettes", pytester.path / "cassettes")
    printed = without_line_numbers(pytester.runpytest_subprocess("--mockclaude-shake=3").stdout.str())

    shown = [text for page in PAGES for text in examples_in(page, "text") if text.startswith("request")]
    lines = [line.strip().removesuffix("...") for text in shown for line in without_line_numbers(text).splitlines()]
    assert shown and [line for line in lines if line not in printed] == []
