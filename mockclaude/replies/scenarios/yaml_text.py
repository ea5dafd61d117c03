"""YAML as people type it: `no`, `12:30`, `007` and dates stay text, and what could do harm is refused first."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from ...api.documents import MAX_DEPTH, MAX_FILE_BYTES, MAX_YAML_NODES, TOO_DEEP
from ...api.exceptions import InvalidValue
from ...checks.findings import excerpt

STANDARD_TAG = "tag:yaml.org,2002:"
_NEEDS_ESCAPES = re.compile("[\x85\u2028\u2029]")  # YAML reads these as line breaks
# The parser may meet these errors many lines below the quote or bracket that causes them.
_LEFT_OPEN = ("while scanning a quoted scalar", "while parsing a flow sequence", "while parsing a flow mapping")
_KEY_AND_ODD_SPACE = re.compile("[a-z_]+:\u00a0")  # pasted from a web page, it would turn a key into text
_Safe: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
# Only what JSON would also read as a number, a boolean or null.
_IMPLICIT_TAGS = {
    "bool": "true|false|True|False",
    "null": "null|~|",
    "int": "-?(0|[1-9][0-9]*)",
    "float": r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?",
    "merge": "<<",
}


def _make_loader() -> Any:
    loader: Any = type("_Loader", (_Safe,), {"yaml_implicit_resolvers": {}})
    for tag, pattern in _IMPLICIT_TAGS.items():
        loader.add_implicit_resolver(STANDARD_TAG + tag, re.compile(f"(?:{pattern})$"), None)
    return loader


_Loader = _make_loader()


@dataclass
class _Extent:
    """How much a node holds, as far as it has been read."""

    anchor: str | None = None
    keys: set[str] | None = None  # only a mapping has any
    children: int = 0
    # With aliases expanded:
    nodes: int = 1
    size: int = 0
    depth: int = 1

    def add(self, child: "_Extent") -> None:
        self.children += 1
        self.nodes += child.nodes
        self.size += child.size
        self.depth = max(self.depth, child.depth + 1)
        if self.nodes > MAX_YAML_NODES or self.size > MAX_FILE_BYTES or self.depth > MAX_DEPTH:
            limits = f"{MAX_YAML_NODES:,} values, {MAX_FILE_BYTES >> 20} MB or {MAX_DEPTH} levels"
            raise InvalidValue(f"with its aliases expanded, it is over the limit of {limits}")

    def note_if_key(self, text: str) -> None:
        """For the scalar that is to be its next child."""
        if self.keys is None or self.children % 2:
            return
        if text in self.keys:
            raise InvalidValue(f"the key {text!r:.60} appears twice")
        self.keys.add(text)


class _Survey:
    """Measures a document from the parser's events, so that nothing is built or expanded."""

    def __init__(self) -> None:
        self.last_keys: set[str] = set()  # of the collection that ended last
        self._open = [_Extent()]
        self._anchors: dict[str, _Extent] = {}

    def see(self, event: yaml.Event) -> None:
        if isinstance(event, yaml.ScalarEvent):
            if not event.style and _KEY_AND_ODD_SPACE.match(event.value):
                raise InvalidValue("a no-break space follows the colon. Use a plain one, or quote the text")
            self._open[-1].note_if_key(event.value)
            self._complete(_Extent(event.anchor, size=len(event.value)))
        elif isinstance(event, yaml.CollectionStartEvent):
            self._open.append(_Extent(event.anchor))
            if isinstance(event, yaml.MappingStartEvent):
                self._open[-1].keys = set()
            if len(self._open) > MAX_DEPTH:
                raise InvalidValue(TOO_DEEP)
        elif isinstance(event, yaml.CollectionEndEvent):
            node = self._open.pop()
            self.last_keys = node.keys or set()
            self._complete(node)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise InvalidValue(f"*{event.anchor} refers to nothing complete. Text that starts with * needs quotes")
            self._complete(self._anchors[event.anchor])

    def _complete(self, node: _Extent) -> None:
        if node.anchor:
            self._anchors[node.anchor] = node
        self._open[-1].add(node)


def survey(text: str) -> set[str]:
    """The top-level keys. Raises ValueError for a duplicate key, or for a document that expands past the limits."""
    measured = _Survey()
    for event in yaml.parse(text, _Safe):
        try:
            measured.see(event)
        except InvalidValue as error:
            line = event.start_mark.line + 1 if event.start_mark else 0
            raise InvalidValue(f"line {line}: {error}") from None
    return measured.last_keys


def compose(text: str) -> yaml.Node | None:
    """The document as a tree of nodes, which know where they were typed."""
    root: yaml.Node | None = yaml.compose(text, _Loader)
    return root


def construct(root: yaml.Node) -> Any:
    return _Loader("").construct_document(root)


def aliases_in(text: str) -> set[str]:
    events = yaml.parse(text, _Safe)
    return {str(event.anchor) for event in events if isinstance(event, yaml.AliasEvent)}


def dump(value: Any) -> str:
    # Quoted by both sets of rules, so that this loader and any other read the same.
    dumper: Any = type("_Dumper", (yaml.SafeDumper,), {})
    with_exponent = re.compile(r"-?[0-9.]+[eE][-+]?[0-9]+$")
    dumper.add_implicit_resolver(STANDARD_TAG + "float", with_exponent, list("-0123456789"))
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
            pairs = [(key, value) for key, value in node.value if key.value == step]
            if not pairs:
                break
            key, node = pairs[0]
            line = key.start_mark.line + 1
        elif isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
            node = node.value[step]
            line = node.start_mark.line + 1
    return line


def explain(error: yaml.YAMLError, text: str) -> str:
    """The parser's error, with its line and the likely remedy."""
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
    if shown:
        cause += f". It reads {excerpt(shown)}"
    return f"line {line + 1}: {cause}"
