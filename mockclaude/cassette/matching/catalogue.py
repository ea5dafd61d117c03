"""The recordings of some cassettes, indexed once for all the doubles that replay them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from threading import Lock

from ...api.blocks import THINKING, token_of
from ...api.clients import client_of
from ...api.conversation.history import History
from ...api.conversation.request import Request
from ...api.models import ModelTable
from ...api.values import dumps, fingerprint
from ..exchange import Exchange, needless_polls, requests_of
from ..files import Loaded
from ..placeholders import OPENING, Values, made_up_numbers
from . import shortlist
from .differences import parameters
from .examples import RecordedReplies
from .other_routes import RouteMatcher, route_request
from .questions import Matcher

_MOST_KEPT = 4  # for one file: tests may replay it with different masks
_lock = Lock()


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
        in_messages = any(OPENING.encode() in message.key for message in messages)
        return in_messages or OPENING in dumps([parameters(self.request), self.request.tools.raw])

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
        if len(self.recordings) <= shortlist.LENGTH:
            # The key leaves out an agent program's context, which may be all that tells two questions apart.
            yield from sorted(self.recordings, key=lambda each: _asked(each).user_side != request.history.user_side)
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
        if len(self.recordings) <= shortlist.LENGTH:
            return self.recordings
        return [self.recordings[index] for index in self._shortlist.nearest(request)]

    @cached_property
    def _by_settings(self) -> dict[tuple[bytes, object], list[Recording]]:
        found: dict[tuple[bytes, object], list[Recording]] = defaultdict(list)
        for each in self.recordings:
            assert each.request
            settings = _settings(each.request)
            found[settings, each.request.history.digest].append(each)
            found[settings, _results(each.request)].append(each)
        return found

    @cached_property
    def _with_placeholders(self) -> list[Recording]:
        return [each for each in self.recordings if each.has_placeholders]

    @cached_property
    def _shortlist(self) -> shortlist.Shortlist:
        return shortlist.Shortlist([each.request for each in self.recordings if each.request])


def _asked(recording: Recording) -> History:
    assert recording.request
    return recording.request.history


def _settings(request: Request) -> bytes:
    tools = sorted(each.hex() for each in request.tools.digests)
    return fingerprint([request.model.id, request.system.digest.hex(), tools, parameters(request)])


def _results(request: Request) -> frozenset[bytes]:
    messages = (link.message for link in request.history.backwards() if "tool_result" in link.message.features)
    pairs = chain.from_iterable(zip(each.blocks, each.digests, strict=True) for each in messages)
    return frozenset(digest for block, digest in pairs if block["type"] == "tool_result")


# In place of a test's name:
NAMELESS = ""  # the recordings that name no test
EVERY = "*"  # all of them


class Catalogue:
    """Nothing that a caller can see changes once it is built. What a run has used is in its `Replay`."""

    def __init__(self, files: Sequence[Loaded], models: ModelTable, masks: Sequence[re.Pattern[str]]) -> None:
        self.matcher = Matcher(masks)
        self.routes = RouteMatcher()
        self.replies = RecordedReplies()
        everything = [
            Recording(file, number, exchange, request)
            for file in files
            for number, (exchange, request) in enumerate(requests_of(file.exchanges, models), 1)
        ]
        needless = needless_polls([each.exchange for each in everything])
        self.recordings = [each for index, each in enumerate(everything) if index not in needless]
        for recording in sorted(self.recordings, key=lambda each: each.request.history.length if each.request else 0):
            recording.key = self._add(recording)

        self._shelves: defaultdict[tuple[str, object], Shelf] = defaultdict(Shelf)
        for recording in self.recordings:
            for owner in (*(recording.exchange.tests or [NAMELESS]), EVERY):
                for label in (None, recording.key, kind_of(recording.request, recording.exchange)):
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
        blocks, seen = [], set()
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


def kind_of(request: Request | None, exchange: Exchange) -> str:
    return question_kind(request) if request else route_kind(exchange.method, exchange.path)


def question_kind(request: Request) -> str:
    return "count" if request.counting else "message"


def route_kind(method: str, path: str) -> str:
    return f"{method} {path.partition('?')[0]}"


def catalogue_of(files: Sequence[Loaded], models: ModelTable, masks: Sequence[re.Pattern[str]]) -> Catalogue:
    """It is kept with the first file, so that the tests which share a cassette index it once."""
    key, kept = (tuple(files[1:]), models.description, tuple(masks)), files[0].catalogues
    with _lock:
        if key not in kept:
            if len(kept) == _MOST_KEPT:
                del kept[next(iter(kept))]
            kept[key] = Catalogue(files, models, masks)
        catalogue: Catalogue = kept[key]
        return catalogue
