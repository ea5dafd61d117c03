"""Putting off the loading of a client's certificates until it really connects, which under a double it seldom does.

Parsing a bundle of authorities takes far longer than the rest of building a client. So the library makes its own
`SSLContext`, with all its settings, and the bundle is read, but only parsed when that context is first used. Until then
the context trusts less than it should, and never more.
"""

import re
from collections import deque
from contextvars import ContextVar
from functools import partial, wraps
from pathlib import Path
from threading import Lock
from typing import Any

from .patching import Method

# All that depends on a context's authorities. `wrap_socket` and `wrap_bio` end in the first two.
_USES = ("_wrap_socket", "_wrap_bio", "get_ca_certs", "cert_store_stats")
# Only from a file does OpenSSL load revocation lists and trust settings, or look past a byte order mark.
_MORE_THAN_CERTIFICATES = re.compile(rb"-----BEGIN (?!CERTIFICATE-----)")
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"

_is_for_a_client = ContextVar("a library is making a client's context", default=False)
_sound_bundles: deque[bytes] = deque(maxlen=8)  # those that have loaded, and that load the same from memory


class _WaitingBundle:
    """Stands before each use of one context, until the first has loaded the bundle."""

    def __init__(self, context: Any, bundle: bytes) -> None:
        self._context = context
        self._bundle: bytes | None = bundle
        self._lock = Lock()
        for name in _USES:
            setattr(context, name, partial(self._use, name))

    def _use(self, name: str, *arguments: Any, **options: Any) -> Any:
        self._load()
        return getattr(type(self._context), name)(self._context, *arguments, **options)

    def _load(self) -> None:
        with self._lock:
            if self._bundle is None:
                return
            text = self._bundle.decode("latin-1").encode("ascii", "replace").decode()  # comments may be in any script
            self._context.load_verify_locations(cadata=text)
            self._bundle = None
            for name in _USES:
                vars(self._context).pop(name, None)


def for_a_client(original: Method) -> Method:
    """Marks a library's `create_ssl_context`. Any other context is loaded at once."""

    @wraps(original)
    def create_ssl_context(*arguments: Any, **options: Any) -> Any:
        token = _is_for_a_client.set(True)
        try:
            return original(*arguments, **options)
        finally:
            _is_for_a_client.reset(token)

    return create_ssl_context


def on_first_use(original: Method) -> Method:
    """A bundle that is new to this process is loaded at once, so that a bad one fails where it always would."""

    def load_verify_locations(context: Any, cafile: Any = None, capath: Any = None, cadata: Any = None) -> None:
        bundle = None
        if _is_for_a_client.get() and _is_plain(context) and cadata is None:
            bundle = _read(cafile)
        if bundle is None or bundle not in tuple(_sound_bundles):
            original(context, cafile, capath, cadata)
            if bundle and _loads_the_same_from_memory(bundle):
                _sound_bundles.append(bundle)
            return
        if capath is not None:
            original(context, None, capath)  # a folder is not read until a handshake
        _WaitingBundle(context, bundle)

    return load_verify_locations


def _is_plain(context: Any) -> bool:
    """A subclass, such as truststore's, may use its authorities in other ways."""
    return type(context).__module__ == "ssl" and vars(context).keys().isdisjoint(_USES)


def _read(cafile: Any) -> bytes | None:
    try:
        path = Path(cafile)
        return path.read_bytes() if path.is_file() else None  # a pipe can be read only once
    except (OSError, TypeError):
        return None  # there is none, or `ssl` will say what is wrong with it


def _loads_the_same_from_memory(bundle: bytes) -> bool:
    return _BYTE_ORDER_MARK not in bundle and not _MORE_THAN_CERTIFICATES.search(bundle)
