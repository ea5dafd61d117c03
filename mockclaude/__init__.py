"""A record-and-replay test double for Anthropic's Messages API."""

from .api.exceptions import MockClaudeError
from .checks.findings import Finding
from .checks.received import ReceivedRequest
from .checks.report import CheckFailed, MockClaudeWarning
from .mock import MockClaude
from .probing import probe
from .replies.builders import THINK_TOOL, redacted_thinking, text, think, thinking, tool_use
from .replies.server_tools.builders import cite, code_execution, mcp_call, tool_search, web_fetch, web_search
from .replies.stored_history import signed_history
from .watching import watch

__all__ = [
    "THINK_TOOL",
    "CheckFailed",
    "Finding",
    "MockClaude",
    "MockClaudeError",
    "MockClaudeWarning",
    "ReceivedRequest",
    "cite",
    "code_execution",
    "mcp_call",
    "probe",
    "redacted_thinking",
    "signed_history",
    "text",
    "think",
    "thinking",
    "tool_search",
    "tool_use",
    "watch",
    "web_fetch",
    "web_search",
]
