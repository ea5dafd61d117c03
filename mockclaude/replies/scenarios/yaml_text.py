"""YAML as people type it: `no`, `12:30`, `007` and dates stay text, and what could do harm is refused first."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from ...api.exceptions import InvalidValue
from ...api.limits import MAX_DEPTH, MAX_FILE_BYTES, MAX_YAML_NODES, TOO_DEEP
from ...checks.findings import excerpt

STANDARD_TAG = "tag:yaml.org,2002:"
_NEEDS_ESCAPES = re.compile("[\x85\u2028\u2029]")  # YAML reads these as line breaks
# The parser may meet these errors many lines below the quote or bracket that causes them.
_LEFT_OPEN = ("while scanning a quoted scalar", "while parsing a flow sequence", "while parsing a flow mapping")
_KEY_AND_ODD_SPACE = re.compile("[a-z_]+:\u00a0")  # pasted from a web page, it would turn a key into text
_Safe: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_Loader: Any = type("_Loader", (_Safe,), {"yaml_implicit_resolvers": {}})
# Only what JSON would also read as a number, a boolean or null.
for _tag, _pattern in {
    "bool": "true|false|True|False",
    "null": "null|~|",
    "int": "-?(0|[1-9][0-9]*)",
    "float": r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(STANDARD_TAG + _tag, re.compile(f"(?:{_pattern})$"), None)


@dataclass
class _Open:
    anchor: str | None
    keys: set[str] | None  # None for a list
    children: int = 0
    # With aliases expanded:
    nodes: int = 1
    size: int = 0
    depth: int = 1


def survey(text: str) -> set[str]:
    """The top-level keys. Raises ValueError for a duplicate key, or for a document that expands past the limits."""
    stack = [_Open(None, None)]
    anchors: dict[str, _Open] = {}
    top: set[str] = set()
    for event in yaml.parse(text, _Safe):
        line = event.start_mark.line + 1 if event.start_mark else 0
        if isinstance(event, yaml.CollectionStartEvent):
            stack.append(_Open(event.anchor, set() if isinstance(event, yaml.MappingStartEvent) else None))
            if len(stack) > MAX_DEPTH:
                raise InvalidValue(f"line {line}: {TOO_DEEP}")
            continue
        if isinstance(event, yaml.CollectionEndEvent):
            node = stack.pop()
            top = node.keys or set()
        elif isinstance(event, yaml.ScalarEvent):
            node, keys = _Open(event.anchor, None, size=len(event.value)), stack[-1].keys
            if not event.style and _KEY_AND_ODD_SPACE.match(event.value):
                raise InvalidValue(
                    f"line {line}: a no-break space follows the colon. Use a plain one, or quote the text"
                )
            if keys is not None and stack[-1].children % 2 == 0:
                if event.value in keys:
                    raise InvalidValue(f"line {line}: the key {event.value!r:.60} appears twice")
                keys.add(event.value)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise InvalidValue(
                    f"line {line}: *{event.anchor} refers to nothing complete. Text that starts with * needs quotes"
                )
            node = anchors[event.anchor]
        else:
            continue
        if node.anchor:
            anchors[node.anchor] = node
        parent = stack[-1]
        parent.children += 1
        parent.nodes += node.nodes
        parent.size += node.size
        parent.depth = max(parent.depth, node.depth + 1)
        if parent.nodes > MAX_YAML_NODES or parent.size > MAX_FILE_BYTES or parent.depth > MAX_DEPTH:
            limits = f"{MAX_YAML_NODES:,} values, {MAX_FILE_BYTES >> 20} MB or {MAX_DEPTH} levels"
            raise InvalidValue(f"line {line}: with its aliases expanded, it is over the limit of {limits}")
    return top


def compose(text: str) -> yaml.Node | None:
    """The document as a tree of nodes, which know where they were typed."""
    root: yaml.Node | None = yaml.compose(text, _Loader)
    return root


def construct(root: yaml.Node) -> Any:
    return _Loader("").construct_document(root)


def aliases_in(text: str) -> set[str]:
    return {str(event.anchor) for event in yaml.parse(text, _Safe) if isinstance(event, yaml.AliasEvent)}


def dump(value: Any) -> str:
    # Quoted by both sets of rules, so that this loader and any other read the same.
    dumper: Any = type("_Dumper", (yaml.SafeDumper,), {})
    dumper.add_implicit_resolver(STANDARD_TAG + "float", re.compile(r"-?[0-9.]+[eE][-+]?[0-9]+$"), list("-0123456789"))
    dumper.add_representer(str, _represent_text)
    dumper.ignore_aliases = lambda self, data: True
    text: str = yaml.dump(value, Dumper=dumper, sort_keys=False, allow_unicode=True, width=110)
    return text


def _represent_text(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    style = None
    if _NEEDS_ESCAPES.search(text) or _KEY_AND_ODD_SPACE.match(text):
        style = '"'
    elif "\n" in text:
        style = "|"
    return dumper.represent_scalar(STANDARD_TAG + "str", text, style)


def line_of(text: str, place: Sequence[str | int]) -> int | None:
    """The line of a place in a YAML or JSON document, or of the nearest place above it."""
    try:
        node = yaml.compose(text, _Safe)
    except yaml.YAMLError:
        return None
    line = None
    for step in place:
        if isinstance(node, yaml.MappingNode):
            key, node = next(((key, value) for key, value in node.value if key.value == step), (None, None))
            line = key.start_mark.line + 1 if key else line
        elif isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
            node = node.value[step]
            line = node.start_mark.line + 1
    return line


def explain(error: yaml.YAMLError, text: str) -> str:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        return " ".join(str(error).split())
    cause = " ".join(filter(None, (error.context, error.problem)))
    line = error.problem_mark.line
    if error.context_mark and error.context in _LEFT_OPEN:
        line = error.context_mark.line
    shown = "".join(text.splitlines()[line : line + 1])
    if "python/" in cause:
        cause += ". It names Python code, which is never run"
    elif "mapping values" in cause:
        cause += ". Text with a colon in it needs quotes"
    elif shown.lstrip(" ").startswith("\t"):
        cause += ". Indent with spaces, not tabs"
    elif not shown.startswith("```"):  # a Markdown fence is no part of any text
        cause += ". Text that starts with punctuation, or holds some inside [ ] or { }, needs quotes around all of it"
    return f"line {line + 1}: {cause}" + (f". It reads {excerpt(shown)}" if shown else "")
