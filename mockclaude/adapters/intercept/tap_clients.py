"""The tap for requests, urllib.request and aiohttp.

Each wrapper lies above what the library's mocks replace. A request that passes several, as a redirect does, is shown
by the outermost only.
"""

from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial, wraps
from importlib import import_module
from inspect import isfunction
from typing import Any
from urllib.parse import unquote, urlsplit
from weakref import WeakKeyDictionary

from ...api.exceptions import InvalidValue
from ...api.http import HttpRequest
from ...api.values import to_bytes
from ...checks.user_code import locate_caller
from ...double.observing import Reading
from . import claims
from .connections import as_text
from .patching import Method, Wrap
from .tap import is_watched, observed
from .targets import Outgoing, Url

_loaded: WeakKeyDictionary[Any, Reading] = WeakKeyDictionary()  # by response of requests


def _unless_mocked(wrap: Wrap) -> Wrap:
    """A `Mock` in the place of a method sends nothing, and a wrapper would change the calls that it records."""

    @wraps(wrap)
    def wrap_a_function(original: Method) -> Method:
        if isfunction(original):
            return wrap(original)
        return original

    return wrap_a_function


def _to_core(method: str, url: str, fields: Iterable[tuple[Any, Any]], body: Callable[[], Any]) -> HttpRequest | None:
    """None unless it asks Claude for messages."""
    parsed = Url.parse(url)
    if not is_watched(method, parsed.path):
        return None
    headers = _lowered(fields)
    content = body()
    target = claims.find(Outgoing(parsed, headers, content), watching=True)
    if target is None:
        return None
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2]
    return HttpRequest(
        method=method,
        path=unquote(parts.path).removeprefix(target.base_path),
        query=parts.query,
        headers=headers,
        body=_as_bytes(content),
        locate=locate_caller,
        base_url=f"{parts.scheme}://{host}{target.base_path}",
        raw_path=parts.path.removeprefix(target.base_path),
    )


def _lowered(fields: Iterable[tuple[Any, Any]]) -> dict[str, str]:
    return {as_text(name).lower(): as_text(value) for name, value in fields}


def _as_bytes(body: Any) -> bytes:
    if body is None:
        return b""
    if isinstance(body, str):
        return to_bytes(body)
    if isinstance(body, bytes | bytearray | memoryview):
        return bytes(body)
    raise InvalidValue(f"its body is a {type(body).__name__}, which only the client may read")


def _note_head(reading: Reading, status: int, headers: Any) -> None:
    reading.status = int(status)
    reading.headers = _lowered(headers.items())


def _note_loaded(reading: Reading, body: bytes) -> None:
    """It counts as read to its end, unless the client goes on to take it piece by piece."""
    reading.body = bytearray(body)
    reading.ended = True
    reading.exhausted = True


def _tees() -> Any:
    from . import tees  # not sooner, since it needs wrapt

    return tees


# requests. Its mocks replace an adapter, which is beneath `send`.


@_unless_mocked
def requests_send(original: Method) -> Method:
    @wraps(original)
    def send(session: Any, request: Any, *arguments: Any, **options: Any) -> Any:
        with observed(partial(_of_requests, request)) as reading:
            response = original(session, request, *arguments, **options)
            if reading:
                _follow_requests(response, reading)
            return response

    return send


def _of_requests(request: Any) -> HttpRequest | None:
    if not hasattr(request, "body"):  # it is not prepared, which `send` will say
        return None
    return _to_core(request.method, request.url, request.headers.items(), lambda: request.body)


def _follow_requests(response: Any, reading: Reading) -> None:
    with suppress(Exception):  # a test's stand-in for a response may lack any of this
        _note_head(reading, response.status_code, response.headers)
        if isinstance(response._content, bytes):
            _note_loaded(reading, response._content)
            _loaded[response] = reading
        elif response.raw is not None:
            response.raw = _tees().FileTee(response.raw, reading)


@_unless_mocked
def requests_body(original: Method) -> Method:
    @wraps(original)
    def iter_content(response: Any, *arguments: Any, **options: Any) -> Any:
        chunks = original(response, *arguments, **options)
        reading = None
        with suppress(TypeError):  # a subclass may not be hashable
            reading = _loaded.get(response)
        if reading is None:
            return chunks
        return _tees().noting_chunks(chunks, reading)

    return iter_content


# urllib.request


