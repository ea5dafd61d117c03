"""Every reply that the client was given, indexed so that an assistant turn leads back to the one it came from.

Theory of operation
-------------------
The API is stateless: a request names no earlier reply, it only repeats some. To tell a changed echo from a few-shot
example, we must know what was sent, and when. So each reply is entered as a `GivenReply`, under every key by which a
turn might find it, from the surest to the weakest:

    its position and content   an exact echo, where nothing before it was touched
    each anchor                a signature or a tool id, which survives any other change
    its position               all that the user had said before it, whatever became of the assistant's turns
    the last exchange          for a history that was trimmed or summarised
    the last user message      the same, where it is all that is left
    its content, or its text   for a reply that was moved, or whose question lost its context
    its opening words          the same, where the text was changed too

A key can hold several replies, since a question can be asked twice. Each has a *slot* there, which says what makes it
differ from the others, and a newer reply replaces an older one in the same slot. The ledger only answers questions:
`search` decides which answer to believe, and `comparison` says how the turn differs.

A server keeps only the newest replies. The keys of those that go are noted in a filter of fixed size, and a turn that
touches such a key is not judged, so forgetting costs checks and never causes a false alarm.
"""

from collections import deque
from collections.abc import Callable, Iterable, Set
from dataclasses import dataclass
from itertools import count, islice
from typing import NamedTuple

from ...api import signatures
from ...api.blocks import anchor_of, block_digest, text_of, token_of
from ...api.conversation.history import History, Message, Turn
from ...api.conversation.request import Request
from ...api.conversation.weight import Scale
from ...api.signatures import Seal
from ...api.stand_ins import stand_in_for
from ...api.values import Json, digest, to_bytes
from .landmarks import UNIQUE_LENGTH, is_trimmed_from, last_exchange, last_message, letters, question_of, up_to_last

UNKNOWN_RUN = 0  # as a seal's length

_FILTER_BITS = 1 << 23
_KEYS_BEFORE_A_FILTER = 2000
_NEWEST = 32  # how many replies are read under a key that proves little
_OPENING_LETTERS = 12

Key = str | bytes  # an anchor is text, and every other key is bytes


@dataclass(slots=True, eq=False)
class GivenReply:
    """A reply that the client was given, in one form in which it may come back."""

    request: Request
    before: History  # the messages ahead of its turn
    blocks: list[Json]
    digests: list[bytes]
    stop_reason: str | None
    is_live: bool  # it came from the upstream, or from whatever a watch looks at
    number: int  # a later reply has a higher one
    joined_text: bool = False  # it continues the client's own text, which clients join in many ways
    undelivered: bool = False  # its stream has not been read to the end
    may_be_unread: bool = False  # its stream went into a socket, and nothing shows how far the client read
    broken_calls: frozenset[str] = frozenset()  # the ids of those whose streamed input was not JSON
    _question: str | None = None

    @property
    def question(self) -> str:
        if self._question is None:
            self._question = question_of(self.before)
        return self._question

    @property
    def last_message(self) -> bytes:
        return last_message(self.before)

    @property
    def content(self) -> bytes:
        return digest(*self.digests)

    @property
    def interrupted(self) -> bool:
        """Whether the client may hold any beginning of it."""
        return self.undelivered or self.stop_reason in (None, "refusal") or not self.blocks

    @property
    def cut_off(self) -> bool:
        """Whether its last block may be incomplete."""
        return self.interrupted or self.stop_reason in ("max_tokens", "model_context_window_exceeded")

    def was_given_after(self, before: History) -> bool:
        """Whether it followed the same user messages."""
        return self.before.user_side == before.user_side

    def saw(self, turn: Turn) -> bool:
        """Whether the history that this answered held the turn's words, in any place."""
        said = turn.links[-1].message
        messages = (link.message for link in self.before.backwards())
        return any(each.digest == said.digest and each.role == said.role for each in messages)

    def came_after(self, turn: Turn) -> bool:
        """Whether the turn was already in the history that this answered, as a few-shot example is."""
        last = turn.links[-1]
        if self.before.length < last.length:
            return False
        return any(link.digest == last.digest for link in self.before.backwards())


