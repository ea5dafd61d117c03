"""A forked child has a copy of each double, whose findings and recordings would die with it. So it asks its parent."""

import os
from contextlib import suppress
from functools import partial
from threading import Lock, Thread, local
from typing import Any
from weakref import WeakValueDictionary

from ...api.http import Forward, Handler, HttpRequest, Response

_handlers: "WeakValueDictionary[int, ForkSafe]" = WeakValueDictionary()
_forking = local()


class ForkSafe:
    """A handler that always runs in the process where it was made."""

    def __init__(self, handle: Handler) -> None:
        self.handle, _handlers[id(self)] = handle, self

    def __call__(self, http: HttpRequest) -> Response | Forward:
        return self.handle(http)


def _before() -> None:
    from multiprocessing import Pipe

    _forking.handlers = dict(_handlers)
    _forking.ends = Pipe() if _forking.handlers else ()


def _after(in_child: bool) -> None:
    handlers, ends = vars(_forking).pop("handlers"), vars(_forking).pop("ends")
    if handlers:
        ends[not in_child].close()
        lock = Lock()
        for key, handler in handlers.items() if in_child else ():
            handler.handle = partial(_ask_parent, ends[True], lock, key)
        if not in_child:
            Thread(target=_answer_child, args=(ends[False], handlers), name="mockclaude", daemon=True).start()


def _ask_parent(pipe: Any, lock: Lock, key: int, http: HttpRequest) -> Response:
    def send(*message: object) -> Any:
        with lock:
            pipe.send(message)
            return pipe.recv()

    reply: tuple[Response, int | None] = send(key, http.located())
    response, ticket = reply
    response.on_last_chunk = partial(send, ticket, None) if ticket else None
    return response


def _answer_child(pipe: Any, handlers: dict[int, ForkSafe]) -> None:
    on_last_chunk: dict[int, Any] = {}
    with pipe, suppress(EOFError, OSError):  # the child has ended
        while True:
            key, http = pipe.recv()
            if http is None:
                pipe.send(on_last_chunk.pop(key)())
                continue
            response: Any = handlers[key](http)
            if isinstance(response, Forward):
                from .. import relay

                response = relay.send(response, whole=True)
            callback, response.on_last_chunk = response.on_last_chunk, None
            on_last_chunk[id(callback)] = callback
            pipe.send((response, callback and id(callback)))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=partial(_after, False), after_in_child=partial(_after, True))
