"""Answering an accepted request, and remembering what was said."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ..api.blocks import token_of
from ..api.bounded import Bounded
from ..api.caching import PromptCache
from ..api.http import Response
from ..api.stream import to_events, to_message
from ..api.threads import Thread, Threads
from ..api.values import Json, as_dict, digest, freeze
from ..cassette.audit import remember_recorded
from ..cassette.exchange import Exchange
from ..cassette.playback import play
from ..checks.context import Context
from ..checks.ledger import Issued
from ..checks.rule import Hit, hit
from ..replies import compose, delivery
from ..replies.received import ReceivedRequest
from ..replies.script import Reply
from .clock import Clock
from .headers import success_headers
from .settings import Settings


class Prepared(NamedTuple):
    draft: compose.Draft
    key: bytes
    attempt: int
    source: bytes  # what its ids and signatures are made from

    @property
    def hits(self) -> list[Hit]:
        return self.draft.hits


def _track_delivery(response: Response, forms: list[Issued]) -> None:
    """A user can stop a stream and keep the part that had arrived."""

    def mark(undelivered: bool) -> None:
        for issued in forms:
            issued.undelivered = undelivered

    mark(True)
    response.on_last_chunk = partial(mark, False)


class Responder:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.clock = Clock(settings.real_time)
        self._cache = PromptCache()
        self._threads = Threads(settings.history)
        self._attempts: Bounded[bytes, int] = Bounded(settings.history)

    def find_thread(self, body: Json) -> Thread | None:
        return self._threads.find(body, self.clock.now()) if "thread" in body else None

    def draft(self, context: Context, reply: Reply, content: list[Json]) -> Prepared:
        request, settings = context.request, self._settings
        # Ids follow from the conversation and not from the order of arrival, so threads get the same bytes each run.
        asked = (request.history.digest, request.system.digest, request.tools.digest)
        key = digest(*asked, freeze([settings.seed, request.model_name, content]))
        attempt = self._attempts.get(key, 0)
        source = digest(key, b"%d" % attempt)
        if settings.pace and not reply.pace:
            reply = replace(reply, pace=settings.pace)
        return Prepared(compose.draft(request, reply, content, settings.shape, source), key, attempt, source)

    def scripted(
        self, context: Context, prepared: Prepared, cursor: object, received: ReceivedRequest, request_id: str
    ) -> tuple[Response, list[Hit]]:
        request, draft, source, now = context.request, prepared.draft, prepared.source, self.clock.now()
        reply, notices = draft.reply, []
        self._attempts.put(prepared.key, prepared.attempt + 1)
        content, seals = compose.finish_content(context, draft, source)
        total = compose.count_input(context)
        received._cache = self._cache.use(request, total, now)
        usage = compose.build_usage(request, draft.limited, total, received._cache, reply.usage)
        whole = compose.build_message(context, draft, content, source, usage)
        headers = success_headers(request_id, now)

        message: Json | None = None if reply.fault else whole
        if request.stream:
            events = to_events(whole, draft.style, draft.limited.cut_input)
            if reply.fault:
                cut = delivery.cut_index(events, reply.at)
                if cut is None:
                    text = f"the reply has no point {reply.at!r}, so the fault comes just before its end"
                    notices.append(hit("reply-unrealistic", text=text))
                events = events[: -2 if cut is None else cut]
                message = to_message(events)
                seals = {
                    token: seals[token]
                    for token in map(token_of, as_dict(message).get("content", ()))
                    if token in seals
                }
            response = delivery.stream_response(events, reply, draft.style, headers, source)
        else:
            response = delivery.whole_response(whole, reply, draft.style, headers)

        if message:
            received.response = message
            forms = context.ledger.remember(request, message["content"], seals, message["stop_reason"], cursor)
            self._threads.store(request, message, now)
            if request.stream:
                _track_delivery(response, forms)
        return response, notices

    def recorded(self, context: Context, exchange: Exchange, received: ReceivedRequest, request_id: str) -> Response:
        stream = context.request.stream
        response = play(exchange, stream, success_headers(request_id, self.clock.now() if exchange.message else None))
        forms = self.note_recorded(context, exchange, received)
        if stream:
            _track_delivery(response, forms)
        return response

    def note_recorded(self, context: Context, exchange: Exchange, received: ReceivedRequest) -> list[Issued]:
        received.response = exchange.message or as_dict(exchange.response) or None
        if exchange.message is None:
            return []
        self._threads.store(context.request, exchange.message, self.clock.now())
        return remember_recorded(context, exchange.message)
