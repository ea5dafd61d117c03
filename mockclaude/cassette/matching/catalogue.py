"""The recordings of some cassettes, indexed once for all the doubles that replay them."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from threading import Lock

from ...api.blocks import THINKING, text_of, token_of
from ...api.catalog.clients import client_of
from ...api.catalog.models import ModelTable
from ...api.conversation.history import Message, with_nested
from ...api.conversation.request import Request
from ...api.values import dumps, fingerprint
from ..exchange import Exchange, needless_polls, requests_of
from ..files import Loaded
from ..placeholders import OPENING, Values, made_up_numbers
from .differences import parameters
from .examples import RecordedReplies
from .other_routes import RouteMatcher, route_request
from .questions import Matcher

_MOST_KEPT = 4  # for one file: tests may replay it with different masks
_lock = Lock()

SHORTLIST_LENGTH = 16
_COMMON = 32  # a feature that more requests have tells little about any of them
_LAST_MESSAGES = 3

# In place of a test's name:
NAMELESS = ""  # the recordings that name no test
EVERY = "*"  # all of them


@dataclass(eq=False)
class Recording:
    """An exchange as a replay sees it."""

    file: Loaded
    number: int
    exchange: Exchange
    request: Request | None  # None for other routes
    key: bytes = b""

    @property
    def name(self) -> str:
        return f"exchange {self.number} of {self.file.name}"

    @property
    def question(self) -> Request:
        """The request of a recording that is known to have one."""
        assert self.request
        return self.request

    @property
    def length(self) -> int:
        """Of its conversation, in messages."""
        if self.request is None:
            return 0
        return self.request.history.length

    @cached_property
    def has_placeholders(self) -> bool:
        """In its request."""
        if self.request is None:
            return OPENING in dumps([self.exchange.path, self.exchange.request])
        messages = [self.request.system, *(link.message for link in self.request.history.backwards())]
        if any(OPENING.encode() in message.key for message in messages):
            return True
        return OPENING in dumps([parameters(self.request), self.request.tools.raw])

    @cached_property
    def made_up(self) -> Values:
        """For the hidden numbers in its reply, should the request not have them."""
        blocks = (self.exchange.message or {}).get("content", [])
        return made_up_numbers(dumps([block["input"] for block in blocks if "input" in block]))


class Shelf:
    """Some recordings, in the order of their files. A long shelf has indexes, so no request tries them all."""

    def __init__(self) -> None:
        self.recordings: list[Recording] = []

    def likely(self, request: Request, *, loosely: bool) -> Iterator[Recording]:
        """Every one that the request has not drifted from, and those most like it. Some may come twice.

        `loosely`: texts that differ may count as the same, as they do under a mask.
        """
        if len(self.recordings) <= SHORTLIST_LENGTH:
            # The key leaves out an agent program's context, which may be all that tells two questions apart.
            said = request.history.user_side
            yield from sorted(self.recordings, key=lambda each: each.question.history.user_side != said)
            return

        settings = _settings(request)
        yield from self._by_settings.get((settings, request.history.digest), ())
        yield from self.nearest(request)
        if loosely or client_of(request.headers, request.system.blocks):
            yield from self.recordings
        else:
            yield from self._by_settings.get((settings, _results(request)), ())
            yield from self._with_placeholders

    def nearest(self, request: Request) -> list[Recording]:
        if len(self.recordings) <= SHORTLIST_LENGTH:
            return self.recordings
        return [self.recordings[index] for index in self._shortlist.nearest(request)]

    @cached_property
    def _by_settings(self) -> dict[tuple[bytes, object], list[Recording]]:
        found: dict[tuple[bytes, object], list[Recording]] = defaultdict(list)
        for each in self.recordings:
            request = each.question
            settings = _settings(request)
            found[settings, request.history.digest].append(each)
            found[settings, _results(request)].append(each)
        return found

    @cached_property
    def _with_placeholders(self) -> list[Recording]:
        return [each for each in self.recordings if each.has_placeholders]

    @cached_property
    def _shortlist(self) -> "Shortlist":
        return Shortlist([each.request for each in self.recordings if each.request])


def _settings(request: Request) -> bytes:
    tools = sorted(each.hex() for each in request.tools.digests)
    return fingerprint([request.model.id, request.system.digest.hex(), tools, parameters(request)])


def _results(request: Request) -> frozenset[bytes]:
    """The digests of its tool results, in whatever order they came."""
    digests = set()
    for link in request.history.backwards():
        message = link.message
        if "tool_result" not in message.features:
            continue
        for block, digest in zip(message.blocks, message.digests, strict=True):
            if block["type"] == "tool_result":
                digests.add(digest)
    return frozenset(digests)


class Shortlist:
    """Finds the few requests that are most like another, without comparing it with each one.

    It indexes them by their features: their words, their tools and how their conversations begin.
    """

    def __init__(self, requests: Sequence[Request]) -> None:
        self._count = len(requests)
        self._having: dict[Hashable, list[int]] = {}
        for index, request in enumerate(requests):
            for feature in _features(request):
                self._having.setdefault(feature, []).append(index)

    def nearest(self, request: Request) -> list[int]:
        """The indexes of those that share the rarest features with it, in their own order."""
        groups = [self._having[feature] for feature in _features(request) if feature in self._having]

        # Whole numbers add up alike in any order, so the result is the same on every run.
        scores = Counter[int]()
        for group in groups:
            if len(group) <= _COMMON:
                scores.update(dict.fromkeys(group, 1000 // len(group)))
        best = sorted(scores, key=lambda index: (-scores[index], index))

        # Where too few have a rare feature, those with the least common one fill the list.
        fallback = min(groups, key=lambda group: (len(group), group[0]), default=range(self._count))
        ranked = list(dict.fromkeys([*best, *fallback[:SHORTLIST_LENGTH]]))
        return sorted(ranked[:SHORTLIST_LENGTH])


def _features(request: Request) -> set[Hashable]:
    features: set[Hashable] = {request.model.id, request.system.digest}
    features.update(request.tools.digests)
    features.update(_words(request.system))
    links = request.history.links()
    for link in (*links[:1], *links[-_LAST_MESSAGES:]):
        features.update((link.user_side, link.digest))
        features.update(_words(link.message))
    return features


@lru_cache(maxsize=64)
def _words(message: Message) -> frozenset[str]:
    text = text_of(list(with_nested(message.blocks)))
    return frozenset(re.findall(r"\w+", text.casefold()))


class Catalogue:
    """The recordings of some files, on shelves by test and by key.

    Nothing that a caller can see changes once it is built. What a run has used is in its `Replay`.
    """

    def __init__(self, files: Sequence[Loaded], models: ModelTable, masks: Sequence[re.Pattern[str]]) -> None:
        self.matcher = Matcher(masks)
        self.routes = RouteMatcher()
        self.replies = RecordedReplies()
        self.recordings = _recordings_in(files, models)
        for recording in sorted(self.recordings, key=lambda each: each.length):
            recording.key = self._add(recording)

        self._shelves: defaultdict[tuple[str, object], Shelf] = defaultdict(Shelf)
        for recording in self.recordings:
            tests = recording.exchange.tests or (NAMELESS,)
            for owner in (*tests, EVERY):
                for label in (None, recording.key, _kind_of(recording)):
                    self._shelves[owner, label].recordings.append(recording)

    def _add(self, recording: Recording) -> bytes:
        exchange = recording.exchange
        if recording.request is None:
            body = exchange.request_digest or exchange.request
            return self.routes.add(route_request(exchange.method, exchange.path, body))
        key = self.matcher.add(recording.request, answered=bool(exchange.message))
        if exchange.message:
            self.replies.add(key, exchange.message["content"])
        return key

    def shelf(self, owner: str, label: bytes | str | None = None) -> Shelf:
        """A test's recordings: those with one key, those of one kind, or all."""
        return self._shelves.get((owner, label)) or Shelf()

    @cached_property
    def signatures(self) -> set[str]:
        """Those that the API made or took back. One that only a refused request holds may be false."""
        blocks = []
        seen = set()
        for recording in self.recordings:
            blocks += (recording.exchange.message or {}).get("content", [])
            if recording.request is None or recording.exchange.status == 400:
                continue
            for link in recording.request.history.backwards():
                if link in seen:
                    break
                seen.add(link)
                blocks += link.message.blocks
        return {token_of(block) for block in blocks if block["type"] in THINKING}


