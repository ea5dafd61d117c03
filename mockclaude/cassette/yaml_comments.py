"""Text in a YAML scenario that a `#` has cut short, as in `- Your order #123 shipped`."""

import re
from collections.abc import Iterator

import yaml

from ..checks.findings import excerpt
from .yaml_text import compose

_LINE_BREAK = re.compile("\r\n|[\n\r\x85\u2028\u2029]")
# A comment has a space after its `#`, stands apart from the text, or opens as comments do.
_PART_OF_THE_TEXT = re.compile(r"[ \t]+#\d|[ \t]#(?![\s#]|$|[-=*]{2}|(?:TODO|FIXME|NOTE|XXX|noqa)\b)")
_UNFINISHED_SENTENCE = re.compile(r"\s(?:the|a|an)$|\b[Pp]ress$")
_WRAPPED_LINE = re.compile(r"( +)#(?!\w+:|(?:TODO|FIXME|NOTE|XXX)\b)\w")
_TEXT_KEYS = frozenset(
    {"replies", "content", "text", "thinking", "think", "message", "when", "user", "system", "tool_result"}
)
_DATA_KEYS = frozenset({"input", "citations"})  # any value under these may be text
_MOST_REPORTED = 20


def cut_by_comments(text: str) -> list[str]:
    if "#" not in text:
        return []
    lines, found = _LINE_BREAK.split(text), []
    for node, indent in _texts(compose(text), "", 0, set()):
        if lost := _lost(node, indent, lines):
            kept = f"the text ends at {excerpt(node.value, max(0, len(node.value) - 60))}" if node.value else ""
            found.append(
                f"line {node.end_mark.line + 1}: YAML reads {excerpt(lost)} as a comment, so "
                f"{kept or 'the value is null'}. Put the text in quotes, or write a comment as '  # comment'"
            )
    return found[:_MOST_REPORTED]


def _texts(node: yaml.Node, key: str, indent: int, seen: set[int]) -> Iterator[tuple[yaml.ScalarNode, int]]:
    """The unquoted values that hold free text, each with the indent of its list or mapping."""
    if id(node) in seen:  # an alias
        return
    seen.add(id(node))
    if isinstance(node, yaml.ScalarNode):
        is_text = node.tag.endswith(":str") or not node.value
        if is_text and not node.style and (key in _TEXT_KEYS or key in _DATA_KEYS):
            yield node, indent
        return
    for item in node.value:
        name, inner = (str(item[0].value), item[1]) if isinstance(node, yaml.MappingNode) else (key, item)
        yield from _texts(inner, key if key in _DATA_KEYS else name, node.start_mark.column, seen)


def _lost(node: yaml.ScalarNode, indent: int, lines: list[str]) -> str:
    end = node.end_mark
    line, following, *_ = [*lines[end.line : end.line + 2], "", ""]
    rest = line[end.column :].rstrip()
    if _PART_OF_THE_TEXT.match(rest) or (rest.startswith(" #") and _UNFINISHED_SENTENCE.search(node.value[-10:])):
        return rest.strip()
    wrapped = None if rest else _WRAPPED_LINE.match(following)
    return following.strip() if wrapped and len(wrapped[1]) > indent else ""
