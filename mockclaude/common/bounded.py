"""Tables that a long-lived server must not let grow without end."""

from collections.abc import MutableMapping
from typing import Any

from cachetools import FIFOCache


def newest(limit: int | None) -> MutableMapping[Any, Any]:
    """A table that keeps only its newest `limit` keys; all of them, for None."""
    return FIFOCache(limit) if limit else {}
