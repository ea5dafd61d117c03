"""What makes two requests the same question, and how else they may differ.

The question is what the user said, with any assistant turns that the client made up. Turns that the cassette itself
answered are left to the echo check. Everything else is drift.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any

from ..api.blocks import canonical
from ..api.bounded import Bounded
from ..api.history import History, Turn, turns_of
from ..api.request import Request
from ..api.tools import definition
from ..api.values import ABSENT, Difference, as_str, digest, fingerprint, first_difference, map_strings
from ..checks.secrets import PLACEHOLDER
from .scrub import Pattern, compile_patterns

MASKS = {
    "timestamps": r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)?"
    r"|\b\d\d?:\d\d:\d\d(?:\.\d+)?",
    "ids": r"(?i)\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b[0-9a-f]{16,}\b",
}
_NEVER_DRIFT = frozenset(
    {
        "max_tokens",
        "stream",
        "metadata",
        "cache_control",
        "thread",
        "diagnostics",
        "messages",
        "system",
        "tools",
        "model",
    }
)


def compile_masks(masks: Pattern | Iterable[Pattern]) -> list[re.Pattern[str]]:
    return compile_patterns(MASKS.get(mask.pattern, mask) for mask in compile_patterns(masks))


class Matcher:
    def __init__(self, masks: Sequence[re.Pattern[str]]) -> None:
        self._masks = masks
        self._answered: set[bytes] = set()
        self._keys: Bounded[bytes, tuple[bytes, bool]] = Bounded(
            20_000
        )  # by history: its key, and if it ends in a reply

    def note_answered(self, key: bytes) -> None:
        """Call for the shortest conversations first."""
        self._answered.add(key)

    def _masked(self, text: str) -> str:
        for mask in self._masks:
            text = mask.sub("\0", text)
        return text

    def same_text(self, recorded: str, live: str) -> bool:
        """What was scrubbed from the recording matches anything."""
        if recorded == live:
            return True
        live = self._masked(live)
        first, *rest = self._masked(recorded).split(PLACEHOLDER)
        if not rest or not live.startswith(first):
            return first == live
        offset = len(first)
        for part in rest[:-1]:
            if (offset := live.find(part, offset)) < 0:
                return False
            offset += len(part)
        return live[offset:].endswith(rest[-1])

    def key(self, request: Request) -> bytes:
        prefill = request.prefill()
        key, _ = self._key_of(request.last_turn()[0].parent if prefill else request.history)
        if prefill:
            key = digest(key, b"prefill", *(self._digest(canonical(block)) for block in prefill))
        if request.fields.get("messages") != []:  # malformed, and kept as it came
            key = digest(key, fingerprint(request.fields.get("messages")))
        return key + (b"count" if request.counting else b"")

    def _digest(self, value: Any) -> bytes:
        return fingerprint(map_strings(value, self._masked) if self._masks else value)

    def _key_of(self, history: History) -> tuple[bytes, bool]:
        unknown = []
        key, in_reply = b"", False
        for link in history.backwards():
            if known := self._keys.get(link.digest):
                key, in_reply = known
                break
            unknown.append(link)
        for link in reversed(unknown):
            message = link.message
            if message.role == "assistant" and (in_reply or key in self._answered):
                key, in_reply = key if in_reply else digest(key, b"reply"), True
            elif message.role != "system":
                in_reply = False
                for block, block_digest in zip(message.blocks, message.digests, strict=True):
                    said = self._digest(canonical(block)) if self._masks else block_digest
                    key = digest(
                        key,
                        message.role[:1].encode("utf-8", "replace"),
                        b"" if block["type"] == "tool_result" else said,
                    )
            self._keys.put(link.digest, (key, in_reply))
        return key, in_reply

    def question_difference(self, recorded: Request, live: Request) -> tuple[int, Difference | None]:
        """How many turns agree, and the first difference in the question."""
        old_turns, new_turns = (turns_of(request.history.links()) for request in (recorded, live))
        for agreed, (old, new) in enumerate(zip_longest(old_turns, new_turns)):
            if old is None or new is None or old.role != new.role:
                return agreed, Difference((new or old).path, _sketch(old), _sketch(new))
            if old.role == "assistant" and old is not old_turns[-1] and self._key_of(old.links[-1])[1]:
                continue
            for before, after in zip_longest(old.spots, new.spots):
                blocks = [canonical(spot.block) if spot else ABSENT for spot in (before, after)]
                if all(block is not ABSENT and block["type"] == "tool_result" for block in blocks):
                    continue
                if found := first_difference(blocks[0], blocks[1], (after or before).path, self.same_text):
                    return agreed, found
        return len(old_turns), None

    def drift(self, recorded: Request, live: Request) -> Iterator[Difference]:
        """The first difference in each of: the model, the system prompt, the tools, tool results, other parameters."""
        parts: list[tuple[str, Any, Any]] = []
        if recorded.model.id != live.model.id:
            parts.append(("model", recorded.model_name, live.model_name))
        if recorded.system.digest != live.system.digest:
            parts.append(
                ("system", list(map(canonical, recorded.system.blocks)), list(map(canonical, live.system.blocks)))
            )
        if recorded.tools.digest != live.tools.digest:
            parts.append(("tools", _tools_by_name(recorded), _tools_by_name(live)))
        parts.append(("", _parameters(recorded), _parameters(live)))
        yield from filter(
            None, (first_difference(before, after, path, self.same_text) for path, before, after in parts)
        )
        if recorded.history.digest != live.history.digest:
            pairs = zip_longest(_supplied(recorded), _supplied(live), fillvalue=("", b"", None))
            for (old_path, old_digest, old), (path, new_digest, new) in pairs:
                if old_digest != new_digest:
                    before, after = (canonical(block) if block else ABSENT for block in (old, new))
                    if found := first_difference(before, after, path or old_path, self.same_text):
                        yield found
                        return


def assistant_turns(request: Request) -> list[bytes]:
    return [link.message.digest for link in request.history.links() if link.message.role == "assistant"]


def _sketch(turn: Turn | None) -> Any:
    if turn is None:
        return ABSENT
    return f"{turn.role}: " + " ".join(
        as_str(spot.block.get("text")) or f"[{spot.block['type']}]" for spot in turn.spots
    )


def _tools_by_name(request: Request) -> dict[str, Any]:
    return {as_str(tool.get("name") or tool.get("type")): definition(tool) for tool in request.tools.items}


def _parameters(request: Request) -> dict[str, Any]:
    return {name: value for name, value in request.fields.items() if name not in _NEVER_DRIFT and value is not None}


def _supplied(request: Request) -> list[tuple[str, bytes, Any]]:
    """What the client's code put into the conversation: system messages and tool results, each turn's by id."""
    found: list[tuple[str, bytes, Any]] = []
    for link in request.history.links():
        message = link.message
        if message.role == "system" or "tool_result" in message.features:
            blocks = sorted(enumerate(message.blocks), key=lambda item: as_str(item[1].get("tool_use_id")))
            found += [
                (f"messages.{link.length - 1}.content.{position}", message.digests[position], block)
                for position, block in blocks
                if message.role == "system" or block["type"] == "tool_result"
            ]
    return found
