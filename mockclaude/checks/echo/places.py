"""Where a turn stands: what the user asked, what was said before that, and who was asked."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ...api.blocks import THINKING, anchor_of, text_of
from ...common.values import Json, digest, to_bytes
from ...conversation.history import History, Message
from ...conversation.request import Request

UNIQUE_LENGTH = 30  # of the API's own tool ids
DISTINCTIVE_LENGTH = 20  # of a text that two conversations would not share by chance

# What a clock, a date or an id puts into a system prompt.
_MOVING_PART = (
    r"(?:[0-9a-f-]{0,40}\d[0-9a-f-]*|\b(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?|[ap]m"
    r"|jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:tember)?|oct(?:ober)?"
    r"|nov(?:ember)?|dec(?:ember)?)\b)"
)


class _Timeless(NamedTuple):
    """A system prompt without its moving parts."""

    opening: str
    digest: bytes


_timeless_prompts: WeakKeyDictionary[Message, _Timeless] = WeakKeyDictionary()


def same_speaker(one: Request, other: Request) -> bool:
    """Whether both ask the same assistant. A classifier or a router is another, though it gets the same question."""
    if role_of(one) != role_of(other):
        return False
    return one.system.digest == other.system.digest or _timeless(one.system) == _timeless(other.system)


def role_of(request: Request) -> object:
    return request.model.id, request.forces_tool, bool(request.output_format)


def kindred_speaker(one: Request, other: Request) -> bool:
    """As `same_speaker`, but the system prompts need only begin alike, as a template's do."""
    if role_of(one) != role_of(other) or one.tools.digest != other.tools.digest:
        return False
    return _timeless(one.system).opening == _timeless(other.system).opening


def _timeless(system: Message) -> _Timeless:
    if system not in _timeless_prompts:
        text = re.sub(_MOVING_PART, "#", text_of(system.blocks).lower())
        _timeless_prompts[system] = _Timeless(text[:DISTINCTIVE_LENGTH], digest(to_bytes(text)))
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
