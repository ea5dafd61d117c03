"""Every reply that the client was given, indexed so that an assistant turn leads back to the one it came from.

Theory of operation
-------------------
The API is stateless: a request names no earlier reply, it only repeats some. To tell a changed echo from a few-shot
example, we must know what was sent, and when. So each reply is entered as an `Issued`, under every key by which a
turn might find it, from the surest to the weakest:

    its position and content   an exact echo, where nothing before it was touched
    each anchor                a signature or a tool id, which survives any other change
    its position               all that the user had said before it, whatever became of the assistant's turns
    the last user message      for a history that was trimmed
    its content, or its text   for a reply that was moved

A key can hold several replies, since a question can be asked twice. The ledger only answers questions: `ties` decides
which answer to believe, and `comparison` says how the turn differs.

A server keeps only the newest replies. The keys of those that go are noted in a filter of fixed size, and a turn that
touches such a key is not judged, so forgetting costs checks and never causes a false alarm.
"""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import SequenceMatcher

from ...api import signatures
from ...api.blocks import THINKING, anchor_of, block_digest, text_of, token_of
from ...api.signatures import Seal
from ...common.values import Json, digest, to_bytes
from ...conversation.history import History, Message, Turn
from ...conversation.request import Request

UNKNOWN_RUN = 0  # as a seal's length
_FILTER_BITS = 1 << 23
_COMPARED_CHARACTERS = 2000
UNIQUE_LENGTH = 30  # of the API's own tool ids

Key = str | bytes


@dataclass(slots=True, eq=False)
class Issued:
    """One form in which a reply may come back."""

    request: Request
    before: History  # the messages ahead of its turn
    blocks: list[Json]
    digests: list[bytes]
    stop_reason: str | None
    cursor: object  # where its source stood afterwards
    joined_text: bool = False  # it continues the client's own text, which clients join in many ways
    undelivered: bool = False  # its stream has not been read to the end

    @property
    def interrupted(self) -> bool:
        """Whether the client may hold any beginning of it."""
        return self.undelivered or self.stop_reason in (None, "refusal") or not self.blocks

    def came_after(self, turn: Turn) -> bool:
        """Whether the turn was already in the history that this answered, as a few-shot example is."""
        return any(link.digest == turn.links[-1].digest for link in self.before.backwards())

    @property
    def cut_off(self) -> bool:
        return self.interrupted or self.stop_reason in ("max_tokens", "model_context_window_exceeded")


