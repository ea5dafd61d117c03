"""One run's way through some recordings: which one answers a request, and which are left.

Theory of operation
-------------------
A request is looked up by its question (`matching`), and then compared with each recording of that question
(`differences`). The first unused one from which it has not drifted is its answer, so identical requests are served in
recorded order. If it has drifted from them all, the closest is returned with the changes, and the caller decides.

A test looks at its own recordings first, then at those that name no test. It may take another test's too, as it must
after a rename, but only for the very same request.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from cachetools import FIFOCache

from ...api.conversation.request import Request
from ...api.values import Difference, Json
from ..placeholders import Values
from .catalogue import EVERY, NAMELESS, Catalogue, Recording, question_kind, route_kind
from .changes import Change, changed
from .differences import drift, length_change
from .examples import Examples
from .other_routes import route_request
from .questions import Bindings, KnownKeys

_TWO_VALUES = "the recording had one hidden value in several places, and they now differ"


class Match(NamedTuple):
    recording: Recording
    changes: list[Change]  # how the request has drifted from it
    values: Values  # what the request has in place of its placeholders


class Replay:
    def __init__(self, catalogue: Catalogue, test: str | None = None, *, in_order: bool = False) -> None:
        """`in_order` serves each kind of request in recorded order, whatever it says."""
        self.catalogue = catalogue
        self.test = test
        self.in_order = in_order
        self.used: set[Recording] = set()
        self.examples = Examples(catalogue.matcher, catalogue.replies)
        self.owners = [test, NAMELESS, EVERY] if test else [NAMELESS, EVERY]
        self._known_keys: KnownKeys = FIFOCache(20_000)

    def take(self, recording: Recording, reply: Json | None = None) -> None:
        """`reply` is the message as the client gets it."""
        self.used.add(recording)
        if recording.request and reply:
            self.examples.note_given(recording.key, reply["content"], recording.request.system)

    def keys(self, request: Request) -> list[bytes]:
        return self.catalogue.matcher.keys(request, self._known_keys)

    def is_anothers(self, recording: Recording) -> bool:
        exchange = recording.exchange
        if self.test is None or self.test in exchange.tests:
            return exchange.spare
        return exchange.spare or bool(exchange.tests)

    def for_route(self, method: str, path: str, body: object) -> Match | None:
        """`body` is the JSON, the digest of any other body, or None."""
        request = route_request(method, path, body)
        shelves = (
            self.catalogue.shelf(owner, key) for key in self.catalogue.routes.keys(request) for owner in self.owners
        )
        recording = next((each for shelf in shelves for each in shelf.recordings if each not in self.used), None)
        if recording is None and self.in_order:
            recording = self._next_in_order(route_kind(method, path))
        if recording is None:
            return None
        values = self.catalogue.routes.values_for(recording.key, request) if recording.has_placeholders else {}
        return Match(recording, [], values)

    def for_question(self, request: Request) -> Match | None:
        """The closest unused recording of the request's question."""
        if self.in_order:
            recording = self._next_in_order(question_kind(request))
            return self._compare(recording, request) if recording else None
        inexact = []
        for recording in self._candidates(request):
            assert recording.request
            match = self._compare(recording, request)
            same_turns = self.examples.same_turns(recording.request, request)
            if same_turns and not match.changes:
                return match
            if self.is_anothers(recording):
                continue
            example = self.examples.changed(recording.request, request)
            if example and example.is_miss:
                continue
            if example:
                match.changes.append(example.change)
            rank = (bool(example), not same_turns, len(match.changes), sum(map(_unlikeness, match.changes)))
            inexact.append((rank, match))
        return min(inexact, key=lambda pair: pair[0])[1] if inexact else None

    def _candidates(self, request: Request) -> Iterator[Recording]:
        keys, seen = self.keys(request), set()
        for owner in self.owners:
            for key in keys:
                shelf = self.catalogue.shelf(owner, key)
                for recording in shelf.likely(request, loosely=self.catalogue.matcher.has_masks):
                    if recording not in self.used and recording not in seen:
                        seen.add(recording)
                        yield recording

    def _next_in_order(self, kind: str) -> Recording | None:
        owner = next((each for each in self.owners[:-1] if self.catalogue.shelf(each).recordings), EVERY)
        if self.test and owner == EVERY:  # they are all other tests'
            return None
        return next((each for each in self.catalogue.shelf(owner, kind).recordings if each not in self.used), None)

    def _compare(self, recording: Recording, request: Request) -> Match:
        assert recording.request
        matcher = self.catalogue.matcher
        bindings = Bindings(matcher.same_text, matcher.values_in)
        changes = drift(recording.request, request, bindings.same_text)
        if too_short := length_change(recording.request, request, recording.exchange.message):
            changes.append(too_short)
        if recording.has_placeholders:
            # The key says that the questions agree, so all that can differ is what a placeholder stands for.
            _, conflict = matcher.question_difference(recording.request, request, bindings.same_text)
            if conflict and not matcher.question_difference(recording.request, request, matcher.same_text)[1]:
                changes.append(changed(_TWO_VALUES, *conflict))
        return Match(recording, list(map(matcher.as_shown, changes)), {**recording.made_up, **bindings.values})


def _unlikeness(change: Difference) -> float:
    """By words alone, so that recordings which differ only in times and numbers stay in their order."""
    before, after = (set(re.findall(r"\b[^\W\d]+\b", str(value))) for value in (change.before, change.after))
    return len(before ^ after) / max(1, len(before | after))
