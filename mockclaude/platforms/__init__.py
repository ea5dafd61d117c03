"""The wire formats. The first platform that can decode a request answers it."""

from ..core.interfaces import Platform
from .anthropic import ANTHROPIC

PLATFORMS: list[Platform] = [ANTHROPIC]
