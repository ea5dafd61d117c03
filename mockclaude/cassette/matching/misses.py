"""Saying why no recording answers a request, and how it differs from the nearest."""

from difflib import SequenceMatcher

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
    catalogue = replay.catalogue
    shelves = [catalogue.shelf(owner, key) for owner in replay.owners for key in replay.keys(request)]
    alike = list(dict.fromkeys(each for shelf in shelves for each in shelf.nearest(request)))
    if not alike:
        return _explain_other_question(replay, request)
    differing = {each: _first_change(replay, each, request) for each in alike}
    if used := [each for each in alike if each in replay.used and not differing[each]]:
        return _already_used(used)
    nearest = min(alike, key=lambda each: (replay.is_anothers(each), each in replay.used))
    change = differing[nearest]
    if change is None:
        return f"No recording has this request. The nearest is {nearest.name}, which goes on from another reply."
    return _no_such_conversation(replay, nearest, change)


def _first_change(replay: Replay, recording: Recording, request: Request) -> Change | None:
    recorded = recording.request
    assert recorded
    if (example := replay.examples.changed(recorded, request)) and example.is_miss:
        return example.change
    changes = drift(recorded, request, replay.catalogue.matcher.same_text)
    return changes[0] if changes else length_change(recorded, request, recording.exchange.message)


def _explain_other_question(replay: Replay, request: Request) -> str:
    matcher = replay.catalogue.matcher
    shelves = [replay.catalogue.shelf(owner, question_kind(request)) for owner in replay.owners]
    blocks = _block_digests(request)
    found = []
    for recording in dict.fromkeys(each for shelf in shelves for each in shelf.nearest(request)):
        recorded = recording.request
        assert recorded
        agreed, change = matcher.question_difference(recorded, request, matcher.same_text)
        if change is None:
            continue
        is_own = replay.test in recording.exchange.tests
        shared = len(blocks & _block_digests(recorded))  # finds it even if they were moved
        alike = SequenceMatcher(None, str(change.before)[:500], str(change.after)[:500]).quick_ratio()
        gap = abs(recorded.history.length - request.history.length)
        nearness = (agreed, is_own, shared, alike, recording not in replay.used, -gap)
        found.append((nearness, recording, recorded, change))
    if not found:
        return "The cassette has no recorded messages."
    (agreed, *_), recording, recorded, change = max(found, key=lambda item: item[0])
    worded = question_change(recorded, request, agreed, matcher.same_text)
    return _no_such_conversation(replay, recording, worded or change)


def explain_route_miss(replay: Replay, method: str, path: str, body: object) -> str:
    """Empty if the cassette has nothing for the route."""
    catalogue, request = replay.catalogue, route_request(method, path, body)
    if used := [each for key in set(catalogue.routes.keys(request)) for each in catalogue.shelf(EVERY, key).recordings]:
        return _already_used(used)
    shelves = [catalogue.shelf(owner, route_kind(method, path)) for owner in replay.owners]
    candidates = [each for shelf in shelves for each in shelf.recordings[:_MOST_ROUTES_COMPARED]]
    found = [(words, each) for each in candidates if (words := catalogue.routes.differences(each.key, request))]
    if not found:
        return ""
    words, recording = min(found, key=lambda pair: (len(pair[0]), pair[1] in replay.used))
    return hide_keys(f"No recording has this request. The nearest is {recording.name}: {'; '.join(words)}.")


def ending_of(request: Request) -> str:
    return "tool results" if request.in_tool_loop else excerpt(request.user_text())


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
    return f": {change.what}" if isinstance(change, Change) else ""
