"""One run's way through some recordings: which one answers a request, and which are left.

Theory of operation
-------------------
A request is looked up by its question (`questions`), and then compared with each recording of that question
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

_WORD = re.compile(r"\b[^\W\d]+\b")
_TWO_VALUES = "the recording had one hidden value in several places, and they now differ"


class Match(NamedTuple):
    """A recording that can answer a request."""

    recording: Recording
    changes: list[Change]  # how the request has drifted from it
    values: Values  # what the request has in place of its placeholders


class Replay:
    """Chooses recordings for one run of one test, and knows which it has used."""

    def __init__(self, catalogue: Catalogue, test: str | None = None, *, in_order: bool = False) -> None:
        """`in_order` serves each kind of request in recorded order, whatever it says."""
        self.catalogue = catalogue
        self.test = test
        self.in_order = in_order
        self.used: set[Recording] = set()
        self.examples = Examples(catalogue.matcher, catalogue.replies)
        self.owners = [NAMELESS, EVERY]  # whose recordings it looks at, in order
        if test:
            self.owners.insert(0, test)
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
        recording = self._first_unused_for(request)
        if recording is None and self.in_order:
            recording = self._next_in_order(route_kind(method, path))
        if recording is None:
            return None
        if not recording.has_placeholders:
            return Match(recording, [], {})
        return Match(recording, [], self.catalogue.routes.values_for(recording.key, request))

    def for_question(self, request: Request) -> Match | None:
        """The closest unused recording of the request's question."""
        if self.in_order:
            recording = self._next_in_order(question_kind(request))
            if recording is None:
                return None
            return self._compare(recording, request)

        closest = None
        least_distance = None
        for recording in self._candidates(request):
            match = self._compare(recording, request)
            same_turns = self.examples.same_turns(recording.question, request)
            if same_turns and not match.changes:
                return match
            if self.is_anothers(recording):
                continue

            example = self.examples.changed(recording.question, request)
            if example and example.is_miss:
                continue
            if example:
                match.changes.append(example.change)

            unlikeness = sum(map(_unlikeness, match.changes))
            distance = (bool(example), not same_turns, len(match.changes), unlikeness)
            if least_distance is None or distance < least_distance:
                closest = match
                least_distance = distance
        return closest

    def _candidates(self, request: Request) -> Iterator[Recording]:
        keys = self.keys(request)
        seen = set()
        for owner in self.owners:
            for key in keys:
                shelf = self.catalogue.shelf(owner, key)
                for recording in shelf.likely(request, loosely=self.catalogue.matcher.has_masks):
                    if recording not in self.used and recording not in seen:
                        seen.add(recording)
                        yield recording

    def _first_unused(self, owner: str, label: bytes | str) -> Recording | None:
        for recording in self.catalogue.shelf(owner, label).recordings:
            if recording not in self.used:
                return recording
        return None

    def _first_unused_for(self, request: Json) -> Recording | None:
        for key in self.catalogue.routes.keys(request):
            for owner in self.owners:
                recording = self._first_unused(owner, key)
                if recording:
                    return recording
        return None

    def _next_in_order(self, kind: str) -> Recording | None:
        for owner in self.owners:
            if self.test and owner == EVERY:  # they are all other tests'
                break
            if self.catalogue.shelf(owner).recordings:
                return self._first_unused(owner, kind)
        return None

    def _compare(self, recording: Recording, request: Request) -> Match:
        recorded = recording.question
        matcher = self.catalogue.matcher
        bindings = Bindings(matcher.same_text, matcher.values_in)

        changes = drift(recorded, request, bindings.same_text)
        too_short = length_change(recorded, request, recording.exchange.message)
        if too_short:
            changes.append(too_short)

        if recording.has_placeholders:
            # The key says that the questions agree, so all that can differ is what a placeholder stands for.
            _, conflict = matcher.question_difference(recorded, request, bindings.same_text)
            if conflict:
                _, other_difference = matcher.question_difference(recorded, request, matcher.same_text)
                if not other_difference:
                    changes.append(changed(_TWO_VALUES, *conflict))

        shown = [matcher.as_shown(change) for change in changes]
        return Match(recording, shown, {**recording.made_up, **bindings.values})


def _unlikeness(change: Difference) -> float:
    """By words alone, so that recordings which differ only in times and numbers stay in their order."""
    before = set(_WORD.findall(str(change.before)))
    after = set(_WORD.findall(str(change.after)))
    return len(before ^ after) / max(1, len(before | after))
