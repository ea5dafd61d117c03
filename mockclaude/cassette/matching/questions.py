"""What makes two requests the same question.

The question is what the user said, with any assistant turns that the client made up. A turn that follows a question
which the cassette answered is left out of the key, and `examples` judges it. Context that an agent program
adds counts for nothing. Everything else is drift.
"""

import re
from collections.abc import Callable, Iterable, MutableMapping, Sequence
from itertools import takewhile, zip_longest
from typing import Any

from ...api.blocks import block_digest, canonical
from ...api.clients import own_part
from ...api.conversation.history import History, Message, Turn, turns_of
from ...api.conversation.request import Request
from ...api.secrets.credentials import ANY_TEXT
from ...api.secrets.hiding import PLACEHOLDER as HIDDEN
from ...api.secrets.hiding import hide_keys
from ...api.stand_ins import is_or_stands_for, map_sealed, stand_in_for
from ...api.tables import TextIndex
from ...api.values import ABSENT, Difference, Json, as_list, as_str, digest, fingerprint, first_difference, map_strings
from ..placeholders import OPENING, PLACEHOLDER, bind, fits, known_parts, with_placeholders
from ..scrub import Pattern, compile_patterns
from .changes import Change, SameText, changed
from .differences import own_placed_blocks

_WEEKDAY = r"(?:(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:day)?,? )?"
_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t|tember)?|Oct(?:ober)?"
    r"|Nov(?:ember)?|Dec(?:ember)?)"
)
_DAY = r"\d\d?(?:st|nd|rd|th)?"
MASKS = {
    "timestamps": r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)?"
    rf"|\b{_WEEKDAY}(?:{_MONTH}  ?{_DAY}|{_DAY} {_MONTH}),? (?:\d\d:\d\d:\d\d (?:[A-Z]{{3,4}} )?)?\d{{4}}\b"
    r"|\b\d\d?:\d\d:\d\d(?:\.\d+)?",
    "ids": r"(?i)\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b[0-9a-f]{16,}\b",
}
_Key = tuple[bytes, bool]  # of a question so far, and whether it ends in a recorded reply
KnownKeys = MutableMapping[bytes, list[_Key]]  # by the digest of a history
_ANY_SECRET = f"{OPENING}secret:0]"  # it fits any placeholder
_NEVER_SEALED = frozenset({"text", "tool_use", "tool_result", "image", "document"})


def compile_masks(masks: Pattern | Iterable[Pattern]) -> list[re.Pattern[str]]:
    return compile_patterns(MASKS.get(mask.pattern, mask) for mask in compile_patterns(masks))


