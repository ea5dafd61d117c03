"""What the checks of one request are given: the part of it that has not passed before.

A conversation is sent again with every turn, so checking all of it each time would take the square of its length.

A checkpoint stands between a user turn and the assistant turn that follows it, or is to follow it, since no rule looks
back across that line. It says that everything ahead of it broke no rule, under the conditions in its key. Turns
whose match is not settled stay with it, and are judged anew each time. `tests/checks/test_checkpoints.py` holds the
promise that none of this changes a verdict: a rule that reads anything new about a past turn adds it to `_conditions`.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from cachetools import FIFOCache

from ..api.blocks import SERVER_CALLS, THINKING, anchor_of, blocks_of, is_server_result
from ..api.conversation.files import Files
from ..api.conversation.history import History, PlacedBlock, Turn, turns_of
from ..api.conversation.request import Request
from ..api.conversation.weight import Scale
from ..api.values import Json, as_dict, freeze
from .rule import Where, message_index, path_of

if TYPE_CHECKING:
    from .echo.ledger import GivenReply, Ledger

_NAME_TOOLS = ("tool_reference", "tool_addition", "tool_removal", "status")
_MOST_ANCHORS = 100_000
_MOST_CHECKPOINTS = 20_000

_Key = tuple[object, ...]  # a prefix or a tool list, then the conditions under which it passed


@dataclass(frozen=True)
class Context:
    """What every check of one request is given. Nothing in it changes while they run.

    `links`, `turns` and `fresh_tools` leave out what has passed before.
    """

    request: Request
    ledger: "Ledger"
    links: list[History]
    turns: list[Turn]
    fresh_tools: list[Json]
    answers: "GivenReply | None"  # the reply that the last assistant turn came from
    resigned: set[str]  # paths of blocks whose signature is not the one that was sent
    strict_models: bool
    files: Files

    @property
    def sent(self) -> list[History]:
        """`links`, less those that a thread holds: the API does not validate its own copy."""
        in_the_body = self.request.history.length - self.request.first_sent
        start = max(0, len(self.links) - in_the_body)
        return self.links[start:]

    @cached_property
    def all_turns(self) -> list[Turn]:
        return turns_of(self.request.history.links())

    def placed_blocks(self, kind: str) -> list[PlacedBlock]:
        found = []
        for link in self.sent:
            if kind not in link.message.features:
                continue
            for position, block in enumerate(link.message.blocks):
                if block["type"] == kind:
                    found.append(PlacedBlock(link, position, block))
        return found

    def with_nested(self, kind: str, links: list[History] | None = None) -> list[tuple[str, Json]]:
        """Blocks of one type with their paths, those inside tool results included."""
        if links is None:
            links = self.sent
        found = []
        for link in links:
            if kind not in link.message.features:
                continue
            for position, block in enumerate(link.message.blocks):
                path = PlacedBlock(link, position, block).path
                if block["type"] == kind:
                    found.append((path, block))
                elif block["type"] == "tool_result":
                    for index, part in enumerate(blocks_of(block.get("content"))):
                        if part["type"] == kind:
                            found.append((f"{path}.tool_result.content.{index}", part))
        return found

    @property
    def final_assistant_turn(self) -> Turn | None:
        if self.turns and self.turns[-1].role == "assistant":
            return self.turns[-1]
        return None

    @property
    def is_prefill(self) -> bool:
        """Whether the request ends on an assistant turn that is not one of the API's own continuations."""
        turn = self.final_assistant_turn
        if turn is None:
            return False
        fields = self.request.fields
        if fields.get("fallback_credit_token") or fields.get("compaction"):
            return False
        if as_dict(fields.get("resumption")).get("token"):
            return False
        if self.answers and self.answers.stop_reason in ("pause_turn", "compaction"):
            return False
        last = turn.placed_blocks[-1].block
        if last["type"] in SERVER_CALLS or last["type"] == "compaction":
            return False
        return not is_server_result(last)


class Unchecked(NamedTuple):
    """The part of a request that lies after its last checkpoint."""

    links: list[History]  # never less than the last assistant turn
    turns: list[Turn]  # of those links
    unsettled: list[Turn]  # earlier turns whose echo must be judged again
    tools: list[Json]  # all of them, or none
    conditions: object = None  # under which they are checked


def last_round(request: Request) -> Unchecked:
    """From the last assistant turn on."""
    links = []
    for link in request.history.backwards():
        links.append(link)
        message = link.message
        if message.role == "assistant" and message.blocks and link.parent.message.role == "user":
            break
    links.reverse()
    return Unchecked(links, turns_of(links), [], [])


