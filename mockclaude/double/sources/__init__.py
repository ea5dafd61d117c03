"""Who can answer a request: the script, a cassette or the upstream.

A source is asked for an `Offer`, which says what it would answer. Nothing is used up until the offer is taken, so a
request that is refused leaves every script and cassette where it was. A source holds nothing of whoever asks it.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...api.blocks import blocks_of
from ...api.conversation.prompt_cache import CacheUse
from ...api.http import HttpRequest
from ...api.values import Json
from ...cassette.exchange import Exchange
from ...checks.rule import Hit
from ...replies.resumption import Remainder
from ...replies.script import Offer as ScriptOffer
from ...replies.script import Reply


class Played(NamedTuple):
    """A recording, fitted to the request that it now answers."""

    exchange: Exchange
    cache: CacheUse


class CassetteOffer(NamedTuple):
    """A recording that answers the request. It counts as used once `take` is called."""

    name: str
    hits: Sequence[Hit]  # how the request has drifted
    take: Callable[[], Played]
    preview: Callable[[], Exchange]  # uses nothing up


class UpstreamOffer(NamedTuple):
    """An offer to forward the request."""

    url: str
    request: HttpRequest  # as the upstream is to get it
    hits: Sequence[Hit]  # why it cannot be sent


Offer = ScriptOffer | Remainder | CassetteOffer | UpstreamOffer


def as_reply(message: Json) -> Reply:
    """A message that someone else gave, as a script would have it, so that it can be composed anew."""
    stop_reason = message.get("stop_reason")
    if stop_reason in ("end_turn", "tool_use"):  # these follow from the content
        stop_reason = None
    return Reply(blocks_of(message["content"]), stop_reason, automatic=True)


def as_another_attempt(reply: Reply) -> Reply:
    """The same content, which is to get ids and signatures of its own."""
    content = []
    for block in reply.blocks:
        dropped = {"tool_use": "id", "thinking": "signature", "redacted_thinking": "data"}.get(block["type"])
        content.append({key: value for key, value in block.items() if key != dropped})
    return replace(reply, content=content)
