"""What a reply and its place can be known by: words and ids that would not recur by chance, and what came just before.

These read only blocks and histories. The ledger makes its keys of them, and the search weighs its candidates by them.
"""

import re
from collections.abc import Iterator
from unicodedata import normalize

from ...api.blocks import THINKING, anchor_of, text_of
from ...api.conversation.history import History, Message
from ...api.values import Json, digest, to_bytes

UNIQUE_LENGTH = 30  # of the API's own tool ids
DISTINCTIVE_LENGTH = 20  # of a text that two conversations would not share by chance

_NOT_LETTERS = re.compile(r"[\W_]+")


# A reply's content


def letters(text: str) -> str:
    """A text without its spacing, punctuation, accents and case."""
    return _NOT_LETTERS.sub("", normalize("NFKD", text)).casefold()


def is_long(text: str) -> bool:
    """Counted in bytes, since a Chinese character says as much as several letters."""
    return len(to_bytes(text[:DISTINCTIVE_LENGTH])) >= DISTINCTIVE_LENGTH


def is_distinctive(blocks: list[Json]) -> bool:
    """Whether two conversations would not share these blocks by chance."""
    return _has_unique_anchor(blocks) or is_long(text_of(blocks))


def _has_unique_anchor(blocks: list[Json]) -> bool:
    return any(len(anchor_of(block)) >= UNIQUE_LENGTH for block in blocks)


# A reply's place in its conversation


def user_messages(history: History) -> Iterator[Message]:
    """The newest first."""
    return (link.message for link in history.backwards() if link.message.role == "user")


def up_to_last(role: str, history: History) -> History:
    """The history as far as its last message of that role; empty if it has none."""
    while history.length and history.message.role != role:
        history = history.parent
    return history


def last_message(history: History) -> bytes:
    """The digest of the user's last message."""
    return up_to_last("user", history).message.digest


def question_of(history: History) -> str:
    """All that the user has written since the assistant last spoke."""
    return "\n".join(text_of(message.blocks) for message in _last_user_turn(history)).strip()


def _last_user_turn(history: History) -> list[Message]:
    messages = []
    for link in history.backwards():
        if link.message.role == "assistant":
            break
        if link.message.role == "user":
            messages.append(link.message)
    return messages[::-1]


def last_exchange(history: History) -> bytes | None:
    """Names a place by the assistant's last message and the user's answer, where those could stand nowhere else."""
    earlier = up_to_last("assistant", history)
    if not earlier.length:
        return None
    blocks = []
    digests = []
    for block, part in zip(earlier.message.blocks, earlier.message.digests, strict=True):
        if block["type"] not in THINKING:
            blocks.append(block)
            digests.append(part)
    if not is_distinctive(blocks):
        return None
    # Apps shrink old tool results, and the calls' ids already say which results they are.
    if "tool_result" in history.message.features and _has_unique_anchor(blocks):
        return digest(*digests)
    answer = [message.digest for message in _last_user_turn(history)]
    return digest(*digests, *answer)


def is_trimmed_from(whole: History, part: History) -> bool:
    """Whether the user's messages in `part` are all in `whole`, in the same order."""
    remaining = (message.digest for message in user_messages(whole))
    return all(message.digest in remaining for message in user_messages(part))
