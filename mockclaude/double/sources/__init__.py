"""Who can answer a request: the script, a cassette or the upstream.

A source is asked for an `Offer`, which says what it would answer. Nothing is used up until the offer is taken, so a
request that is refused leaves every script and cassette where it was. A source holds nothing of whoever asks it.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...api.conversation.prompt_cache import CacheUse
from ...api.http import HttpRequest
from ...cassette.exchange import Exchange
from ...checks.rule import Hit
from ...replies.resumption import Remainder
from ...replies.script import Offer as ScriptOffer


class Played(NamedTuple):
    """A recording, fitted to the request that it now answers."""

    exchange: Exchange
    cache: CacheUse


class CassetteOffer(NamedTuple):
    """A recording that answers the request. It counts as used once `take` is called."""

    name: str
    hits: Sequence[Hit]  # how the request has drifted
    take: Callable[[], Played]


class UpstreamOffer(NamedTuple):
    """An offer to forward the request."""

    url: str
    request: HttpRequest  # as the upstream is to get it
    hits: Sequence[Hit]  # why it cannot be sent


Offer = ScriptOffer | Remainder | CassetteOffer | UpstreamOffer
