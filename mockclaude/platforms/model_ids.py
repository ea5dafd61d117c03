"""The clouds' names for a model, and the API's.

the API    claude-haiku-4-5-20251001
Bedrock    us.anthropic.claude-haiku-4-5-20251001-v1:0, or an ARN
Vertex     claude-haiku-4-5@20251001
Foundry    the name of a deployment, which the user chooses
"""

import re

from ..api.catalog.models import ModelTable
from ..checks.findings import Vocabulary

_BEDROCK = re.compile(r"(?:arn:[^/]*/)?(?:[a-z-]+\.)?anthropic\.(claude.*?)(?:(?<=\d)-v\d+)?(?::\w+)*")
# These say nothing of the model behind them.
_OPAQUE_ARN = re.compile(
    r"arn:[^/]*:(application-inference-profile|provisioned-model|(default-)?prompt-router)/(?!\w+\.).+"
)
_CLAUDE = re.compile(r"\bclaude\b.*")
_VERSIONS = {"claude-3-5-sonnet-20241022": "-v2:0", "claude-opus-4-6": "-v1"}
_LONGEST_ID = 2048

# A name that the user chose is no mistake, so the usual notice would mislead.
FOR_AN_OPAQUE_NAME = Vocabulary(
    messages={
        "model-unknown": (
            "mockclaude cannot tell which model this deployment or profile is, so no rule about models applies. "
            "Say which with models={NAME: KNOWN}"
        )
    }
)


def from_bedrock(model_id: str) -> str | None:
    """None for another maker's model. An ARN that may be Claude stays as it is."""
    if len(model_id) <= _LONGEST_ID:
        match = _BEDROCK.fullmatch(model_id)
        if match:
            return match[1]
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
    """The id of the model's inference profile in the US."""
    id = ModelTable().get(name).id
    if id in _VERSIONS:
        version = _VERSIONS[id]
    elif re.search(r"-\d{8}$", id):
        version = "-v1:0"
    else:
        version = ""
    return f"us.anthropic.{id}{version}"


def from_vertex(model_id: str) -> str:
    without_alias = re.sub(r"@(default|latest)$", "", model_id)
    return re.sub(r"(-v\d+)?@(?=\d)", "-", without_alias)
