"""Every reply that the client was given, indexed so that an assistant turn leads back to the one it came from.

Theory of operation
-------------------
The API is stateless: a request names no earlier reply, it only repeats some. To tell a changed echo from a few-shot
example, we must know what was sent, and when. So each reply is entered as an `GivenReply`, under every key by which a
turn might find it, from the surest to the weakest:

    its position and content   an exact echo, where nothing before it was touched
    each anchor                a signature or a tool id, which survives any other change
    its position               all that the user had said before it, whatever became of the assistant's turns
    the last exchange          for a history that was trimmed or summarised
    the last user message      the same, where it is all that is left
    its content, or its text   for a reply that was moved, or whose question lost its context
    its opening words          the same, where the text was changed too

A key can hold several replies, since a question can be asked twice. The ledger only answers questions: `search` decides
which answer to believe, and `comparison` says how the turn differs. An exact echo needs only the first two kinds of
key, so the others are worked out when a question first needs one.

A server keeps only the newest replies. The keys of those that go are noted in a filter of fixed size, and a turn that
touches such a key is not judged, so forgetting costs checks and never causes a false alarm.
"""

from collections import deque
from collections.abc import Iterable, Set
from dataclasses import dataclass
from itertools import count, islice
from typing import NamedTuple

from ...api import signatures
from ...api.blocks import anchor_of, block_digest, text_of, token_of
from ...api.conversation.history import History, Message, Turn
from ...api.conversation.request import Request
from ...api.signatures import Seal
from ...api.stand_ins import stand_in_for
from ...api.values import Json, digest, to_bytes
from .likeness import letters
from .places import UNIQUE_LENGTH as UNIQUE_LENGTH
from .places import is_trimmed_from, last_exchange, last_message, question_of, role_of, same_speaker

UNKNOWN_RUN = 0  # as a seal's length
_FILTER_BITS = 1 << 23
_NEWEST = 32  # how many replies are read under a key that proves little
_OPENING = 12  # letters

Key = str | bytes


@dataclass(slots=True, eq=False)
class GivenReply:
    """One form in which a reply may come back."""

    request: Request
    before: History  # the messages ahead of its turn
    blocks: list[Json]
    digests: list[bytes]
    stop_reason: str | None
    is_live: bool  # it came from the upstream, or from whatever a watch looks at
    number: int  # a later reply has a higher one
    joined_text: bool = False  # it continues the client's own text, which clients join in many ways
    undelivered: bool = False  # its stream has not been read to the end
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
    def interrupted(self) -> bool:
        """Whether the client may hold any beginning of it."""
        return self.undelivered or self.stop_reason in (None, "refusal") or not self.blocks

    @property
    def content(self) -> bytes:
        return digest(*self.digests)

    def saw(self, turn: Turn) -> bool:
        """Whether the history that this answered held the turn's words, in any place."""
        said = turn.links[-1].message
        return any(
            link.message.digest == said.digest and link.message.role == said.role for link in self.before.backwards()
        )

    def came_after(self, turn: Turn) -> bool:
        """Whether the turn was already in the history that this answered, as a few-shot example is."""
        last = turn.links[-1]
        return self.before.length >= last.length and any(link.digest == last.digest for link in self.before.backwards())

    @property
    def cut_off(self) -> bool:
        return self.interrupted or self.stop_reason in ("max_tokens", "model_context_window_exceeded")


class _Filed(NamedTuple):
    issued: GivenReply
    slots: dict[Key, object]  # by each key that it is under
    places: list[Key]  # the keys under which its absence would be taken for proof
    interrupted: bool  # when it was given


