"""The wire formats. The first platform that can decode a request answers it.

platform      what every platform does, and `Operation`, which it decodes HTTP into
anthropic     the first-party API
hosted        clouds that speak the same format: Mantle, Foundry, and Claude Platform on AWS and Google Cloud
vertex        Vertex AI, which has the model in its path
bedrock       Bedrock's `invoke`, in AWS's `eventstream`
converse      Bedrock's Converse, which is another API altogether
"""

from ..api.conversation.parsing import BodyParser
from ..api.http import MESSAGES, HttpRequest
from .anthropic import ANTHROPIC
from .bedrock import Invoke
from .converse.platform import Converse
from .hosted import BedrockMessages, ClaudeOnAws, Foundry, GoogleCloud, Mantle
from .platform import Operation, Platform
from .vertex import Vertex

CLOUDS: list[Platform] = [
    Converse(),
    Invoke(),
    Vertex(),
    BedrockMessages(),
    Mantle(),
    Foundry(),
    ClaudeOnAws(),
    GoogleCloud(),
]
PLATFORMS: list[Platform] = [*CLOUDS, ANTHROPIC]
NAMES = tuple(dict.fromkeys(platform.name for platform in reversed(PLATFORMS)))


def decode(http: HttpRequest, parser: BodyParser) -> Operation:
    if _may_be_for_a_cloud(http):
        for cloud in CLOUDS:
            if operation := cloud.decode(http, parser):
                return operation
    return ANTHROPIC.decode_any(http, parser)


def _may_be_for_a_cloud(http: HttpRequest) -> bool:
    """Spares the usual request every cloud's decoder. A cloud that is known by another sign adds it here."""
    return (
        not http.path.startswith(MESSAGES)
        or "api-key" in http.headers
        or "/" in http.headers.get("authorization", "")  # in the scope of an AWS signature
        or ".api.aws" in http.base_url
    )
