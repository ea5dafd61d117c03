"""Skipping the SDK's wait before it retries a request that a double has dropped, or left to time out.

An error needs none of this: its `retry-after-ms` header tells the SDK how long to wait.
"""

import os
import sys
from functools import wraps
from typing import Any
from weakref import WeakKeyDictionary

from ...api.http import Handler
from . import claims
from .patching import Method
from .targets import Outgoing

# The requests of httpx whose responses were acted out, and what answered each.
acted_out: WeakKeyDictionary[Any, Handler] = WeakKeyDictionary()


def skipping(original: Method) -> Method:
    @wraps(original)
    def _calculate_retry_timeout(*arguments: Any, **options: Any) -> Any:
        seconds = original(*arguments, **options)
        error: Any = sys.exception()  # the SDK waits while it handles the failure
        if not isinstance(error, sys.modules["anthropic"].APIConnectionError):
            return seconds
        claim = _claim_that_answered(error.request)
        if claim and claim.process == os.getpid() and claim.double.skip_wait(seconds):
            return 0.0
        return seconds

    return _calculate_retry_timeout


def _claim_that_answered(request: Any) -> claims.Claim | None:
    """None if the failure came from the network, or from the user's own mock."""
    handle = acted_out.get(request)
    for claim in tuple(claims.active):
        if claim.handle is handle or str(request.url).startswith(f"{claim.url}/"):
            return claim
    if handle is None:
        return None
    decision = claims.decide(Outgoing(request.url, request.headers, request.content))
    if decision and decision.target.is_gateway:
        return decision.claim
    return None
