"""Which old exchanges a new recording takes the place of, where the cassette does not say whose they are."""

import re
from collections.abc import Sequence

from ...api.conversation.request import Request
from ...api.models import ModelTable
from ..exchange import Exchange, requests_of
from ..files import Loaded
from ..matching.catalogue import Catalogue, Recording
from ..matching.replay import Replay


def superseded(
    old: Sequence[Exchange],
    candidates: Sequence[Exchange],
    run: Sequence[Exchange],
    masks: Sequence[re.Pattern[str]],
    *,
    with_sequels: bool,
    with_drift: bool = True,
) -> list[Exchange]:
    """The `candidates` that were asked again, one for one. `run` is what was replayed, then what was recorded.

    Their sequels are those that go on from a reply which is gone, or from which this run went on another way.
    """
    models = ModelTable()
    open_to_it, earlier = set(map(id, candidates)), set(map(id, old))
    catalogue = Catalogue([Loaded("", exchanges=list(old))], models, masks)
    replay = Replay(catalogue)
    replay.used.update(each for each in catalogue.recordings if id(each.exchange) not in open_to_it)
    gone: list[Recording] = []
    forks: set[bytes | None] = set()
    for exchange, request in requests_of(run, models):
        if id(exchange) in earlier:
            continue
        if request:
            match = replay.for_question(request)
            forks.add(_continued(request))
        else:
            match = replay.for_route(exchange.method, exchange.path, exchange.request_digest or exchange.request)
        if match and (with_drift or not match.changes):
            replay.take(match.recording)
            gone.append(match.recording)
    if with_sequels:
        forks |= {recording.request.history.user_side for recording in gone if recording.request}
        gone += _sequels([each for each in catalogue.recordings if each not in replay.used], forks)
    return [recording.exchange for recording in gone]


def _sequels(left: list[Recording], forks: set[bytes | None]) -> list[Recording]:
    sequels = []
    still_there: set[bytes | None] = {None}
    questions = [(each, each.request) for each in left if each.request]
    for recording, request in sorted(questions, key=lambda pair: pair[1].history.length):
        if _continued(request) in forks and _continued(request) not in still_there:
            sequels.append(recording)
            forks.add(request.history.user_side)
        else:
            still_there.add(request.history.user_side)
    return sequels


def _continued(request: Request) -> bytes | None:
    """The user's side of the request whose reply this one goes on from."""
    return next((link.user_side for link in request.history.backwards() if link.message.role == "assistant"), None)
