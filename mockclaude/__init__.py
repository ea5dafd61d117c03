"""A record-and-replay test double for Anthropic's Messages API."""

from ._double import MockClaude
from .checks.findings import Finding
from .checks.report import CheckFailed, MockClaudeWarning
from .replies.builders import THINK_TOOL, redacted_thinking, text, think, thinking, tool_use
from .replies.received import ReceivedRequest

__all__ = [
    "THINK_TOOL",
    "CheckFailed",
    "Finding",
    "MockClaude",
    "MockClaudeWarning",
    "ReceivedRequest",
    "redacted_thinking",
    "text",
    "think",
    "thinking",
    "tool_use",
]
