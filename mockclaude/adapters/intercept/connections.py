"""Catching a request where its library is about to use a connection, beneath every mock and cassette.

http.client, and so urllib, urllib3 and requests, and aiohttp get one end of a socket pair in the place of their
connection. A thread at the other end answers, so the library's own code reads the response, times out and finds a
connection lost. No proxy is asked, and nothing is looked up.

A request of httpx is turned back instead, to the transport that let it come this far.
"""

import selectors
import socket
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from functools import partial, wraps
from http.client import parse_headers, responses
from importlib import import_module
from io import BufferedReader
from threading import Thread
from typing import Any
from urllib.parse import unquote, urlsplit

from ...api.http import HttpRequest
from ...checks.findings import as_our_error
from ...checks.user_code import OUR_THREADS, locate_caller
from ..playback import Playback, Socket
from . import claims, stragglers, targets
from .patching import Method
from .targets import Outgoing, Url

_FRAMING = ("content-length", "transfer-encoding", "connection")

_bound_for: ContextVar[str | None] = ContextVar("the host of a request that must not leave", default=None)
_diverted: ContextVar[tuple[str, claims.Decision] | None] = ContextVar("urllib3's request", default=None)


# Turning back


class Leaving(BaseException):
    """No mock has answered. It is no `Exception`, so that a transport that retries lets it through."""


@contextmanager
def turning_back(host: str) -> Iterator[None]:
    """Raises `Leaving` from any attempt to connect for a request to this host."""
    token = _bound_for.set(host)
    try:
        yield
    finally:
        _bound_for.reset(token)


def _turn_back(host: str, *, is_proxy: bool = False) -> None:
    bound_for = _bound_for.get()
    if bound_for is None:
        return
    is_rerouted = host != bound_for and targets.is_loopback(host) and not is_proxy
    if not is_rerouted:  # a user's transport may send it to their own server
        raise Leaving


def leaving_httpcore(original: Method) -> Method:
    @wraps(original)
    def handle_request(connection: Any, request: Any) -> Any:
        if _bound_for.get() and not getattr(connection, "_uds", None):
            _turn_back(request.url.host.decode(), is_proxy=not request.url.target.startswith(b"/"))
        return original(connection, request)

    return handle_request


def stopping_look_ups(original: Method) -> Method:
    def getaddrinfo(host: Any, *arguments: Any, **options: Any) -> Any:
        name = as_text(host)
        _turn_back(name)
        finding = claims.stop_look_up(name)
        if finding:
            raise socket.gaierror(socket.EAI_FAIL, as_our_error(finding))
        return original(host, *arguments, **options)

    return getaddrinfo


# Diverting


def _decide(url: str, headers: Mapping[Any, Any], body: Any) -> tuple[str, claims.Decision] | None:
    parsed = Url.parse(url)
    _turn_back(parsed.host)
    if not (claims.active or claims.guards or stragglers.outlived):
        return None
    if not (targets.is_a_route(parsed.path) or targets.at_home(parsed.host, parsed.path)):
        return None  # a configured gateway may serve these libraries with much else
    lowered = {as_text(name).lower(): as_text(value) for name, value in headers.items()}
    decision = claims.decide(Outgoing(parsed, lowered, body))
    if decision is None:
        return None
    return url, decision


def as_text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode("latin-1")
    return str(value)


def _absolute(scheme: str, host: str, port: int | None, target: str) -> str:
    if not target.startswith("/"):  # a proxy is given the whole URL
        return target
    if ":" in host and not host.startswith("["):
        host = f"[{host}]"
    if port is None or (scheme, port) in (("http", 80), ("https", 443)):
        return f"{scheme}://{host}{target}"
    return f"{scheme}://{host}:{port}{target}"


def diverting_http_client(original: Method) -> Method:
    """`endheaders` is the last step before it connects."""

    @wraps(original)
    def endheaders(connection: Any, message_body: Any = None, **options: Any) -> Any:
        diverted = _diverted.get() or _decide_for_http_client(connection, message_body)
        if diverted:
            if connection.sock is not None:
                connection.sock.close()
            connection.sock = _connect(*diverted)
            if connection.timeout is None or isinstance(connection.timeout, int | float):
                connection.sock.settimeout(connection.timeout)
        return original(connection, message_body, **options)

    return endheaders


def _decide_for_http_client(connection: Any, body: Any) -> tuple[str, claims.Decision] | None:
    if not connection._buffer:
        return None
    request_line, *header_lines = connection._buffer
    target = as_text(request_line).split(" ")[1]
    headers = {}
    for line in header_lines:
        name, _, value = line.partition(b": ")
        headers[name] = value
    scheme = "https" if connection.default_port == 443 else "http"
    if connection._tunnel_host:
        url = _absolute(scheme, connection._tunnel_host, connection._tunnel_port, target)
    else:
        url = _absolute(scheme, connection.host, connection.port, target)
    return _decide(url, headers, body)