class Ledger:
    def __init__(self, limit: int | None = None) -> None:
        self.trusted: set[str] = set()  # signatures from the user's files, which the API is taken to have made
        self._limit = limit
        self._order: deque[tuple[Issued, dict[Key, object]]] = deque()  # each with its keys and slots
        self._index: dict[Key, dict[object, Issued]] = {}  # a reply replaces an older one in its slot
        self._seals: dict[str, Seal] = {}
        self._vocabulary: set[tuple[str, str]] = set()
        # One filter for positions and one for anchors, so that many positions never excuse a false signature.
        self._forgotten: dict[type, bytearray] = {}

    def remember(
        self, request: Request, content: list[Json], seals: dict[str, Seal], stop_reason: str | None, cursor: object
    ) -> list[Issued]:
        for token, seal in seals.items():
            # A scripted signature that is served in two places can be bound to neither.
            known = self._seals.get(token, seal)
            if known[1:4] != seal[1:4] or sum(token_of(block) == token for block in content) > 1:
                seal = Seal(seal.model, seal.run, 0, UNKNOWN_RUN)
            self._seals[token] = seal if known == seal else seal._replace(prefix=None)
        for block in content:
            self._vocabulary.update(
                [(block["type"], key) for key in (*block, "" if "caller" in block else "no caller")]
            )
        lead = request.prefill()
        before = request.last_turn()[0].parent if lead else request.history
        joined_text = bool(lead) and lead[-1]["type"] == "text"
        forms = [
            Issued(request, before, blocks, list(map(block_digest, blocks)), stop_reason, cursor, joined_text)
            for blocks in ([lead + content, content] if lead else [content])
        ]
        for issued in forms:
            self._add(issued)
        return forms

    def _add(self, issued: Issued) -> None:
        content, request, before = digest(*issued.digests), issued.request, issued.before
        slots: dict[Key, object] = {
            _position_key(before): (content, request.system.digest),
            _position_key(before) + content: _settings(request),
            **dict.fromkeys(
                [_last_message_key(before), content, *filter(None, map(anchor_of, issued.blocks))], content
            ),
        }
        if len(issued.blocks) > 1 and (said := text_of(issued.blocks).strip()):
            slots[_text_key(said)] = content
        for key, slot in slots.items():
            self._index.setdefault(key, {}).pop(slot, None)  # so that the newest is the last
            self._index[key][slot] = issued
        self._order.append((issued, slots))
        if self._limit is not None and len(self._order) > self._limit:
            self._forget(*self._order.popleft())

    def _forget(self, issued: Issued, slots: dict[Key, object]) -> None:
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
            if foreign or key in (_position_key(issued.before), _last_message_key(issued.before)):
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
        return bool(self.seal(token)) or token in self.trusted or self._forgot(token)

    def has_sent(self, block_type: str, key: str) -> bool:
        """Whether a reply held this field. The API takes back what it sends, however new."""
        return (block_type, key) in self._vocabulary

    def holding(self, anchor: str) -> list[Issued]:
        return list(self._index.get(anchor, {}).values())

    def exact(self, request: Request, turn: Turn) -> Issued | None:
        """The reply that the turn repeats exactly, in the position where it was given."""
        replies = self._index.get(_position_key(turn.before) + turn.digest)
        if not replies:
            return None
        same_system = (each for each in reversed(replies.values()) if each.request.system is request.system)
        return replies.get(_settings(request)) or next(same_system, None) or next(reversed(replies.values()))

    def exact_after_trimming(self, turn: Turn) -> Issued | None:
        """The reply that the turn repeats exactly, in a history that has lost messages since."""
        issued = self._index.get(_last_message_key(turn.before), {}).get(turn.digest) or self.with_content(turn.digest)
        trimmed = issued and _is_trimmed_from(issued.before, turn.before) and not issued.came_after(turn)
        return issued if trimmed else None

    def with_content(self, content: bytes) -> Issued | None:
        return self._index.get(content, {}).get(content)

    def by_anchor(self, blocks: Iterable[Json], before: History) -> list[Issued]:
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

    def at_position(self, before: History, system: Message | None = None) -> list[Issued]:
        """The replies that followed the same user messages; under any system prompt, unless one is given."""
        key = _position_key(before)
        replies = () if self._forgot(key) else self._index.get(key, {}).values()
        return [each for each in replies if system is None or each.request.system.digest == system.digest]

    def by_position(self, request: Request, turn: Turn) -> list[Issued]:
        """The replies that were given where this turn stands."""
        blocks, before = [spot.block for spot in turn.spots], turn.before
        if any(self.is_genuine(token_of(block)) for block in blocks if block["type"] in THINKING):
            return []  # it is a reply from before a restart, or one that was forgotten
        nearby = _last_message_key(before)
        if self._forgot(nearby) or self._forgot(_position_key(before)):
            return []
        if replies := self.at_position(before, request.system):
            return replies
        # The system prompt changed or the history was trimmed, so the position alone proves less.
        said = text_of(blocks)
        if alike := [
            issued
            for issued in self._index.get(nearby, {}).values()
            if _ends_with(issued.before, before) and _similar(text_of(issued.blocks), said)
        ]:
            return alike
        # Retrieved context is often sent with the question and then left out of the history.
        question = text_of(before.message.blocks).strip()
        if self._forgotten or not question or self.with_content(turn.links[0].message.digest):
            return []
        same_text = self._index.get(_text_key(said.strip()), {}).values()
        return [issued for issued in same_text if question in text_of(issued.before.message.blocks)]


def _settings(request: Request) -> object:
    """What tells apart two requests that got the same reply in the same position."""
    return request.system.digest, request.model.id, request.mode, request.tools.digest


def _position_key(before: History) -> bytes:
    return b"at" + before.user_side


def _text_key(text: str) -> bytes:
    return b"said" + digest(to_bytes(text))


def _user_messages(history: History) -> Iterable[bytes]:
    return (link.message.digest for link in history.backwards() if link.message.role == "user")


def _last_message_key(before: History) -> bytes:
    return b"after" + next(iter(_user_messages(before)), b"")


def _is_trimmed_from(whole: History, part: History) -> bool:
    earlier = iter(_user_messages(whole))
    return all(message in earlier for message in _user_messages(part))


def _ends_with(whole: History, part: History) -> bool:
    earlier = iter(_user_messages(whole))
    return all(next(earlier, None) == message for message in _user_messages(part))


def _similar(sent: str, echoed: str) -> bool:
    before, after = (text[:_COMPARED_CHARACTERS].split() for text in (sent, echoed))
    return bool(before and after) and SequenceMatcher(None, before, after, autojunk=False).ratio() >= 0.8
