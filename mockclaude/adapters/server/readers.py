"""Telling whether a client has read a stream that the server has written.

A stream fits in the socket's buffers, so it is all written before the client has seen its first word. A client that
stops early looks like one that read on. But some cannot use a connection again without reading to the end, so their
next request on it tells.
"""

import re
from collections.abc import Callable
from weakref import WeakKeyDictionary

from ...api.http import HttpRequest, Progress, Response

# Others, such as Node's and aiohttp, take in a whole response ahead of the app, and keep the connection if it stops.
_READS_ON_DEMAND = re.compile(r"Anthropic\w*/Python|python-httpx|python-requests")


class Readers:
    """The last response on each connection, until the next request there shows that it was read."""

    def __init__(self) -> None:
        self._last: WeakKeyDictionary[object, Callable[[], None]] = WeakKeyDictionary()

    def note_request(self, connection: object) -> None:
        if confirm := self._last.pop(connection, None):
            confirm()

    def note_response(self, connection: object, request: HttpRequest, response: Response) -> None:
        report = response.on_progress
        if report and _READS_ON_DEMAND.match(request.headers.get("user-agent", "")):
            self._last[connection] = lambda: report(Progress(1.0, ended=True))
