"""Collecting a run's exchanges, and saving them.

Theory of operation
-------------------
Each exchange is scrubbed as it arrives and kept aside at once, so a run that is killed loses nothing. The cassette
itself changes only in `finish`:

    1. `decisions.FATES` says which of the old exchanges are released, and which are spared.
    2. `decisions.obstacle` says whether anything stands in the way. If so, the run stays aside, for `mockclaude keep`.
    3. A `Revision` is applied to the file as it is by then, under a lock, since other tests may share it.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from shlex import quote
from weakref import WeakSet

from ...api import signatures
from ...api.documents import BadFile, write_atomically
from ...api.secrets.hiding import Secrets
from ...api.stand_ins import is_stand_in, sealed_in
from ...api.values import as_dict, as_str, fingerprint
from ..exchange import Exchange, needless_polls
from ..files import Cassette, Loaded, shown
from ..format.encoding import Encoder
from ..placeholders import Placeholders, Values
from ..scrub import Scrubber, scrubbed
from . import aside, decisions, store, uses
from .decisions import RECORD_MODES as RECORD_MODES
from .decisions import Claim, Failure, Fate, Kind
from .decisions import RecordMode as RecordMode
from .revision import Revision, Used, identities, superseded

_opened_by_hand: WeakSet["Recorder"] = WeakSet()


def note_test_cut_short(*, failed: bool) -> None:
    """A test failed or was skipped. `with MockClaude()` in a fixture sees no exception, so the plugin tells it."""
    for recorder in list(_opened_by_hand):
        recorder.note_test_cut_short(failed=failed)


class Recorder:
    """Records one run into one cassette. `old` is what the cassette held at the start."""

    def __init__(
        self,
        cassette: Cassette,
        mode: RecordMode,
        old: Loaded,
        upstream: str,
        secrets: Secrets,
        masks: Sequence[re.Pattern[str]],
        *,
        keep_errors: bool,
    ) -> None:
        self.name = shown(cassette.path, cassette.start)
        is_known_to_be_ours = old.path == cassette.path and bool(old.version)
        store.check_target(cassette.path, self.name, known_ours=is_known_to_be_ours)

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
        self._finished_at: int | None = None  # how many were used by then
        self._failures: dict[bytes, Failure] = {}  # of the requests whose last attempt failed
        self._live_copy = aside.LiveCopy(cassette.path)

        self._a_test_failed = False
        self._a_test_was_cut_short = False
        if not (cassette.test or cassette.own):
            _opened_by_hand.add(self)

        # What the client was given: signatures, encrypted values and the ids of messages.
        self._from_the_upstream: set[str] = set()
        self._from_the_cassette: set[str] = set()

        secrets.note_environment()  # before the double puts fakes in it
        self._placeholders = Placeholders()
        self._scrubber = Scrubber(secrets, self._placeholders)

    # During the run

    def add(self, exchange: Exchange, *, abandoned: bool = False) -> None:
        """An answer from the upstream. `abandoned`: it is cut short because the client stopped reading."""
        if "/oauth/" in exchange.route:  # credentials both ways, and replay needs none
            return
        self._from_the_upstream.update(_handles_in(exchange))

        failure = self._failure_of(exchange, abandoned)
        if failure:
            self._failures[_attempt(exchange)] = failure
            if failure.kind is Kind.TRANSIENT:
                return
        elif self._failures:  # this may be the retry that got past one
            self._failures.pop(_attempt(exchange), None)

        found_new_secrets = self._scrubber.learn(exchange)
        if found_new_secrets:
            self._scrub_again()
        self._used.append(Used(self._as_saved(exchange)))
        with suppress(OSError):  # the client still gets its answer; `finish` tries again, and raises
            self._live_copy.save(_new_in(self._used), self._follows(), only_last=not found_new_secrets)

    def note_replayed(self, exchange: Exchange, values: Values) -> None:
        self._replayed[id(exchange)] = exchange
        self._used.append(Used(exchange, exchange.identity))
        self._from_the_cassette.update(_handles_in(exchange))
        self._placeholders.adopt(values)
        self._scrubber.learn(exchange)

    def note_outdated(self, exchange: Exchange) -> None:
        """It matched, but could not be replayed."""
        if exchange.may_belong_to(self._cassette.test):
            self._outdated.append(exchange)

    def note_unreachable(self, request: object) -> None:
        self._failures[_attempt(Exchange(request=request))] = decisions.UNREACHABLE

    def note_test_cut_short(self, *, failed: bool) -> None:
        self._a_test_was_cut_short = True
        has_unsaved_requests = len(self._used) > (self._finished_at or 0)
        if failed and has_unsaved_requests:
            self._a_test_failed = True

    def is_unknown_upstream(self, value: str) -> bool:
        """Whether a signature, an encrypted value or a message's id was not the upstream's to begin with."""
        if not value or value in self._from_the_upstream:
            return False
        if value in self._from_the_cassette or is_stand_in(value):
            return True
        return signatures.verify(value) is not None  # a double made it

    def _failure_of(self, exchange: Exchange, abandoned: bool) -> Failure | None:
        if self._keep_errors:
            return None
        failure = decisions.failure_of(exchange)
        if failure and abandoned and failure.kind is not Kind.TRANSIENT:
            return decisions.LEFT_BY_THE_CLIENT
        return failure

    def _as_saved(self, exchange: Exchange) -> Exchange:
        test = self._cassette.test
        tests = (test,) if test else ()
        today = datetime.now(UTC).date().isoformat()
        return replace(self._scrubber.exchange(exchange), tests=tests, date=today, sent_to_cloud=None)

    def _scrub_again(self) -> None:
        """A prompt may hold what only a later tool call shows to be a password."""
        self._used = [Used(self._scrubber.exchange(exchange), was) for exchange, was in self._used]

    def _follows(self) -> list[str]:
        """The identities of what was replayed."""
        return [was for _, was in self._used if was]

    # At its end

    def would_replace_any(self) -> bool:
        released, _ = self._released_and_spared(_new_in(self._used))
        return bool(released)

    def finish(self, *, passed: bool, interrupted: bool = False) -> str | None:
        """Saves the recording, or returns why it did not. It can be called again after further requests.

        `interrupted`: nothing says that the client had finished.
        """
        passed = passed and not self._a_test_failed
        interrupted = interrupted or self._a_test_was_cut_short
        self._a_test_failed = False
        self._a_test_was_cut_short = False
        if self._finished_at == len(self._used):
            return None
        self._finished_at = len(self._used)

        self._scrub_again()
        needless = needless_polls([each.exchange for each in self._used])
        used = [each for index, each in enumerate(self._used) if index not in needless]
        new = _new_in(used)
        released, spared = self._released_and_spared(new)

        failures = list(self._failures.values())
        failures += [decisions.STILL_OPEN] * self.unanswered
        obstacle = decisions.obstacle(
            failures,
            released,
            passed=passed,
            interrupted=interrupted,
            is_all_asked_again=lambda: self._is_all_asked_again(released, new),
        )
        if obstacle is None:
            self._save(used, released, spared)
            return None

        if self._cassette.path.exists():
            problem = f"{self.name} was left as it was: {obstacle}"
        else:
            problem = f"{self.name} was not written: {obstacle}"
        if new:
            kept = shown(self._keep_aside(new, released), self._cassette.start)
            return f"{problem}.\nWhat was recorded is in {kept}. To use it: mockclaude keep {quote(kept)}"
        if failures:
            return problem
        return None  # nothing was recorded, so nothing is lost

    def _released_and_spared(self, new: list[Exchange]) -> tuple[list[Exchange], list[Exchange]]:
        """Of the old exchanges that may be this run's, and were not replayed."""
        if self.mode == "all" and not new:  # a run that sent nothing has recorded nothing again
            return [], []
        unused = []
        for exchange in self._old.exchanges:
            if id(exchange) not in self._replayed and exchange.may_belong_to(self._cassette.test):
                unused.append(exchange)
        released = self._released(unused, new)

        spared = [each for each in _without(unused, released) if each.tests or not each.spare]
        has_nameless = any(not each.tests for each in spared)
        if has_nameless and self._cassette.is_shared():  # no test is held to those anyway
            spared = [each for each in spared if each.tests]
        return released, spared

    def _released(self, unused: list[Exchange], new: list[Exchange]) -> list[Exchange]:
        by_fate: dict[Fate, list[Exchange]] = {}
        for exchange in unused:
            fate = decisions.FATES[self.mode][self._claim_to(exchange)]
            by_fate.setdefault(fate, []).append(exchange)

        released = []
        for fate, exchanges in by_fate.items():
            if fate is Fate.RELEASED:
                released += exchanges
            elif fate is Fate.RELEASED_IF_OUTDATED:
                released += self._outdated
            else:
                released += superseded(
                    self._old.exchanges,
                    exchanges,
                    [*self._replayed.values(), *new],
                    self._masks,
                    with_sequels=fate is Fate.RELEASED_WITH_SEQUELS,
                    # The same question under another system prompt, say, may well be another test's.
                    with_drift=not self._cassette.is_shared(),
                )
        return released

    def _claim_to(self, exchange: Exchange) -> Claim:
        if exchange.tests or self._cassette.own:
            return Claim.OWN
        if self._cassette.test or self._old.unfinished:
            return Claim.DOUBTFUL
        return Claim.ALONE

    def _is_all_asked_again(self, released: list[Exchange], new: list[Exchange]) -> bool:
        asked_again = superseded(self._old.exchanges, released, new, self._masks, with_sequels=False)
        return len(asked_again) >= len(released)

    def _save(self, used: list[Used], released: list[Exchange], spared: list[Exchange]) -> None:
        cassette = self._cassette
        new = _new_in(used)
        gone = identities(released) + self._saved
        if not (new or gone or spared or self._has_borrowed(used) or self._has_scrubbed_more()):
            return

        revision = Revision(cassette.test, used, gone, identities(spared), cassette.users)
        with store.locked(cassette.path):
            current = self._on_disk()
            exchanges = revision.applied_to(current.exchanges)
            if current.version is None:  # another recorder's, which the user's patterns have never seen
                exchanges = scrubbed(exchanges, self._secrets)
            write_atomically(cassette.path, store.text_of(exchanges, current))
        self._live_copy.remove()

        self._saved = identities(new)
        for exchange in new:
            uses.note(cassette.path, exchange)
        self.outcome = self._describe(len(new), len(released))

    def _describe(self, recorded: int, replaced: int) -> str:
        noun = "exchange" if recorded == 1 else "exchanges"
        outcome = f"recorded {recorded} {noun} in {self.name}"
        if replaced:
            outcome += f", in place of {replaced}"
        if self._cassette.test:
            outcome += f", for {self._cassette.test.partition('::')[2]}"
        return outcome

    def _has_borrowed(self, used: list[Used]) -> bool:
        """Whether this test replayed what is spare or another's, which must now get its name."""
        test = self._cassette.test
        if not test:
            return False
        named = [each.exchange for each in used if each.exchange.tests]
        return any(exchange.spare or test not in exchange.tests for exchange in named)

    def _has_scrubbed_more(self) -> bool:
        """Whether there are secrets in what was replayed from our own file."""
        replayed = [exchange for exchange, was in self._used if was]
        return self._old.version is not None and replayed != list(self._replayed.values())

    def _on_disk(self) -> Loaded:
        path = self._cassette.path
        if not path.exists() and self._old.exchanges:  # what was replayed may have come from vcrpy's file
            return self._old
        try:
            return store.read(path)
        except BadFile:  # such as a merge conflict, which recording again is one way to resolve
            aside.put(path, path.read_bytes(), aside.DAMAGED)
            return self._old

    def _keep_aside(self, new: list[Exchange], released: list[Exchange]) -> Path:
        if not self._cassette.path.exists():  # so that `keep` has all that was replayed from vcrpy's file
            new = scrubbed(_without(self._old.exchanges, released), self._secrets) + new
        text = Encoder(new).text(replaces=identities(released) + self._saved, follows=self._follows())
        return self._live_copy.replace(text)


def _new_in(used: Sequence[Used]) -> list[Exchange]:
    return [exchange for exchange, was in used if was is None]


def _without(exchanges: Sequence[Exchange], others: Sequence[Exchange]) -> list[Exchange]:
    """By the objects themselves, since a cassette may hold equal exchanges."""
    left_out = set(map(id, others))
    return [each for each in exchanges if id(each) not in left_out]


def _handles_in(exchange: Exchange) -> list[str]:
    """What a client may send back of a reply, and only its maker knows."""
    message = exchange.message or {}
    return [as_str(message.get("id")), *sealed_in(message)]


def _attempt(exchange: Exchange) -> bytes:
    """The same for a request and its retry, even one on another model."""
    body = as_dict(exchange.request)
    if "messages" in body:
        return fingerprint([body.get("system"), body["messages"]])
    return fingerprint([exchange.path, body])