def _recordings_in(files: Sequence[Loaded], models: ModelTable) -> list[Recording]:
    recordings = []
    for file in files:
        for number, (exchange, request) in enumerate(requests_of(file.exchanges, models), 1):
            recordings.append(Recording(file, number, exchange, request))
    needless = needless_polls([each.exchange for each in recordings])
    return [each for index, each in enumerate(recordings) if index not in needless]


def _kind_of(recording: Recording) -> str:
    if recording.request:
        return question_kind(recording.request)
    return route_kind(recording.exchange.method, recording.exchange.path)


def question_kind(request: Request) -> str:
    return "count" if request.counting else "message"


def route_kind(method: str, path: str) -> str:
    return f"{method} {path.partition('?')[0]}"


def catalogue_of(files: Sequence[Loaded], models: ModelTable, masks: Sequence[re.Pattern[str]]) -> Catalogue:
    """It is kept with the first file, so that the tests which share a cassette index it once."""
    key = (tuple(files[1:]), models.description, tuple(masks))
    kept = files[0].catalogues
    with _lock:
        if key not in kept:
            if len(kept) == _MOST_KEPT:
                oldest = next(iter(kept))
                del kept[oldest]
            kept[key] = Catalogue(files, models, masks)
        catalogue: Catalogue = kept[key]
        return catalogue
