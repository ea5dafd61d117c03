"""The clouds' names for a model, and the API's."""

import re
from dataclasses import replace

from ..checks.findings import Finding

_BEDROCK = re.compile(r"(?:arn:[^/]*/)?(?:[a-z-]+\.)?anthropic\.(claude.*?)(?:(?<=\d)-v\d+)?(?::\w+)*")
# These say nothing of the model behind them.
_OPAQUE_ARN = re.compile(
    r"arn:[^/]*:(application-inference-profile|provisioned-model|(default-)?prompt-router)/(?!\w+\.).+"
)


def from_bedrock(model_id: str) -> str | None:
    """None for another maker's model. An ARN that may be Claude stays as it is."""
    match = _BEDROCK.fullmatch(model_id) if len(model_id) <= 2048 else None
    return match[1] if match else model_id if _OPAQUE_ARN.fullmatch(model_id) else None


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
