"""What makes two requests the same question.

The question is what the user said, with any assistant turns that the client made up. A turn that follows a question
which the cassette answered is left out of the key, and `examples` judges it. Context that an agent program
adds counts for nothing. Everything else is drift.
"""

import re
from collections.abc import Iterable, MutableMapping, Sequence
from itertools import takewhile, zip_longest
from typing import Any
from urllib.parse import quote

from cachetools import FIFOCache

from ..api.blocks import block_digest, canonical
from ..clients.context import own_part, without_context
from ..common.secrets import PLACEHOLDER
from ..common.text_index import TextIndex
from ..common.values import (
    ABSENT,
    Difference,
    Json,
    as_list,
    as_str,
    digest,
    fingerprint,
    first_difference,
    map_strings,
)
from ..conversation.history import History, Message, Turn, turns_of
from ..conversation.request import Request
from .differences import own_spots
from .scrub import Pattern, compile_patterns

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
_SCRUBBED = re.compile(f"{re.escape(PLACEHOLDER)}|(?i:{quote(PLACEHOLDER)})")  # also as a URL spells it
_Key = tuple[bytes, bool]  # of a question so far, and whether it ends in a recorded reply


def compile_masks(masks: Pattern | Iterable[Pattern]) -> list[re.Pattern[str]]:
    return compile_patterns(MASKS.get(mask.pattern, mask) for mask in compile_patterns(masks))


def known_parts(recorded: str) -> list[str]:
    """The text around what was scrubbed."""
    return _SCRUBBED.split(recorded)


def fits(recorded: str, live: str) -> bool:
    """What was scrubbed from the recording matches anything."""
    first, *rest = known_parts(recorded)
    if not rest or not live.startswith(first):
        return first == live
    offset = len(first)
    for part in rest[:-1]:
        if (offset := live.find(part, offset)) < 0:
            return False
        offset += len(part)
    return live[offset:].endswith(rest[-1])


class Matcher:
    def __init__(self, masks: Sequence[re.Pattern[str]]) -> None:
        self._masks = masks
        self._answered: set[bytes] = set()
        self._recorded: set[bytes] = {b""}  # the key of every recorded question, and of each of its beginnings
        self._scrubbed: dict[bytes, TextIndex[tuple[Json, bytes]]] = {}  # by key: scrubbed blocks, and the next key
        self._of_recorded: dict[bytes, list[_Key]] = {}  # by history
        self._of_live: MutableMapping[bytes, list[_Key]] = FIFOCache(20_000)

    def add(self, request: Request, answered: bool) -> bytes:
        """The key of a recorded request. Call for the shortest conversations first."""
        [key] = self.keys(request, recorded=True)
        if answered:
            self._answered.add(key)
        return key

    def _masked(self, text: str) -> str:
        for mask in self._masks:
            text = mask.sub("\0", text)
        return text

    def same_text(self, recorded: str, live: str) -> bool:
        if recorded == live or fits(self._masked(recorded), self._masked(live)):
            return True
        return fits(self._masked(without_context(recorded)), self._masked(without_context(live)))

    def key_of(self, recorded: History) -> bytes:
        """That of the question which a beginning of a recorded request asks."""
        return self._keys_of(recorded, True)[0][0]

    def keys(self, request: Request, *, recorded: bool = False) -> list[bytes]:
        """Those of the recorded questions that the request may be: its own first, then any that were scrubbed."""
        prefill = request.prefill()
        keys = [
            key for key, _ in self._keys_of(request.last_turn()[0].parent if prefill else request.history, recorded)
        ]
        for block in prefill:
            keys = [
                after for key in keys for after in self._after(key, b"prefill", block, block_digest(block), recorded)
            ]
        if request.fields.get("messages") != []:  # malformed, and kept as it came
            keys = [digest(key, fingerprint(request.fields.get("messages"))) for key in keys]
        return [key + b"count" * request.counting for key in keys]

    def _keys_of(self, history: History, recorded: bool) -> list[_Key]:
        known = self._of_recorded if recorded else self._of_live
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
        said = fingerprint(map_strings(canonical(block), self._masked)) if self._masks and asks else said
        own, texts = digest(key, role, said * asks), []
        if asks and (own not in self._recorded if recorded else key + role in self._scrubbed):
            texts = list(map(self._masked, strings_in(block := canonical(block))))
        if recorded:
            self._recorded.add(own)
            if parts := [part for text in texts if _SCRUBBED.search(text) for part in known_parts(text)]:
                index = self._scrubbed.setdefault(key + role, TextIndex())
                index.add((block, own), [part for part in parts if part] or [""])
            return [own]
        alike = (each for text in texts for found in self._scrubbed[key + role].within(text) for each in found)
        others = [after for other, after in alike if not first_difference(other, block, "", self.same_text)]
        return [after for after in dict.fromkeys([own, *others]) if after in self._recorded]

    def question_difference(self, recorded: Request, live: Request) -> tuple[int, Difference | None]:
        """How many turns agree, and the first difference in the question."""
        old_turns, new_turns = (turns_of(request.history.links()) for request in (recorded, live))
        for agreed, (old, new) in enumerate(zip_longest(old_turns, new_turns)):
            if old is None or new is None or old.role != new.role:
                return agreed, Difference((new or old).links[0].path, _sketch(old), _sketch(new))
            if old.role == "assistant" and old is not old_turns[-1] and self._keys_of(old.links[-1], True)[0][1]:
                continue
            for before, after in zip_longest(own_spots(old.spots), own_spots(new.spots)):
                blocks = [canonical(spot.block) if spot else ABSENT for spot in (before, after)]
                if all(block is not ABSENT and block["type"] == "tool_result" for block in blocks):
                    continue
                if found := first_difference(blocks[0], blocks[1], (after or before).path, self.same_text):
                    return agreed, found
        return len(old_turns), None


def strings_in(value: Any) -> list[str]:
    inner = value.values() if isinstance(value, dict) else as_list(value)
    return [value] if isinstance(value, str) else [text for item in inner for text in strings_in(item)]


def assistant_turns(request: Request) -> list[bytes]:
    return [link.message.digest for link in request.history.links() if link.message.role == "assistant"]


def _sketch(turn: Turn | None) -> Any:
    if turn is None:
        return ABSENT
    return f"{turn.role}: " + " ".join(
        as_str(spot.block.get("text")) or f"[{spot.block['type']}]" for spot in turn.spots
    )
