"""Reading a YAML scenario as it was meant.

YAML gives a meaning to characters that replies are full of. It reads `Order #123` as "Order", `&nbsp is a space` as
"is a space" and `[REDACTED]` as a list, and raises no error. So the document is reviewed before it becomes values.

The scenario format says what each place in the document holds. Where that is text, an unquoted value that has one
reading gets it: `42` is the text "42". One that has two is refused, with its line and the way to write each. Only the
structure decides, never the words.
"""

import re
from bisect import bisect_right
from enum import Enum, auto
from functools import cached_property
from itertools import pairwise
from typing import Any

from yaml import MappingNode, Node, ScalarNode, SequenceNode

from ...api.exceptions import InvalidValue
from ...checks.findings import excerpt
from . import yaml_text
from .yaml_text import STANDARD_TAG


class Place(Enum):
    """What the format expects of a value."""

    SCENARIO = auto()  # or one of its conversations
    REPLIES = auto()
    REPLY = auto()
    CONTENT = auto()  # text, or a list of blocks
    BLOCK = auto()
    WHEN = auto()
    TEXT = auto()
    DATA = auto()  # any JSON, such as a tool's input
    SETTING = auto()  # a name or a number, which holds no free text


_MAY_BE_TEXT = frozenset({Place.REPLY, Place.CONTENT, Place.BLOCK, Place.WHEN, Place.TEXT})
_TEXT_OF_A_BLOCK = (
    "text",
    "thinking",
    "think",
    "raw",
    "cite",
    "source",
    "quote",
    "title",
    "web_search",
    "tool_search",
    "code_execution",
    "stdout",
    "stderr",
    "result",
    "error",
)
# The place of each key's value, and of a list's items. Any other is a setting.
_VALUES = {
    Place.SCENARIO: {
        "conversations": Place.SCENARIO,
        "replies": Place.REPLIES,
        "when": Place.WHEN,
    },
    Place.REPLY: {
        "content": Place.CONTENT,
        "when": Place.WHEN,
        "message": Place.TEXT,
        "stop_details": Place.DATA,
    },
    Place.BLOCK: {
        "input": Place.DATA,
        "results": Place.DATA,
        **dict.fromkeys(_TEXT_OF_A_BLOCK, Place.TEXT),
    },
    Place.WHEN: dict.fromkeys(("user", "system", "tool_result", "context"), Place.TEXT),
}
_ITEMS = {
    Place.SCENARIO: Place.SCENARIO,
    Place.REPLIES: Place.REPLY,
    Place.REPLY: Place.BLOCK,
    Place.CONTENT: Place.BLOCK,
    Place.DATA: Place.DATA,
}
_NAMES_IN_AN_API_BLOCK = frozenset({"type", "name", "id", "tool_use_id", "server_name", "signature"})
_NUMBERS_AND_BOOLEANS = frozenset(STANDARD_TAG + name for name in ("int", "float", "bool"))

_LINE_BREAK = re.compile("\r\n|[\n\r\x85\u2028\u2029]")
_COMMENT = re.compile(r"[ \t]+#.*")
_SET_APART = re.compile(r"(?:[ \t]{2,}|\t)#+(?:\s|$)")
_WRAPPED_HASH = re.compile(r"\s*\n( +)(#\w.*)")
_OPENS_A_VALUE = re.compile(r"[^#\n]*[-:](?=[ \t]+#)")
_ANCHOR = re.compile(r"&(\S+)")
_EXPLICIT_TAG = re.compile(r"!![a-z]|!<")
_COLON = re.compile(r"\s*:")
_MOST_REPORTED = 20


def load(text: str) -> Any:
    """The values of a YAML document. Raises ValueError if it is a scenario that can be read in two ways."""
    root = yaml_text.compose(text)
    if root is None:
        return None
    if isinstance(root, MappingNode):
        review = _Review(text)
        review.visit(root, Place.SCENARIO, root)
        if review.doubts:
            doubts = sorted(review.doubts.items())[:_MOST_REPORTED]
            raise InvalidValue("\n".join(f"line {line + 1}: {doubt}" for line, doubt in doubts))
    return yaml_text.construct(root)


