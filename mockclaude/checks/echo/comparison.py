"""How an assistant turn differs from the reply it came from.

Each block of the reply is first paired with its echo, by the surest evidence that is left. A block with no partner was
dropped or added, and a pair that differs was changed. What the API itself demands of a client is no change.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

from ...api.blocks import THINKING, after_last, anchor_of, canonical, is_blank_text
from ...api.conversation.history import History, PlacedBlock
from ...api.stand_ins import is_or_stands_for
from ...api.values import ABSENT, Difference, Json, as_str, dumps, first_difference
from ..rule import Hit, Where, hit
from .ledger import GivenReply

_LONGEST_PLACEHOLDER = 40  # what a client may put in place of a blank text block, which the API refuses
_MOST_LEAVES = 20  # of one tool input; any more are one change to the whole of it

# (block type, field): rule
_CHANGED = {
    ("thinking", "thinking"): "echo-thinking-changed",
    ("thinking", "signature"): "echo-signature-changed",
    ("redacted_thinking", "data"): "echo-signature-changed",
    ("text", "text"): "echo-text-changed",
    ("text", "citations"): "echo-citations-changed",
    ("tool_use", "input"): "echo-tool-input-changed",
}
_DROPPED = {
    "thinking": "echo-thinking-dropped",
    "redacted_thinking": "echo-redacted-thinking-dropped",
    "text": "echo-text-dropped",
    "tool_use": "echo-tool-call-dropped",
}
_TEXT_RULES = ("echo-text-changed", "echo-text-dropped", "echo-text-regrouped")


class Change:
    """One way in which a turn differs from a reply. It takes the arguments of `hit`, which it becomes if it stands."""

    def __init__(self, rule: str, where: Where, /, **details: Any) -> None:
        self.rule = rule
        self.where = where
        self.details = details

    @cached_property
    def hit(self) -> Hit:
        """Always the same one, so that a user's waiver is asked about it only once."""
        return hit(self.rule, self.where, **self.details)

    @property
    def concerns_text(self) -> bool:
        return self.rule in _TEXT_RULES or self.details.get("kind") == "text"


def compare(
    reply: GivenReply, link: History, placed_blocks: list[PlacedBlock], *, finished: bool, final: bool
) -> list[Change]:
    """`link` opens the turn. `finished`: the user has spoken since. `final`: the turn ends the request."""
    comparison = _Comparison(reply, placed_blocks, finished, final)
    changes = [*comparison.dropped(link), *comparison.changed(), *comparison.added(), *comparison.reordered()]
    apart_from_text = [change for change in changes if not change.concerns_text]
    if reply.joined_text:
        return apart_from_text
    if any(change.rule in _TEXT_RULES for change in changes) and comparison.is_regrouped():
        first = next(placed for placed in placed_blocks if placed.block["type"] == "text")
        return [Change("echo-text-regrouped", first, change=comparison.layout()), *apart_from_text]
    return changes


