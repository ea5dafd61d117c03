"""The parts of the docs that come from the code: `python -m tests.tools.generate_docs` rewrites them."""

import json
import re

from mockclaude.checks.table import FAMILIES
from mockclaude.explore.kinds import KINDS
from mockclaude.replies.scenarios.format import json_schema
from mockclaude.replies.shapes import BY_NAME, SHAPES
from tests.support import ROOT

INTRODUCTION = """\
# Rules

Generated from the rule table by `python -m tests.tools.generate_docs`. [Checks](../explanation/checks.md#verdicts) explains the verdicts.

A rejection is a 400 unless another status is given. Only the first is reported, in the order of this page. The evidence
is *recorded* (others' real traffic or reports), *documented* or *inferred*. Where the API's words are unknown the message
is ours, and ends "(mockclaude's wording)". Some recorded messages were quoted only in part; their path is our guess.

`sampling-both`, `tool-choice-forced-unsupported` and `cache-on-thinking` are accepted as other names for
`temperature-and-top-p`, `forced-tool-unsupported` and `block-extra-field`.
"""

LEFT_OUT = """
## Left out

| what the API may refuse | why it is accepted |
|---|---|
| A wrong key (`auth-invalid`), billing, rate limits | They depend on the account. Script them with `error()`. |
| An unknown beta | No list of betas is complete, so it is a notice. |
| A beta field without its beta, where the pairing is unknown | Unknown trigger. |
| A file that does not exist, or a URL that cannot be fetched | The request does not decide it. A file id that the double never issued is a notice. |
| A schema that is too complex (`strict-too-complex`) | The limit is internal. |
| An unknown version of a built-in tool | New versions come without a beta, so it is a notice. |
| A per-message effort change with thinking off (`effort-change-needs-thinking`) | The docs forbid it, but one live request passed. |
| A forced tool under adaptive thinking | Refused in May 2026, and accepted since. |
| A tool loop that lacks its thinking, thinking that is not first, or thinking sent with thinking off | Refused until early 2026, and accepted since. The echo check reports the change. |
| Edited thinking text | The docs forbid it, but every live test passed. The echo check reports it. |
| An earlier message that ends in thinking; part of a run in an earlier turn | Reports disagree, or there are none. |
| A tool id repeated in a later turn; whitespace beside other blocks; a system message on Sonnet 5 | Recordings show them accepted. |
| A prefix edit after an on-demand summary; new bytes behind a URL; ids, callers and citations in a prefix | Unknown, or not in the request. |
| A false compaction signature or resumption token | Only those that the double sent could be judged. |
| Non-text results for a call made from code execution; where late async results may stand | The trigger is not known in full. |
| A second continuation while one is running (`thread-in-flight`) | The double answers at once, so it is `thread-already-continued`. |
"""


def code(text):
    text = text.replace("{{", "{").replace("}}", "}").replace("|", "\\|")
    if "`" in text:
        return f"`` {text} ``"
    return f"`{text}`"


def rule_row(rule):
    verdict = rule.verdict
    if rule.status != 400:
        verdict += f", {rule.status}"
    if rule.code:
        verdict += f", `{rule.code}`"

    message = "Varies."
    if rule.message != "{text}":
        message = "<br>".join(map(code, (rule.message, *rule.variants)))

    evidence = rule.evidence
    if rule.own_words:
        evidence += "; our words"
    return f"| `{rule.id}` | {verdict} | {rule.trigger} | {message} | {evidence} |"


def rules_page():
    lines = [INTRODUCTION]
    for family in FAMILIES:
        lines.append(f"## {family.title}\n")
        lines.append("| id | verdict | trigger | message | evidence |")
        lines.append("|---|---|---|---|---|")
        lines.extend(map(rule_row, family.rules))
        lines.append("")
    return "\n".join(lines) + LEFT_OUT


def with_rows(text, heading, rows):
    table = re.escape(heading) + r"\n[-|]+\n"
    return re.sub(rf"({table})(\|.*\n)*", lambda match: match[1] + "".join(rows), text)


def situation_row(kind):
    note = " Only on request." if kind.on_request else ""
    return f"| `{kind.name}` | {kind.event.replace('`{tool}`', 'a tool')}.{note} |\n"


def situations_page():
    used = {"shake": "every search, and `=K`", "probe": "the scorecard", "repair": "on request"}
    shapes = [f"| `{shape.name}` | {shape.about} | {used[shape.use]} |\n" for shape in SHAPES]
    others = [situation_row(kind) for kind in KINDS.values() if kind.name not in BY_NAME]
    text = (ROOT / "docs/reference/situations.md").read_text(encoding="utf-8")
    return with_rows(with_rows(text, "| shape | reply | used by |", shapes), "| name | the request... |", others)


PAGES = {
    "reference/rules.md": rules_page,
    "reference/situations.md": situations_page,
    "scenario.schema.json": lambda: json.dumps(json_schema(), indent=2) + "\n",
}

if __name__ == "__main__":
    for name, build in PAGES.items():
        (ROOT / "docs" / name).write_text(build(), encoding="utf-8")
