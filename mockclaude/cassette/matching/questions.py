"""What makes two requests the same question.

The question is what the user said, with any assistant turns that the client made up. A turn that follows a question
which the cassette answered is left out of the key, and `examples` judges it. Context that an agent program
adds counts for nothing. Everything else is drift.
"""

import re
from collections.abc import Callable, Iterable, MutableMapping, Sequence
from itertools import takewhile, zip_longest
from typing import Any, NamedTuple

from ...api.blocks import block_digest, canonical
from ...api.catalog.clients import own_part
from ...api.conversation.history import History, Message, Turn, turns_of
from ...api.conversation.request import Request
from ...api.secrets.credentials import ANY_TEXT
from ...api.secrets.hiding import PLACEHOLDER as HIDDEN
from ...api.secrets.hiding import hide_keys
from ...api.stand_ins import is_or_stands_for, map_sealed, stand_in_for
from ...api.tables import TextIndex
from ...api.values import (
    ABSENT,
    Difference,
    Json,
    as_str,
    digest,
    fingerprint,
    first_difference,
    map_strings,
    strings_in,
)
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


class _Key(NamedTuple):
    """Of a question so far."""

    digest: bytes
    ends_in_a_reply: bool  # one that was recorded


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
        masked = []
        for part, placeholder in zip(parts, [*placeholders, ""], strict=True):
            masked.append(part.replace("\0", filler))
            masked.append(placeholder)
        return "".join(masked)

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
        if not (isinstance(before, str) and isinstance(after, str)):
            return change
        if not self._masks and OPENING not in before:
            return change

        # Secrets are hidden first, since a mask could leave a part of one that is no longer recognised.
        before = self._masked(hide_keys(before), "[masked]")
        after = self._masked(hide_keys(after), "[masked]")
        after = with_placeholders(before, after.replace(HIDDEN, _ANY_SECRET))
        after = after.replace(_ANY_SECRET, HIDDEN)
        if before == after:
            return change
        return changed(change.what, path, before, after)

    def key_of(self, recorded: History) -> bytes:
        """That of the question which a beginning of a recorded request asks."""
        return self._keys_of(recorded, self._of_recorded)[0].digest

    def keys(self, request: Request, known: KnownKeys) -> list[bytes]:
        """Those of the recorded questions that the request may be: its own first, then any that were scrubbed.

        `known` is the caller's, and saves reading a conversation from its start on every turn.
        """
        recorded = known is self._of_recorded
        history = request.history
        prefill = request.prefill()
        if prefill:
            history = request.last_turn()[0].parent

        keys = [key.digest for key in self._keys_of(history, known)]
        for block in prefill:
            keys = self._after_block(keys, b"prefill", block, block_digest(block), recorded)
        if request.fields.get("messages") != []:  # malformed, and kept as it came
            malformed = fingerprint(request.fields.get("messages"))
            keys = [digest(key, malformed) for key in keys]
        if request.counting:
            keys = [key + b"count" for key in keys]
        return keys

    def _keys_of(self, history: History, known: KnownKeys) -> list[_Key]:
        recorded = known is self._of_recorded
        unknown = list(takewhile(lambda link: link.digest not in known, history.backwards()))
        known_part = unknown[-1].parent if unknown else history
        keys = known.get(known_part.digest, [_Key(b"", False)])
        for link in reversed(unknown):
            following = []
            for key in keys:
                following += self._after_message(key, link.message, recorded)
            known[link.digest] = following
            keys = following
        return keys

    def _after_message(self, key: _Key, message: Message, recorded: bool) -> list[_Key]:
        if message.role == "system":
            return [key]
        if message.role == "assistant" and key.ends_in_a_reply:
            return [key]
        if message.role == "assistant" and key.digest in self._answered:
            return [_Key(digest(key.digest, b"reply"), True)]

        keys = [key.digest]
        role = message.role[:1].encode("utf-8", "replace")
        for block, said in zip(message.blocks, message.digests, strict=True):
            own = own_part(block)
            if not own:
                continue
            if own is not block:
                said = block_digest(own)
            keys = self._after_block(keys, role, own, said, recorded)
        return [_Key(each, False) for each in keys]

    def _after_block(self, keys: list[bytes], role: bytes, block: Json, said: bytes, recorded: bool) -> list[bytes]:
        """The keys that follow from one more block, whose digest is `said`."""
        if block["type"] not in _NEVER_SEALED or "citations" in block:
            block = map_sealed(block, stand_in_for)
            said = block_digest(block)
        if block["type"] == "tool_result":  # what a tool returned is no part of the question
            block = {}
            said = b""
        elif self._masks:
            said = fingerprint(map_strings(canonical(block), self._masked))

        following = []
        for key in keys:
            after = digest(key, role, said)
            if recorded:
                self._note_recorded(key + role, block, after)
                following.append(after)
            else:
                candidates = dict.fromkeys([after, *self._scrubbed_like(key + role, block)])
                following += [each for each in candidates if each in self._recorded]
        return following

    def _note_recorded(self, place: bytes, block: Json, after: bytes) -> None:
        """No live block has the digest of one that was scrubbed, so that is indexed by the text that is left of it."""
        is_new = after not in self._recorded
        self._recorded.add(after)
        if not (is_new and block):
            return
        block = canonical(block)
        parts = []
        for text in map(self._masked, strings_in(block)):
            if OPENING in text:
                parts += known_parts(text)
        if parts:
            index = self._scrubbed.setdefault(place, TextIndex())
            index.add((block, after), [part for part in parts if part] or [""])

    def _scrubbed_like(self, place: bytes, block: Json) -> list[bytes]:
        """The keys after the scrubbed blocks that a live one fits."""
        if not block or place not in self._scrubbed:
            return []
        block = canonical(block)
        keys = []
        for text in map(self._masked, strings_in(block)):
            for found in self._scrubbed[place].within(text):
                for scrubbed, after in found:
                    if not first_difference(scrubbed, block, "", self.same_text):
                        keys.append(after)
        return keys

    def question_difference(
        self, recorded: Request, live: Request, same_text: SameText
    ) -> tuple[int, Difference | None]:
        """How many turns agree, and the first difference in the question."""
        old_turns = turns_of(recorded.history.links())
        new_turns = turns_of(live.history.links())
        for agreed, (old, new) in enumerate(zip_longest(old_turns, new_turns)):
            if old is None or new is None or old.role != new.role:
                path = (new or old).links[0].path
                return agreed, Difference(path, _sketch(old), _sketch(new))
            if old.role == "assistant" and old is not old_turns[-1] and self._is_reply(old):
                continue
            difference = _turn_difference(old, new, same_text)
            if difference:
                return agreed, difference
        return len(old_turns), None

    def _is_reply(self, recorded: Turn) -> bool:
        return self._keys_of(recorded.links[-1], self._of_recorded)[0].ends_in_a_reply


def _turn_difference(old: Turn, new: Turn, same_text: SameText) -> Difference | None:
    old_blocks = own_placed_blocks(old.placed_blocks)
    new_blocks = own_placed_blocks(new.placed_blocks)
    for before, after in zip_longest(old_blocks, new_blocks):
        if before and after and before.block["type"] == after.block["type"] == "tool_result":
            continue
        was = canonical(before.block) if before else ABSENT
        now = canonical(after.block) if after else ABSENT
        difference = first_difference(was, now, (after or before).path, same_text)
        if difference:
            return difference
    return None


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
        for number, value in self._values_in(recorded, live) or ():
            if PLACEHOLDER.fullmatch(value):
                continue
            if self.values.setdefault(number, value) != value:
                return False
        return True


def _sketch(turn: Turn | None) -> Any:
    if turn is None:
        return ABSENT
    blocks = [placed.block for placed in turn.placed_blocks]
    words = [as_str(block.get("text")) or f"[{block['type']}]" for block in blocks]
    return f"{turn.role}: {' '.join(words)}"