def _forms_of(
    request: Request, content: list[Json], stop_reason: str | None, is_live: bool, number: int
) -> list[GivenReply]:
    """The last is the content alone."""
    before = request.history
    forms = [content]
    joined_text = False
    prefill = request.prefill()
    if prefill:
        before = request.last_turn()[0].parent
        forms = [prefill + content, content]
        joined_text = prefill[-1]["type"] == "text"

    replies = []
    for blocks in forms:
        digests = list(map(block_digest, blocks))
        replies.append(GivenReply(request, before, blocks, digests, stop_reason, is_live, number, joined_text))
    return replies


class _SetAside(NamedTuple):
    """A reply that waits to be filed, and keeps no request alive meanwhile."""

    read_request: Callable[[], Request]
    content: list[Json]
    stop_reason: str | None
    is_live: bool
    number: int

    def forms(self) -> list[GivenReply]:
        return _forms_of(self.read_request(), self.content, self.stop_reason, self.is_live, self.number)


class _Filing(NamedTuple):
    """Where one reply is in the index, so that it can be taken out again."""

    reply: GivenReply
    slots: dict[Key, object]  # by each key that it is under
    telling_keys: list[Key]  # those under which its absence would be taken for proof


class _ForgottenKeys:
    """A filter of fixed size. It may hold a key wrongly, which skips a check, but it never loses one."""

    def __init__(self) -> None:
        self._first: set[Key] = set()  # a session that forgets little needs no filter
        # Anchors have a filter of their own, so that many positions never excuse a false signature.
        self._filters: dict[type, bytearray] = {}

    def __bool__(self) -> bool:
        return bool(self._first)

    def add(self, key: Key) -> None:
        if len(self._first) < _KEYS_BEFORE_A_FILTER:
            self._first.add(key)
            return
        if type(key) not in self._filters:
            self._filters[type(key)] = bytearray(_FILTER_BITS // 8)
        byte, bit = divmod(hash(key) % _FILTER_BITS, 8)
        self._filters[type(key)][byte] |= 1 << bit

    def __contains__(self, key: Key) -> bool:
        if key in self._first:
            return True
        bits = self._filters.get(type(key))
        if bits is None:
            return False
        byte, bit = divmod(hash(key) % _FILTER_BITS, 8)
        return bool(bits[byte] >> bit & 1)


class Ledger:
    """The replies that one double has given. With a `limit`, it keeps only that many of the newest."""

    def __init__(self, limit: int | None = None) -> None:
        self.trusted: Set[str] = frozenset()  # signatures from the user's files, which the API is taken to have made
        self._limit = limit
        self._numbers = count()
        self._filings: deque[_Filing] = deque()  # the oldest first
        self._filed: dict[Key, dict[object, GivenReply]] = {}
        self._unfiled: deque[GivenReply | _SetAside] = deque()  # newer than any that is filed
        self._seals: dict[str, Seal] = {}
        self._fields_sent: dict[str, set[str]] = {}  # by type of block
        self._forgotten = _ForgottenKeys()

    # Remembering and forgetting

    def remember(
        self, request: Request, content: list[Json], seals: dict[str, Seal], stop_reason: str | None, *, is_live: bool
    ) -> list[GivenReply]:
        """Returns the forms in which the reply may come back. After a prefill there are two: with it and without."""
        if seals:
            self._remember_seals(content, seals)
        for block in content:
            fields = self._fields_sent.setdefault(block["type"], set())
            fields.update(block)
            if "caller" not in block:
                fields.add("no caller")

        replies = _forms_of(request, content, stop_reason, is_live, next(self._numbers))
        self._unfiled += replies
        if self._limit is not None or not request.batched:
            self._file_all()
        return replies

    def set_aside(self, request: Request, read_request: Callable[[], Request]) -> None:
        """Lets go of the request, if the newest reply is to it and is not filed yet. It must not have been streamed."""
        forms = []
        while self._unfiled:
            newest = self._unfiled[-1]
            if isinstance(newest, _SetAside) or newest.request is not request:
                break
            forms.append(newest)
            self._unfiled.pop()
        if forms:
            alone = forms[0]
            self._unfiled.append(_SetAside(read_request, alone.blocks, alone.stop_reason, alone.is_live, alone.number))

    def _remember_seals(self, content: list[Json], seals: dict[str, Seal]) -> None:
        """A scripted signature that is served in two places can be bound to neither."""
        tokens = list(map(token_of, content))
        for token, seal in seals.items():
            known = self._seals.get(token, seal)
            same_place = (known.run, known.position, known.length) == (seal.run, seal.position, seal.length)
            if not same_place or tokens.count(token) > 1:
                seal = Seal(seal.model, seal.run, 0, UNKNOWN_RUN)
            if seal != known:
                seal = seal._replace(prefix=None)
            self._seals[token] = seal

    def _file_all(self) -> None:
        while self._unfiled:
            reply = self._unfiled.popleft()
            if isinstance(reply, _SetAside):
                self._unfiled.extendleft(reversed(reply.forms()))
            else:
                self._file(reply)

    @property
    def _index(self) -> dict[Key, dict[object, GivenReply]]:
        """A batch's replies seldom come back, and their keys outweigh them. So they are filed when someone looks."""
        self._file_all()
        return self._filed

    def _file(self, reply: GivenReply) -> None:
        filing = _filing_of(reply)
        for key, slot in filing.slots.items():
            replies = self._filed.setdefault(key, {})
            replies.pop(slot, None)  # so that the newest is the last
            replies[slot] = reply
        self._filings.append(filing)
        if self._limit is not None and len(self._filings) > self._limit:
            self._forget(self._filings.popleft())

    def keep_only(self, kept: Scale) -> None:
        """Forgets the replies to any request that is not on the scale."""
        self._file_all()
        filings = self._filings
        self._filings = deque()
        for filing in filings:
            if filing.reply.request in kept:
                self._filings.append(filing)
            else:
                self._forget(filing)

    def _forget(self, filing: _Filing) -> None:
        for key, slot in filing.slots.items():
            replies = self._filed.get(key, {})
            if replies.get(slot) is not filing.reply:
                continue  # a newer one has its slot
            del replies[slot]
            if replies:
                self._forgotten.add(key)
                continue
            del self._filed[key]
            if key in filing.telling_keys:
                self._forgotten.add(key)
            if isinstance(key, str) and key in self._seals:
                del self._seals[key]
                if not signatures.verify(key):  # one of our own making proves itself
                    self._forgotten.add(key)

    def forgot_place(self, before: History) -> bool:
        if not self._forgotten:
            return False
        return _last_message_key(before) in self._forgotten or _position_key(before) in self._forgotten

    def forgot_text(self, blocks: list[Json]) -> bool:
        if not self._forgotten:
            return False
        keys = _text_keys(blocks)
        return bool(keys) and keys[0] in self._forgotten

    # Signatures and fields

    def seal(self, token: str) -> Seal | None:
        return self._seals.get(token) or signatures.verify(token)

    def is_genuine(self, token: str) -> bool:
        if self.seal(token) or token in self.trusted or token in self._forgotten:
            return True
        return stand_in_for(token) in self.trusted  # a stored history has the real one

    def has_sent(self, block_type: str, key: str) -> bool:
        """Whether a reply held this field. The API takes back what it sends, however new."""
        return key in self._fields_sent.get(block_type, ())

    # Looking replies up

    def exact(self, request: Request, turn: Turn) -> GivenReply | None:
        """The reply that the turn repeats exactly, in the position where it was given."""
        replies = self._index.get(_position_key(turn.before) + turn.digest)
        if not replies:
            return None
        newest = next(reversed(replies.values()))
        if len(replies) == 1:
            return newest
        same_settings = replies.get(_settings(request))
        if same_settings:
            return same_settings
        for reply in reversed(replies.values()):
            if reply.request.system is request.system:
                return reply
        return newest

    def exact_after_trimming(self, turn: Turn) -> GivenReply | None:
        """The reply that the turn repeats exactly, in a history that has lost messages since."""
        answers = self._under(_last_message_key(turn.before))
        reply = answers.get(turn.digest) or self.with_content(turn.digest)
        if reply and is_trimmed_from(reply.before, turn.before) and not reply.came_after(turn):
            return reply
        return None

    def with_content(self, content: bytes) -> GivenReply | None:
        return self._under(content).get(content)

    def holding(self, anchor: str) -> list[GivenReply]:
        return list(self._under(anchor).values())

    def by_anchor(self, blocks: Iterable[Json], before: History) -> list[GivenReply]:
        """The replies that share a signature or a tool id with a turn."""
        anchors = [anchor for anchor in map(anchor_of, blocks) if anchor in self._index]
        if any(anchor in self._forgotten for anchor in anchors):
            return []
        found = []
        for anchor in anchors:
            for reply in self.holding(anchor):
                # A short id, typed or scrubbed, may be used in other conversations too.
                if len(anchor) >= UNIQUE_LENGTH or reply.last_message == last_message(before):
                    found.append(reply)
        return list(dict.fromkeys(found))

    def at_position(self, before: History, system: Message | None = None) -> list[GivenReply]:
        """The replies that followed the same user messages; under any system prompt, unless one is given."""
        replies = self._all_under(_position_key(before))
        if system is None:
            return replies
        return [reply for reply in replies if reply.request.system.digest == system.digest]

    def after_last_exchange(self, before: History) -> list[GivenReply]:
        """The replies that followed the same assistant message, and the same answer to it."""
        key = _exchange_key(before)
        if key is None:
            return []
        return self._all_under(key)

    def same_text(self, blocks: list[Json]) -> list[GivenReply]:
        """The newest replies with this text, white space aside."""
        keys = _text_keys(blocks)
        if not keys:
            return []
        return self._newest_under(keys[0])

    def near(self, before: History, blocks: list[Json]) -> list[GivenReply]:
        """The replies that share only a position, a last user message or some text with a turn."""
        replies = self.at_position(before)
        for key in [_last_message_key(before), *_text_keys(blocks)]:
            replies += self._newest_under(key)
        return replies

    def newest(self, before: GivenReply | None = None) -> list[GivenReply]:
        self._file_all()
        replies = (filing.reply for filing in reversed(self._filings))
        if before is not None:
            replies = (reply for reply in replies if reply.number < before.number)
        return list(islice(replies, _NEWEST))

    def _under(self, key: Key) -> dict[object, GivenReply]:
        return self._index.get(key, {})

    def _all_under(self, key: Key) -> list[GivenReply]:
        """None, if some may have been forgotten."""
        if key in self._forgotten:
            return []
        return list(self._under(key).values())

    def _newest_under(self, key: Key) -> list[GivenReply]:
        return list(islice(reversed(self._under(key).values()), _NEWEST))


# The keys


def _filing_of(reply: GivenReply) -> _Filing:
    request = reply.request
    content = reply.content
    position = _position_key(reply.before)
    speaker = (content, request.system.digest, role_of(request), reply.interrupted)

    slots: dict[Key, object] = {position: speaker, _last_message_key(reply.before): content}
    exchange = _exchange_key(reply.before)
    if exchange:
        slots[exchange] = speaker
    text_keys = _text_keys(reply.blocks)
    telling_keys = [*slots, *text_keys[:1]]

    slots[position + content] = _settings(request)
    slots[content] = content
    # A repair loop asks every conversation in the same words, so only the reply before tells its repairs apart.
    follows = up_to_last("assistant", reply.before).message.digest
    for key in text_keys:
        slots[key] = (content, reply.last_message, follows)
    for anchor in filter(None, map(anchor_of, reply.blocks)):
        slots[anchor] = content
    return _Filing(reply, slots, telling_keys)


def role_of(request: Request) -> object:
    """What a request asks of the model, apart from its system prompt. A classifier often differs here."""
    return request.model.id, request.forces_tool, bool(request.output_format)


def _settings(request: Request) -> object:
    """What tells apart two requests that got the same reply in the same position."""
    return request.system.digest, request.model.id, request.mode, request.tools.digest


def _position_key(before: History) -> bytes:
    return b"at" + before.user_side


def _exchange_key(before: History) -> bytes | None:
    exchange = last_exchange(before)
    if exchange is None:
        return None
    return b"following" + exchange


def _last_message_key(before: History) -> bytes:
    return b"after" + last_message(before)


def _text_keys(blocks: list[Json]) -> list[bytes]:
    """For the whole text, and for its opening. Blocks with no text have neither."""
    text = "".join(text_of(blocks).split())
    if not text:
        return []
    opening = letters(text[: 4 * _OPENING_LETTERS])[:_OPENING_LETTERS]
    return [b"said" + digest(to_bytes(text)), b"began" + to_bytes(opening)]