class _Review:
    """One walk over a document. It marks as text what can only be text, and gathers the doubts."""

    def __init__(self, text: str) -> None:
        self.doubts: dict[int, str] = {}  # the first of each line
        self._text = text
        self._line_starts = [0, *(found.end() for found in _LINE_BREAK.finditer(text))]
        self._visited: set[tuple[Node, Place]] = set()  # an alias leads to a node again

    def visit(self, node: Node, place: Place, parent: Node) -> None:
        if (node, place) in self._visited:
            return
        self._visited.add((node, place))
        if isinstance(node, MappingNode):
            self._visit_mapping(node, place)
        elif isinstance(node, SequenceNode):
            self._visit_list(node, place)
        elif isinstance(node, ScalarNode) and (place in _MAY_BE_TEXT or place is Place.DATA):
            self._visit_scalar(node, place, parent)

    def _visit_mapping(self, node: MappingNode, place: Place) -> None:
        is_api_block = place is Place.BLOCK and any(key.value == "type" for key, _ in node.value)
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                continue  # refused when the values are made
            # The top level is left alone, since the file may not be a scenario.
            if node.flow_style and place is not Place.SCENARIO:
                self._check_pair(key, value)
            if key.tag == STANDARD_TAG + "merge":
                self._visit_merged(value, place)
                continue
            inner = _place_under(key, place, is_api_block)
            if place is Place.DATA and node.flow_style and key.style == '"':
                inner = Place.SETTING  # pasted JSON, where all text is in quotes
            self.visit(value, inner, node)

    def _visit_merged(self, node: Node, place: Place) -> None:
        """What `<<` names is part of the mapping that holds it."""
        mappings = node.value if isinstance(node, SequenceNode) else [node]
        for mapping in mappings:
            self.visit(mapping, place, node)

    def _visit_list(self, node: SequenceNode, place: Place) -> None:
        inner = _ITEMS.get(place, Place.SETTING)
        if inner in _MAY_BE_TEXT and node.flow_style:
            self._check_brackets(node, place)
            self._check_commas(node, inner)
        for item in node.value:
            self.visit(item, inner, node)

    def _visit_scalar(self, node: ScalarNode, place: Place, parent: Node) -> None:
        if node.style in ("|", ">") and not node.value:
            self._refuse(node, "the start of a block of text, and the block is empty", self._typed(node))
        if node.style:
            return
        if place is not Place.DATA and node.tag in _NUMBERS_AND_BOOLEANS and self._is_bare(node):
            node.tag = STANDARD_TAG + "str"
        if node.tag in _NUMBERS_AND_BOOLEANS:
            return
        if node.tag == STANDARD_TAG + "null" and node.value:
            return
        self._check_opening(node)
        self._check_comment(self._end(node))
        if node.value and not getattr(parent, "flow_style", False):
            self._check_line_above(node)
            self._check_next_line(node, parent)

    # Comments

    def _check_comment(self, position: int) -> None:
        """`- Your order #123 shipped`"""
        comment = _COMMENT.match(self._text, position)
        if comment and not _SET_APART.match(comment[0]):
            self._refuse_comment(position, comment[0])

    def _check_line_above(self, node: ScalarNode) -> None:
        """`- # Title` or `content: # Title`, with the rest of the text below."""
        line = node.start_mark.line
        if self._text[self._line_starts[line] : self._start(node)].strip():
            return
        line -= 1
        while line > 0 and self._text[self._line_starts[line] : self._line_starts[line + 1]].isspace():
            line -= 1
        if opening := _OPENS_A_VALUE.match(self._text, self._line_starts[line]):
            self._check_comment(opening.end())

    def _check_next_line(self, node: ScalarNode, parent: Node) -> None:
        """Text that is wrapped just ahead of `#123`. That line is indented as the text's own would be."""
        wrapped = _WRAPPED_HASH.match(self._text, self._end(node))
        if wrapped and len(wrapped[1]) > parent.start_mark.column:
            self._refuse_comment(wrapped.start(2), wrapped[2])

    def _refuse_comment(self, position: int, comment: str) -> None:
        line = bisect_right(self._line_starts, position) - 1
        self.doubts.setdefault(
            line,
            f"YAML reads {excerpt(comment.strip())} as a comment. If it is part of the text, put the whole text in "
            "quotes. If it is a comment, put two spaces before the # and one after",
        )

    # Anchors and tags

    def _check_opening(self, node: ScalarNode) -> None:
        """`- &nbsp is a space` and `- ! Stop now`"""
        start = self._start(node)
        anchor = _ANCHOR.match(self._text, start, self._end(node))
        if anchor and anchor[1] not in self._aliases:
            self._refuse(node, "an anchor that no alias uses", anchor[0], "Otherwise, remove the anchor")
        elif self._text.startswith("!", start, self._end(node)) and not _EXPLICIT_TAG.match(self._text, start):
            self._refuse(node, "a tag", self._typed(node).split()[0])

    @cached_property
    def _aliases(self) -> set[str]:
        return yaml_text.aliases_in(self._text)

    # Brackets and commas

    def _check_brackets(self, node: SequenceNode, place: Place) -> None:
        """`- [REDACTED]`. A list that holds a block, quoted text or an alias is meant as a list."""
        on_one_line = node.start_mark.line == node.end_mark.line
        if place in _MAY_BE_TEXT and on_one_line and node.value and all(map(self._is_bare, node.value)):
            self._refuse(node, "a list of blocks", self._typed(node), "If it is a list, put each item in quotes")

    def _check_commas(self, node: SequenceNode, place: Place) -> None:
        """`replies: [Yes, it is.]`"""
        for first, second in pairwise(node.value):
            if self._is_unbraced_text(first, place):
                first = first.value[0][1]
            if self._is_bare(first) and self._is_bare(second) and first.end_mark.line == second.start_mark.line:
                if place is Place.REPLY and first.value.endswith((".", "!", "?")):
                    continue  # `replies: [One., Two.]`: this comma comes after the end of the text
                typed = self._text[self._start(first) : self._end(second)]
                self._doubt(
                    second,
                    f"YAML splits {excerpt(typed)} at the comma. If it is one text, put it in quotes. "
                    "If it is two, put each in quotes",
                )

    def _is_unbraced_text(self, node: Node, place: Place) -> bool:
        """As the first item of `[thinking: Hm, well]` is."""
        if not isinstance(node, MappingNode) or len(node.value) != 1:
            return False
        key = node.value[0][0]
        if not isinstance(key, ScalarNode) or self._start(key) != self._start(node):
            return False
        return _place_under(key, place, is_api_block=False) in _MAY_BE_TEXT

    def _check_pair(self, key: ScalarNode, value: Node) -> None:
        """`{location: Paris, France}` and `{name}`"""
        if key.value == "redacted_thinking":  # it needs no value
            return
        if value.value == "" and self._is_bare(value) and not _COLON.match(self._text, self._end(key)):
            self._doubt(
                key,
                f"YAML reads {excerpt(key.value)} as a key with no value. If it is part of a text that holds a comma "
                "or braces, put the whole text in quotes. If it is a key, put ': null' after it",
            )

    # The source

    def _start(self, node: Node) -> int:
        return self._position(node.start_mark.line, node.start_mark.column)

    def _end(self, node: Node) -> int:
        return self._position(node.end_mark.line, node.end_mark.column)

    def _position(self, line: int, column: int) -> int:
        if line == len(self._line_starts):  # the parser supplies a last line break that the file lacks
            return len(self._text)
        return self._line_starts[line] + column

    def _typed(self, node: Node) -> str:
        return self._text[self._start(node) : self._end(node)].strip()

    def _is_bare(self, node: Node) -> bool:
        """Whether it is a scalar with no quotes, anchor or tag. An alias gives the node that has the anchor."""
        return isinstance(node, ScalarNode) and not node.style and not self._typed(node).startswith(("&", "!"))

    def _refuse(self, node: Node, reading: str, part: str, otherwise: str = "") -> None:
        sentences = [
            f"YAML reads {excerpt(part)} as {reading}",
            f"If it is text, put it in quotes: {excerpt(self._typed(node))}",
        ]
        if otherwise:
            sentences.append(otherwise)
        self._doubt(node, ". ".join(sentences))

    def _doubt(self, node: Node, message: str) -> None:
        self.doubts.setdefault(node.start_mark.line, message)


def _place_under(key: ScalarNode, place: Place, is_api_block: bool) -> Place:
    if place is Place.DATA:
        return Place.DATA
    if is_api_block and key.value not in _NAMES_IN_AN_API_BLOCK:
        return Place.DATA
    return _VALUES.get(place, {}).get(key.value, Place.SETTING)
