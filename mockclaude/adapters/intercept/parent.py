"""Answering the questions of spawned Python children. `spawned` is their side of it."""

import json
import os
import socket
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache
from threading import Lock, Thread
from typing import Any

from ...api.http import Forward, HttpRequest, Progress, Response
from ...checks.findings import Finding, describe
from ...checks.rule import hit
from . import claims, messages, stragglers, targets
from .claims import Claim, Sender
from .stragglers import OUR_THREADS, Span

_lock = Lock()
_spans: dict[str, Span | None] = {}  # by ticket; None for the guard's children, which belong to no test


def invite(
    lend_server: Callable[[], str], span: Span | None, platforms: Collection[str], *, recording: bool
) -> messages.Invitation:
    """For a child that is about to start. `span` is that of its double."""
    ticket = os.urandom(16).hex()
    _spans[ticket] = span
    with _lock:
        port = _listen(os.getpid())
    return messages.Invitation(lend_server(), port, ticket, list(platforms), span is not None, recording)


@cache
def _listen(process: int) -> int:
    """Once for each process, until it ends."""
    from multiprocessing.connection import Listener

    listener = Listener(("127.0.0.1", 0), backlog=socket.SOMAXCONN)
    Thread(target=_accept, args=(listener,), name=OUR_THREADS, daemon=True).start()
    return int(listener.address[1])


def _accept(listener: Any) -> None:
    while True:
        with suppress(ConnectionError):
            Thread(target=_answer, args=(listener.accept(),), name=OUR_THREADS, daemon=True).start()


def _answer(connection: Any) -> None:
    """A connection carries one question."""
    with connection, suppress(EOFError, OSError, json.JSONDecodeError):  # the child has ended, or it is no child
        question = messages.receive(connection)
        if question["ticket"] not in _spans:
            return
        span = _spans[question["ticket"]]
        sender = Sender(*question["sender"])
        if question["about"] == "request":
            response = _respond(span, sender, messages.load_request(question["request"], sender.origin))
            messages.send(connection, messages.dump_response(response))
            while response.on_progress:  # until the child closes the connection
                response.on_progress(Progress(*messages.receive(connection)))
                messages.send(connection, None)
        elif question["about"] == "look-up":
            _stop_look_up(span, sender)
            messages.send(connection, None)
        elif question["about"] == "upstream":
            messages.send(connection, _may_be_the_upstream(span, sender))
        elif span and _is_late(span, sender):
            refusal = claims.refusal(stragglers.report_late(span, "Claude", sender.origin))
            messages.send(connection, messages.dump_response(refusal))
        else:
            messages.send(connection, None)


def _is_late(span: Span | None, sender: Sender) -> bool:
    return span is not None and span.has_ended and not sender.is_a_worker


def _claim_for(span: Span | None, sender: Sender) -> Claim | None:
    """Its own test's double, or else the newest."""
    if _is_late(span, sender):
        return None
    active = claims.active[::-1]
    for claim in active:
        if claim.span is span:
            return claim
    return next(iter(active), None)


def _respond(span: Span | None, sender: Sender, http: HttpRequest) -> Response:
    claim = _claim_for(span, sender)
    if claim is None:
        return claims.refusal(_report(span, sender))
    outcome = claims.handle_with_care(claim.double, http, None, sender.is_gateway)
    if not isinstance(outcome, Forward):
        return outcome
    from .. import relay  # it imports httpx, which only recording needs

    response = relay.send(outcome, whole=True)
    assert isinstance(response, Response)
    return response


def _may_be_the_upstream(span: Span | None, sender: Sender) -> bool:
    """A recording may go through a proxy that is itself a child. To answer that would send the request in a circle."""
    claim = _claim_for(span, sender)
    if claim is None or not claim.recording:
        return False
    upstreams = [url for _, url in claims.base_urls(None)]
    if claim.double.settings.upstream:
        upstreams = [claim.double.settings.upstream]
    return any(targets.is_loopback(targets.Url.parse(url).host) for url in upstreams)


def _stop_look_up(span: Span | None, sender: Sender) -> None:
    claim = _claim_for(span, sender)
    if claim is None:
        _report(span, sender)
    else:
        claim.add_findings([describe(hit("client-not-intercepted", host=sender.host), origin=sender.origin)])


def _report(span: Span | None, sender: Sender) -> Finding:
    """Of a request that no double is there to answer."""
    if claims.guards and not _is_late(span, sender):
        return claims.guards[-1].block(sender.host, sender.origin)
    return stragglers.report_late(span or Span("the guard"), sender.host, sender.origin)