class Ledger:
    def __init__(self, limit: int | None = None) -> None:
        self.trusted: Set[str] = frozenset()  # signatures from the user's files, which the API is taken to have made
        self._limit, self._numbers = limit, count()
        self._order: deque[_Filed] = deque()
        self._half_filed: deque[_Filed] = deque()  # so far only under the first two kinds of key
        self._index: dict[Key, dict[object, GivenReply]] = {}  # a reply replaces an older one in its slot
        self._seals: dict[str, Seal] = {}
        self._vocabulary: dict[str, set[str]] = {}  # by type of block
        # One filter for positions and one for anchors, so that many positions never excuse a false signature.
        self._forgotten: dict[type, bytearray] = {}

    def remember(
        self, request: Request, content: list[Json], seals: dict[str, Seal], stop_reason: str | None, *, is_live: bool
    ) -> list[GivenReply]:
        tokens = list(map(token_of, content)) if seals else []
        for token, seal in seals.items():
            # A scripted signature that is served in two places can be bound to neither.
            known = self._seals.get(token, seal)
            if known[1:4] != seal[1:4] or tokens.count(token) > 1:
                seal = Seal(seal.model, seal.run, 0, UNKNOWN_RUN)
            self._seals[token] = seal if known == seal else seal._replace(prefix=None)
        for block in content:
            self._vocabulary.setdefault(block["type"], set()).update(block, () if "caller" in block else ["no caller"])
        lead = request.prefill()
        before = request.last_turn()[0].parent if lead else request.history
        joined_text = bool(lead) and lead[-1]["type"] == "text"
        number = next(self._numbers)
        forms = [
            GivenReply(
                request, before, blocks, list(map(block_digest, blocks)), stop_reason, is_live, number, joined_text
            )
            for blocks in ([lead + content, content] if lead else [content])
        ]
        for issued in forms:
            self._add(issued)
        return forms

    def _add(self, issued: GivenReply) -> None:
        content = issued.content
        slots: dict[Key, object] = dict.fromkeys(filter(None, map(anchor_of, issued.blocks)), content)
        slots[_position_key(issued.before) + content] = _settings(issued.request)
        self._file(issued, slots)
        self._order.append(filed := _Filed(issued, slots, [], issued.interrupted))
        self._half_filed.append(filed)
        if self._limit is not None and len(self._order) > self._limit:
            self._forget(self._order.popleft())

    def _file(self, issued: GivenReply, slots: dict[Key, object]) -> None:
        for key, slot in slots.items():
            replies = self._index.setdefault(key, {})
            replies.pop(slot, None)  # so that the newest is the last
            replies[slot] = issued

    def _finish_filing(self) -> None:
        while self._half_filed:
            issued, slots, places, interrupted = self._half_filed.popleft()
            content, request, before = issued.content, issued.request, issued.before
            speaker = (content, request.system.digest, role_of(request), interrupted)
            texts, said = _text_keys(issued.blocks), last_message(before)
            more: dict[Key, object] = {_position_key(before): speaker, _last_message_key(before): content}
            if exchange := _exchange_key(before):
                more[exchange] = speaker
            places += *more, *texts[:1]
            more |= {content: content, **dict.fromkeys(texts, (content, said))}
            self._file(issued, more)
            slots |= more

    def _under(self, key: Key) -> dict[object, GivenReply]:
        self._finish_filing()
        return self._index.get(key, {})

    def _forget(self, filed: _Filed) -> None:
        self._finish_filing()
        issued, slots, places, _ = filed
        for key, slot in slots.items():
            if self._index.get(key, {}).get(slot) is not issued:
                continue
            del self._index[key][slot]
            if self._index[key]:
                self._mark_forgotten(key)
                continue
            del self._index[key]
            seal = self._seals.pop(key, None) if isinstance(key, str) else None
            foreign = seal is not None and not signatures.verify(str(key))
            if foreign or key in places:
                self._mark_forgotten(key)

    def _mark_forgotten(self, key: Key) -> None:
        byte, bit = divmod(hash(key) % _FILTER_BITS, 8)
        if type(key) not in self._forgotten:
            self._forgotten[type(key)] = bytearray(_FILTER_BITS // 8)
        self._forgotten[type(key)][byte] |= 1 << bit

    def _forgot(self, key: Key) -> bool:
        """From a filter of fixed size: it may say yes wrongly, which skips a check, but never no."""
        byte, bit = divmod(hash(key) % _FILTER_BITS, 8)
        return type(key) in self._forgotten and bool(self._forgotten[type(key)][byte] >> bit & 1)

    def seal(self, token: str) -> Seal | None:
        return self._seals.get(token) or signatures.verify(token)

    def is_genuine(self, token: str) -> bool:
        if self.seal(token) or token in self.trusted or self._forgot(token):
            return True
        return stand_in_for(token) in self.trusted  # a stored history has the real one

    def has_sent(self, block_type: str, key: str) -> bool:
        """Whether a reply held this field. The API takes back what it sends, however new."""
        return key in self._vocabulary.get(block_type, ())

    def holding(self, anchor: str) -> list[GivenReply]:
        return list(self._index.get(anchor, {}).values())

    def exact(self, request: Request, turn: Turn) -> GivenReply | None:
        """The reply that the turn repeats exactly, in the position where it was given."""
        replies = self._index.get(_position_key(turn.before) + turn.digest)
        if not replies or len(replies) == 1:
            return next(iter(replies.values())) if replies else None
        same_system = (each for each in reversed(replies.values()) if each.request.system is request.system)
        return replies.get(_settings(request)) or next(same_system, None) or next(reversed(replies.values()))

    def exact_after_trimming(self, turn: Turn) -> GivenReply | None:
        """The reply that the turn repeats exactly, in a history that has lost messages since."""
        issued = self._under(_last_message_key(turn.before)).get(turn.digest) or self.with_content(turn.digest)
        trimmed = issued and is_trimmed_from(issued.before, turn.before) and not issued.came_after(turn)
        return issued if trimmed else None

    def with_content(self, content: bytes) -> GivenReply | None:
        return self._under(content).get(content)

    def by_anchor(self, blocks: Iterable[Json], before: History) -> list[GivenReply]:
        """The replies that share a signature or a tool id with a turn."""
        anchors = [anchor for anchor in map(anchor_of, blocks) if anchor in self._index]
        if any(map(self._forgot, anchors)):
            return []
        # A short id, typed or scrubbed, may be used in other conversations too.
        found = (
            issued
            for anchor in anchors
            for issued in self.holding(anchor)
            if len(anchor) >= UNIQUE_LENGTH or _last_message_key(issued.before) == _last_message_key(before)
        )
        return list(dict.fromkeys(found))

    def at_position(self, before: History, system: Message | None = None) -> list[GivenReply]:
        """The replies that followed the same user messages; under any system prompt, unless one is given."""
        key = _position_key(before)
        replies = () if self._forgot(key) else self._under(key).values()
        return [each for each in replies if system is None or each.request.system.digest == system.digest]

    def owners(self, request: Request, before: History) -> list[GivenReply]:
        """The replies that the same assistant gave in this very place, so that a turn there must be one of them."""
        replies = [each for each in self.at_position(before) if same_speaker(each.request, request)]
        if replies or self.forgot_place(before):
            return replies
        key = _exchange_key(before)
        found = self._under(key).values() if key and not self._forgot(key) else ()
        return [each for each in found if same_speaker(each.request, request)]

    def forgot_place(self, before: History) -> bool:
        return bool(self._forgotten) and (
            self._forgot(_last_message_key(before)) or self._forgot(_position_key(before))
        )

    def forgot_text(self, blocks: list[Json]) -> bool:
        return bool(self._forgotten) and any(map(self._forgot, _text_keys(blocks)[:1]))

    def same_text(self, blocks: list[Json]) -> list[GivenReply]:
        """The newest replies with this text, white space aside."""
        return [each for key in _text_keys(blocks)[:1] for each in self._newest_under(key)]

    def near(self, before: History, blocks: list[Json]) -> list[GivenReply]:
        """The replies that share only a position, a last user message or some text with a turn."""
        keys = [_last_message_key(before), *_text_keys(blocks)]
        return [*self.at_position(before), *(each for key in keys for each in self._newest_under(key))]

    def newest(self, before: GivenReply | None = None) -> list[GivenReply]:
        earlier = (each for each, *_ in reversed(self._order) if before is None or each.number < before.number)
        return list(islice(earlier, _NEWEST))

    def _newest_under(self, key: Key) -> list[GivenReply]:
        return list(islice(reversed(self._under(key).values()), _NEWEST))


def _settings(request: Request) -> object:
    """What tells apart two requests that got the same reply in the same position."""
    return request.system.digest, request.model.id, request.mode, request.tools.digest


def _position_key(before: History) -> bytes:
    return b"at" + before.user_side


def _exchange_key(before: History) -> bytes | None:
    exchange = last_exchange(before)
    return exchange and b"following" + exchange


def _last_message_key(before: History) -> bytes:
    return b"after" + last_message(before)


def _text_keys(blocks: list[Json]) -> list[bytes]:
    """For the whole text, and for its opening."""
    text = "".join(text_of(blocks).split())
    opening = letters(text[: 4 * _OPENING])[:_OPENING]
    return [b"said" + digest(to_bytes(text)), b"began" + to_bytes(opening)] if text else []