@_unless_mocked
def urllib_open(original: Method) -> Method:
    @wraps(original)
    def open(opener: Any, fullurl: Any, data: Any = None, *arguments: Any, **options: Any) -> Any:
        with observed(partial(_of_urllib, opener, fullurl, data)) as reading:
            try:
                response = original(opener, fullurl, data, *arguments, **options)
            except import_module("urllib.error").HTTPError as error:
                if reading and error.fp is not None:
                    error.fp = error.file = _follow_urllib(error.fp, reading)
                raise
            if reading:
                return _follow_urllib(response, reading)
            return response

    return open


def _of_urllib(opener: Any, request: Any, data: Any) -> HttpRequest | None:
    url = request
    fields = list(opener.addheaders)
    method = None
    if not isinstance(request, str):
        url = request.full_url
        fields += request.header_items()
        method = getattr(request, "method", None)
        if data is None:
            data = request.data
    if method is None:
        method = "GET" if data is None else "POST"
    return _to_core(method, url, fields, lambda: data)


def _follow_urllib(response: Any, reading: Reading) -> Any:
    with suppress(Exception):  # a test's stand-in for a response may lack any of this
        _note_head(reading, response.status, response.headers)
        return _tees().FileTee(response, reading)
    return response


# aiohttp. Its mocks replace `_request`, so the methods that call that are wrapped too.


@_unless_mocked
def aiohttp_send(original: Method) -> Method:
    @wraps(original)
    async def _request(session: Any, *arguments: Any, **options: Any) -> Any:
        return await _awaiting(original(session, *arguments, **options), session, arguments, options)

    return _request


def _aiohttp_method(*method: str) -> Wrap:
    """`method` is the argument that a shortcut such as `post` saves its caller."""

    @_unless_mocked
    def wrap(original: Method) -> Method:
        @wraps(original)
        def request(session: Any, *arguments: Any, **options: Any) -> Any:
            manager = original(session, *arguments, **options)
            _watch_manager(manager, session, (*method, *arguments), options)
            return manager

        return request

    return wrap


aiohttp_request = _aiohttp_method()
aiohttp_get = _aiohttp_method("GET")
aiohttp_post = _aiohttp_method("POST")


@_unless_mocked
def aiohttp_without_a_session(original: Method) -> Method:
    @wraps(original)
    def request(*arguments: Any, **options: Any) -> Any:
        manager = original(*arguments, **options)
        _watch_manager(manager, getattr(manager, "_session", None), arguments, options)
        return manager

    return request


def _watch_manager(manager: Any, session: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
    """Nothing is sent until the context manager awaits its coroutine."""
    sending = getattr(manager, "_coro", None)
    if isinstance(sending, Coroutine):
        manager._coro = _awaiting(sending, session, arguments, options)


async def _awaiting(sending: Any, session: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    with observed(partial(_of_aiohttp, session, arguments, options)) as reading:
        try:
            response = await sending
        except import_module("aiohttp").ClientResponseError as error:  # from `raise_for_status`
            if reading:
                reading.status = error.status
            raise
        if reading:
            _follow_aiohttp(response, reading)
        return response


def _of_aiohttp(session: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> HttpRequest | None:
    given = {**options, **dict(zip(("method", "url"), arguments, strict=False))}
    try:
        url = session._build_url(given.get("url", given.get("str_or_url")))
    except (TypeError, ValueError):  # aiohttp will say what is wrong with it
        return None
    fields = list(session.headers.items())
    headers = given.get("headers")
    if isinstance(headers, Mapping):
        fields += headers.items()
    elif headers and not isinstance(headers, Iterator):  # only the client may use that up
        fields += headers
    return _to_core(given["method"].upper(), str(url), fields, partial(_body_of_aiohttp, session, options))


def _body_of_aiohttp(session: Any, options: dict[str, Any]) -> Any:
    if options.get("json") is not None:
        serialize = getattr(session, "_json_serialize_bytes", None) or session.json_serialize
        return serialize(options["json"])
    data = options.get("data")
    return getattr(data, "_value", data)  # a `Payload` holds it


def _follow_aiohttp(response: Any, reading: Reading) -> None:
    with suppress(Exception):  # a test's stand-in for a response may lack any of this
        _note_head(reading, response.status, response.headers)
        if isinstance(response._body, bytes):  # a cassette has loaded it
            _note_loaded(reading, response._body)
        response.content = _tees().StreamReaderTee(response.content, reading)
