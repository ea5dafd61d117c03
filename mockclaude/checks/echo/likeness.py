"""Whether a turn was made from a reply, judged by content alone."""

import html
import json
import re
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from unicodedata import normalize

from ...api.blocks import anchor_of, text_of
from ...api.values import Json, as_str, shared_length, to_bytes
from .places import DISTINCTIVE_LENGTH, UNIQUE_LENGTH, holds, is_long

_COMPARED_CHARACTERS = 2000
_COMPARED_WORDS = 300
_ALIKE = 0.8
_SHORTEST_CUT = 3

_NOT_LETTERS = re.compile(r"[\W_]+")
_WORD = r"[\u0e00-\u0eff\u2e80-\ud7ff]|[^\s\u0e00-\u0eff\u2e80-\ud7ff]+"  # scripts with no spaces count by character
_NOTE = r"\s*(\.\.\.|…|—|--)?\s*([\[(<*_][^\n]{0,80}[\])>*_])?\s*"  # what clients put after a text that was cut
_TEXT_FIELD = r"""\btext['"]?(=|: ?)['"]"""

_ENCODINGS: tuple[Callable[[str], str], ...] = (
    lambda text: repr(text)[1:-1],
    lambda text: json.dumps(text)[1:-1],
    lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    lambda text: text.encode("ascii", "backslashreplace").decode(),
    lambda text: text.encode("ascii", "replace").decode(),
    lambda text: text.encode("ascii", "ignore").decode(),
    lambda text: text.encode("ascii", "xmlcharrefreplace").decode(),
    lambda text: to_bytes(text).decode("latin-1"),
    lambda text: to_bytes(text).decode("cp1252", "replace"),
    lambda text: to_bytes(text).decode("ascii", "replace"),
    lambda text: repr(to_bytes(text))[2:-1],
    html.escape,
)


def letters(text: str) -> str:
    """A text without its spacing, punctuation, accents and case."""
    return _NOT_LETTERS.sub("", normalize("NFKD", text)).casefold()


def resembles(sent: list[Json], echoed: list[Json]) -> bool:
    """Whether the text of a turn is that of a reply, or what is left of it after cutting, editing or encoding."""
    after = text_of(echoed).strip()
    if any(len(anchor) >= UNIQUE_LENGTH and anchor in after for anchor in map(anchor_of, sent)):
        return True
    if len(sent) > 1 and after and sorted(text_of(sent).split()) == sorted(after.split()):
        return True
    return bool(after) and any(_is_made_from(text, after) for text in _texts(sent) if text.strip())


def _texts(blocks: list[Json]) -> Iterator[str]:
    yield text_of(blocks)
    parts = [as_str(block.get("text") or block.get("thinking")) for block in blocks]
    yield from (part for part in parts if len(parts) > 1 and is_long(part))


def _is_made_from(sent: str, after: str) -> bool:
    before = sent.strip()
    if before == after or (letters(before) or before) == letters(after) or after.replace(before, "").strip() == "":
        return True
    start = shared_length(before, after)
    if _SHORTEST_CUT <= start < len(before) and re.fullmatch(_NOTE, after[start:]):
        return True
    if is_long(after) and after in before:
        return True
    # A short reply, such as a label, turns up by chance in a longer text. It counts there only as a serialised block.
    inside = is_long(before) or re.search(_TEXT_FIELD, after)
    for form in {before, *(encode(text).strip() for encode in _ENCODINGS for text in {sent, before})}:
        if form == after.strip("\"'") or (inside and 2 * len(form) >= len(before) and form in after):
            return True
    end = shared_length(before[start:][::-1], after[start:][::-1])
    changed = max(len(before), len(after)) - start - end
    if start + end >= 4 * changed or (changed == 1 and start + end >= 2 and not before.isascii()):
        return True
    old, new = (re.findall(_WORD, text[:_COMPARED_CHARACTERS])[:_COMPARED_WORDS] for text in (before, after))
    matcher = SequenceMatcher(None, old, new, autojunk=False)
    return matcher.quick_ratio() >= _ALIKE and matcher.ratio() >= _ALIKE


def may_be_own_words(sent: list[Json], echoed: list[Json]) -> bool:
    """Whether a turn that resembles another assistant's reply could be the app's own, with no damage done.

    An app quotes a side call's answer or keeps one field of it, and a short example is like some reply by chance.
    """
    before, after = text_of(sent).strip(), text_of(echoed).strip()
    if before == after:
        return False
    if before in after:
        return bool(after.replace(before, "").strip()) and not re.search(_TEXT_FIELD, after)
    if after in before and not before.startswith(after):
        return True
    if is_long(after):
        return False
    if letters(before) == letters(after):
        return True
    if before.startswith(after):  # one word, or a whole phrase; a cut falls anywhere
        rest = before[len(after) :]
        return not rest[0].isalnum() and (" " not in after or not rest.lstrip()[0].isalnum())
    return (before + after).isascii() and after.rstrip(".") == after.removesuffix(".")  # no encoding, and no ellipsis


def begins(sent: list[Json], echoed: list[Json]) -> bool:
    """Whether a turn holds nothing but a beginning of a reply, and perhaps a note that it was cut."""
    anchors = set(map(anchor_of, sent))
    if any(anchor_of(block) not in anchors for block in echoed if anchor_of(block)):
        return False
    before, after = ("".join(text_of([block]) for block in blocks).strip() for blocks in (sent, echoed))
    start = shared_length(before, after)
    has_more = any(block["type"] != "text" for block in echoed)
    return bool((start or has_more) and re.fullmatch(_NOTE, after[start:]))


def same_calls(sent: list[Json], echoed: list[Json]) -> bool:
    """Whether both call the same tools with the same input, under whatever ids."""
    before, after = (
        [(block.get("name"), block.get("input")) for block in blocks if block["type"] == "tool_use"]
        for blocks in (sent, echoed)
    )
    return bool(before) and before == after


def quotes(text: str, part: str) -> bool:
    """Whether a prompt holds `part`, or the start of it, however it was escaped."""
    whole = part.strip()
    start = whole[: 3 * DISTINCTIVE_LENGTH]
    forms = {start, *(encode(start) for encode in _ENCODINGS[:3])}
    text = text.replace("\\n", "\n") if len(forms) == 1 else text
    return any(form in text if start != whole or form != start else holds(text, form) for form in forms)
