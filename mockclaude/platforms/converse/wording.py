"""A finding in the words of the Converse request that it is about."""

import re
from dataclasses import replace
from typing import Any

from ...api.values import Difference, Json
from ...checks.findings import Finding
from .paths import converse_path

_KINDS = {
    "thinking": "reasoningContent",
    "redacted_thinking": "reasoningContent.redactedContent",
    "tool_use": "toolUse",
    "tool_result": "toolResult",
    "search_result": "searchResult",
}
_KIND = re.compile(rf"\b({'|'.join(_KINDS)})\b")
_NAMED_BLOCK = re.compile(rf"{_KIND.pattern}(?= block)")
_LAYOUT = re.compile(r" +\w+ +\[[a-z_, ]*\]")  # an excerpt that lists a turn's blocks by type
_PATH = r"(?:messages\.\d+\.content|system|tools)\.\d+(?:\.\w+)*"


def in_converse_words(finding: Finding, request: Json) -> Finding:
    """The model's own refusal stays as Bedrock passes it on, in the Messages API's words. A line says where it is."""
    path = converse_path(finding.path, request)
    # A path of one plain word, such as `thinking`, could be prose.
    named = [re.escape(each) for each in (finding.path, *(c.path for c in finding.changes)) if re.search("[._]", each)]
    paths = re.compile(rf"(?<![\w.])(?<!its )(?:{'|'.join([_PATH, *named])})(?!\w)")
    sentences = set(finding.account.split("\n"))
    refusal = finding.summary if finding.verdict == "rejected" else ""
    where = f"\nIn the Converse request, that is {path}." if refusal and path != finding.path else ""

    def reword_line(line: str) -> str:
        if line not in sentences:  # an excerpt, which may hold the user's own text
            return _KIND.sub(_kind, line) if _LAYOUT.fullmatch(line) else line
        return paths.sub(lambda match: converse_path(match[0], request), _NAMED_BLOCK.sub(_kind, line))

    def reword(text: str) -> str:
        return refusal + where + "\n".join(map(reword_line, text.removeprefix(refusal).split("\n")))

    return replace(
        finding,
        path=path,
        message=reword(finding.message),
        summary=refusal or reword(finding.summary),
        account=reword(finding.account),
        changes=tuple(
            Difference(converse_path(change.path, request), _layout(change.before), _layout(change.after))
            for change in finding.changes
        ),
    )


def _kind(match: re.Match[str]) -> str:
    return _KINDS[match[1]]


def _layout(value: Any) -> Any:
    """JSON has no tuples, so one is a turn's blocks by type."""
    return type(value)(_KINDS.get(kind, kind) for kind in value) if isinstance(value, tuple) else value
