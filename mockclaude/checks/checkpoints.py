"""Which part of a request has passed before, and need not be checked again.

A checkpoint stands between a user turn and the assistant turn that follows it, or is to follow it, since no rule looks
back across that line. It says that everything ahead of it broke no rule, under the conditions in its key. Turns that
are not firmly tied to a reply stay with it, and are judged anew each time. `tests/checks/test_checkpoints.py` holds the
promise that none of this changes a verdict: a rule that reads anything new about a past turn adds it to `_conditions`.
"""

from itertools import pairwise
from typing import NamedTuple

from cachetools import FIFOCache

from ..api.blocks import THINKING, anchor_of
from ..api.conversation.history import History, Turn, turns_of
from ..api.conversation.request import Request
from ..api.values import Json, freeze
from .rule import Where, message_index, path_of

_NAME_TOOLS = ("tool_reference", "tool_addition", "tool_removal", "status")
_MOST_ANCHORS = 100_000


class Unchecked(NamedTuple):
    links: list[History]  # never less than the last assistant turn
    turns: list[Turn]  # of those links
    loose: list[Turn]  # earlier turns whose echo must be judged again
    tools: list[Json]  # all of them, or none
    conditions: object = None  # under which they are checked


def last_round(request: Request) -> Unchecked:
    """From the last assistant turn on."""
    links = []
    for link in request.history.backwards():
        links.append(link)
        if link.message.role == "assistant" and link.message.blocks and link.parent.message.role == "user":
            break
    return Unchecked(links[::-1], turns_of(links[::-1]), [], [])


class Checkpoints:
    def __init__(self, limit: int | None) -> None:
        self._passed: FIFOCache[object, list[Turn]] = FIFOCache(limit or 20_000)
        self._anchors: set[int] = set()  # hashes of the signatures and ids in what has passed

    def unchecked(self, request: Request) -> Unchecked:
        conditions, links, loose = _conditions(request), [], []
        for link in request.history.backwards():
            links.append(link)
            if link.message.role == "assistant" and link.message.blocks:
                finished = request.history.spoken > link.length
                if (key := _key(request, link.parent, conditions, finished)) in self._passed:
                    loose = [turn for turn in self._passed[key] if turn.before.length < link.parent.length]
                    break
        links.reverse()
        tools = [] if _tools_key(request) in self._passed else request.tools.items
        return Unchecked(links, turns_of(links), loose, tools, conditions)

    def mark(self, request: Request, checked: Unchecked, loose: list[Turn], faults: list[Where]) -> None:
        """`faults` are where rules were broken."""
        if checked.tools and not any(path_of(where).startswith("tools") for where in faults):
            self._passed[_tools_key(request)] = []
        first_fault = min([request.history.length, *(x for x in map(message_index, faults) if x is not None)])
        for before, turn in pairwise(checked.turns):
            if turn.before.length > first_fault:
                break
            for link in before.links:
                self._anchors.update(map(hash, filter(None, map(anchor_of, link.message.blocks))))
            if before.role == "user":
                finished = request.history.spoken > turn.links[0].length
                self._passed[_key(request, turn.before, checked.conditions, finished)] = loose

    def mark_the_end(self, request: Request, checked: Unchecked, loose: list[Turn]) -> None:
        """For a request that broke no rule, even a waived one, and whose last assistant turn is an exact echo."""
        history = request.history
        if history.message.role == "user":
            self._passed[_key(request, history, checked.conditions, finished=False)] = loose
            if history.spoken == history.length:  # then it makes no difference whether the user speaks again
                self._passed[_key(request, history, checked.conditions, finished=True)] = loose

    def note_reply(self, content: list[Json]) -> None:
        """A reply that reuses a signature or an id sheds new light on the turns that held it."""
        if len(self._anchors) > _MOST_ANCHORS or not self._anchors.isdisjoint(map(hash, map(anchor_of, content))):
            self._passed.clear()
            self._anchors.clear()


def _tools_key(request: Request) -> object:
    return request.tools, _envelope(request)


def _envelope(request: Request) -> object:
    return request.model_name, request.new_version, request.betas, request.counting, request.recorded


def _conditions(request: Request) -> object:
    """All that the verdict on a prefix depends on, outside the prefix."""
    history, features = request.history, request.history.features
    bound = request.model.prefix_check != "none" and not THINKING.isdisjoint(features)
    return (
        _envelope(request),
        "compaction" in features and history.before_summary().length + 1,
        bound and (request.system.digest, request.tools.digest, freeze(request.thinking.get("block_binding"))),
        features.isdisjoint(_NAME_TOOLS) or (freeze(request.declared_tools()), request.has_unlisted_tools),
    )


def _key(request: Request, before: History, conditions: object, finished: bool) -> object:
    """`finished`: the user speaks after the checkpoint. A finished turn has other rules than an open tool loop."""
    stored = request.first_sent if request.first_sent <= before.length else None  # a thread's own copy is not validated
    return before, conditions, finished, stored
