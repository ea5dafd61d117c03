"""Which old exchanges a new recording takes the place of, where the cassette does not say whose they are."""

import re
from collections.abc import Sequence

from ..api.models import ModelTable
from ..conversation.request import Request
from .exchange import Exchange, requests_of
from .files import Loaded
from .replay import Recording, Replay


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
    models, open_to_it, earlier = ModelTable(), set(map(id, candidates)), set(map(id, old))
    replay = Replay([Loaded("", exchanges=list(old))], models, masks)
    for recording in replay.recordings:
        if id(recording.exchange) not in open_to_it:
            replay.take(recording)
    gone: list[Recording] = []
    forks: set[bytes | None] = set()
    for exchange, request in requests_of(run, models):
        if id(exchange) in earlier:
            continue
        if request:
            found, drift = replay.for_question(request) or (None, [])
            found = found if with_drift or not drift else None
            forks.add(_continued(request))
        else:
            found = replay.for_route(exchange.method, exchange.path, exchange.request_digest or exchange.request)
        if found:
            replay.take(found)
            gone.append(found)
    forks |= {recording.request.history.user_side for recording in gone if recording.request}
    left = [(each, each.request) for each in replay.recordings if each.request and not each.used and with_sequels]
    still_there: set[bytes | None] = {None}
    for recording, request in sorted(left, key=lambda pair: pair[1].history.length):
        if _continued(request) in forks and _continued(request) not in still_there:
            gone.append(recording)
            forks.add(request.history.user_side)
        else:
            still_there.add(request.history.user_side)
    return [recording.exchange for recording in gone]


def _continued(request: Request) -> bytes | None:
    """The user's side of the request whose reply this one goes on from."""
    return next((link.user_side for link in request.history.backwards() if link.message.role == "assistant"), None)
