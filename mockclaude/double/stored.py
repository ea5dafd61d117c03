"""Judging a stored conversation. What its file does not hold proves nothing.

It has only one side of each reply, so no echo is compared, and the rules see each history once, as it now stands.

A transcript is not exactly what was sent: the program mends a history on its way out. So a fault that the API went on
to answer is only a notice, unless the session ends with the API's refusal of its messages.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from ..api.catalog.models import ModelTable
from ..api.conversation.files import Files
from ..api.conversation.history import History
from ..api.conversation.request import Request
from ..api.values import Json, as_str, strings_in
from ..cassette.exchange import STORED_HEADER
from ..cassette.histories.stored import End, Stored, Turn
from ..checks.findings import Finding, to_findings
from ..checks.policy import Policy, WaiverFunction
from ..checks.review import Reviewer
from ..checks.rule import hit, message_index
from .exchanges import names_claude

_ANY_MODEL = "claude"  # it is not in the table, so no rule that depends on the model applies
# These depend on the tools or the parameters, or on how an app sends what it has stored.
_NEED_THE_REQUEST = frozenset(
    {"tool-reference-unknown", "tool-change-unresolved", "server-tool-undeclared", "container-missing"}
    | {"compaction-without-strategy", "async-wait-tool-missing", "async-not-custom-tool", "system-message-first"}
    | {"thinking-block-last", "prefill-trailing-whitespace"}
)
_MENDED_BY_THE_PROGRAM = ("text-empty", "text-whitespace", "user-content-empty")
_ABOUT_MESSAGES = re.compile(r"messages\.\d|tool.use|thinking|surrogate")
_BLOCK = re.compile(r"messages\.\d+\.content\.(\d+)")
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
_STILL_OPEN = "The file ends with this call. The API refuses the next request unless its result comes first."
_WENT_ON = "Nothing shows that the API refused it: the program may have mended this before it sent the history."


def judge(stored: Stored, end: End, policy: Policy, models: ModelTable) -> list[Finding]:
    """The findings of one history, each with its line if the file has lines."""
    turns = end.turn.path()
    is_transcript = stored.kind == "transcript"
    if is_transcript and end.turn.reply is not None:  # it has yet to be sent back
        turns.pop()
    history = History().extend([turn.message for turn in turns])
    accepted = None
    if is_transcript and not is_stuck(end):
        accepted = _accepted(end.turn.path())

    fields = stored.fields
    if stored.kind != "request":
        fields = {}
    findings = _findings(fields, history, policy, models, stored.number_of(end), accepted)
    return [_with_line(finding, turns) for finding in findings]


def judge_converted(request: Request, policy: Policy, number: int) -> list[Finding]:
    """For a request of a cassette that was made from a stored conversation."""
    accepted = None
    if request.headers[STORED_HEADER] == "transcript":
        accepted = request.history.length
    return _findings({}, request.history, policy, request.models, number, accepted)


def is_stuck(end: End) -> bool:
    """Whether the file says that the API refused these messages."""
    return bool(end.refusal and _ABOUT_MESSAGES.search(end.refusal.text))


def _accepted(turns: Sequence[Turn]) -> int:
    """How many messages are known to have been answered."""
    for index in reversed(range(len(turns))):
        reply = turns[index].reply
        if reply is None:
            continue
        model = as_str(reply.get("model"))
        if model and not names_claude(model):  # another maker's server has its own rules
            return len(turns)
        return index
    return 0


def _findings(
    fields: Json, history: History, policy: Policy, models: ModelTable, number: int, accepted: int | None
) -> list[Finding]:
    """`accepted` is None unless the program that stored the messages may have mended them."""
    doubtful: list[Finding] = []

    def is_doubtful(finding: Finding) -> bool:
        doubt = _doubt(finding, history, accepted, is_whole=bool(fields))
        if doubt:
            doubtful.append(replace(finding, verdict="notice", message=f"{finding.message}\n{doubt}"))
        return bool(doubt)

    allow = set(policy.allow)
    if not fields:
        allow |= _NEED_THE_REQUEST
    if "model" not in fields:
        allow.add("model-unknown")
    policy = policy._replace(allow=frozenset(allow), functions=(*policy.functions, WaiverFunction(is_doubtful)))

    body = {"model": _ANY_MODEL, "max_tokens": 1024, **fields, "messages": []}
    request = Request(body, {}, models, history, recorded=True)
    unsendable = []
    for link in history.links():
        if any(map(_LONE_SURROGATE.search, strings_in(link.message.raw))):
            unsendable.append(hit("body-lone-surrogate", link.path, reason="a string holds half of a surrogate pair"))
    hits = Reviewer(policy, False, None, Files(float)).review(request, number, unsendable).hits

    findings = []
    if hits:
        findings = to_findings(hits, number)
    return findings + doubtful[:1]


def _doubt(finding: Finding, history: History, accepted: int | None, *, is_whole: bool) -> str | None:
    """Why a rejection may not be what happened. `is_whole`: the messages are those of a request that was sent."""
    if finding.verdict != "rejected" or is_whole:
        return None
    index = message_index(finding.path) or 0
    if finding.rule == "tool-use-unanswered" and index == history.length - 1:
        return _STILL_OPEN
    if accepted is not None and (index < accepted or finding.rule in _MENDED_BY_THE_PROGRAM):
        return _WENT_ON
    return None


def _with_line(finding: Finding, turns: Sequence[Turn]) -> Finding:
    index = message_index(finding.path)
    if index is None or index >= len(turns) or not any(turns[index].lines):
        return finding
    lines = turns[index].lines
    line = lines[0]
    block = _BLOCK.match(finding.path)
    if block and int(block[1]) < len(lines):
        line = lines[int(block[1])]
    note = f"\n{finding.path} is on line {line}."
    return replace(finding, message=finding.message + note, account=finding.account + note)