def deciding_for_urllib3(original: Method) -> Method:
    """urllib3 opens a tunnel and a TLS session before http.client has seen the request, so it is decided earlier."""

    @wraps(original)
    def urlopen(
        pool: Any, method: str, url: str, body: Any = None, headers: Any = None, *arguments: Any, **options: Any
    ) -> Any:
        whole_url = _absolute(pool.scheme, pool.host, pool.port, url)
        token = _diverted.set(_decide(whole_url, headers or pool.headers, body))
        try:
            return original(pool, method, url, body, headers, *arguments, **options)
        finally:
            _diverted.reset(token)

    return urlopen


def unless_diverted(original: Method) -> Method:
    @wraps(original)
    def connect(connection: Any) -> None:
        if _diverted.get():
            connection.is_verified = True  # or urllib3 would warn
        else:
            original(connection)

    return connect


def diverting_aiohttp(original: Method) -> Method:
    @wraps(original)
    async def connect(connector: Any, req: Any, *arguments: Any, **options: Any) -> Any:
        is_network = isinstance(connector, import_module("aiohttp").TCPConnector)
        diverted = None
        if is_network:
            diverted = _decide(str(req.url), req.headers, getattr(req.body, "_value", req.body))
        if diverted is None:
            return await original(connector, req, *arguments, **options)
        loop = connector._loop
        _, protocol = await loop.create_connection(connector._factory, sock=_connect(*diverted))
        return import_module("aiohttp.connector").Connection(connector, req.connection_key, protocol, loop)

    return connect


# The other end


def _connect(url: str, decision: claims.Decision) -> socket.socket:
    """A socket on which one request for this URL will be answered."""
    theirs, ours = socket.socketpair()
    arguments = (ours, url, decision, locate_caller())
    Thread(target=_answer, args=arguments, name=OUR_THREADS, daemon=True).start()
    return theirs


def _answer(connection: socket.socket, url: str, decision: claims.Decision, origin: str | None) -> None:
    with connection, connection.makefile("rb") as reader, suppress(OSError):  # the client has left, or is dropped
        request = _read_request(connection, reader, url, decision.target.base_path)
        outcome = decision.handle(request._replace(locate=lambda: origin))
        behaviour = Socket(None, TimeoutError, ConnectionError, wait=partial(_wait, connection), is_real=True)
        with closing(Playback.start(outcome, behaviour)) as playback:
            _write_response(connection, playback)


def _read_request(connection: socket.socket, reader: BufferedReader, url: str, base_path: str) -> HttpRequest:
    request_line = reader.readline()
    if not request_line:
        raise ConnectionError
    fields = parse_headers(reader)
    headers = {name.lower(): ",".join(fields.get_all(name, ())) for name in fields}
    if headers.get("expect") == "100-continue":
        connection.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
    if "chunked" in headers.get("transfer-encoding", ""):
        body = b"".join(_read_chunks(reader))
    else:
        body = reader.read(int(headers.get("content-length", 0)))
    parts = urlsplit(url)
    return HttpRequest(
        method=request_line.split()[0].decode(),
        path=unquote(parts.path).removeprefix(base_path),
        query=parts.query,
        headers=headers,
        body=body,
        base_url=f"{parts.scheme}://{parts.netloc}{base_path}",
        raw_path=parts.path.removeprefix(base_path),
    )


def _read_chunks(reader: BufferedReader) -> Iterator[bytes]:
    size = None
    while size != 0:
        line = reader.readline()
        if not line:
            raise ConnectionError
        size = int(line.partition(b";")[0], 16)
        yield reader.read(size)
        reader.readline()


def _write_response(connection: socket.socket, playback: Playback) -> None:
    lines = [f"HTTP/1.1 {playback.status} {responses.get(playback.status, 'Unknown')}", "connection: close"]
    lines += [f"{name}: {value}" for name, value in playback.headers if name not in _FRAMING]
    if playback.length is None:
        lines.append("transfer-encoding: chunked")
    else:
        lines.append(f"content-length: {playback.length}")
    head = "\r\n".join([*lines, "", ""]).encode("latin-1", "replace")
    if playback.length is not None:
        connection.sendall(head + playback.read())
        return
    connection.sendall(head)
    for chunk in iter(playback.read, b""):
        connection.sendall(b"%x\r\n%s\r\n" % (len(chunk), chunk))
    connection.sendall(b"0\r\n\r\n")


def _wait(connection: socket.socket, seconds: float) -> None:
    """The request has been read, so all that can arrive is the client's leaving."""
    with selectors.DefaultSelector() as selector:
        selector.register(connection, selectors.EVENT_READ)
        if selector.select(seconds):
            raise ConnectionError
