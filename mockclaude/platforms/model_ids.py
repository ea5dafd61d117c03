"""The clouds' names for a model, and the API's."""

import re
from dataclasses import replace

from ..api.models import ModelTable
from ..checks.findings import Finding

_BEDROCK = re.compile(r"(?:arn:[^/]*/)?(?:[a-z-]+\.)?anthropic\.(claude.*?)(?:(?<=\d)-v\d+)?(?::\w+)*")
# These say nothing of the model behind them.
_OPAQUE_ARN = re.compile(
    r"arn:[^/]*:(application-inference-profile|provisioned-model|(default-)?prompt-router)/(?!\w+\.).+"
)
_CLAUDE = re.compile(r"\bclaude\b.*")
_VERSIONS = {"claude-3-5-sonnet-20241022": "-v2:0", "claude-opus-4-6": "-v1"}


def from_bedrock(model_id: str) -> str | None:
    """None for another maker's model. An ARN that may be Claude stays as it is."""
    match = _BEDROCK.fullmatch(model_id) if len(model_id) <= 2048 else None
    return match[1] if match else model_id if _OPAQUE_ARN.fullmatch(model_id) else None


def misnamed_on_bedrock(model_id: str) -> str | None:
    """The API's name for a Claude model whose id is not in Bedrock's form, such as the API's own or Vertex's."""
    match = None if model_id.startswith("arn:") or from_bedrock(model_id) else _CLAUDE.search(model_id[:2048])
    return from_bedrock(f"anthropic.{from_vertex(match[0])}") if match else None


def to_bedrock(name: str) -> str:
    """The id of the model's inference profile in the US."""
    id = ModelTable().get(name).id
    version = _VERSIONS.get(id, "-v1:0" if re.search(r"-\d{8}$", id) else "")
    return f"us.anthropic.{id}{version}"


def from_vertex(model_id: str) -> str:
    return re.sub(r"(-v\d+)?@(?=\d)", "-", re.sub(r"@(default|latest)$", "", model_id))


def explain_opaque(finding: Finding) -> Finding:
    """A name that the user chose is no mistake, so the usual notice would mislead."""
    if finding.rule != "model-unknown":
        return finding
    text = (
        "mockclaude cannot tell which model this deployment or profile is, so no rule about models applies. "
        "Say which with models={NAME: KNOWN}"
    )
    return replace(finding, message=text, summary=text, account=text)
