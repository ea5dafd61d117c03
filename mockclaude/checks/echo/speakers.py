"""Whether two requests ask the same assistant.

An assistant is a model and a system prompt. Many prompts hold a clock or a request's id, and those make no new
assistant. A classifier or a router is another one, though it gets the same question.
"""

import re
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ...api.blocks import text_of
from ...api.conversation.history import History, Message
from ...api.conversation.request import Request
from ...api.values import digest, to_bytes
from .landmarks import DISTINCTIVE_LENGTH
from .ledger import GivenReply, Ledger, role_of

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


def expected_replies(ledger: Ledger, request: Request, before: History) -> list[GivenReply]:
    """The replies that the request's assistant gave right after `before`. A turn there must be one of them."""
    replies = [reply for reply in ledger.at_position(before) if same_speaker(reply.request, request)]
    if replies or ledger.forgot_place(before):
        return replies
    return [reply for reply in ledger.after_last_exchange(before) if same_speaker(reply.request, request)]


def same_speaker(one: Request, other: Request) -> bool:
    if role_of(one) != role_of(other):
        return False
    if one.system.digest == other.system.digest:
        return True
    return _timeless(one.system).digest == _timeless(other.system).digest


def similar_speaker(one: Request, other: Request) -> bool:
    """As `same_speaker`, but with the same tools the system prompts need only begin alike, as a template's do."""
    if role_of(one) != role_of(other) or one.tools.digest != other.tools.digest:
        return False
    return prompts_begin_alike(one, other)


def prompts_begin_alike(one: Request, other: Request) -> bool:
    return _timeless(one.system).opening == _timeless(other.system).opening


def _timeless(system: Message) -> _Timeless:
    if system not in _timeless_prompts:
        text = text_of(system.blocks).lower()
        opening = re.sub(_MOVING_PART, "#", text[:_OPENING_READ])
        whole = re.sub(_CLOCK, "#", text)
        _timeless_prompts[system] = _Timeless(opening[:DISTINCTIVE_LENGTH], digest(to_bytes(whole)))
    return _timeless_prompts[system]
