"""The wire formats. The first platform that can decode a request answers it."""

from ..api.conversation.parsing import BodyParser
from ..api.http import HttpRequest
from .anthropic import ANTHROPIC
from .bedrock import Invoke
from .converse.platform import Converse
from .hosted import ClaudeOnAws, Foundry, GoogleCloud, Mantle
from .platform import Operation, Platform
from .vertex import Vertex

PLATFORMS: list[Platform] = [
    Converse(),
    Invoke(),
    Vertex(),
    Mantle(),
    Foundry(),
    ClaudeOnAws(),
    GoogleCloud(),
    ANTHROPIC,
]
NAMES = tuple(dict.fromkeys(platform.name for platform in reversed(PLATFORMS)))


def decode(http: HttpRequest, parser: BodyParser) -> Operation:
    return next(filter(None, (platform.decode(http, parser) for platform in PLATFORMS)))
