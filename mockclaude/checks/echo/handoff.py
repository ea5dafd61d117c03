"""Whether a turn is a damaged copy of what another assistant said at that point.

Theory of operation
-------------------
A router hands a conversation to another system prompt or model, with the replies so far. A classifier gets the same
question, but its answer is the app's to use: to leave out, to quote, or to take one field from. The requests look the
same in both cases, so only the text can tell. A turn counts as a damaged reply when the reply was prose, the turn keeps
more of it than chance would explain, and what it keeps is not something that an app would pick out on purpose:

    the reply                                 the turn
    Never take more than two a day.           take more than two a day.       damaged
    Never take more than two a day.           Never take more th              damaged
    Never take more than two a day.           Note: Never take ... a day.     a quotation
    UNSAFE: It advertises medicines.          It advertises medicines.        one field
    {"reason": "It advertises medicines."}    anything                        data, which is there to be parsed
    Thanks for asking. How can I help today?  How can I help today?           a stock phrase
"""

import re
from difflib import SequenceMatcher

from ...api.blocks import text_of
from ...api.values import Json, read_json, to_bytes
from .landmarks import is_long, letters
from .ledger import GivenReply
from .likeness import is_serialised, may_be_own_words, resembles, words_of

_LONGEST_STOCK_PHRASE = 30  # bytes
_SHORTEST_RUN = 3  # of words that two texts share; a shorter one may be chance
_FEWEST_SHARED_WORDS = 8
_LEAST_SHARED = 0.6  # of the words of both texts
_LABEL_READ = 200  # characters

_SHORT_LINE = r"[^\w\n]*[\w-]+(?: [\w-]+){0,2}"  # such as "billing agent"
_KEY_AND_VALUE = rf"{_SHORT_LINE}\W{{0,2}}[:=][^\n]{{0,40}}"
# What stands before a field.
_LABEL_BEFORE = re.compile(
    "|".join(
        [
            r"""(?:[:："“「>\]}|=*`→]|\W'|\s[-–—]+|```\w+)\s*\Z""",  # noqa: RUF001  # a delimiter
            r"\A\W*[\w-]+[.!;)。]\s*\Z",  # a verdict of one word
            r"\A\W*[A-Z_]{2,},\s*\Z",  # the same in capitals, which even a comma sets apart
            rf"(?:\A|\n)(?:{_SHORT_LINE}|{_KEY_AND_VALUE})[ \r]*\n\s*\Z",  # a line of its own
        ]
    )
)
# What follows one.
_LABEL_AFTER = re.compile(
    "|".join(
        [
            r"[.!?。]*\s*(?:[\[<{|#`→]|->|=>|[A-Z_]{4,}\b)",  # a tag, or a marker in capitals
            rf"[.!?。]*[ \r]*\n\s*(?:{_SHORT_LINE}|{_KEY_AND_VALUE})\s*(?:\n|\Z)",  # a line of its own
            rf"[.!?。]* {_KEY_AND_VALUE}\Z",
        ]
    )
)
_SENTENCE_ENDS = tuple(".!?。！？")  # noqa: RUF001


def is_damaged_copy(reply: GivenReply, echoed: list[Json]) -> bool:
    """`reply` is another assistant's answer to the same question."""
    before = text_of(reply.blocks).strip()
    after = text_of(echoed).strip()
    if _is_data(reply, before):
        return False
    if is_serialised(reply.blocks, echoed):
        return True
    if not is_long(before):
        return False
    if not echoed:
        return not _starts_with_a_label(before)
    if not after:
        return False
    if before == after or _text_blocks(echoed) <= _text_blocks(reply.blocks):
        return True  # its words are whole, so it is blocks that were lost, doubled or trimmed
    if before not in after and _keeps_one_field(before, after):
        return False
    if after in before and _is_stock_phrase(before, after):
        return False
    if after in before and is_long(after):
        return True
    if may_be_own_words(reply.blocks, echoed):
        return False
    return resembles(reply.blocks, echoed) or _is_partly_reworded(before, after)


def _is_data(reply: GivenReply, text: str) -> bool:
    if reply.request.output_format or reply.request.forces_tool:
        return True
    unfenced = text.strip("`").removeprefix("json").strip()
    return unfenced.startswith(("{", "[")) and read_json(unfenced) is not None


def _text_blocks(blocks: list[Json]) -> set[str]:
    return {text_of([block]) for block in blocks if block["type"] == "text"}


def _starts_with_a_label(text: str) -> bool:
    """As a classifier's answer does, where an app may put an empty placeholder."""
    return bool(re.match(r"\W*(?:[A-Z_]{2,}\b|[\w-]+ ?[:\n])", text))


def _keeps_one_field(before: str, after: str) -> bool:
    """Whether the most that they share is set apart in the reply, by a label, a tag or a line of its own."""
    start, end = _longest_shared_span(before, after)
    head = before[:start]
    tail = before[end:]
    if letters(head):
        return bool(_LABEL_BEFORE.search(head[-_LABEL_READ:]))
    return bool(letters(tail) and _LABEL_AFTER.match(tail[:_LABEL_READ]))


def _longest_shared_span(before: str, after: str) -> tuple[int, int]:
    """Where it starts and ends in `before`."""
    start = before.find(after)
    if start >= 0:
        return start, start + len(after)
    # Punctuation stands apart here, so that a tag or a quotation mark does not hide the word beside it.
    pieces = _pieces(before)
    old = [piece[0] for piece in pieces]
    new = [piece[0] for piece in _pieces(after)]
    run = SequenceMatcher(None, old, new, autojunk=False).find_longest_match()
    if not run.size:
        return 0, len(before)
    return pieces[run.a].start(), pieces[run.a + run.size - 1].end()


def _pieces(text: str) -> list[re.Match[str]]:
    return list(re.finditer(r"[A-Za-z0-9]+|\S", text[: 10 * _LABEL_READ]))


def _is_stock_phrase(before: str, after: str) -> bool:
    """Whether it is a short sentence of a longer reply, which another agent's script could hold as well."""
    if len(to_bytes(after)) >= _LONGEST_STOCK_PHRASE or 2 * len(after) > len(before):
        return False
    head = before.partition(after)[0].rstrip()
    starts_a_sentence = not head or head.endswith(_SENTENCE_ENDS)
    return starts_a_sentence and after.endswith(_SENTENCE_ENDS)


def _is_partly_reworded(before: str, after: str) -> bool:
    """Whether most of the words are still there, in runs too long to be chance."""
    old = [letters(word) for word in words_of(before)]
    new = [letters(word) for word in words_of(after)]
    runs = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
    shared = sum(run.size for run in runs if run.size >= _SHORTEST_RUN)
    return shared >= _FEWEST_SHARED_WORDS and 2 * shared >= _LEAST_SHARED * (len(old) + len(new))
