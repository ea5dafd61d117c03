"""Finding the recording for a request: by conversation, and by order only among identical ones."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from urllib.parse import parse_qsl

from ..api.blocks import THINKING, token_of
from ..api.models import ModelTable
from ..api.request import Request
from ..api.values import Difference, fingerprint
from ..checks.findings import contrast
from ..checks.rule import Hit, hit
from ..replies.script import Offer
from .exchange import Exchange, requests_of
from .files import Loaded
from .matching import Matcher, assistant_turns


@dataclass(eq=False)
class Recording:
    name: str
    exchange: Exchange
    request: Request | None  # None for other routes
    used: bool = False

    def take(self) -> None:
        self.used = True


def _route_key(method: str, path: str, body: object) -> bytes:
    route, _, query = path.partition("?")
    return fingerprint([method, route, sorted([*pair] for pair in parse_qsl(query) if pair[0] != "beta"), body])


class Replay:
    def __init__(self, files: Iterable[Loaded], models: ModelTable, masks: Sequence[re.Pattern[str]]) -> None:
        self._matcher = Matcher(masks)
        self.recordings = [
            Recording(f"exchange {number} of {file.name}", exchange, request)
            for file in files
            for number, (exchange, request, _) in enumerate(requests_of(file.exchanges, models), 1)
        ]
        keys = {}
        for recording in sorted(self.recordings, key=lambda each: each.request.history.length if each.request else 0):
            exchange, request = recording.exchange, recording.request
            keys[recording] = (
                self._matcher.key(request) if request else _route_key(exchange.method, exchange.path, exchange.request)
            )
            if exchange.message:
                self._matcher.note_answered(keys[recording])
        self._by_key: dict[bytes, list[Recording]] = {}
        for recording in self.recordings:
            self._by_key.setdefault(keys[recording], []).append(recording)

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

    def offer_route(self, method: str, path: str, body: object) -> Recording | None:
        return next((each for each in self._by_key.get(_route_key(method, path, body), ()) if not each.used), None)

    def offer(self, request: Request, *, refuse_drift: bool = False) -> Offer[Recording] | None:
        unused = [recording for recording in self._same_question(request) if not recording.used]
        if not unused:
            return None
        ranked = []
        for recording in unused:
            assert recording.request
            drift = list(self._matcher.drift(recording.request, request))
            same_history = len(unused) == 1 or recording.request.history.digest == request.history.digest
            other_branch = not same_history and assistant_turns(recording.request) != assistant_turns(request)
            ranked.append(
                (other_branch, len(drift), sum(map(_unlikeness, drift)) if len(unused) > 1 else 0, recording, drift)
            )
            if not other_branch and not drift:
                break
        *_, recording, drift = min(ranked, key=lambda entry: entry[:3])
        return Offer(recording, recording.take, hits=[_drifted(change, refuse_drift) for change in drift])

    def _same_question(self, request: Request) -> list[Recording]:
        if found := self._by_key.get(self._matcher.key(request)):
            return found
        # A scrubbed question has another key, and is found only by comparing.
        return [
            recording
            for recording in self._comparable(request)
            if recording.request
            and recording.request.history.length == request.history.length
            and self._matcher.question_difference(recording.request, request)[1] is None
        ]

    def _comparable(self, request: Request) -> list[Recording]:
        return [each for each in self.recordings if each.request and each.request.counting == request.counting]

    def explain_miss(self, request: Request) -> str:
        if used := self._same_question(request):
            times = "once" if len(used) == 1 else f"{len(used)} times"
            return f"Its recording was already used: {used[-1].name}. The request was recorded {times}."
        found = [
            (agreed, change, recording)
            for recording in self._comparable(request)
            if recording.request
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

    def unused(self) -> list[str]:
        return [recording.name for recording in self.recordings if not recording.used]


def _unlikeness(change: Difference) -> float:
    """By words alone, so that recordings which differ only in times and numbers stay in their order."""
    before, after = (set(re.findall(r"\b[^\W\d]+\b", str(value))) for value in (change.before, change.after))
    return len(before ^ after) / max(1, len(before | after))


def _drifted(change: Difference, refuse: bool) -> Hit:
    text = f"{change.path} differs from the recording"
    return hit(
        "drift-refused" if refuse else "drift", change.path, text=text, change=change, labels=("recorded", "now")
    )
