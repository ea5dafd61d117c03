"""Collecting exchanges, and deciding what they replace in the cassette on disk.

A recording cost money, and so did the one before it. A run replaces only what it recorded again, and only if it passed
and the upstream did not fail. Otherwise the new recording is kept beside the old one.
"""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from shlex import quote
from typing import Literal, get_args

from ..common.values import as_dict, fingerprint
from . import store
from .encoding import Encoder
from .exchange import Exchange
from .failures import Failure, failure_of
from .files import Loaded, write_atomically
from .polls import needless_polls
from .scrub import Scrubber
from .superseded import superseded

RecordMode = Literal["none", "once", "new_episodes", "changed", "all"]
RECORD_MODES: tuple[RecordMode, ...] = get_args(RecordMode)


@dataclass(frozen=True)
class Cassette:
    """A cassette's path, with what its host knows about who uses it."""

    path: Path
    remedy: str  # how to record it again
    test: str | None = None  # the name of this test, where others may share the file
    own: bool = False  # no other test uses it
    shared: bool = False  # other tests are known to use it

    def __fspath__(self) -> str:
        return str(self.path)


class Recorder:
    def __init__(
        self,
        cassette: Cassette,
        mode: RecordMode,
        old: Loaded,
        upstream: str,
        scrubber: Scrubber,
        masks: Sequence[re.Pattern[str]],
        *,
        keep_errors: bool,
        save_each: bool,
    ) -> None:
        """`old` is what there was at the start. `save_each` lets a recording survive a kill."""
        store.check_target(cassette.path)
        self.path, self.mode, self.upstream = cassette.path, mode, upstream
        self.recorded: list[Exchange] = []
        self.replayed: list[Exchange] = []
        self.unanswered = 0  # requests that were forwarded, and whose answer has not ended
        self.replaced = 0
        self._cassette, self._old, self._scrubber, self._masks = cassette, old, scrubber, masks
        self._keep_errors = keep_errors
        self._failures: dict[bytes, Failure] = {}  # requests whose last attempt failed
        self._saved = 0
        only_adds = not old.exchanges or (mode == "new_episodes" and self.path.exists())
        replaces = [exchange.identity for exchange in self._superseded()] if save_each else []
        self._live = store.LiveCopy(self.path, only_adds=only_adds, replaces=replaces) if save_each else None

    def note_unreachable(self, request: object) -> None:
        self._failures[_attempt(Exchange(request=request))] = Failure("the upstream could not be reached", passing=True)

    def add(self, exchange: Exchange) -> None:
        if "/oauth/" in exchange.route:  # credentials both ways, and replay needs none
            return
        failure = None if self._keep_errors else failure_of(exchange)
        if failure:
            self._failures[_attempt(exchange)] = failure
        elif self._failures:
            self._failures.pop(_attempt(exchange), None)
        if failure and failure.passing:
            return
        test = self._cassette.test
        self.recorded.append(replace(self._scrubber.exchange(exchange), tests=(test,) if test else (), operation=None))
        if self._live:
            with suppress(OSError, ValueError):  # the client still gets its answer; `finish` tries again, and raises
                self._live.save(self.recorded)

    def _superseded(self) -> list[Exchange]:
        if self.mode not in ("all", "changed"):
            return []
        test, used = self._cassette.test, set(map(id, self.replayed))
        unused = [exchange for exchange in self._old.exchanges if id(exchange) not in used]
        named = [exchange for exchange in unused if test in exchange.tests]
        nameless = [exchange for exchange in unused if not exchange.tests]
        shared = bool(test) or self._old.unfinished
        if not nameless or self._cassette.own or (self.mode == "all" and not shared):
            return named + nameless
        run = [*self.replayed, *self.recorded]
        # The same question under another system prompt, say, may well be another test's.
        options = {"with_sequels": not shared, "with_drift": not self._cassette.shared}
        return named + superseded(self._old.exchanges, nameless, run, self._masks, **options)

    def finish(self, *, passed: bool, interrupted: bool = False) -> str | None:
        """Saves the recording. Returns why it did not, or what is wrong with it.

        `interrupted`: nothing says that the client had finished.
        """
        failures = [*self._failures.values(), *[Failure("a response was still open", passing=True)] * self.unanswered]
        needless = needless_polls(self.recorded)
        new = [each for index, each in enumerate(self.recorded) if index >= self._saved and index not in needless]
        if not new:
            if passed and not self._saved:
                self._save([], [])
            return (
                f"{self.path} was {self._as_it_was()}: {failures[0].reason}" if failures and not self._saved else None
            )
        gone = [] if self._saved else self._superseded()
        # So that a test of a refusal can be recorded again, each old failure excuses one new one like it.
        excuses = Counter(each for each in map(failure_of, gone) if each and not each.passing)
        trouble = next((each.reason for each in Counter(failures) - excuses), None)
        if interrupted and gone and not trouble:
            asked_again = superseded(self._old.exchanges, gone, self.recorded, self._masks, with_sequels=False)
            trouble = "it was stopped before all of it was recorded again" if len(asked_again) < len(gone) else None
        self._saved = len(self.recorded)
        if (gone and trouble) or not (passed or (self._live and not gone)):
            return self._keep_aside(new, gone, (trouble if gone else None) or "the run failed")
        self._save(new, gone)
        if flaw := next((each for each in failures if not each.deliberate), None):
            fault = "lacks a request" if flaw.passing else "holds a failure"
            return f"{self.path} {fault}: {flaw.reason}. Record it again"
        return None if passed else f"{self.path} holds what was recorded, but the run failed"

    def _as_it_was(self) -> str:
        return "left as it was" if self.path.exists() else "not written"

    def _save(self, new: list[Exchange], gone: list[Exchange]) -> None:
        test = self._cassette.test
        borrowed = {each.identity for each in self.replayed if test and each.tests and test not in each.tests}
        if not (new or borrowed):
            return
        identities = [each.identity for each in (*gone, *(self._live.added if self._live else ()))]
        with store.locked(self.path):
            current = self._on_disk()
            for index, each in enumerate(current):
                if test and each.identity in borrowed:  # so that it outlives the test that recorded it
                    current[index] = replace(each, tests=(*each.tests, test))
            write_atomically(self.path, Encoder(store.merged(current, identities, new)).text())
        self.replaced += len(gone)
        if self._live:
            self._live.remove_aside()

    def _on_disk(self) -> list[Exchange]:
        try:
            # One that was replayed from vcrpy's file is not on disk yet.
            return store.exchanges_in(self.path) if self.path.exists() else list(self._old.exchanges)
        except ValueError:  # such as a merge conflict, which recording again is one way to resolve
            self.path.with_name(f"{self.path.name}.damaged").write_bytes(self.path.read_bytes())
            return list(self._old.exchanges)

    def _keep_aside(self, new: list[Exchange], gone: list[Exchange], reason: str) -> str:
        problem = f"{self.path} was {self._as_it_was()}: {reason}."
        if not self.path.exists():  # so that `keep` has all that was replayed from vcrpy's file
            new = [each for each in self._old.exchanges if not any(each is other for other in gone)] + new
        notes = {"replaces": [x.identity for x in gone], "follows": [x.identity for x in self.replayed]}
        with store.locked(self.path):
            if self._live:
                self._live.remove_aside()
            aside = store.put_aside(self.path, Encoder(new).text(**notes))
        return f"{problem}\nWhat was recorded is in {aside}. To use it: mockclaude keep {quote(str(aside))}"


def _attempt(exchange: Exchange) -> bytes:
    body = as_dict(exchange.request)
    return fingerprint([body.get("system"), body.get("messages")] if "messages" in body else [exchange.path, body])
