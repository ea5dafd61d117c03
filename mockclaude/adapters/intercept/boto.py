"""Catching the requests that botocore and aiobotocore send to Claude, from clients built at any time.

Such a request is sent by a copy of the client's endpoint, which differs in its sender, its credentials and its
back-off. The client itself never changes, and its event handlers still run. A `Stubber` answers before any of this.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from functools import partial
from importlib import import_module
from typing import Any

from . import claims, targets
from .boto_credentials import fake_credentials
from .boto_wire import to_aiobotocore, to_botocore, to_core
from .patching import Method, Patch

_answering: ContextVar[claims.Claim | None] = ContextVar("answering", default=None)


class _WithoutBackOff:
    """An event emitter whose handlers still decide whether to retry, but not how long to wait."""

    def __init__(self, emitter: Any) -> None:
        self._emitter = emitter

    def emit(self, event: str, **details: Any) -> Any:
        return self._hurried(event, self._emitter.emit(event, **details))

    def _hurried(self, event: str, answers: list[tuple[Any, Any]]) -> Any:
        if not event.startswith("needs-retry."):
            return answers
        hurried = []
        for handler, seconds in answers:
            if seconds:
                seconds = 0
            hurried.append((handler, seconds))
        return hurried


class _WithoutBackOffAsync(_WithoutBackOff):
    async def emit(self, event: str, **details: Any) -> Any:
        return self._hurried(event, await self._emitter.emit(event, **details))


def _send(decision: claims.Decision, timeout: float | None, request: Any) -> Any:
    outcome = decision.handle(to_core(request, decision.target.base_path))
    return to_botocore(request, outcome, timeout)


async def _send_async(decision: claims.Decision, timeout: float | None, request: Any) -> Any:
    outcome = decision.handle(to_core(request, decision.target.base_path))
    return await to_aiobotocore(request, outcome, timeout)


def _sign_with_fakes(request: dict[str, Any], *, is_async: bool) -> None:
    context = request["context"]
    context["signing"] = {**context.get("signing", {}), "request_credentials": fake_credentials(is_async=is_async)}


def _decide(request: dict[str, Any], claim: claims.Claim) -> claims.Decision | None:
    """A gateway that is Claude's for one client may serve botocore with other models and services."""
    url = targets.Url.parse(request["url"])
    named = targets.by_path(url.path)
    if named is None or "bedrock" not in claim.platforms:
        return None
    decision = claims.decide(targets.Outgoing(url, {}, request.get("body")))
    if decision is None:
        return None
    return decision._replace(target=named)


@contextmanager
def _endpoint_for(endpoint: Any, request: dict[str, Any], operation: Any, *, is_async: bool) -> Iterator[Any]:
    claim = claims.current()
    if claim is None or operation.service_model.service_name != "bedrock-runtime":
        yield endpoint
        return
    decision = _decide(request, claim)
    if decision:
        context = request["context"]
        timeout = context.get("read_timeout") or context["client_config"].read_timeout
        send = _send_async if is_async else _send
        endpoint = copy(endpoint)
        endpoint._send = partial(send, decision, timeout)
    if not claim.recording and (decision or claims.is_own_server(endpoint.host)):
        hurried = _WithoutBackOffAsync if is_async else _WithoutBackOff
        endpoint = copy(endpoint)
        endpoint._event_emitter = hurried(endpoint._event_emitter)
        _sign_with_fakes(request, is_async=is_async)
    token = _answering.set(decision.claim if decision else None)
    try:
        yield endpoint
    finally:
        _answering.reset(token)


def _send_request(original: Method) -> Method:
    def _send_request(endpoint: Any, request: dict[str, Any], operation: Any) -> Any:
        with _endpoint_for(endpoint, request, operation, is_async=False) as chosen:
            try:
                return original(chosen, request, operation)
            except import_module("botocore.exceptions").NoCredentialsError:
                if chosen is endpoint:
                    raise
            _sign_with_fakes(request, is_async=False)  # a replay may be all that this recording does
            return original(chosen, request, operation)

    return _send_request


def _send_request_async(original: Method) -> Method:
    async def _send_request(endpoint: Any, request: dict[str, Any], operation: Any) -> Any:
        with _endpoint_for(endpoint, request, operation, is_async=True) as chosen:
            try:
                return await original(chosen, request, operation)
            except import_module("botocore.exceptions").NoCredentialsError:
                if chosen is endpoint:
                    raise
            _sign_with_fakes(request, is_async=True)
            return await original(chosen, request, operation)

    return _send_request


def _unless_ours(original: Method) -> Method:
    """moto takes every request for AWS, also for operations that it lacks."""

    def __call__(*arguments: Any, **options: Any) -> Any:
        if _answering.get():
            return None
        return original(*arguments, **options)

    return __call__


def _is_replaying() -> bool:
    claim = _answering.get()
    return bool(claim and not claim.recording)


def _unlimited(original: Method) -> Method:
    """The adaptive retry mode also waits ahead of a request."""
    return lambda *arguments, **options: _is_replaying() or original(*arguments, **options)


def _unlimited_async(original: Method) -> Method:
    async def acquire(*arguments: Any, **options: Any) -> Any:
        return _is_replaying() or await original(*arguments, **options)

    return acquire


PATCHES: dict[str, list[Patch]] = {
    "botocore.endpoint": [("Endpoint", "_send_request", _send_request)],
    "botocore.retries.bucket": [("TokenBucket", "acquire", _unlimited)],
    "aiobotocore.endpoint": [("AioEndpoint", "_send_request", _send_request_async)],
    "aiobotocore.retries.bucket": [("AsyncTokenBucket", "acquire", _unlimited_async)],
    "moto.core.botocore_stubber": [("BotocoreStubber", "__call__", _unless_ours)],
}
