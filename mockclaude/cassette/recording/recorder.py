"""Collecting exchanges, and deciding what they replace in the cassette on disk.

Theory of operation
-------------------
A recording cost money, and so did the one before it. Each exchange is scrubbed as it arrives and kept aside at once, so
a run that is killed loses nothing. The cassette itself changes only in `finish`, and only if nothing stands in the way:

    the run failed, or did not finish                       kept aside
    the upstream failed, and no retry got past it           kept aside, since the app may have swallowed that
    the API refused a request, or the client left a stream  saved if it replaces nothing: a test may intend it
    the same, where the old recording had that failure too  saved

What a saved run replaces depends on the mode, and on whether the cassette says whose each exchange is:

                           all, changed                                   once, new_episodes
    it names this test     released: dropped, unless others use it too    spared: it loses this test's name
    it names no test       released if it was asked again, else spared    spared

A spare exchange stays in the file until it is pruned, and no test fails for leaving it unused.
"""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from shlex import quote
from typing import Literal, get_args
from weakref import WeakSet

from ...api import signatures
from ...api.secrets.hiding import Secrets
from ...api.stand_ins import is_stand_in, sealed_in
from ...api.values import as_dict, as_str, fingerprint
from .. import files
from ..exchange import Exchange, needless_polls
from ..format.encoding import Encoder
from ..location import Cassette, shown
from ..placeholders import Placeholders, Values
from ..scrub import Scrubber, scrubbed
from . import aside, store, uses
from .failures import Failure, failure_of
from .revision import Revision, Used
from .superseded import superseded

RecordMode = Literal["none", "once", "new_episodes", "changed", "all"]
RECORD_MODES: tuple[RecordMode, ...] = get_args(RecordMode)

_LEFT_BY_THE_CLIENT = Failure("the client closed a response before its end", deliberate=True)
_STILL_OPEN = Failure("a response was still open", passing=True)
_UNREACHABLE = Failure("the upstream could not be reached", passing=True)

_opened_by_hand: WeakSet["Recorder"] = WeakSet()


def note_test_cut_short(*, failed: bool) -> None:
    """A test failed or was skipped. `with MockClaude()` in a fixture sees no exception, so the plugin tells it."""
    for recorder in list(_opened_by_hand):
        recorder.note_test_cut_short(failed=failed)


