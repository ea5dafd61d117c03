"""Running the application on a port, in a thread of its own."""

import asyncio
import atexit
import socket
import sys
import time
from ipaddress import ip_address
from threading import Event, Thread

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from ...checks.user_code import OUR_THREADS
from .asgi import App

if sys.platform == "win32":
    from asyncio import run
else:
    from uvloop import run  # a quarter more requests a second

_BACKLOG = 2048
_SECONDS_TO_EXIT = 2
_REACHED_AT = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n"
_HTTP2_ADVICE = (
    "mockclaude: a client opened with HTTP/2, and this server speaks HTTP/1.1. "
    "With AWS's JavaScript SDK, pass requestHandler: new NodeHttpHandler()"
)


class _Http1(HttpToolsProtocol):
    """uvicorn's HTTP/1.1, with a word for a client that expects HTTP/2."""

    def data_received(self, data: bytes) -> None:
        if not self.cycle and data.startswith(_HTTP2_PREFACE):
            self.logger.warning(_HTTP2_ADVICE)
            self.send_400_response(_HTTP2_ADVICE)
        else:
            super().data_received(data)


class Listener:
    """A bound port. Connections queue from now on, so its URL can be given out at once."""

    def __init__(self, host: str = "127.0.0.1", port: int = 0) -> None:
        family = socket.AF_INET
        if ":" in host:
            family = socket.AF_INET6
        self.socket = socket.create_server((host, port), family=family, backlog=_BACKLOG)
        # asyncio leaves this off for a socket that it is handed, which costs 40 ms a request.
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address, port = self.socket.getsockname()[:2]
        self.exposed = not ip_address(address).is_loopback
        shown = _REACHED_AT.get(address, address)
        if ":" in shown:
            shown = f"[{shown}]"
        self.url = f"http://{shown}:{port}"


class Server:
    """Serves until the process ends."""

    def __init__(self, app: App, listener: Listener) -> None:
        self.app = app
        self.url = listener.url
        config = uvicorn.Config(
            app,
            http=_Http1,
            ws="none",
            lifespan="off",
            interface="asgi3",
            backlog=_BACKLOG,
            timeout_keep_alive=120,  # longer than clients keep a connection, so that none meets a closing one
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,
        )
        server = uvicorn.Server(config)

        async def serve() -> None:
            atexit.register(_hold_still, thread, asyncio.get_running_loop())
            await server.serve([listener.socket])

        # Not `server.run`, which in older uvicorns sets the event loop policy of the user's whole process.
        thread = Thread(target=lambda: run(serve()), name=OUR_THREADS, daemon=True)
        thread.start()


def _hold_still(thread: Thread, loop: asyncio.AbstractEventLoop) -> None:
    """A C event loop that wakes while the interpreter is torn down can crash it. A later exit hook is still served."""
    held = Event()

    def sleep() -> None:
        held.set()
        time.sleep(_SECONDS_TO_EXIT)

    if thread.is_alive() and not loop.is_closed():  # a forked child has no such thread
        loop.call_soon_threadsafe(sleep)
        held.wait(_SECONDS_TO_EXIT)
