"""What a run may do to a cassette. These are decisions only, with no state and no files.

A recording cost money, and so did the one before it. So three questions are asked, each with a table below:

    is an exchange an answer, or a failure?             `failure_of`
    what becomes of an old exchange that went unused?   `FATES`
    does anything stand in the way of saving?           `obstacle`

An old exchange is *released* or *spared*. A released one is dropped, unless other tests use it too. A spared one loses
this test's name and stays in the file until it is pruned, and no test fails for leaving it unused.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from enum import Enum, auto
from typing import Literal, NamedTuple, get_args

from ...api.http import COUNT_TOKENS, MESSAGES
from ...api.results import is_retried
from ...api.values import as_dict, as_str, read_json
from ..exchange import Exchange

RecordMode = Literal["none", "once", "new_episodes", "changed", "all"]
RECORD_MODES: tuple[RecordMode, ...] = get_args(RecordMode)


# Failures. An app may swallow one, and so pass its test.


class Kind(Enum):
    """What a failure means for the recording."""

    # It says nothing about the request, so replaying it would only mislead. It is not recorded, and nothing is saved
    # unless a retry got past it.
    TRANSIENT = auto()
    # The API refused the request itself, or the client left a stream. A test may intend that, so it is saved, though
    # never in place of a recording that worked.
    DELIBERATE = auto()
    # The answer is damaged. It is saved only in place of one that was damaged in the same way.
    BROKEN = auto()


class Failure(NamedTuple):
    reason: str
    kind: Kind


LEFT_BY_THE_CLIENT = Failure("the client closed a response before its end", Kind.DELIBERATE)
STILL_OPEN = Failure("a response was still open", Kind.TRANSIENT)
UNREACHABLE = Failure("the upstream could not be reached", Kind.TRANSIENT)

_ABOUT_THE_ACCOUNT = re.compile(
    r"credit balance|credits|billing|usage limit|spend|quota|budget has been|organization has been disabled",
    re.IGNORECASE,
)


def failure_of(exchange: Exchange) -> Failure | None:
    status = exchange.status
    answered = f"the upstream answered {status}"
    error = as_dict(as_dict(exchange.response).get("error"))

    if status in (401, 402, 403):
        return Failure(answered, Kind.TRANSIENT)
    if is_retried(status) and status != 409:  # a conflict is about the request
        return Failure(answered, Kind.TRANSIENT)
    if status >= 400 and _ABOUT_THE_ACCOUNT.search(as_str(error.get("message"))):
        return Failure(f"{answered}, about the account's credit or limits", Kind.TRANSIENT)
    if status >= 300 and error:
        return Failure(answered, Kind.DELIBERATE)
    if status >= 300:  # a proxy's page or redirect
        return Failure(answered, Kind.BROKEN)

    events = [event.get("type") for event in exchange.events or ()]
    if "error" in events:
        return Failure("a stream ended in an error", Kind.BROKEN)
    if exchange.dropped:
        return Failure("a response was cut short", Kind.BROKEN)
    if exchange.route == MESSAGES and exchange.events is not None:
        if "message_stop" in events and exchange.message:
            return None
        return Failure("a stream ended early", Kind.BROKEN)
    if not _is_the_apis_answer(exchange):
        return Failure(f"{answered} with something that is not the API's JSON", Kind.BROKEN)
    return None


def _is_the_apis_answer(exchange: Exchange) -> bool:
    if exchange.route == MESSAGES:
        return exchange.message is not None
    if exchange.route == COUNT_TOKENS:
        return "input_tokens" in as_dict(exchange.response)
    text = as_str(exchange.text).strip()
    if not text or exchange.route.endswith("/content"):  # it was JSON, or it is a file
        return True
    if "html" in exchange.response_headers.get("content-type", ""):
        return False
    last_line = text.rpartition("\n")[2]  # a batch's results are JSON Lines
    return read_json(last_line) is not None


# The old exchanges that a run did not use


class Claim(Enum):
    """How sure it is that an old exchange is this run's to replace."""

    OWN = auto()  # it names this test, or the file was named after this test
    ALONE = auto()  # it names no test, and nothing suggests that the file has other users
    DOUBTFUL = auto()  # it names no test, and other tests may use the file


class Fate(Enum):
    RELEASED = auto()
    RELEASED_IF_ASKED_AGAIN = auto()  # and otherwise spared
    RELEASED_WITH_SEQUELS = auto()  # the same, and the rest of its conversation goes with it
    RELEASED_IF_OUTDATED = auto()  # it matched, but could not be replayed. Otherwise it is spared


# These modes promise only to add.
_ADDING = dict.fromkeys(Claim, Fate.RELEASED_IF_OUTDATED)

FATES: dict[RecordMode, dict[Claim, Fate]] = {
    "once": _ADDING,
    "new_episodes": _ADDING,
    "changed": {
        # The test has run, and no longer makes that call.
        Claim.OWN: Fate.RELEASED,
        # Another of the user's doubles may replay it. But nobody can go on from a reply that is gone.
        Claim.ALONE: Fate.RELEASED_WITH_SEQUELS,
        # Another test may begin with the same question, and go on in its own way.
        Claim.DOUBTFUL: Fate.RELEASED_IF_ASKED_AGAIN,
    },
    "all": {
        # The user asked for a new recording of this test,
        Claim.OWN: Fate.RELEASED,
        # or of this whole file.
        Claim.ALONE: Fate.RELEASED,
        # The other tests may not be in this run.
        Claim.DOUBTFUL: Fate.RELEASED_IF_ASKED_AGAIN,
    },
}


# Saving


def obstacle(
    failures: Iterable[Failure],
    released: Sequence[Exchange],
    *,
    passed: bool,
    interrupted: bool,
    is_all_asked_again: Callable[[], bool],
) -> str | None:
    """Why the run is kept aside, or None if it goes into the cassette. The first row that applies decides."""
    for failure in _unexcused(failures, released):
        # The replay would have a hole in it.
        if failure.kind is Kind.TRANSIENT:
            return f"the recording lacks a request: {failure.reason}"
        # The app may have swallowed it, so a passing test proves nothing.
        if failure.kind is Kind.BROKEN:
            return failure.reason
        # A test may intend it, but then the recording that it replaces would have had it too.
        if released:
            return failure.reason

    # The requests may be those of a bug.
    if not passed:
        return "the run failed"
    # What went unused may only have been still to come.
    if interrupted and released and not is_all_asked_again():
        return "it was stopped before all of it was recorded again"
    return None


def _unexcused(failures: Iterable[Failure], released: Sequence[Exchange]) -> list[Failure]:
    """So that a test of a failure can be recorded again, each old failure excuses a new one like it."""
    counts = Counter(failures)
    for exchange in released:
        old = failure_of(exchange)
        if old is None or old.kind is Kind.TRANSIENT:
            continue
        if exchange.dropped and not counts[old]:  # the file does not say which side closed the connection
            old = LEFT_BY_THE_CLIENT
        counts[old] -= 1
    return [failure for failure, count in counts.items() if count > 0]
