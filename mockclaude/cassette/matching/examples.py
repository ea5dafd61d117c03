"""Telling a few-shot example from an echo, where the cassette also answered the example's question.

A question's key leaves out an assistant turn that follows an answered question, since that is usually the reply come
back. But a client may put words of its own there, and the echo check knows only the replies given in this run. So when
such a turn differs from the recorded request's, there are three outcomes:

    the echo check decides   the recorded turn was a reply, and this run was given one that the live turn is tied to
    drift                    it may be an example, or a reply that the client rewrites
    a miss                   it is an example: this run has no reply that it could come from
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from ...api.blocks import CALLS, anchor_of, block_digest, text_of
from ...api.catalog.clients import own_parts
from ...api.conversation.history import History, Message
from ...api.conversation.request import Request
from ...api.values import Json, digest, dumps, normalise
from ...checks.echo.likeness import mostly_same_words
from .changes import Change, changed
from .differences import blocks_change, placed_blocks_in, within
from .questions import Matcher

_COMPARED_CHARACTERS = 2000


class _Content(NamedTuple):
    """Of a reply or an assistant turn."""

    digest: bytes
    anchors: frozenset[str]
    text: str
    calls: str

    @classmethod
    def of(cls, blocks: list[Json]) -> "_Content":
        calls = [[block.get("name"), normalise(block.get("input"))] for block in blocks if block["type"] in CALLS]
        anchors = frozenset(filter(None, map(anchor_of, blocks)))
        text = text_of(blocks)[:_COMPARED_CHARACTERS]
        return cls(digest(*map(block_digest, blocks)), anchors, text, dumps(calls) if calls else "")

    def is_tied_to(self, reply: "_Content") -> bool:
        """As the echo check would tie them under any system prompt."""
        return (
            self.digest == reply.digest
            or bool(self.anchors & reply.anchors)
            or mostly_same_words(reply.text, self.text)
        )

    def may_come_from(self, reply: "_Content") -> bool:
        """Also after what clients do to a reply: change its case or ids, cut it short, or add to it."""
        if self.is_tied_to(reply) or (self.calls and self.calls == reply.calls):
            return True
        shorter, longer = sorted([_plain(self.text), _plain(reply.text)], key=len)
        if not shorter:
            return False
        return longer.startswith(shorter) or longer.endswith(shorter) or mostly_same_words(shorter, longer)


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())


class Judgement(NamedTuple):
    """A changed assistant turn that is not left to the echo check: a miss, or else drift."""

    change: Change
    is_miss: bool


class RecordedReplies:
    """The replies of some recordings, by the key of their question. Each is read when it is first needed."""

    def __init__(self) -> None:
        self._blocks: dict[bytes, list[list[Json]]] = {}
        self._contents: dict[bytes, dict[bytes, _Content]] = {}

    def add(self, key: bytes, reply: list[Json]) -> None:
        self._blocks.setdefault(key, []).append(reply)

    def __contains__(self, key: bytes) -> bool:
        return key in self._blocks

    def to(self, key: bytes) -> dict[bytes, _Content]:
        """By their digests."""
        if key not in self._contents:
            self._contents[key] = {each.digest: each for each in map(_Content.of, self._blocks[key])}
        return self._contents[key]

    @cached_property
    def digests(self) -> set[bytes]:
        return {content for key in self._blocks for content in self.to(key)}


class Examples:
    """Judges the assistant turns of one run."""

    def __init__(self, matcher: Matcher, recorded: RecordedReplies) -> None:
        self._matcher = matcher
        self._recorded = recorded
        self._given: dict[bytes, list[tuple[list[Json], Message]]] = {}  # in this run, each with its system prompt
        self._echoes: set[tuple[bytes, bytes, bytes]] = set()  # turns that are for the echo check, now and later

    def note_given(self, key: bytes, reply: list[Json], system: Message) -> None:
        self._given.setdefault(key, []).append((reply, system))

    def same_turns(self, recorded: Request, live: Request) -> bool:
        """Whether the assistant says the same in both, and not only something that may be the same reply."""
        if recorded.history.digest == live.history.digest:
            return True
        before = _assistant_links(recorded)
        after = _assistant_links(live)
        return _digests(before) == _digests(after) or not self._change(before, after)

    def changed(self, recorded: Request, live: Request) -> Judgement | None:
        """The first example that differs, between two requests with the same key."""
        if recorded.history.digest == live.history.digest:
            return None
        now = _assistant_runs(live.history)
        doubtful = None
        for place, old in _assistant_runs(recorded.history).items():
            new = now.get(place)
            if not new or _digests(old) == _digests(new):
                continue
            seen = (old[-1].digest, digest(*_digests(new)), recorded.system.digest)
            if seen in self._echoes:
                continue
            verdict = self._judge(old, new, recorded.system)
            if verdict is None:
                self._echoes.add(seen)
            elif verdict.is_miss:
                return verdict
            doubtful = doubtful or verdict
        return doubtful

    def _judge(self, old: list[History], new: list[History], system: Message) -> Judgement | None:
        key = self._matcher.key_of(old[0].parent)
        if key not in self._recorded:
            return None
        change = self._change(old, new)
        if not change:
            return None

        before = _Content.of(_blocks_in(old))
        after = _Content.of(_blocks_in(new))
        replies = self._recorded.to(key)
        if before.digest in replies and after.digest in replies:  # the question was asked twice
            return Judgement(changed("it goes on from another reply to the same question", *change), is_miss=False)

        was_echo = (
            before.digest in replies
            or not (before.text or before.calls)
            or any(before.may_come_from(reply) for reply in replies.values())
        )
        is_tied = self._is_tied_to_one_given(after, key, system)
        if was_echo and is_tied:
            return self._judge_own_messages(old, new)

        has_a_replys_id = any(after.anchors & reply.anchors for reply in replies.values())
        may_be_a_reply = is_tied or has_a_replys_id or (was_echo and key in self._given)
        return Judgement(change, is_miss=not may_be_a_reply)

    def _is_tied_to_one_given(self, turn: _Content, key: bytes, system: Message) -> bool:
        for reply, asked_under in reversed(self._given.get(key, [])):
            if self._same_system(system, asked_under) or turn.is_tied_to(_Content.of(reply)):
                return True
        return False

    def _judge_own_messages(self, old: list[History], new: list[History]) -> Judgement | None:
        had = self._own_messages(old)
        # With as many messages as before, and all of them replies then, a new one is a changed echo.
        if not had and len(new) <= len(old):
            return None
        change = self._change(had, self._own_messages(new))
        if change is None:
            return None
        return Judgement(change, is_miss=False)

    def _change(self, old: Sequence[History], new: Sequence[History]) -> Change | None:
        change = blocks_change(placed_blocks_in(old), placed_blocks_in(new), self._matcher.same_text)
        return within("an assistant turn that the client supplied, such as a few-shot example", change)

    def _same_system(self, one: Message, other: Message) -> bool:
        return one.digest == other.digest or self._matcher.same_text(text_of(one.blocks), text_of(other.blocks))

    def _own_messages(self, run: list[History]) -> list[History]:
        """Those that stand beside a whole reply. The echo check takes them for the client's, and lets them pass."""
        if len(run) == 1:
            return []
        own = [link for link in run if link.message.digest not in self._recorded.digests]
        if len(own) == len(run):
            return []
        return [link for link in own if not any(map(anchor_of, link.message.blocks))]


def _assistant_runs(history: History) -> dict[int, list[History]]:
    """Adjacent assistant messages, by how many blocks the user had sent before them."""
    runs: dict[int, list[History]] = {}
    said = 0
    for link in history.links():
        if link.message.role == "assistant":
            runs.setdefault(said, []).append(link)
        elif link.message.role != "system":
            said += len(own_parts(link.message.blocks))
    return runs


def _assistant_links(request: Request) -> list[History]:
    return [link for link in request.history.links() if link.message.role == "assistant"]


def _blocks_in(run: Iterable[History]) -> list[Json]:
    return [placed.block for placed in placed_blocks_in(run)]


def _digests(run: Iterable[History]) -> list[bytes]:
    return [link.message.digest for link in run]
