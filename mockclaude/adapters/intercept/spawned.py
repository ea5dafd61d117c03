"""Interception in a spawned Python child, which `startup/sitecustomize.py` begins. `parent` is the other side of it.

The parent stands here as the outermost guard. So the child's own doubles, guards, mocks and cassettes all come first,
and the parent is asked only about what would otherwise leave.
"""

import json
import linecache
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from multiprocessing.connection import Client
from threading import current_thread, main_thread
from traceback import walk_stack
from types import FrameType
from typing import Any

from ...api.http import HttpRequest, Progress, Response
from ...checks.findings import Finding, describe
from ...checks.rule import hit
from . import claims, messages, stragglers, table, targets
from .callers import is_a_worker, locate_caller
from .claims import Decision, Sender
from .messages import Invitation
from .targets import Outgoing, Target, Url

_for_good = ExitStack()


def intercept() -> None:
    """A child of `multiprocessing` may come here twice, and the later invitation is the one that is meant for it."""
    parent = Parent(Invitation(*json.loads(os.environ[messages.VARIABLE])))
    if claims.guards and isinstance(claims.guards[0], Parent):
        claims.guards[0] = parent
        return
    _for_good.enter_context(table.catching(checked=False))  # the check would import httpx, amid another import
    claims.guards.insert(0, parent)


class _ParentsClaim(claims.Claim):
    """What the patches for credentials need to know of the parent's double."""

    def __init__(self, invitation: Invitation) -> None:
        self.platforms = invitation.platforms
        self.recording = invitation.recording
        self.outer = ()


class Parent(claims.Guard):
    """The process that started this one. Each question has its own connection, so threads and forks share nothing."""

    def __init__(self, invitation: Invitation) -> None:
        self.invitation = invitation
        self.invite = lambda: invitation  # its own children have the same parent
        self.covers_children = True
        self.parents_url = invitation.url
        self.span = None
        if invitation.has_a_double:
            self.parents_claim = _ParentsClaim(invitation)

    def decide(self, request: Outgoing) -> Decision | None:
        url = request.url
        if targets.address(url) == targets.address(Url.parse(self.invitation.url)):
            return self._refuse_if_late(request)
        if targets.is_loopback(url.host):  # the user's own, or that of a mockclaude command in between
            return None
        target = claims.find(request, self.parents_claim)
        if target is None:
            return None
        sender = Sender(url.host, locate_caller(), target.is_gateway, _may_be_a_worker())
        if self._may_be_the_upstream(sender):
            return None
        return Decision(partial(self._handle, sender), target)

    def stop_look_up(self, host: str, target: Target) -> Finding | None:
        if target.platform not in self.invitation.platforms:
            return None
        sender = Sender(host, locate_caller(), False, _may_be_a_worker())
        if self._may_be_the_upstream(sender):
            return None
        self._inquire("look-up", sender)
        return describe(hit("client-not-intercepted", host=host), origin=sender.origin)

    def _may_be_the_upstream(self, sender: Sender) -> bool:
        return sender.is_a_worker and bool(self._inquire("upstream", sender))

    def _refuse_if_late(self, request: Outgoing) -> Decision | None:
        """The parent's server answers for itself, but it may be another test's by now."""
        if not self.invitation.has_a_double or not targets.is_a_route(request.url.path):
            return None
        sender = Sender(request.url.host, locate_caller(), False, _may_be_a_worker())
        refusal = self._inquire("lateness", sender)
        if refusal is None:
            return None
        return Decision(lambda http: messages.load_response(refusal), Target("anthropic", ""))

    def _handle(self, sender: Sender, http: HttpRequest) -> Response:
        try:
            connection = self._connect()
            answer = self._ask(connection, "request", sender, request=messages.dump_request(http))
        except (EOFError, OSError):
            late = hit("request-after-test", test="the parent process", host=sender.host)
            return claims.refusal(describe(late, origin=sender.origin))
        response = messages.load_response(answer)
        if answer["awaits_progress"]:
            response.on_progress = partial(_tell_of_progress, connection)
        else:
            connection.close()
        return response

    def _inquire(self, about: str, sender: Sender) -> Any:
        """None if the parent has ended."""
        with suppress(EOFError, OSError), self._connect() as connection:
            return self._ask(connection, about, sender)
        return None

    def _connect(self) -> Any:
        return Client(("127.0.0.1", self.invitation.port))

    def _ask(self, connection: Any, about: str, sender: Sender, **details: Any) -> Any:
        messages.send(connection, {"ticket": self.invitation.ticket, "about": about, "sender": sender, **details})
        return messages.receive(connection)


def _tell_of_progress(connection: Any, progress: Progress) -> None:
    with suppress(EOFError, OSError):
        messages.send(connection, progress)
        messages.receive(connection)  # so that the parent knows of it before the client can act on it
    if progress.ended or progress.closed:
        connection.close()


def _may_be_a_worker() -> bool:
    """Any doubt counts for it, since to refuse a worker would fail a correct program."""
    if current_thread() is not main_thread():  # a server may start a thread for each job
        return True
    if locate_caller() is None:  # an installed program, whose loops say little
        return True
    root = None
    task = stragglers.current_task()
    if task is not None:
        if len(sys.modules["asyncio"].all_tasks()) > 1:  # or a task for each
            return True
        root = getattr(task.get_coro(), "cr_frame", None)
    with _source_of_the_command():
        if not _has_a_readable_start():
            return True
        return is_a_worker(root or _start_of_the_process())


def _has_a_readable_start() -> bool:
    """A greenlet's stack does not lead back to the main module, and a program on standard input has no source."""
    for frame, _ in walk_stack(sys._getframe()):
        if frame.f_globals.get("__name__") in ("__main__", "multiprocessing.process"):
            return bool(linecache.getlines(frame.f_code.co_filename, frame.f_globals))
    return False


def _start_of_the_process() -> FrameType | None:
    """Further out is the loop of a fork server, which gives this process no jobs."""
    for frame, _ in walk_stack(sys._getframe()):
        if frame.f_globals.get("__name__") == "multiprocessing.process":
            return frame
    return None


@contextmanager
def _source_of_the_command() -> Iterator[None]:
    """The loops of `python -c` are in no file. Its code is the last argument ahead of the program's own."""
    if sys.argv[:1] != ["-c"] or len(sys.argv) >= len(sys.orig_argv) or "<string>" in linecache.cache:
        yield
        return
    source = sys.orig_argv[-len(sys.argv)]
    linecache.cache["<string>"] = (len(source), None, source.splitlines(keepends=True), "<string>")
    try:
        yield
    finally:
        linecache.cache.pop("<string>", None)
