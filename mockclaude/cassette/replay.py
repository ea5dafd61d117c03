"""Finding the recording for a request: by conversation, and by order only among identical ones."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from ..api.blocks import THINKING, token_of
from ..api.models import ModelTable
from ..checks.findings import contrast
from ..common.secrets import hide_keys
from ..common.values import Difference
from ..conversation.history import History
from ..conversation.request import Request
from .changes import Change
from .differences import drift, question_change
from .examples import Examples
from .exchange import Exchange, requests_of
from .files import Loaded
from .matching import Matcher, assistant_turns
from .other_routes import RouteMatcher, route_request


@dataclass(eq=False)
class Recording:
    name: str
    exchange: Exchange
    request: Request | None  # None for other routes
    key: bytes = b""
    used: bool = False
    foreignness: tuple[bool, bool] = (False, False)  # it is not this test's; it is some test's


class Replay:
    def __init__(
        self, files: Iterable[Loaded], models: ModelTable, masks: Sequence[re.Pattern[str]], root: History | None = None
    ) -> None:
        """With the `root` of the live requests, a message that is replayed is read once."""
        self._matcher = Matcher(masks)
        self._routes, self._examples = RouteMatcher(), Examples(self._matcher)
        self.recordings = [
            Recording(f"exchange {number} of {file.name}", exchange, request)
            for file in files
            for number, (exchange, request) in enumerate(requests_of(file.exchanges, models, root), 1)
        ]
        for each in sorted(self.recordings, key=lambda each: each.request.history.length if each.request else 0):
            exchange = each.exchange
            if each.request:
                each.key = self._matcher.add(each.request, answered=bool(exchange.message))
                if exchange.message:
                    self._examples.add(each.key, exchange.message["content"])
            else:
                body = exchange.request_digest or exchange.request
                each.key = self._routes.add(route_request(exchange.method, exchange.path, body))
        self._unused: dict[bytes, list[Recording]] = {}
        for recording in self.recordings:
            self._unused.setdefault(recording.key, []).append(recording)

    def prefer(self, test: str) -> None:
        """Of identical requests, a test gets its own recordings first, and other tests' last."""
        for each in self.recordings:
            each.foreignness = (test not in each.exchange.tests, bool(each.exchange.tests))
        for recordings in self._unused.values():
            recordings.sort(key=lambda each: each.foreignness)

    def take(self, recording: Recording) -> None:
        recording.used = True
        self._unused[recording.key].remove(recording)
        if recording.request and (reply := recording.exchange.message):
            self._examples.note_given(recording.key, reply["content"], recording.request.system)

    def signatures(self) -> set[str]:
        """Those that the API made or took back. One that only a refused request holds may be false."""
        blocks, seen = [], set()
        for recording in self.recordings:
            blocks += (recording.exchange.message or {}).get("content", [])
            accepted = recording.request if recording.exchange.status != 400 else None
            for link in accepted.history.backwards() if accepted else ():
                if link in seen:
                    break
                seen.add(link)
                blocks += link.message.blocks
        return {token_of(block) for block in blocks if block["type"] in THINKING}

    def for_route(self, method: str, path: str, body: object) -> Recording | None:
        """`body` is the JSON, the digest of any other body, or None."""
        keys = self._routes.keys(route_request(method, path, body))
        return next((unused[0] for unused in map(self._unused.get, keys) if unused), None)

    def for_question(self, request: Request) -> tuple[Recording, list[Difference]] | None:
        """The closest unused recording, and how the request has drifted from it."""
        for key in self._matcher.keys(request):
            for recording, changes in self._closest_first(self._unused.get(key, []), request):
                assert recording.request
                example = self._examples.changed(recording.request, request)
                if example is None:
                    return recording, [*changes]
                if not example.is_miss:
                    return recording, [*changes, example.change]
        return None

    def _closest_first(self, unused: list[Recording], request: Request) -> Iterator[tuple[Recording, list[Change]]]:
        def has_other_context(recording: Recording) -> bool:
            """The key leaves out the context that a client adds, which may be all that tells two questions apart."""
            return not recording.request or recording.request.history.user_side != request.history.user_side

        ranked = []
        if len(unused) > 1 and has_other_context(unused[0]):
            unused = sorted(unused, key=lambda each: (each.foreignness, has_other_context(each)))
        for recording in unused:
            assert recording.request
            changes = drift(recording.request, request, self._matcher.same_text)
            same_history = len(unused) == 1 or recording.request.history.digest == request.history.digest
            other_branch = not same_history and assistant_turns(recording.request) != assistant_turns(request)
            if len(unused) == 1 or not (other_branch or changes):
                yield recording, changes
            else:
                other_example = other_branch and bool(self._examples.changed(recording.request, request))
                rank = (other_example, other_branch, len(changes), sum(map(_unlikeness, changes)))
                ranked.append((rank, recording, changes))
        yield from (entry[1:] for entry in sorted(ranked, key=lambda entry: entry[0]))

    def explain_miss(self, request: Request) -> str:
        keys = self._matcher.keys(request)
        alike = [
            (recording, self._examples.changed(recording.request, request))
            for recording in self.recordings
            if recording.request and recording.key in keys
        ]
        if used := [recording for recording, example in alike if not (example and example.is_miss)]:
            return _already_used(used)
        for recording, example in sorted(alike, key=lambda pair: pair[0].used):
            if example:
                return _no_such_conversation(recording, example.change)
        return self._explain_other_question(request)

    def _explain_other_question(self, request: Request) -> str:
        found = [
            (agreed, change, recording, recording.request)
            for recording in self.recordings
            if recording.request and recording.request.counting == request.counting
            for agreed, change in [self._matcher.question_difference(recording.request, request)]
            if change
        ]
        if not found:
            return "The cassette has no recorded messages."
        blocks = _block_digests(request)

        def nearness(item: tuple[int, Difference, Recording, Request]) -> tuple[float, ...]:
            agreed, change, recording, recorded = item
            shared = len(blocks & _block_digests(recorded))  # finds it even if they were moved
            alike = SequenceMatcher(None, str(change.before)[:500], str(change.after)[:500]).quick_ratio()
            is_own, gap = not recording.foreignness[0], abs(recorded.history.length - request.history.length)
            return agreed, is_own, shared, alike, not recording.used, -gap

        agreed, change, recording, recorded = max(found, key=nearness)
        worded = question_change(recorded, request, agreed, self._matcher.same_text)
        return _no_such_conversation(recording, worded or change)

    def explain_route_miss(self, method: str, path: str, body: object) -> str:
        """Empty if the cassette has nothing for the route."""
        request = route_request(method, path, body)
        keys = set(self._routes.keys(request))
        if used := [recording for recording in self.recordings if recording.key in keys]:
            return _already_used(used)
        found = [
            (words, recording)
            for recording in self.recordings
            if not recording.request and (words := self._routes.differences(recording.key, request))
        ]
        if not found:
            return ""
        words, recording = min(found, key=lambda pair: (len(pair[0]), pair[1].used))
        return hide_keys(f"No recording has this request. The nearest is {recording.name}: {'; '.join(words)}.")


def _already_used(used: list[Recording]) -> str:
    times = "once" if len(used) == 1 else f"{len(used)} times"
    return f"Its recording was already used: {used[-1].name}. The request was recorded {times}."


def _no_such_conversation(nearest: Recording, change: Difference) -> str:
    head = f"No recording has this conversation. The nearest is {nearest.name}, which differs at {change.path}"
    return "\n".join([hide_keys(head + _what_happened(change)), *contrast(change, "recorded", "now")])


def _block_digests(request: Request) -> set[bytes]:
    return {block for link in request.history.backwards() for block in link.message.digests}


def _what_happened(change: Difference) -> str:
    return f": {change.what}" if isinstance(change, Change) else ""


def _unlikeness(change: Difference) -> float:
    """By words alone, so that recordings which differ only in times and numbers stay in their order."""
    before, after = (set(re.findall(r"\b[^\W\d]+\b", str(value))) for value in (change.before, change.after))
    return len(before ^ after) / max(1, len(before | after))


def describe_drift(change: Difference) -> str:
    return f"{change.path} differs from the recording{_what_happened(change)}"
