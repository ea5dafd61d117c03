"""How an assistant turn differs from the reply it came from."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from ...api.blocks import THINKING, after_last, anchor_of, canonical, is_blank_text
from ...api.conversation.history import History, PlacedBlock
from ...api.stand_ins import is_or_stands_for
from ...api.values import ABSENT, Difference, Json, as_str, dumps, first_difference
from ..rule import Hit, Hits, hit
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


def compare(
    issued: GivenReply, link: History, placed_blocks: list[PlacedBlock], *, finished: bool, final: bool
) -> list[Hit]:
    """`link` opens the turn. `finished`: the user has spoken since. `final`: the turn ends the request."""
    comparison = _Comparison(issued, placed_blocks, finished, final)
    hits = [*comparison.dropped(link), *comparison.changed(), *comparison.added(), *comparison.reordered()]
    if issued.joined_text:
        return [found for found in hits if found.rule not in _TEXT_RULES and found.values.get("kind") != "text"]
    if any(found.rule in _TEXT_RULES for found in hits) and comparison.is_regrouped():
        rest = [found for found in hits if found.rule not in _TEXT_RULES and found.values.get("kind") != "text"]
        first = next(placed for placed in placed_blocks if placed.block["type"] == "text")
        return [hit("echo-text-regrouped", first, change=comparison.layout()), *rest]
    return hits


class _Comparison:
    def __init__(self, issued: GivenReply, placed_blocks: list[PlacedBlock], finished: bool, final: bool) -> None:
        self.issued, self.placed_blocks, self.finished, self.final = issued, placed_blocks, finished, final
        self.sent = issued.blocks
        self.pairs: dict[int, int] = {}  # index of a sent block: index of its echo
        digests = [placed.link.message.digests[placed.position] for placed in placed_blocks]
        if len(digests) == len(issued.digests):  # of two equal blocks, the one in its own place is the echo
            self._pair(lambda i: (i, issued.digests[i]), lambda j: (j, digests[j]))
        self._pair(issued.digests.__getitem__, digests.__getitem__)
        self._pair_blocks(anchor_of)
        self._pair_blocks(lambda block: block["type"] == "thinking" and as_str(block.get("thinking")))
        self._pair_blocks(lambda block: block["type"] == "text" and as_str(block.get("text")).strip())
        self._pair(self._loose_key, lambda j: placed_blocks[j].block["type"])
        self._pair(lambda i: is_blank_text(self.sent[i]), lambda j: is_placeholder(placed_blocks[j].block))

    def _loose_key(self, index: int) -> str:
        return "" if is_blank_text(self.sent[index]) else self.sent[index]["type"]

    def _pair_blocks(self, key: Callable[[Json], Any]) -> None:
        self._pair(lambda i: key(self.sent[i]), lambda j: key(self.placed_blocks[j].block))

    def _pair(self, sent_key: Callable[[int], Any], echoed_key: Callable[[int], Any]) -> None:
        """Pairs, in order, the blocks that are still single and share a key. A false key matches nothing."""
        taken = set(self.pairs.values())
        waiting: dict[Any, list[int]] = {}
        for j in range(len(self.placed_blocks)):
            if j not in taken and (key := echoed_key(j)):
                waiting.setdefault(key, []).append(j)
        for i in range(len(self.sent)):
            if i not in self.pairs and (echoes := waiting.get(sent_key(i))):
                self.pairs[i] = echoes.pop(0)

    def layout(self) -> Difference:
        def names(blocks: list[Json]) -> _Layout:
            return _Layout(block["type"] for block in blocks)

        return Difference("", names(self.sent), names([placed.block for placed in self.placed_blocks]))

    def _may_be_left_out(self, index: int) -> bool:
        sent = self.sent
        return (
            is_blank_text(sent[index])
            or index < max(after_last("fallback", sent), after_last("compaction", sent)) - 1
            or (self.issued.cut_off and index == len(sent) - 1)
            or (self.issued.interrupted and not self._leads_to_a_kept_call(index))
        )

    def _leads_to_a_kept_call(self, index: int) -> bool:
        """A client that runs a call from an interrupted reply had received all that came before it."""
        return any(i > index and self.sent[i]["type"] == "tool_use" for i in self.pairs)

    def dropped(self, link: History) -> Hits:
        for index, block in enumerate(self.sent):
            if index in self.pairs or self._may_be_left_out(index):
                continue
            past = self.finished and block["type"] in THINKING
            rule = "echo-past-thinking-dropped" if past else _DROPPED.get(block["type"], "echo-block-dropped")
            path = f"{link.path}.content.{index}"
            yield hit(rule, path, kind=block["type"], change=self.layout(), sent=block, echoed=None)

    def changed(self) -> Hits:
        for i, j in sorted(self.pairs.items()):
            placed = self.placed_blocks[j]
            if is_blank_text(self.sent[i]):
                continue
            sent, echoed = canonical(self.sent[i]), canonical(placed.block)
            kind = sent["type"]
            for field in ["type"] if kind != echoed["type"] else {**sent, **echoed}:
                before, after = sent.get(field, ABSENT), echoed.get(field, ABSENT)
                found = first_difference(before, after, f"{placed.path}.{field}", is_or_stands_for)
                if found and not self._is_repair(i, j, field, found):
                    fallback = "echo-tool-call-changed" if kind == "tool_use" else "echo-block-changed"
                    each = [found]
                    if field == "input":
                        each = _input_changes(before, after, f"{placed.path}.input")
                    for change in each:
                        yield hit(_CHANGED.get((kind, field), fallback), change.path, change=change, block=placed.path)

    def _is_repair(self, i: int, j: int, field: str, found: Difference) -> bool:
        last_echoed = j == len(self.placed_blocks) - 1
        if field == "input" and anchor_of(self.sent[i]) in self.issued.broken_calls:
            return True  # it cannot go back as it came
        if field == "input" and self.issued.undelivered and self.issued.stop_reason not in (None, "max_tokens"):
            arrived = dumps(self.placed_blocks[j].block.get("input")).rstrip('"]}')
            return last_echoed and dumps(self.sent[i].get("input")).startswith(arrived)
        if field == "input":
            return self.issued.cut_off and i == len(self.sent) - 1
        if field == "citations":
            return self.issued.interrupted and last_echoed
        if field not in ("text", "thinking") or not last_echoed or not isinstance(found.after, str):
            return False
        if self.issued.interrupted:
            return True  # clients keep what had arrived, often with a note that it was cut
        # The API refuses a final assistant turn that ends in whitespace.
        return field == "text" and (self.final or self.issued.cut_off) and found.after == as_str(found.before).rstrip()

    def added(self) -> Hits:
        taken = set(self.pairs.values())
        for j, placed in enumerate(self.placed_blocks):
            kind = placed.block["type"]
            note = kind == "text" and (
                self.issued.interrupted or (self.issued.cut_off and j == len(self.placed_blocks) - 1)
            )
            if j not in taken and kind != "compaction" and not note:
                yield hit("echo-block-added", placed, kind=kind, change=self.layout(), sent=None, echoed=placed.block)

    def reordered(self) -> Hits:
        order = [j for i, j in sorted(self.pairs.items()) if not is_blank_text(self.sent[i])]
        if misplaced := [right for j, right in zip(order, sorted(order), strict=True) if j != right]:
            yield hit("echo-blocks-reordered", self.placed_blocks[misplaced[0]], change=self.layout())

    def is_regrouped(self) -> bool:
        """Whether the same text came back in a different number of blocks."""
        sent, echoed = (
            [as_str(block.get("text")) for block in blocks if block["type"] == "text"]
            for blocks in (self.sent, [placed.block for placed in self.placed_blocks])
        )
        return bool(echoed) and len(sent) != len(echoed) and "".join(sent) == "".join(echoed)


def _input_changes(sent: Any, echoed: Any, path: str) -> list[Difference]:
    """One for each value that differs, so that waiving one cannot hide another."""
    leaves = list(islice(_differences(sent, echoed, path), _MOST_LEAVES + 1))
    return leaves if len(leaves) <= _MOST_LEAVES else [*leaves[:-1], Difference(path, sent, echoed)]


def _differences(before: Any, after: Any, path: str) -> Iterator[Difference]:
    if isinstance(before, list) and isinstance(after, list):
        before, after = dict(enumerate(before)), dict(enumerate(after))
    if isinstance(before, dict) and isinstance(after, dict):
        for key in {**before, **after}:
            yield from _differences(before.get(key, ABSENT), after.get(key, ABSENT), f"{path}.{key}")
    elif found := first_difference(before, after, path):
        yield found


class _Layout(tuple[str, ...]):
    def __repr__(self) -> str:
        return f"[{', '.join(self)}]"


def is_placeholder(block: Json) -> bool:
    return block["type"] == "text" and len(as_str(block.get("text"))) <= _LONGEST_PLACEHOLDER
