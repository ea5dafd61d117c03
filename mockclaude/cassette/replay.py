"""Finding the recording for a request: by conversation, and by order only among identical ones."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from urllib.parse import parse_qsl

from ..api.blocks import THINKING, token_of
from ..api.models import ModelTable
from ..checks.findings import contrast
from ..common.values import Difference, fingerprint
from ..conversation.request import Request
from .exchange import Exchange, requests_of
from .files import Loaded
from .matching import Matcher, assistant_turns


@dataclass(eq=False)
class Recording:
    name: str
    exchange: Exchange
    request: Request | None  # None for other routes
    key: bytes = b""
    used: bool = False


def _route_key(method: str, path: str, body: object) -> bytes:
    route, _, query = path.partition("?")
    return fingerprint([method, route, sorted([*pair] for pair in parse_qsl(query) if pair[0] != "beta"), body])


class Replay:
    def __init__(self, files: Iterable[Loaded], models: ModelTable, masks: Sequence[re.Pattern[str]]) -> None:
        self._matcher = Matcher(masks)
        self.recordings = [
            Recording(f"exchange {number} of {file.name}", exchange, request)
            for file in files
            for number, (exchange, request) in enumerate(requests_of(file.exchanges, models), 1)
        ]
        for each in sorted(self.recordings, key=lambda each: each.request.history.length if each.request else 0):
            exchange = each.exchange
            if each.request:
                each.key = self._matcher.add(each.request, answered=bool(exchange.message))
            else:
                each.key = _route_key(exchange.method, exchange.path, exchange.request_digest or exchange.request)
        self._unused: dict[bytes, list[Recording]] = {}
        for recording in self.recordings:
            self._unused.setdefault(recording.key, []).append(recording)

    def prefer(self, test: str) -> None:
        """Of identical requests, a test gets its own recordings first, and other tests' last."""
        for recordings in self._unused.values():
            recordings.sort(key=lambda each: (test not in each.exchange.tests, bool(each.exchange.tests)))

    def take(self, recording: Recording) -> None:
        recording.used = True
        self._unused[recording.key].remove(recording)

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
        return next(iter(self._unused.get(_route_key(method, path, body), ())), None)

    def for_question(self, request: Request) -> tuple[Recording, list[Difference]] | None:
        """The closest unused recording, and how the request has drifted from it."""
        unused = next(filter(None, map(self._unused.get, self._matcher.keys(request))), [])
        ranked = []
        for recording in unused:
            assert recording.request
            drift = list(self._matcher.drift(recording.request, request))
            same_history = len(unused) == 1 or recording.request.history.digest == request.history.digest
            other_branch = not same_history and assistant_turns(recording.request) != assistant_turns(request)
            if len(unused) == 1 or not (other_branch or drift):
                return recording, drift
            ranked.append(((other_branch, len(drift), sum(map(_unlikeness, drift))), recording, drift))
        return min(ranked, key=lambda entry: entry[0])[1:] if ranked else None

    def explain_miss(self, request: Request) -> str:
        keys = self._matcher.keys(request)
        if used := [recording for recording in self.recordings if recording.key in keys]:
            times = "once" if len(used) == 1 else f"{len(used)} times"
            return f"Its recording was already used: {used[-1].name}. The request was recorded {times}."
        found = [
            (agreed, change, recording)
            for recording in self.recordings
            if recording.request and recording.request.counting == request.counting
            for agreed, change in [self._matcher.question_difference(recording.request, request)]
            if change
        ]
        if not found:
            return "The cassette has no recorded messages."

        def nearness(item: tuple[int, Difference, Recording]) -> tuple[int, float, bool, int]:
            agreed, change, recording = item
            alike = SequenceMatcher(None, str(change.before)[:500], str(change.after)[:500]).quick_ratio()
            length = recording.request.history.length if recording.request else 0
            return agreed, alike, not recording.used, -abs(length - request.history.length)

        _, change, recording = max(found, key=nearness)
        head = f"No recording has this conversation. The nearest is {recording.name}, which differs at {change.path}"
        return "\n".join([head, *contrast(change, "recorded", "now")])


def _unlikeness(change: Difference) -> float:
    """By words alone, so that recordings which differ only in times and numbers stay in their order."""
    before, after = (set(re.findall(r"\b[^\W\d]+\b", str(value))) for value in (change.before, change.after))
    return len(before ^ after) / max(1, len(before | after))


def describe_drift(change: Difference) -> str:
    return f"{change.path} differs from the recording"
