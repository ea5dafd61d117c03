"""The clouds' names for a model, and the API's.

the API    claude-haiku-4-5-20251001
Bedrock    us.anthropic.claude-haiku-4-5-20251001-v1:0, or an ARN
Vertex     claude-haiku-4-5@20251001
Foundry    the name of a deployment, which the user chooses
"""

import re
from typing import NamedTuple

from ..api.catalog.models import Model, ModelTable
from ..checks.findings import Vocabulary

_BEDROCK = re.compile(
    r"(?:arn:[^/]*/)?(?:(?P<geography>[a-z-]+)\.)?(?P<base>anthropic\.(?P<name>claude.*?)(?:(?<=\d)-v\d+)?(?::\w+)*)"
)
# These say nothing of the model behind them.
_OPAQUE_ARN = re.compile(
    r"arn:[^/]*:(application-inference-profile|provisioned-model|(default-)?prompt-router)/(?!\w+\.).+"
)
_CLAUDE = re.compile(r"\bclaude\b.*")
_VERSIONS = {"claude-3-5-sonnet-20241022": "-v2:0", "claude-opus-4-6": "-v1"}
_LONGEST_ID = 2048
_KNOWN_MODELS = ModelTable()

# A name that the user chose is no mistake, so the usual notice would mislead.
FOR_AN_OPAQUE_NAME = Vocabulary(
    messages={
        "model-unknown": (
            "mockclaude cannot tell which model this deployment or profile is, so no rule about models applies. "
            "Say which with models={{NAME: KNOWN}}"
        )
    }
)


class BedrockId(NamedTuple):
    """The parts of an id such as us.anthropic.claude-opus-4-6-v1."""

    geography: str | None  # of an inference profile
    base: str  # the rest
    name: str  # the API's

    @property
    def model(self) -> Model:
        return _KNOWN_MODELS.get(self.name)


def parse_bedrock(model_id: str) -> BedrockId | None:
    """None unless it names Claude in Bedrock's form."""
    if len(model_id) > _LONGEST_ID:
        return None
    match = _BEDROCK.fullmatch(model_id)
    if match is None:
        return None
    return BedrockId(**match.groupdict())


def from_bedrock(model_id: str) -> str | None:
    """None for another maker's model. An ARN that may be Claude stays as it is."""
    if parts := parse_bedrock(model_id):
        return parts.name
    if _OPAQUE_ARN.fullmatch(model_id):
        return model_id
    return None


def misnamed_on_bedrock(model_id: str) -> str | None:
    """The API's name for a Claude model whose id is not in Bedrock's form, such as the API's own or Vertex's."""
    if model_id.startswith("arn:") or from_bedrock(model_id):
        return None
    match = _CLAUDE.search(model_id[:_LONGEST_ID])
    if match is None:
        return None
    return from_bedrock(f"anthropic.{from_vertex(match[0])}")


def to_bedrock(name: str) -> str:
    """The model's base id, which has no geography."""
    id = _KNOWN_MODELS.get(name).id
    if id in _VERSIONS:
        version = _VERSIONS[id]
    elif re.search(r"-\d{8}$", id):
        version = "-v1:0"
    else:
        version = ""
    return f"anthropic.{id}{version}"


def to_mantle(name: str) -> str:
    undated = re.sub(r"-\d{8}$", "", name)
    return f"anthropic.{undated}"


def from_vertex(model_id: str) -> str:
    without_alias = re.sub(r"@(default|latest)$", "", model_id)
    return re.sub(r"(-v\d+)?@(?=\d)", "-", without_alias)