class Matcher:
    """The questions of some recordings. It does not change once they are added, so doubles can share it."""

    def __init__(self, masks: Sequence[re.Pattern[str]]) -> None:
        self._masks = masks
        self._answered: set[bytes] = set()
        self._recorded: set[bytes] = {b""}  # the key of every recorded question, and of each of its beginnings
        self._scrubbed: dict[bytes, TextIndex[tuple[Json, bytes]]] = {}  # by key: scrubbed blocks, and the next key
        self._of_recorded: KnownKeys = {}

    def add(self, request: Request, answered: bool) -> bytes:
        """The key of a recorded request. Call for the shortest conversations first."""
        [key] = self.keys(request, self._of_recorded)
        if answered:
            self._answered.add(key)
        return key

    @property
    def has_masks(self) -> bool:
        return bool(self._masks)

    def _masked(self, text: str, filler: str = "\0") -> str:
        if not self._masks:
            return text
        parts = known_parts(text)
        for mask in self._masks:
            parts = [mask.sub("\0", part) for part in parts]
        placeholders = [match[0] for match in PLACEHOLDER.finditer(text)]
        return "".join(
            part.replace("\0", filler) + after for part, after in zip(parts, [*placeholders, ""], strict=True)
        )

    def same_text(self, recorded: str, live: str) -> bool:
        return is_or_stands_for(recorded, live) or fits(self._masked(recorded), self._masked(live))

    def values_in(self, recorded: str, live: str) -> list[tuple[int, str]]:
        """What a live text has for each placeholder of a recorded one that is the same."""
        if OPENING not in recorded:
            return []
        return bind(recorded, live) or bind(self._masked(recorded, ANY_TEXT), live) or []

    def as_shown(self, change: Change) -> Change:
        """With the same on both sides wherever a mask or a placeholder applies, so that only real edits stand out."""
        path, before, after = change
        if not (isinstance(before, str) and isinstance(after, str) and (self._masks or OPENING in before)):
            return change
        # Secrets are hidden first, since a mask could leave a part of one that is no longer recognised.
        before, after = (self._masked(hide_keys(each), "[masked]") for each in (before, after))
        after = with_placeholders(before, after.replace(HIDDEN, _ANY_SECRET)).replace(_ANY_SECRET, HIDDEN)
        return change if before == after else changed(change.what, path, before, after)

    def key_of(self, recorded: History) -> bytes:
        """That of the question which a beginning of a recorded request asks."""
        return self._keys_of(recorded, self._of_recorded)[0][0]

    def keys(self, request: Request, known: KnownKeys) -> list[bytes]:
        """Those of the recorded questions that the request may be: its own first, then any that were scrubbed.

        `known` is the caller's, and saves reading a conversation from its start on every turn.
        """
        prefill, recorded = request.prefill(), known is self._of_recorded
        history = request.last_turn()[0].parent if prefill else request.history
        keys = [key for key, _ in self._keys_of(history, known)]
        for block in prefill:
            keys = [
                after for key in keys for after in self._after(key, b"prefill", block, block_digest(block), recorded)
            ]
        if request.fields.get("messages") != []:  # malformed, and kept as it came
            keys = [digest(key, fingerprint(request.fields.get("messages"))) for key in keys]
        return [key + b"count" for key in keys] if request.counting else keys

    def _keys_of(self, history: History, known: KnownKeys) -> list[_Key]:
        recorded = known is self._of_recorded
        unknown = list(takewhile(lambda link: link.digest not in known, history.backwards()))
        keys = known.get((unknown[-1].parent if unknown else history).digest, [(b"", False)])
        for link in reversed(unknown):
            keys = known[link.digest] = [after for key in keys for after in self._then(*key, link.message, recorded)]
        return keys

    def _then(self, key: bytes, in_reply: bool, message: Message, recorded: bool) -> list[_Key]:
        if message.role == "assistant" and (in_reply or key in self._answered):
            return [(key if in_reply else digest(key, b"reply"), True)]
        if message.role == "system":
            return [(key, in_reply)]
        keys, role = [key], message.role[:1].encode("utf-8", "replace")
        for block, said in zip(message.blocks, message.digests, strict=True):
            if own := own_part(block):
                own_digest = said if own is block else block_digest(own)
                keys = [after for key in keys for after in self._after(key, role, own, own_digest, recorded)]
        return [(key, False) for key in keys]

    def _after(self, key: bytes, role: bytes, block: Json, said: bytes, recorded: bool) -> list[bytes]:
        """The keys that follow from one more block."""
        asks = block["type"] != "tool_result"
        if block["type"] not in _NEVER_SEALED or "citations" in block:
            block = map_sealed(block, stand_in_for)
            said = block_digest(block)
        said = fingerprint(map_strings(canonical(block), self._masked)) if self._masks and asks else said
        own, texts = digest(key, role, said * asks), []
        if asks and (own not in self._recorded if recorded else key + role in self._scrubbed):
            texts = list(map(self._masked, strings_in(block := canonical(block))))
        if recorded:
            self._recorded.add(own)
            if parts := [part for text in texts if OPENING in text for part in known_parts(text)]:
                index = self._scrubbed.setdefault(key + role, TextIndex())
                index.add((block, own), [part for part in parts if part] or [""])
            return [own]
        alike = (each for text in texts for found in self._scrubbed[key + role].within(text) for each in found)
        others = [after for other, after in alike if not first_difference(other, block, "", self.same_text)]
        return [after for after in dict.fromkeys([own, *others]) if after in self._recorded]

    def question_difference(
        self, recorded: Request, live: Request, same_text: SameText
    ) -> tuple[int, Difference | None]:
        """How many turns agree, and the first difference in the question."""
        old_turns, new_turns = (turns_of(request.history.links()) for request in (recorded, live))
        for agreed, (old, new) in enumerate(zip_longest(old_turns, new_turns)):
            if old is None or new is None or old.role != new.role:
                return agreed, Difference((new or old).links[0].path, _sketch(old), _sketch(new))
            if old.role == "assistant" and old is not old_turns[-1] and self._is_reply(old):
                continue
            for before, after in zip_longest(
                own_placed_blocks(old.placed_blocks), own_placed_blocks(new.placed_blocks)
            ):
                blocks = [canonical(placed.block) if placed else ABSENT for placed in (before, after)]
                if all(block is not ABSENT and block["type"] == "tool_result" for block in blocks):
                    continue
                if found := first_difference(blocks[0], blocks[1], (after or before).path, same_text):
                    return agreed, found
        return len(old_turns), None

    def _is_reply(self, recorded: Turn) -> bool:
        return self._keys_of(recorded.links[-1], self._of_recorded)[0][1]


class Bindings:
    """Compares the texts of one request with those of one recording, and notes what each placeholder stands for."""

    def __init__(self, same_text: SameText, values_in: Callable[[str, str], list[tuple[int, str]] | None]) -> None:
        self.values: dict[int, str] = {}
        self._same_text = same_text
        self._values_in = values_in

    def same_text(self, recorded: str, live: str) -> bool:
        """A text differs too if a placeholder stands for another value in it than it did before."""
        if not self._same_text(recorded, live):
            return False
        found = [pair for pair in self._values_in(recorded, live) or () if not PLACEHOLDER.fullmatch(pair[1])]
        return all(self.values.setdefault(number, value) == value for number, value in found)


def strings_in(value: Any) -> list[str]:
    inner = value.values() if isinstance(value, dict) else as_list(value)
    return [value] if isinstance(value, str) else [text for item in inner for text in strings_in(item)]


def _sketch(turn: Turn | None) -> Any:
    if turn is None:
        return ABSENT
    return f"{turn.role}: " + " ".join(
        as_str(placed.block.get("text")) or f"[{placed.block['type']}]" for placed in turn.placed_blocks
    )
