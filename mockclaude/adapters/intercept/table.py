"""Every patch, by the module that it is for."""

import sys
from contextlib import AbstractContextManager
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec

from ...api.exceptions import WrongState
from . import (
    back_off,
    boto,
    boto_credentials,
    certificates,
    children,
    claims,
    cloud_sdk,
    connections,
    stragglers,
    tap,
    tap_clients,
    transport,
)
from .patching import Patch, Patches

_HTTPX = ("httpx", "httpx2")
_CLIENTS = ("Client", "AsyncClient")

# For a double and the guard.
_TO_CATCH: dict[str, list[Patch]] = {
    "anthropic": [
        ("Anthropic", "_validate_headers", transport.with_fake_key),
        ("AsyncAnthropic", "_validate_headers", transport.with_fake_key),
        *cloud_sdk.PATCHES,
    ],
    "anthropic._base_client": [("BaseClient", "_calculate_retry_timeout", back_off.skipping)],
    **boto.PATCHES,
    **boto_credentials.PATCHES,
    # Connections
    "http.client": [("HTTPConnection", "endheaders", connections.diverting_http_client)],
    "urllib3.connectionpool": [("HTTPConnectionPool", "urlopen", connections.deciding_for_urllib3)],
    "urllib3.connection": [("HTTPSConnection", "connect", connections.unless_diverted)],
    "aiohttp.connector": [("BaseConnector", "connect", connections.diverting_aiohttp)],
    "socket": [("", "getaddrinfo", connections.stopping_look_ups)],
    # Child processes
    "subprocess": [("Popen", "__init__", children.popen)],
    "os": [
        ("", "system", children.system),
        ("", "execv", children.execv),
        ("", "execve", children.with_environment),
        ("", "posix_spawn", children.with_environment),
        ("", "posix_spawnp", children.with_environment),
    ],
    "multiprocessing.util": [("", "spawnv_passfds", children.inheriting)],
    "multiprocessing.spawn": [("", "get_preparation_data", children.preparation_data)],
    # Work that may outlive its test
    "threading": [("Thread", "start", partial(stragglers.noting_threads, claims.current_span))],
    "asyncio.base_events": [("BaseEventLoop", "create_task", partial(stragglers.noting_tasks, claims.current_span))],
    "concurrent.futures.thread": [
        ("ThreadPoolExecutor", "submit", partial(stragglers.noting_jobs, claims.current_span))
    ],
    "multiprocessing.pool": [
        ("ThreadPool", "apply_async", partial(stragglers.noting_pool_jobs, claims.current_span)),
        ("ThreadPool", "_map_async", partial(stragglers.noting_pool_jobs, claims.current_span)),
        ("ThreadPool", "imap", partial(stragglers.noting_lazy_pool_jobs, claims.current_span)),
        ("ThreadPool", "imap_unordered", partial(stragglers.noting_lazy_pool_jobs, claims.current_span)),
    ],
}
# For a watch. These are above every transport, and above what vcrpy, respx and pytest-httpx replace.
_TO_WATCH: dict[str, list[Patch]] = {
    "botocore.endpoint": [("Endpoint", "_do_get_response", tap.botocore_response)],
    "aiobotocore.endpoint": [("AioEndpoint", "_do_get_response", tap.aiobotocore_response)],
    "requests.sessions": [("Session", "send", tap_clients.requests_send)],
    "requests_mock.mocker": [("", "_original_send", tap_clients.requests_send)],  # it keeps `send` from its import
    "requests.models": [("Response", "iter_content", tap_clients.requests_body)],
    "urllib.request": [("OpenerDirector", "open", tap_clients.urllib_open)],
    "aiohttp": [("", "request", tap_clients.aiohttp_without_a_session)],
    "aiohttp.client": [
        ("ClientSession", "request", tap_clients.aiohttp_request),
        ("ClientSession", "get", tap_clients.aiohttp_get),
        ("ClientSession", "post", tap_clients.aiohttp_post),
        ("ClientSession", "_request", tap_clients.aiohttp_send),
    ],
}
# For a double, and the fixtures that are set up ahead of it.
_TO_DEFER: dict[str, list[Patch]] = {"ssl": [("SSLContext", "load_verify_locations", certificates.on_first_use)]}
# By the modules that define the classes, since a test may have put a factory in the place of `httpx.Client`.
for _library in _HTTPX:
    _core = _library.replace("httpx", "httpcore")
    _TO_CATCH[f"{_library}._client"] = [(name, "_transport_for_url", transport.switching) for name in _CLIENTS]
    _TO_CATCH[_core] = [
        ("HTTPConnection", "handle_request", connections.leaving_httpcore),
        ("AsyncHTTPConnection", "handle_async_request", connections.leaving_httpcore),
    ]
    for _module in (f"{_library}._transports.default", _library):  # the second is for the SDK's aiohttp transport
        _TO_DEFER[_module] = [("", "create_ssl_context", certificates.for_a_client)]
    _TO_WATCH[f"{_library}._client"] = [
        ("Client", "send", tap.send),
        ("AsyncClient", "send", tap.send_async),
        ("Response", "iter_bytes", tap.body),
        ("Response", "aiter_bytes", tap.body),
    ]

_catching = Patches(_TO_CATCH, is_still_needed=lambda: bool(stragglers.unfinished()))
_watching = Patches(_TO_WATCH)
_deferring = Patches(_TO_DEFER)


def catching(*, checked: bool = True) -> AbstractContextManager[None]:
    if checked:
        check_httpx()
    return _catching.in_force()


def watching() -> AbstractContextManager[None]:
    return _watching.in_force()


def deferring_certificates() -> AbstractContextManager[None]:
    return _deferring.in_force()


@cache
def check_httpx() -> None:
    """Other patches may miss, as versions differ. Without this one, the SDK's requests would go live."""
    for name in filter(find_spec, _HTTPX):
        library = import_module(name)
        module = sys.modules.get(f"{name}._client")
        for client in _CLIENTS:
            if not hasattr(getattr(module, client, None), "_transport_for_url"):
                raise WrongState(
                    f"mockclaude cannot intercept {name} {library.__version__}, which has no "
                    "_transport_for_url, so requests would reach the live API. Upgrade mockclaude."
                )
