"""Building a Bedrock client of botocore or aiobotocore without running the credential chain.

The chain runs later, if the client signs a request that is not the double's. Other services are not touched.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from importlib import import_module
from typing import Any

from . import claims
from .environment import AWS_REGION, FAKE_AWS_KEY
from .patching import Method, Patch

_building = ContextVar("building a Bedrock client", default=False)
_SIGN_FOR_THEMSELVES = ("litellm.llms.bedrock",)  # these take a session's credentials, and send through httpx


def fake_credentials(*, is_async: bool = False) -> Any:
    if is_async:
        return import_module("aiobotocore.credentials").AioCredentials(FAKE_AWS_KEY, FAKE_AWS_KEY)
    return import_module("botocore.credentials").Credentials(FAKE_AWS_KEY, FAKE_AWS_KEY)


def _required(credentials: Any) -> Any:
    if credentials is None:
        raise import_module("botocore.exceptions").NoCredentialsError()
    return credentials


class _Deferred:
    """Credentials that are looked for when they are first used."""

    method = account_id = None

    def __init__(self, load: Callable[[], Any]) -> None:
        self._load = load

    def get_deferred_property(self, name: str) -> Callable[[], None]:
        return lambda: None  # asked for the account's id, which no Bedrock endpoint has in it

    def get_frozen_credentials(self) -> Any:
        return _required(self._load()).get_frozen_credentials()

    def __getattr__(self, name: str) -> Any:
        if name not in ("access_key", "secret_key", "token"):
            raise AttributeError(name)
        return getattr(_required(self._load()), name)


class _DeferredAsync(_Deferred):
    async def get_frozen_credentials(self) -> Any:
        return await _required(await self._load()).get_frozen_credentials()

    async def get_account_id(self) -> None:
        return None


@contextmanager
def _building_for(service_name: str) -> Iterator[None]:
    claim = claims.current()
    is_wanted = claim is not None and "bedrock" in claim.platforms
    token = _building.set(is_wanted and str(service_name).startswith("bedrock"))
    try:
        yield
    finally:
        _building.reset(token)


def _create_client(original: Method) -> Method:
    @wraps(original)
    def create_client(session: Any, service_name: str, *arguments: Any, **options: Any) -> Any:
        with _building_for(service_name):
            return original(session, service_name, *arguments, **options)

    return create_client


def _create_client_async(original: Method) -> Method:
    async def _create_client(session: Any, service_name: str, *arguments: Any, **options: Any) -> Any:
        with _building_for(service_name):
            return await original(session, service_name, *arguments, **options)

    return _create_client


def _get_credentials(original: Method) -> Method:
    def fake_or_real(session: Any) -> Any:
        if claims.is_replayed("bedrock"):
            return fake_credentials()
        return original(session)

    def get_credentials(session: Any) -> Any:
        if session._credentials is not None or not claims.has_a_double():
            return original(session)
        if _building.get():
            return _Deferred(lambda: original(session))
        caller = sys._getframe(1)
        if caller.f_globals.get("__name__") == "boto3.session" and caller.f_back:
            caller = caller.f_back
        signs_itself = caller.f_globals.get("__name__", "").startswith(_SIGN_FOR_THEMSELVES)
        if signs_itself and "AWS_ACCESS_KEY_ID" not in os.environ:
            return _Deferred(lambda: fake_or_real(session))
        return original(session)

    return get_credentials


def _get_credentials_async(original: Method) -> Method:
    async def get_credentials(session: Any) -> Any:
        if session._credentials is None and _building.get():
            return _DeferredAsync(lambda: original(session))
        return await original(session)

    return get_credentials


def _with_region(original: Method) -> Method:
    def _resolve_region_name(*arguments: Any) -> Any:
        region = original(*arguments)
        if not region and _building.get():
            return AWS_REGION
        return region

    return _resolve_region_name


def _with_users_endpoint(original: Method) -> Method:
    """Our server's address is for other processes. Here it would take other makers' models too."""

    def provide(provider: Any) -> Any:
        with claims.users_environment():
            return original(provider)

    return provide


PATCHES: dict[str, list[Patch]] = {
    "botocore.session": [
        ("Session", "create_client", _create_client),
        ("Session", "get_credentials", _get_credentials),
        ("Session", "_resolve_region_name", _with_region),
    ],
    "botocore.configprovider": [("ConfiguredEndpointProvider", "provide", _with_users_endpoint)],
    "aiobotocore.session": [
        ("AioSession", "_create_client", _create_client_async),
        ("AioSession", "get_credentials", _get_credentials_async),
    ],
}