class Recorder:
    def __init__(
        self,
        cassette: Cassette,
        mode: RecordMode,
        old: files.Loaded,
        upstream: str,
        secrets: Secrets,
        masks: Sequence[re.Pattern[str]],
        *,
        keep_errors: bool,
    ) -> None:
        """`old` is what there was at the start."""
        self.name = shown(cassette.path, cassette.start)
        store.check_target(cassette.path, self.name, known_ours=old.path == cassette.path and bool(old.version))
        self.mode = mode
        self.upstream = upstream
        self.unanswered = 0  # requests that were forwarded, and whose answer has not ended
        self.outcome = ""  # what `finish` saved, in words
        self._cassette = cassette
        self._old = old
        self._secrets = secrets
        self._masks = masks
        self._keep_errors = keep_errors

        self._used: list[Used] = []
        self._replayed: dict[int, Exchange] = {}  # old exchanges, by id
        self._outdated: list[Exchange] = []  # old exchanges that were recorded again whatever the mode
        self._saved: list[str] = []  # the identities that an earlier `finish` added
        self._finished_at: int | None = None
        self._failures: dict[bytes, Failure] = {}  # of the requests whose last attempt failed
        self._live_copy = aside.LiveCopy(cassette.path)
        self._a_test_failed = self._a_test_was_cut_short = False
        if not (cassette.test or cassette.own):
            _opened_by_hand.add(self)

        # What the client was given: signatures, encrypted values and the ids of messages.
        self._from_the_upstream: set[str] = set()
        self._from_the_cassette: set[str] = set()

        secrets.note_environment()  # before the double puts fakes in it
        self._placeholders = Placeholders()
        self._scrubber = Scrubber(secrets, self._placeholders)

    def _may_be_ours(self, exchange: Exchange) -> bool:
        return self._cassette.test in exchange.tests or not exchange.tests

    def is_unknown_upstream(self, value: str) -> bool:
        """Whether a signature, an encrypted value or a message's id was not the upstream's to begin with."""
        if not value or value in self._from_the_upstream:
            return False
        return value in self._from_the_cassette or is_stand_in(value) or signatures.verify(value) is not None

    def note_replayed(self, exchange: Exchange, values: Values) -> None:
        self._replayed[id(exchange)] = exchange
        self._used.append(Used(exchange, exchange.identity))
        self._from_the_cassette.update(_handles_in(exchange))
        self._placeholders.adopt(values)
        self._scrubber.learn(exchange)

    def note_outdated(self, exchange: Exchange) -> None:
        """It matched, but could not be replayed."""
        if self._may_be_ours(exchange):
            self._outdated.append(exchange)

    def note_unreachable(self, request: object) -> None:
        self._failures[_attempt(Exchange(request=request))] = _UNREACHABLE

    def note_test_cut_short(self, *, failed: bool) -> None:
        self._a_test_was_cut_short = True
        self._a_test_failed |= failed and len(self._used) > (self._finished_at or 0)

    def would_replace_any(self) -> bool:
        return bool(self._unused(self._recorded())[0])

    def add(self, exchange: Exchange, *, abandoned: bool = False) -> None:
        """`abandoned`: it is cut short because the client stopped reading."""
        if "/oauth/" in exchange.route:  # credentials both ways, and replay needs none
            return
        self._from_the_upstream.update(_handles_in(exchange))
        failure = None if self._keep_errors else failure_of(exchange)
        if failure:
            self._failures[_attempt(exchange)] = _LEFT_BY_THE_CLIENT if abandoned and not failure.passing else failure
        elif self._failures:
            self._failures.pop(_attempt(exchange), None)
        if failure and failure.passing:
            return

        found_new_secrets = self._scrubber.learn(exchange)
        if found_new_secrets:
            self._scrub_again()
        test, today = self._cassette.test, datetime.now(UTC).date().isoformat()
        clean = replace(self._scrubber.exchange(exchange), tests=(test,) if test else (), date=today, operation=None)
        self._used.append(Used(clean))
        with suppress(OSError):  # the client still gets its answer; `finish` tries again, and raises
            self._live_copy.save(self._recorded(), self._follows(), only_last=not found_new_secrets)

    def _scrub_again(self) -> None:
        """A prompt may hold what only a later tool call shows to be a password."""
        self._used = [Used(self._scrubber.exchange(exchange), was) for exchange, was in self._used]

    def _recorded(self) -> list[Exchange]:
        return [exchange for exchange, was in self._used if was is None]

    def _follows(self) -> list[str]:
        return [was for _, was in self._used if was]

    def finish(self, *, passed: bool, interrupted: bool = False) -> str | None:
        """Saves the recording, or returns why it did not. It can be called again after further requests.

        `interrupted`: nothing says that the client had finished.
        """
        passed, interrupted = passed and not self._a_test_failed, interrupted or self._a_test_was_cut_short
        self._a_test_failed = self._a_test_was_cut_short = False
        if self._finished_at == len(self._used):
            return None
        self._finished_at = len(self._used)
        self._scrub_again()
        needless = needless_polls([each.exchange for each in self._used])
        used = [each for index, each in enumerate(self._used) if index not in needless]
        new = [exchange for exchange, was in used if was is None]
        released, spared = self._unused(new)
        obstacle = self._obstacle(new, released, passed=passed, interrupted=interrupted)
        if obstacle is None:
            self._save(used, released, spared)
            return None
        problem = f"{self.name} was {'left as it was' if self._cassette.path.exists() else 'not written'}: {obstacle}"
        if new:
            kept = shown(self._keep_aside(new, released), self._cassette.start)
            return f"{problem}.\nWhat was recorded is in {kept}. To use it: mockclaude keep {quote(kept)}"
        return problem if self._failures or self.unanswered else None

    def _unused(self, new: list[Exchange]) -> tuple[list[Exchange], list[Exchange]]:
        """Of the old exchanges that were not replayed: those to release, and those to spare."""
        cassette, old = self._cassette, self._old
        unused = [each for each in old.exchanges if id(each) not in self._replayed and self._may_be_ours(each)]
        named = [each for each in unused if each.tests]
        nameless = [each for each in unused if not each.tests]
        may_be_shared = bool(cassette.test) or old.unfinished
        if self.mode == "all" and not new:  # a run that sent nothing has recorded nothing again
            return [], []
        if self.mode not in ("all", "changed"):
            released = self._outdated
        elif not nameless or cassette.own or (self.mode == "all" and not may_be_shared):
            released = unused
        else:
            run = [*self._replayed.values(), *new]
            # The same question under another system prompt, say, may well be another test's.
            options = {"with_sequels": not may_be_shared, "with_drift": not cassette.is_shared()}
            released = named + superseded(old.exchanges, nameless, run, self._masks, **options)
        left = set(map(id, unused)) - set(map(id, released))
        spared = [each for each in unused if id(each) in left and (each.tests or not each.spare)]
        if any(not each.tests for each in spared) and cassette.is_shared():  # no test is held to those anyway
            spared = [each for each in spared if each.tests]
        return released, spared

    def _obstacle(
        self, new: list[Exchange], released: list[Exchange], *, passed: bool, interrupted: bool
    ) -> str | None:
        failures = Counter([*self._failures.values(), *[_STILL_OPEN] * self.unanswered])
        # So that a test of a failure can be recorded again, each old one excuses a new one like it.
        for exchange in released:
            if (old := failure_of(exchange)) and not old.passing:
                failures[_LEFT_BY_THE_CLIENT if exchange.dropped and not failures[old] else old] -= 1
        for failure in +failures:
            if failure.passing:
                return f"the recording lacks a request: {failure.reason}"
            if released or not failure.deliberate:
                return failure.reason
        if not passed:
            return "the run failed"
        if interrupted and released:
            asked_again = superseded(self._old.exchanges, released, new, self._masks, with_sequels=False)
            if len(asked_again) < len(released):
                return "it was stopped before all of it was recorded again"
        return None

    def _save(self, used: list[Used], released: list[Exchange], spared: list[Exchange]) -> None:
        cassette, test = self._cassette, self._cassette.test
        new = [exchange for exchange, was in used if was is None]
        is_borrowed = (test and each.tests and (each.spare or test not in each.tests) for each, _ in used)
        if not (new or released or spared or self._saved or any(is_borrowed) or self._scrubbed_more()):
            return
        gone = [each.identity for each in released] + self._saved
        revision = Revision(test, used, gone, [each.identity for each in spared], cassette.users)
        with store.locked(cassette.path):
            current = self._on_disk()
            exchanges = revision.applied_to(current.exchanges)
            if current.version is None:  # another recorder's, which the user's patterns have never seen
                exchanges = scrubbed(exchanges, self._secrets)
            files.write_atomically(cassette.path, store.text_of(exchanges, current))
        self._live_copy.remove()
        self._saved = [each.identity for each in new]
        for exchange in new:
            uses.note(cassette.path, exchange)
        self.outcome = f"recorded {len(new)} exchange{'' if len(new) == 1 else 's'} in {self.name}"
        if released:
            self.outcome += f", in place of {len(released)}"
        if test:
            self.outcome += f", for {test.partition('::')[2]}"

    def _scrubbed_more(self) -> bool:
        """Whether there are secrets in what was replayed from our own file."""
        replayed = [exchange for exchange, was in self._used if was]
        return self._old.version is not None and replayed != list(self._replayed.values())

    def _on_disk(self) -> files.Loaded:
        path = self._cassette.path
        if not path.exists():  # what was replayed may have come from vcrpy's file
            return self._old if self._old.exchanges else store.read(path)
        try:
            return store.read(path)
        except files.BadFile:  # such as a merge conflict, which recording again is one way to resolve
            aside.put(path, path.read_bytes(), aside.DAMAGED)
            return self._old

    def _keep_aside(self, new: list[Exchange], released: list[Exchange]) -> Path:
        if not self._cassette.path.exists():  # so that `keep` has all that was replayed from vcrpy's file
            gone = set(map(id, released))
            new = scrubbed([each for each in self._old.exchanges if id(each) not in gone], self._secrets) + new
        notes = {"replaces": [each.identity for each in released] + self._saved, "follows": self._follows()}
        return self._live_copy.replace(Encoder(new).text(**notes))


def _handles_in(exchange: Exchange) -> list[str]:
    """What a client may send back of a reply, and only its maker knows."""
    message = exchange.message or {}
    return [as_str(message.get("id")), *sealed_in(message)]


def _attempt(exchange: Exchange) -> bytes:
    body = as_dict(exchange.request)
    return fingerprint([body.get("system"), body.get("messages")] if "messages" in body else [exchange.path, body])
