"""Where a turn stands: what the user asked, what was said before that, and who was asked."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ...api.blocks import THINKING, anchor_of, text_of
from ...api.conversation.history import History, Message
from ...api.conversation.request import Request
from ...api.values import Json, digest, to_bytes

UNIQUE_LENGTH = 30  # of the API's own tool ids
DISTINCTIVE_LENGTH = 20  # of a text that two conversations would not share by chance
_OPENING_READ = 1000  # characters

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    r"|nov(?:ember)?|dec(?:ember)?)"
)
_CLOCK_WORD = rf"\b(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?|[ap]m|{_MONTH})\b"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_CLOCK_NUMBERS = (
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{16,}",  # a request's id
    r"\d{10,}(?:\.\d+)?|20\d{6}(?:[t_ -]?\d{4,6})?(?!\d)",  # an epoch, or 20260131T1159
    r"\d\d?(?::\d\d){1,2}(?:[.,]\d+)?(?: ?[ap]\.?m\b)?|\d\d? ?[ap]\.?m\b",
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d{1,4} ?[年月日时時点分秒]",
    rf"{_DAY}[ .-]{{1,2}}(?:of )?{_MONTH}\b(?:[ ,-]{{1,2}}\d{{4}})?",
    rf"\b{_MONTH}[ .]{{1,2}}(?:\d{{4}}|{_DAY}(?![\d:])(?:,? \d{{4}})?)",
)
# What changes from one request to the next. Another number, such as a customer's, makes another assistant.
_CLOCK = "|".join([*(rf"(?<!\d)(?:{shape})" for shape in _CLOCK_NUMBERS), _CLOCK_WORD])
# What a template may be filled with.
_MOVING_PART = rf"[0-9a-f-]{{0,40}}\d[0-9a-f-]*|{_CLOCK_WORD}"


class _Timeless(NamedTuple):
    """A system prompt without its moving parts."""

    opening: str
    digest: bytes


_timeless_prompts: WeakKeyDictionary[Message, _Timeless] = WeakKeyDictionary()


def same_speaker(one: Request, other: Request) -> bool:
    """Whether both ask the same assistant. A classifier or a router is another, though it gets the same question."""
    if role_of(one) != role_of(other):
        return False
    return one.system.digest == other.system.digest or _timeless(one.system).digest == _timeless(other.system).digest


def role_of(request: Request) -> object:
    return request.model.id, request.forces_tool, bool(request.output_format)


def kindred_speaker(one: Request, other: Request) -> bool:
    """As `same_speaker`, but the system prompts need only begin alike, as a template's do."""
    if role_of(one) != role_of(other) or one.tools.digest != other.tools.digest:
        return False
    return prompts_begin_alike(one, other)


def prompts_begin_alike(one: Request, other: Request) -> bool:
    return _timeless(one.system).opening == _timeless(other.system).opening


def _timeless(system: Message) -> _Timeless:
    if system not in _timeless_prompts:
        text = text_of(system.blocks).lower()
        opening = re.sub(_MOVING_PART, "#", text[:_OPENING_READ])[:DISTINCTIVE_LENGTH]
        _timeless_prompts[system] = _Timeless(opening, digest(to_bytes(re.sub(_CLOCK, "#", text))))
    return _timeless_prompts[system]


def user_messages(history: History) -> Iterator[Message]:
    """The newest first."""
    return (link.message for link in history.backwards() if link.message.role == "user")


def last_message(history: History) -> bytes:
    while history.length and history.message.role != "user":
        history = history.parent
    return history.message.digest


def question_of(history: History) -> str:
    return "\n".join(text_of(message.blocks) for message in _last_user_turn(history)).strip()


def _last_user_turn(history: History) -> list[Message]:
    links = takewhile(lambda link: link.message.role != "assistant", history.backwards())
    return [link.message for link in links if link.message.role == "user"][::-1]


def last_exchange(history: History) -> bytes | None:
    """Names a place by the assistant's last message and the user's answer, where those could stand nowhere else."""
    said = next((link.message for link in history.backwards() if link.message.role == "assistant"), None)
    if said is None:
        return None
    kept = [
        (block, part) for block, part in zip(said.blocks, said.digests, strict=True) if block["type"] not in THINKING
    ]
    if not is_distinctive([block for block, _ in kept]):
        return None
    # Apps shrink old tool results, and the calls' ids already say which results they are.
    by_id = "tool_result" in history.message.features and any(len(anchor_of(b)) >= UNIQUE_LENGTH for b, _ in kept)
    answer = [] if by_id else [message.digest for message in _last_user_turn(history)]
    return digest(*(part for _, part in kept), *answer)


def is_distinctive(blocks: list[Json]) -> bool:
    return any(len(anchor_of(block)) >= UNIQUE_LENGTH for block in blocks) or is_long(text_of(blocks))


def is_long(text: str) -> bool:
    """Counted in bytes, since a Chinese character says as much as several letters."""
    return len(to_bytes(text[:DISTINCTIVE_LENGTH])) >= DISTINCTIVE_LENGTH


def is_trimmed_from(whole: History, part: History) -> bool:
    earlier = (message.digest for message in user_messages(whole))
    return all(message.digest in earlier for message in user_messages(part))


def holds(text: str, part: str) -> bool:
    """Whether `part` stands in `text`, other than inside a longer word or number."""
    start = text.find(part) if part else -1
    while start >= 0:
        end = start + len(part)
        if not (_joins(text[max(0, start - 1) : start], part[0]) or _joins(part[-1], text[end : end + 1])):
            return True
        start = text.find(part, end)
    return False


def _joins(left: str, right: str) -> bool:
    return bool(left and right) and (left + right).isascii() and (left + right).isalnum()
