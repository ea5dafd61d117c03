"""Comparing what an app's tools returned with the results that a scenario holds."""

import re
from collections.abc import Sequence

from ...api.conversation.request import Request
from ...api.secrets.credentials import ANY_TEXT, PLACEHOLDER
from ...api.values import Json, as_str, map_strings
from ...cassette.matching.differences import placed_blocks_in, result_change
from ...cassette.matching.questions import Matcher
from ...checks.context import last_round
from ...checks.rule import Hit, hit
from ...replies.script import Bookmark

_REMEDY = "If the new result is right, put it in {}. If a part of it varies, mask that part."


def changed_results(bookmark: Bookmark, request: Request, masks: Sequence[re.Pattern[str]]) -> list[Hit]:
    """A result is known by its call's name and input, since ids are new and parallel tools end in any order."""
    live = {as_str(placed.block.get("tool_use_id")): placed for placed in placed_blocks_in(request.last_turn())}
    matcher = Matcher(masks)
    waiting = list(bookmark.results)
    assert bookmark.position  # only a scenario holds results
    remedy = _REMEDY.format(bookmark.position.conversation.name)
    hits = []
    for call in _last_calls(request):
        expected = next((each for each in waiting if each.is_for(call)), None)
        placed = live.get(as_str(call.get("id")))
        if expected is None or placed is None:
            continue
        waiting.remove(expected)
        change = result_change(map_strings(expected.block, _open_to_any_secret), placed, request, matcher.same_text)
        if change:
            change = matcher.as_shown(change)
            labels = ("stored", "now")
            name = call["name"]
            hits.append(hit("tool-result-changed", change.path, name=name, change=change, labels=labels, remedy=remedy))
    return hits


def _last_calls(request: Request) -> list[Json]:
    for turn in reversed(last_round(request).turns):
        if turn.role == "assistant":
            return [placed.block for placed in turn.of_type("tool_use")]
    return []


def _open_to_any_secret(text: str) -> str:
    return text.replace(PLACEHOLDER, ANY_TEXT)
