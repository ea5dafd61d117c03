"""Whether a turn was made from a reply, judged by content alone.

Throughout, `sent` is what the model said and `echoed` is what stands in the request.
"""

import html
import json
import re
from collections.abc import Callable
from difflib import SequenceMatcher

from ...api.blocks import anchor_of, block_digest, text_of
from ...api.values import Json, as_str, shared_length, to_bytes
from .landmarks import DISTINCTIVE_LENGTH, UNIQUE_LENGTH, is_long, letters

_COMPARED_CHARACTERS = 2000
_COMPARED_WORDS = 300
_ALIKE = 0.8  # the share of their words that two texts have in common
_SHORTEST_CUT = 3

_UNSPACED = r"\u0e00-\u0eff\u2e80-\ud7ff"  # scripts with no spaces count by character
_WORD = rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+"
_NOTE = r"\s*(\.\.\.|…|—|--)?\s*([\[(<*_][^\n]{0,80}[\])>*_])?\s*"  # what clients put after a text that was cut
_TEXT_FIELD = r"""\btext['"]?(=|: ?)['"]"""  # of a block that was serialised

_ESCAPES: tuple[Callable[[str], str], ...] = (
    lambda text: repr(text)[1:-1],
    lambda text: json.dumps(text)[1:-1],
    lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
)
_ENCODINGS: tuple[Callable[[str], str], ...] = (
    *_ESCAPES,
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


def resembles(sent: list[Json], echoed: list[Json]) -> bool:
    """Whether the text of a turn is that of a reply, or what is left of it after cutting, editing or encoding."""
    after = text_of(echoed).strip()
    if not after:
        return False
    if _spells_out_an_anchor(sent, after):
        return True
    if len(sent) > 1 and sorted(text_of(sent).split()) == sorted(after.split()):
        return True  # blocks were reordered
    return any(_is_made_from(text, after) for text in _texts(sent) if text.strip())


def is_serialised(sent: list[Json], echoed: list[Json]) -> bool:
    """Whether the text of a turn is a reply's blocks, as `str` or `json.dumps` would write them."""
    after = text_of(echoed)
    if _spells_out_an_anchor(sent, after):
        return True
    return bool(re.search(_TEXT_FIELD, after)) and resembles(sent, echoed)


def _spells_out_an_anchor(sent: list[Json], text: str) -> bool:
    return any(len(anchor) >= UNIQUE_LENGTH and anchor in text for anchor in map(anchor_of, sent))


def _texts(blocks: list[Json]) -> list[str]:
    """All their text together, then each block that says enough to be known alone."""
    texts = [text_of(blocks)]
    if len(blocks) > 1:
        for block in blocks:
            text = as_str(block.get("text") or block.get("thinking"))
            if is_long(text):
                texts.append(text)
    return texts


def _is_made_from(sent: str, after: str) -> bool:
    before = sent.strip()
    return (
        _is_respelt(before, after)
        or _is_repeated(before, after)
        or _is_cut(before, after)
        or _is_encoded(sent, after)
        or _is_edited_in_one_place(before, after)
        or mostly_same_words(before, after)
    )


def _is_respelt(before: str, after: str) -> bool:
    spelling = letters(before)
    return bool(spelling) and spelling == letters(after)


def _is_repeated(before: str, after: str) -> bool:
    """Once or more, with nothing else."""
    return not after.replace(before, "").strip()


def _is_cut(before: str, after: str) -> bool:
    kept = shared_length(before, after)
    if _SHORTEST_CUT <= kept < len(before) and re.fullmatch(_NOTE, after[kept:]):
        return True
    return is_long(after) and after in before


def _is_encoded(sent: str, after: str) -> bool:
    before = sent.strip()
    forms = {before}
    for text in {sent, before}:
        forms.update(encode(text).strip() for encode in _ENCODINGS)
    if after.strip("\"'") in forms:
        return True
    # A short reply, such as a label, turns up by chance in a longer text. It counts there only as a serialised block.
    if not (is_long(before) or re.search(_TEXT_FIELD, after)):
        return False
    return any(form in after for form in forms if 2 * len(form) >= len(before))


def _is_edited_in_one_place(before: str, after: str) -> bool:
    start = shared_length(before, after)
    end = shared_length(before[start:][::-1], after[start:][::-1])
    kept = start + end
    changed = max(len(before), len(after)) - kept
    if kept >= 4 * changed:
        return True
    return changed == 1 and kept >= 2 and not before.isascii()


def mostly_same_words(one: str, other: str) -> bool:
    """Whether four words in five are the same, and in the same order. An empty text is like no other."""
    first = words_of(one)
    second = words_of(other)
    if not (first and second):
        return False
    matcher = SequenceMatcher(None, first, second, autojunk=False)
    return matcher.quick_ratio() >= _ALIKE and matcher.ratio() >= _ALIKE


def words_of(text: str) -> list[str]:
    """As many as are worth comparing."""
    return re.findall(_WORD, text[:_COMPARED_CHARACTERS])[:_COMPARED_WORDS]


def may_be_own_words(sent: list[Json], echoed: list[Json]) -> bool:
    """Whether a turn that resembles another assistant's reply could be the app's own, with no damage done.

    An app quotes a side call's answer or keeps one field of it, and a short example is like some reply by chance.
    """
    before = text_of(sent).strip()
    after = text_of(echoed).strip()
    if before == after:
        return False
    if before in after:
        return not _is_repeated(before, after) and not re.search(_TEXT_FIELD, after)
    if after in before and not before.startswith(after):
        return True
    if is_long(after):
        return False
    if letters(before) == letters(after):
        return True
    if before.startswith(after):
        return _is_word_or_phrase(after, rest=before[len(after) :])
    may_be_encoded = not (before + after).isascii()
    return not may_be_encoded and not after.endswith("..")


def _is_word_or_phrase(start: str, rest: str) -> bool:
    """Whether `start` is one word or a whole phrase. A cut falls anywhere."""
    if rest[0].isalnum():
        return False
    return " " not in start or not rest.lstrip()[0].isalnum()


def begins(sent: list[Json], echoed: list[Json]) -> bool:
    """Whether a turn holds nothing but a beginning of a reply, and perhaps a note that it was cut."""
    anchors = set(map(anchor_of, sent))
    if not anchors.issuperset(filter(None, map(anchor_of, echoed))):
        return False
    after = _run_together(echoed)
    kept = shared_length(_run_together(sent), after)
    only_text = all(block["type"] == "text" for block in echoed)
    if only_text and not kept:
        return False
    return bool(re.fullmatch(_NOTE, after[kept:]))


def stops_short(sent: list[Json], echoed: list[Json]) -> bool:
    """Whether a turn is what a client would keep of a reply that it stopped reading."""
    if not sent or not echoed:
        return False
    after = _run_together(echoed)
    only_text = all(block["type"] == "text" for block in echoed)
    if only_text and after and re.fullmatch(_NOTE, after):
        return True  # it was stopped before the first word
    if not begins(sent, echoed):
        return False
    if after != _run_together(sent):
        return True
    last = sent[-1]
    return last["type"] != "text" and block_digest(last) not in map(block_digest, echoed)


def _run_together(blocks: list[Json]) -> str:
    return "".join(text_of([block]) for block in blocks).strip()


def same_calls(sent: list[Json], echoed: list[Json]) -> bool:
    """Whether both call the same tools with the same input, under whatever ids."""
    calls = _calls(sent)
    return bool(calls) and calls == _calls(echoed)


def _calls(blocks: list[Json]) -> list[tuple[object, object]]:
    return [(block.get("name"), block.get("input")) for block in blocks if block["type"] == "tool_use"]


def quotes(text: str, part: str) -> bool:
    """Whether a prompt holds `part`, or the start of it, however it was escaped."""
    whole = part.strip()
    start = whole[: 3 * DISTINCTIVE_LENGTH]
    escaped = {escape(start) for escape in _ESCAPES} - {start}
    if any(form in text for form in escaped):
        return True
    if not escaped:
        text = text.replace("\\n", "\n")  # an escaped newline would join its "n" to the next word
    if start == whole:
        return holds(text, whole)
    return start in text


def holds(text: str, part: str) -> bool:
    """Whether `part` stands in `text`, other than inside a longer word or number."""
    if not part:
        return False
    start = text.find(part)
    while start >= 0:
        end = start + len(part)
        previous = text[max(0, start - 1) : start]
        following = text[end : end + 1]
        if not (_joins(previous, part[0]) or _joins(part[-1], following)):
            return True
        start = text.find(part, end)
    return False


def _joins(left: str, right: str) -> bool:
    pair = left + right
    return len(pair) == 2 and pair.isascii() and pair.isalnum()
