"""The SDK's cloud clients: keeping them from their credentials, and building one for a test.

Their requests go through httpx, and are caught there. These patches only see to it that a request gets that far.
"""

import os
from collections.abc import Callable
from copy import copy
from functools import partial, wraps
from inspect import iscoroutinefunction, signature
from typing import Any

from . import claims
from .environment import AWS_REGION, FAKE_AWS_KEY, FAKE_KEY, FAKE_NAME, GOOGLE_REGION
from .patching import Method, Patch
from .targets import Outgoing

CLASS_NAMES = {
    "anthropic": "Anthropic",
    "bedrock": "AnthropicBedrock",
    "vertex": "AnthropicVertex",
    "foundry": "AnthropicFoundry",
    "aws": "AnthropicAWS",
    "google-cloud": "AnthropicGoogleCloud",
}
_NO_REGION = "No AWS region"
# Each argument that a client cannot do without: its stand-in, and the arguments or variables that make it needless.
_NEEDED: dict[str, dict[str, tuple[str, ...]]] = {
    "vertex": {"region": (GOOGLE_REGION, "CLOUD_ML_REGION")},
    "foundry": {
        "api_key": (FAKE_KEY, "azure_ad_token_provider", "ANTHROPIC_FOUNDRY_API_KEY"),
        "resource": (FAKE_NAME, "base_url", "ANTHROPIC_FOUNDRY_RESOURCE", "ANTHROPIC_FOUNDRY_BASE_URL"),
    },
    "aws": {"workspace_id": (FAKE_NAME, "ANTHROPIC_AWS_WORKSPACE_ID")},
    "google-cloud": {"workspace_id": (FAKE_NAME, "ANTHROPIC_GOOGLE_CLOUD_WORKSPACE_ID")},
}


def _with_needed(platform: str, options: dict[str, Any]) -> dict[str, Any]:
    completed = dict(options)
    for name, (stand_in, *alternatives) in _NEEDED.get(platform, {}).items():
        sources = (name, *alternatives)
        if not any(options.get(source) or os.environ.get(source) for source in sources):
            completed[name] = stand_in
    return completed


def _stand_ins_for(platform: str, client_class: type, options: dict[str, Any]) -> dict[str, Any]:
    stand_ins: dict[str, Any] = {}
    if platform in ("bedrock", "aws"):
        stand_ins["aws_region"] = AWS_REGION
        if not any(options.get(name) for name in ("aws_access_key", "aws_profile", "skip_auth")):
            stand_ins |= _aws_credentials(client_class)
    elif platform == "vertex":
        stand_ins["project_id"] = FAKE_NAME
        stand_ins["access_token"] = FAKE_KEY
    elif platform == "google-cloud":
        stand_ins["project"] = FAKE_NAME
        if not options.get("skip_auth"):
            stand_ins["token_provider"] = lambda: FAKE_KEY
    return stand_ins


def _aws_credentials(client_class: type) -> dict[str, str]:
    if "api_key" in signature(client_class).parameters:
        return {"api_key": FAKE_KEY}
    return {"aws_access_key": FAKE_AWS_KEY, "aws_secret_key": FAKE_KEY}  # before 0.88, the SDK can only sign


def ready_client(platform: str, prefix: str, options: dict[str, Any], *, recording: bool) -> Any:
    """A client of that cloud, which needs no double to be intercepting. `prefix` is "Async" or nothing."""
    import anthropic

    client_class = getattr(anthropic, prefix + CLASS_NAMES[platform])
    if not recording:
        options = _stand_ins_for(platform, client_class, options) | options
    with claims.users_environment():
        return client_class(**_with_needed(platform, options))


def _built_anywhere(platform: str) -> Callable[[Method], Method]:
    return partial(_with_stand_ins, platform)


def _with_stand_ins(platform: str, original: Method) -> Method:
    """The client gets the URL that it has in production, and stand-ins for the settings that this machine lacks."""

    @wraps(original)
    def __init__(client: Any, *arguments: Any, **options: Any) -> None:
        claim = claims.current()
        if not claim or platform not in claim.platforms:
            original(client, *arguments, **options)
            return
        with claims.users_environment():
            options = _with_needed(platform, options)
            try:
                original(client, *arguments, **options)
            except Exception as error:  # only the SDK knows all the places where a region may be set
                if _NO_REGION not in str(error):
                    raise
                original(client, *arguments, **options | {"aws_region": AWS_REGION})

    return __init__


