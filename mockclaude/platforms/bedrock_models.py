"""Which of a model's ids Bedrock takes, after AWS's model cards and Anthropic's table.

A model has one base id. An inference profile is that id behind a geography, such as `us.`. A newer model is invoked
through a profile, but tokens are counted with the base id.
"""

import re

from ..api.http import HttpRequest
from ..checks.rule import Hit, hit
from .model_ids import BedrockId, misnamed_on_bedrock, parse_bedrock, to_bedrock

_GEOGRAPHIES = ("global", "us", "us-gov", "eu", "apac", "au", "ca", "in", "jp")
# Profiles are added as time passes, so these are only the gaps on which the tables agree.
_NO_PROFILE = {
    "claude-opus-4-5-20251101": ("apac", "jp"),
    "claude-sonnet-4-5-20250929": ("apac",),
    "claude-opus-4-1-20250805": ("global", "apac", "jp"),
    "claude-sonnet-4-20250514": ("jp",),
}
# Regions that serve some newer models themselves, under their base ids, and the first generation of those.
_IN_REGION = {"eu-west-2": 3.0, "ap-northeast-2": 5.0, "ap-southeast-1": 5.0}
_FIRST_WITH_PROFILES_ONLY = "claude-3-7-sonnet-20250219"
_LAST_KNOWN_TO_COUNT_BY_BASE_ID = 4.5
_CONTEXT_LENGTH = re.compile(r":\d+k$")
_REGION_IN_HOST = re.compile(r"bedrock-runtime(?:-fips)?\.([\w-]+)\.")
_REGION_IN_SIGNATURE = re.compile(r"/([\w-]+)/bedrock/aws4_request")


def mistaken_model(model_id: str) -> str | None:
    """The API's name for the model that was meant, if Bedrock has no such id."""
    parts = parse_bedrock(model_id)
    if parts is None:
        return misnamed_on_bedrock(model_id)
    if _exists(parts):
        return None
    return parts.name


def _exists(parts: BedrockId) -> bool:
    model = parts.model
    if parts.geography and parts.geography not in _GEOGRAPHIES:
        return False
    if model.lifecycle == "unknown":
        return True
    if parts.geography in _NO_PROFILE.get(model.id, ()):
        return False
    return _CONTEXT_LENGTH.sub("", parts.base) == to_bedrock(model.id)


def not_found(model_id: str, meant: str) -> Hit:
    return hit("model-not-found", "model", name=model_id, remedy=f"Bedrock has ids of its own. Did you mean {meant!r}?")


def refusal_to_invoke(model_id: str, http: HttpRequest) -> Hit | None:
    if name := mistaken_model(model_id):
        return not_found(model_id, f"us.{to_bedrock(name)}")
    parts = parse_bedrock(model_id)
    if parts is None or parts.geography or not _needs_a_profile(parts):
        return None
    region = _region(http)
    if region in _IN_REGION and parts.model.generation >= _IN_REGION[region]:
        return None
    return hit("platform-profile-required", "model", id=parts.base, remedy=f"Did you mean 'us.{parts.base}'?")


def _needs_a_profile(parts: BedrockId) -> bool:
    model = parts.model
    if model.lifecycle == "unknown":
        return False
    return model.generation >= 4 or model.id == _FIRST_WITH_PROFILES_ONLY


def _region(http: HttpRequest) -> str | None:
    """On our own server, or behind a gateway, only the signature names it."""
    signature = http.headers.get("authorization", "")
    match = _REGION_IN_HOST.search(http.host) or _REGION_IN_SIGNATURE.search(signature)
    if match is None:
        return None
    return match[1]


def refusal_to_count(model_id: str) -> Hit | None:
    if name := mistaken_model(model_id):
        return not_found(model_id, to_bedrock(name))
    if ":application-inference-profile/" in model_id:
        return hit("platform-count-unsupported", "model", remedy="Count with the base id of the profile's model.")
    parts = parse_bedrock(model_id)
    if parts and parts.geography and parts.model.generation <= _LAST_KNOWN_TO_COUNT_BY_BASE_ID:
        return hit("platform-count-unsupported", "model", remedy=f"Count with the base id, {parts.base!r}.")
    return None
