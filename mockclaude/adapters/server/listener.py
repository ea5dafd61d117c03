"""Running the application on a port, in a thread of its own."""

import asyncio
import atexit
import socket
import sys
import time
from ipaddress import ip_address
from threading import Event, Thread

import uvicorn

from .asgi import App
from .http1 import Http1

if sys.platform == "win32":
    from asyncio import run
else:
    from uvloop import run  # a quarter more requests a second

_BACKLOG = 2048
_SECONDS_TO_EXIT = 2


class Listener:
    """A bound port. Connections queue from now on, so its URL can be given out at once."""

    def __init__(self, host: str = "127.0.0.1", port: int = 0) -> None:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.socket = socket.create_server((host, port), family=family, backlog=_BACKLOG)
        # asyncio leaves this off for a socket that it is handed, which costs 40 ms a request.
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address, port = self.socket.getsockname()[:2]
        self.exposed = not ip_address(address).is_loopback
        shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
        self.url = f"http://[{shown}]:{port}" if ":" in shown else f"http://{shown}:{port}"


class Server:
    """Serves until the process ends."""

    def __init__(self, app: App, listener: Listener) -> None:
        self.app, self.url = app, listener.url
        config = uvicorn.Config(
            app,
            http=Http1,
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
        thread = Thread(target=lambda: run(serve()), name="mockclaude", daemon=True)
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