def _claim_for(url: Any) -> claims.Claim | None:
    claim = claims.current()
    if claim is None:
        return None
    request = Outgoing(url, {"anthropic-version": ""})  # the SDK always sends it
    if claims.is_own_server(str(url)) or claims.find(request, claim):
        return claim
    return None


def _or_stand_in(stand_in: Callable[..., Any], needs_one: Callable[..., Any], original: Method) -> Method:
    """`original` fetches a credential. A recording uses it if there is one, since a replay may be all that it does."""

    def fetch(*arguments: Any) -> Any:
        claim = needs_one(*arguments)
        if claim and not claim.recording:
            return stand_in(*arguments)
        try:
            return original(*arguments)
        except Exception:
            if not claim:
                raise
            return stand_in(*arguments)

    async def fetch_async(*arguments: Any) -> Any:
        claim = needs_one(*arguments)
        if claim and not claim.recording:
            return stand_in(*arguments)
        try:
            return await original(*arguments)
        except Exception:
            if not claim:
                raise
            return stand_in(*arguments)

    if iscoroutinefunction(original):
        return fetch_async
    return fetch


def _authorised(authorization_of: Callable[[Any], str]) -> Callable[[Method], Method]:
    def needs_one(client: Any, request: Any) -> claims.Claim | None:
        has_own = any(getattr(client, name, None) for name in ("api_key", "access_token", "skip_auth", "_skip_auth"))
        # A client that signs may also have picked up ANTHROPIC_API_KEY.
        if has_own and not getattr(client, "_use_sigv4", False):
            return None
        return _claim_for(request.url)

    def stand_in(client: Any, request: Any) -> None:
        request.headers.setdefault("authorization", authorization_of(client))

    return partial(_or_stand_in, stand_in, needs_one)


def _bearer(client: Any) -> str:
    return f"Bearer {FAKE_KEY}"


def _signed_for(service: str) -> Callable[[Method], Method]:
    """Behind a gateway, only the signature's scope tells which platform and region a request is for."""

    def authorization_of(client: Any) -> str:
        scope = f"{FAKE_AWS_KEY}/19700101/{client.aws_region or AWS_REGION}/{service}/aws4_request"
        return f"AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=host, Signature={'0' * 64}"

    return _authorised(authorization_of)


def _needs_azure_token(client: Any) -> claims.Claim | None:
    return client._azure_ad_token_provider and _claim_for(client.base_url.join("v1/messages"))


def _with_vertex_project(original: Method) -> Method:
    def _prepare_options(client: Any, options: Any) -> Any:
        if claims.is_replayed("vertex") and not client.project_id:
            client = copy(client)
            client.project_id = FAKE_NAME
        return original(client, options)

    return _prepare_options


def _with_google_project(original: Method) -> Method:
    """The client would load Google's default credentials to learn it."""

    def _prepare_options(client: Any, options: Any) -> Any:
        if claims.is_replayed("google-cloud") and getattr(client, "_base_url_deferred", False):
            client._project = client._project or FAKE_NAME
        return original(client, options)

    return _prepare_options


_METHODS: dict[tuple[str, str], dict[str, Callable[[Method], Method]]] = {
    ("bedrock", "AnthropicBedrock"): {"_prepare_request": _signed_for("bedrock")},
    ("bedrock", "AnthropicBedrockMantle"): {"_prepare_request": _signed_for("bedrock-mantle")},
    ("aws", "AnthropicAWS"): {"_prepare_request": _signed_for("aws-external-anthropic")},
    ("vertex", "AnthropicVertex"): {"_prepare_request": _authorised(_bearer), "_prepare_options": _with_vertex_project},
    ("google-cloud", "AnthropicGoogleCloud"): {
        "_prepare_request": _authorised(_bearer),
        "_prepare_options": _with_google_project,
    },
    ("foundry", "AnthropicFoundry"): {
        "_get_azure_ad_token": partial(_or_stand_in, lambda client: FAKE_KEY, _needs_azure_token)
    },
}
PATCHES: list[Patch] = [
    (prefix + class_name, method, wrap)
    for (platform, class_name), methods in _METHODS.items()
    for method, wrap in (methods | {"__init__": _built_anywhere(platform)}).items()
    for prefix in ("", "Async")
]
