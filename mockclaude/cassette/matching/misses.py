"""Saying why no recording answers a request, and how it differs from the nearest."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from ...api.conversation.request import Request
from ...api.secrets.hiding import hide_keys
from ...api.values import Difference
from ...checks.findings import contrast, excerpt
from ...checks.rule import Mention
from .catalogue import EVERY, Recording, question_kind, route_kind
from .changes import Change
from .differences import drift, length_change, question_change
from .other_routes import route_request
from .replay import Replay

_MOST_ROUTES_COMPARED = 32


def explain_miss(replay: Replay, request: Request) -> str:
    if replay.in_order:
        return "Every recording was already used."
    alike = _nearest(replay, request, replay.keys(request))
    if not alike:
        return _explain_other_question(replay, request)

    differing = {each: _first_change(replay, each, request) for each in alike}
    used = [each for each in alike if each in replay.used and not differing[each]]
    if used:
        return _already_used(used)

    nearest = min(alike, key=lambda each: (replay.is_anothers(each), each in replay.used))
    change = differing[nearest]
    if change is None:
        return f"No recording has this request. The nearest is {nearest.name}, which goes on from another reply."
    return _no_such_conversation(replay, nearest, change)


def _nearest(replay: Replay, request: Request, labels: Sequence[bytes | str]) -> list[Recording]:
    """From each of these shelves, the test's own first."""
    recordings = []
    for owner in replay.owners:
        for label in labels:
            recordings += replay.catalogue.shelf(owner, label).nearest(request)
    return list(dict.fromkeys(recordings))


def _first_change(replay: Replay, recording: Recording, request: Request) -> Change | None:
    recorded = recording.question
    example = replay.examples.changed(recorded, request)
    if example and example.is_miss:
        return example.change
    changes = drift(recorded, request, replay.catalogue.matcher.same_text)
    if changes:
        return changes[0]
    return length_change(recorded, request, recording.exchange.message)


class _Nearness(NamedTuple):
    """How near a recording of another question is. The weightiest comes first, and more is nearer."""

    agreed_turns: int
    is_own: bool
    shared_blocks: int  # finds it even if they were moved
    likeness: float  # of the first values that differ
    is_unused: bool
    closeness_in_length: int


def _explain_other_question(replay: Replay, request: Request) -> str:
    matcher = replay.catalogue.matcher
    blocks = _block_digests(request)
    found = []
    for recording in _nearest(replay, request, [question_kind(request)]):
        agreed, difference = matcher.question_difference(recording.question, request, matcher.same_text)
        if difference is None:
            continue
        texts = SequenceMatcher(None, str(difference.before)[:500], str(difference.after)[:500])
        nearness = _Nearness(
            agreed_turns=agreed,
            is_own=replay.test in recording.exchange.tests,
            shared_blocks=len(blocks & _block_digests(recording.question)),
            likeness=texts.quick_ratio(),
            is_unused=recording not in replay.used,
            closeness_in_length=-abs(recording.length - request.history.length),
        )
        found.append((nearness, recording, difference))
    if not found:
        return "The cassette has no recorded messages."

    nearness, recording, difference = max(found, key=lambda item: item[0])
    worded = question_change(recording.question, request, nearness.agreed_turns, matcher.same_text)
    return _no_such_conversation(replay, recording, worded or difference)


def explain_route_miss(replay: Replay, method: str, path: str, body: object) -> str:
    """Empty if the cassette has nothing for the route."""
    catalogue = replay.catalogue
    request = route_request(method, path, body)

    used = []
    for key in dict.fromkeys(catalogue.routes.keys(request)):
        used += catalogue.shelf(EVERY, key).recordings
    if used:
        return _already_used(used)

    found = []
    for owner in replay.owners:
        shelf = catalogue.shelf(owner, route_kind(method, path))
        for recording in shelf.recordings[:_MOST_ROUTES_COMPARED]:
            words = catalogue.routes.differences(recording.key, request)
            if words:
                found.append((words, recording))
    if not found:
        return ""
    words, recording = min(found, key=lambda pair: (len(pair[0]), pair[1] in replay.used))
    return hide_keys(f"No recording has this request. The nearest is {recording.name}: {'; '.join(words)}.")


def ending_of(request: Request) -> str:
    if request.in_tool_loop:
        return "tool results"
    return excerpt(request.user_text())


def describe_drift(change: Difference) -> str:
    return Mention.of("", change.path, f" differs from the recording{_what_happened(change)}")


def _already_used(used: list[Recording]) -> str:
    times = "once" if len(used) == 1 else f"{len(used)} times"
    return f"Its recording was already used: {used[-1].name}. The request was recorded {times}."


def _no_such_conversation(replay: Replay, nearest: Recording, change: Difference) -> str:
    if isinstance(change, Change):
        change = replay.catalogue.matcher.as_shown(change)
    name = nearest.name
    if replay.is_anothers(nearest) and nearest.exchange.tests:
        name += f", from {nearest.exchange.tests[0].rpartition('/')[2]}"
    head = f"No recording has this conversation. The nearest is {name}, which differs at {change.path}"
    return "\n".join([hide_keys(head + _what_happened(change)), *contrast(change, "recorded", "now")])


def _block_digests(request: Request) -> set[bytes]:
    return {block for link in request.history.backwards() for block in link.message.digests}


def _what_happened(change: Difference) -> str:
    if isinstance(change, Change):
        return f": {change.what}"
    return ""
