"""What the double has sent, and the way back from an assistant turn to the reply it came from."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from ..api import signatures
from ..api.blocks import THINKING, anchor_of, block_digest, text_of, token_of
from ..api.history import History, Turn
from ..api.request import Request
from ..api.signatures import Seal
from ..api.values import Json, digest, to_bytes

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
    keys: list[Key] = field(default_factory=list)
    twins: "dict[object, Issued] | None" = None  # the same reply at the same place, to other kinds of request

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
        self.identity = object()
        self.trusted: set[str] = set()  # signatures from the user's files, which the API is taken to have made
        self._limit = limit
        self._order: deque[Issued] = deque()
        self._index: dict[Key, dict[bytes, Issued]] = {}
        self._seals: dict[str, Seal] = {}
        self._vocabulary: set[tuple[str, str]] = set()
        # One filter for places and one for anchors, so that a long run's many places never excuse a false signature.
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
        content = digest(*issued.digests)
        place_keys = _place_key(issued.request, issued.before), _nearby_key(issued.before)
        issued.keys = [*place_keys, content, *filter(None, map(anchor_of, issued.blocks))]
        if len(issued.blocks) > 1 and (said := text_of(issued.blocks).strip()):
            issued.keys.append(_text_key(said))
        if twin := self._index.get(place_keys[0], {}).get(content):
            issued.twins, twin.twins = {**(twin.twins or {}), _variant(twin.request): twin}, None
            issued.twins.pop(_variant(issued.request), None)
        for key in issued.keys:
            self._index.setdefault(key, {})[content] = issued
        self._order.append(issued)
        if self._limit is not None and len(self._order) > self._limit:
            self._forget(self._order.popleft())

    def _forget(self, issued: Issued) -> None:
        content = digest(*issued.digests)
        for key in issued.keys:
            if self._index.get(key, {}).get(content) is not issued:
                continue
            del self._index[key][content]
            if self._index[key]:
                self._mark_forgotten(key)
                continue
            del self._index[key]
            seal = self._seals.pop(key, None) if isinstance(key, str) else None
            foreign = seal is not None and not signatures.verify(str(key))
            if foreign or key in issued.keys[:2]:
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
        """The reply that the turn repeats exactly: given at this place, or at one that trimming has made this."""
        content = digest(*[part for link in turn.links for part in link.message.digests])
        before = turn.links[0].parent
        issued = self._index.get(_place_key(request, before), {}).get(content)
        if issued is None:
            issued = self._index.get(_nearby_key(before), {}).get(content) or self.with_content(content)
            if issued is None or not _is_trimmed_from(issued.before, before) or issued.came_after(turn):
                return None
        return issued.twins.get(_variant(request), issued) if issued.twins else issued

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
            if len(anchor) >= UNIQUE_LENGTH or _nearby_key(issued.before) == _nearby_key(before)
        )
        return list(dict.fromkeys(found))

    def at_place(self, request: Request, before: History) -> list[Issued]:
        place = _place_key(request, before)
        return [] if self._forgot(place) else list(self._index.get(place, {}).values())

    def by_place(self, request: Request, turn: Turn) -> list[Issued]:
        """The replies that were given where this turn stands."""
        blocks = [spot.block for spot in turn.spots]
        if any(self.is_genuine(token_of(block)) for block in blocks if block["type"] in THINKING):
            return []  # it is a reply from before a restart, or one that was forgotten
        before = turn.links[0].parent
        place, nearby = _place_key(request, before), _nearby_key(before)
        if self._forgot(nearby):
            return []
        if place in self._index or self._forgot(place):
            return self.at_place(request, before)
        # The system prompt changed or the history was trimmed, so the place alone proves less.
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


def _variant(request: Request) -> object:
    return request.model.id, request.mode, request.tools.digest


def _place_key(request: Request, before: History) -> bytes:
    return b"at" + request.system.digest + before.place


def _text_key(text: str) -> bytes:
    return b"said" + digest(to_bytes(text))


def _user_messages(history: History) -> Iterable[bytes]:
    return (link.message.digest for link in history.backwards() if link.message.role == "user")


def _nearby_key(before: History) -> bytes:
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