class Checkpoints:
    """The prefixes and tool lists that have passed every rule."""

    def __init__(self, limit: int | None) -> None:
        self._passed: FIFOCache[_Key, list[Turn]] = FIFOCache(limit or _MOST_CHECKPOINTS)
        self._anchors: set[int] = set()  # hashes of the signatures and ids in what has passed

    def unchecked(self, request: Request) -> Unchecked:
        conditions = _conditions(request)
        links = []
        unsettled = []
        for link in request.history.backwards():
            links.append(link)
            if link.message.role != "assistant" or not link.message.blocks:
                continue
            finished = request.history.spoken > link.length
            key = _key(request, link.parent, conditions, finished)
            if key in self._passed:
                unsettled = [turn for turn in self._passed[key] if turn.before.length < link.parent.length]
                break
        links.reverse()

        tools = request.tools.items
        if _tools_key(request) in self._passed:
            tools = []
        return Unchecked(links, turns_of(links), unsettled, tools, conditions)

    def mark(self, request: Request, checked: Unchecked, unsettled: list[Turn], faults: list[Where]) -> None:
        """Sets a checkpoint at each turn up to the first of the `faults`, which are where rules were broken."""
        first_fault = request.history.length
        tools_passed = True
        for where in faults:
            index = message_index(where)
            if index is not None:
                first_fault = min(first_fault, index)
            if path_of(where).startswith("tools"):
                tools_passed = False
        if checked.tools and tools_passed:
            self._passed[_tools_key(request)] = []

        for before, turn in pairwise(checked.turns):
            if turn.before.length > first_fault:
                break
            self._note_anchors(before)
            if before.role == "user":
                finished = request.history.spoken > turn.links[0].length
                key = _key(request, turn.before, checked.conditions, finished)
                self._passed[key] = unsettled

    def _note_anchors(self, turn: Turn) -> None:
        for link in turn.links:
            for block in link.message.blocks:
                if anchor := anchor_of(block):
                    self._anchors.add(hash(anchor))

    def mark_the_end(self, request: Request, checked: Unchecked, unsettled: list[Turn]) -> None:
        """For a request that broke no rule, even a waived one, and whose last assistant turn is an exact echo."""
        history = request.history
        if history.message.role != "user":
            return
        key = _key(request, history, checked.conditions, finished=False)
        self._passed[key] = unsettled
        if history.spoken == history.length:  # then it makes no difference whether the user speaks again
            key = _key(request, history, checked.conditions, finished=True)
            self._passed[key] = unsettled

    def keep_only(self, kept: Scale) -> None:
        """Forgets the prefixes and tool lists that no request on the scale holds."""
        for key in list(self._passed):
            if key[0] not in kept:
                del self._passed[key]

    def note_reply(self, content: list[Json]) -> None:
        """A reply that reuses a signature or an id sheds new light on the turns that held it."""
        anchors = [hash(anchor_of(block)) for block in content]
        is_reused = not self._anchors.isdisjoint(anchors)
        if is_reused or len(self._anchors) > _MOST_ANCHORS:
            self._passed.clear()
            self._anchors.clear()


def _tools_key(request: Request) -> _Key:
    return request.tools, _envelope(request)


def _envelope(request: Request) -> object:
    return (
        request.model_name,
        request.new_version,
        request.betas,
        request.counting,
        request.recorded,
        request.cloud,
    )


def _conditions(request: Request) -> object:
    """All that the verdict on a prefix depends on, outside the prefix."""
    features = request.history.features

    summarised = None
    if "compaction" in features:
        summarised = request.history.before_summary().length

    binding = None
    if request.model.prefix_check != "none" and not THINKING.isdisjoint(features):
        controls = freeze(request.thinking.get("block_binding"))
        binding = (request.system.digest, request.tools.digest, controls)

    tools = None
    if not features.isdisjoint(_NAME_TOOLS):
        tools = (freeze(request.declared_tools()), request.has_unlisted_tools)

    return _envelope(request), summarised, binding, tools


def _key(request: Request, before: History, conditions: object, finished: bool) -> _Key:
    """`finished`: the user speaks after the checkpoint. A finished turn has other rules than an open tool loop."""
    stored = None
    if request.first_sent <= before.length:  # a thread's own copy is not validated
        stored = request.first_sent
    return before, conditions, finished, stored