class _Comparison:
    """One reply beside one turn. An `index` counts the reply's blocks, and a `place` the turn's."""

    def __init__(self, reply: GivenReply, placed_blocks: list[PlacedBlock], finished: bool, final: bool) -> None:
        self.reply = reply
        self.placed_blocks = placed_blocks
        self.finished = finished
        self.final = final
        self.sent = reply.blocks
        self.echoed = [placed.block for placed in placed_blocks]
        self.pairs: dict[int, int] = {}  # index: place

        digests = [placed.link.message.digests[placed.position] for placed in placed_blocks]
        if len(digests) == len(reply.digests):  # of two equal blocks, the one in its own place is the echo
            self._pair(list(enumerate(reply.digests)), list(enumerate(digests)))
        self._pair(reply.digests, digests)
        for sent_key, echoed_key in _PAIRINGS:
            self._pair(list(map(sent_key, self.sent)), list(map(echoed_key, self.echoed)))

    def _pair(self, sent_keys: Sequence[object], echoed_keys: Sequence[object]) -> None:
        """Pairs, in order, the blocks that are still single and share a key. A false key matches nothing."""
        taken = set(self.pairs.values())
        waiting: dict[object, list[int]] = {}
        for place, key in enumerate(echoed_keys):
            if key and place not in taken:
                waiting.setdefault(key, []).append(place)
        for index, key in enumerate(sent_keys):
            if index not in self.pairs and waiting.get(key):
                self.pairs[index] = waiting[key].pop(0)

    def layout(self) -> Difference:
        before = _Layout(block["type"] for block in self.sent)
        after = _Layout(block["type"] for block in self.echoed)
        return Difference("", before, after)

    def dropped(self, link: History) -> Iterator[Change]:
        for index, block in enumerate(self.sent):
            if index in self.pairs or self._may_be_left_out(index):
                continue
            kind = block["type"]
            rule = _DROPPED.get(kind, "echo-block-dropped")
            if self.finished and kind in THINKING:
                rule = "echo-past-thinking-dropped"
            path = f"{link.path}.content.{index}"
            yield Change(rule, path, kind=kind, change=self.layout(), sent=block, echoed=None)

    def _may_be_left_out(self, index: int) -> bool:
        sent = self.sent
        if is_blank_text(sent[index]):
            return True
        fresh_start = max(after_last("fallback", sent), after_last("compaction", sent)) - 1
        if index < fresh_start:
            return True
        if self.reply.cut_off and index == len(sent) - 1:
            return True
        return self.reply.interrupted and not self._leads_to_a_kept_call(index)

    def _leads_to_a_kept_call(self, index: int) -> bool:
        """A client that runs a call from an interrupted reply had received all that came before it."""
        return any(kept > index and self.sent[kept]["type"] == "tool_use" for kept in self.pairs)

    def changed(self) -> Iterator[Change]:
        for index, place in sorted(self.pairs.items()):
            if not is_blank_text(self.sent[index]):
                yield from self._changed_fields(index, place)

    def _changed_fields(self, index: int, place: int) -> Iterator[Change]:
        placed = self.placed_blocks[place]
        sent = canonical(self.sent[index])
        echoed = canonical(placed.block)
        fields = list({**sent, **echoed})
        if sent["type"] != echoed["type"]:
            fields = ["type"]

        for field in fields:
            path = f"{placed.path}.{field}"
            before = sent.get(field, ABSENT)
            after = echoed.get(field, ABSENT)
            first = first_difference(before, after, path, is_or_stands_for)
            if not first or self._is_repair(index, place, field, first):
                continue
            differences = [first]
            if field == "input":
                differences = _input_changes(before, after, path)
            rule = _rule_for_change(sent["type"], field)
            for difference in differences:
                yield Change(rule, difference.path, change=difference, block=placed.path)

    def _is_repair(self, index: int, place: int, field: str, difference: Difference) -> bool:
        """Whether the client could not have sent this field back as the reply has it."""
        reply = self.reply
        if field == "input":
            return self._is_repaired_input(index, place)
        if not self._is_last(place):
            return False
        if field == "citations":
            return reply.interrupted
        if field not in ("text", "thinking") or not isinstance(difference.after, str):
            return False
        if reply.interrupted:
            return True  # clients keep what had arrived, often with a note that it was cut
        # The API refuses a final assistant turn that ends in whitespace.
        is_trimmed = field == "text" and difference.after == as_str(difference.before).rstrip()
        return is_trimmed and (self.final or reply.cut_off)

    def _is_repaired_input(self, index: int, place: int) -> bool:
        reply = self.reply
        call = self.sent[index]
        if anchor_of(call) in reply.broken_calls:
            return True  # it cannot go back as it came
        if reply.undelivered and reply.stop_reason not in (None, "max_tokens"):
            arrived = dumps(self.echoed[place].get("input")).rstrip('"]}')
            return self._is_last(place) and dumps(call.get("input")).startswith(arrived)
        return reply.cut_off and index == len(self.sent) - 1

    def _is_last(self, place: int) -> bool:
        return place == len(self.echoed) - 1

    def added(self) -> Iterator[Change]:
        taken = set(self.pairs.values())
        for place, placed in enumerate(self.placed_blocks):
            kind = placed.block["type"]
            if place in taken or kind == "compaction" or self._may_be_a_note(place):
                continue
            yield Change("echo-block-added", placed, kind=kind, change=self.layout(), sent=None, echoed=placed.block)

    def _may_be_a_note(self, place: int) -> bool:
        """That the reply was cut."""
        if self.echoed[place]["type"] != "text":
            return False
        return self.reply.interrupted or (self.reply.cut_off and self._is_last(place))

    def reordered(self) -> Iterator[Change]:
        places = [place for index, place in sorted(self.pairs.items()) if not is_blank_text(self.sent[index])]
        for place, in_order in zip(places, sorted(places), strict=True):
            if place != in_order:
                yield Change("echo-blocks-reordered", self.placed_blocks[in_order], change=self.layout())
                return

    def is_regrouped(self) -> bool:
        """Whether the same text came back in a different number of blocks."""
        sent = _texts(self.sent)
        echoed = _texts(self.echoed)
        return bool(echoed) and len(sent) != len(echoed) and "".join(sent) == "".join(echoed)


class _Layout(tuple[str, ...]):
    """The types of a turn's blocks."""

    def __repr__(self) -> str:
        return f"[{', '.join(self)}]"


def is_placeholder(block: Json) -> bool:
    return block["type"] == "text" and len(as_str(block.get("text"))) <= _LONGEST_PLACEHOLDER


def _thought(block: Json) -> str:
    if block["type"] != "thinking":
        return ""
    return as_str(block.get("thinking"))


def _trimmed_text(block: Json) -> str:
    if block["type"] != "text":
        return ""
    return as_str(block.get("text")).strip()


def _type(block: Json) -> object:
    return block["type"]


def _type_unless_blank(block: Json) -> object:
    if is_blank_text(block):
        return None
    return block["type"]


# How blocks that are not equal are paired, the surest way first: the key of a sent block, and that of an echoed one.
_PAIRINGS = (
    (anchor_of, anchor_of),
    (_thought, _thought),
    (_trimmed_text, _trimmed_text),
    (_type_unless_blank, _type),
    (is_blank_text, is_placeholder),
)


def _texts(blocks: list[Json]) -> list[str]:
    return [as_str(block.get("text")) for block in blocks if block["type"] == "text"]


def _rule_for_change(kind: str, field: str) -> str:
    if (kind, field) in _CHANGED:
        return _CHANGED[kind, field]
    if kind == "tool_use":
        return "echo-tool-call-changed"
    return "echo-block-changed"


def _input_changes(sent: Any, echoed: Any, path: str) -> list[Difference]:
    """One for each value that differs, so that waiving one cannot hide another."""
    leaves = list(islice(_differences(sent, echoed, path), _MOST_LEAVES + 1))
    if len(leaves) > _MOST_LEAVES:
        leaves[-1] = Difference(path, sent, echoed)
    return leaves


def _differences(before: Any, after: Any, path: str) -> Iterator[Difference]:
    if isinstance(before, list) and isinstance(after, list):
        before = dict(enumerate(before))
        after = dict(enumerate(after))
    if isinstance(before, dict) and isinstance(after, dict):
        for key in {**before, **after}:
            yield from _differences(before.get(key, ABSENT), after.get(key, ABSENT), f"{path}.{key}")
    elif difference := first_difference(before, after, path):
        yield difference
