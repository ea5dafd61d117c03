"""API versions and beta names. The list of betas is never complete, so an unknown name is not refused."""

OLD_VERSION = "2023-06-01"
NEW_VERSION = "2026-10-21"

BINDING_CONTROLS = "thinking-binding-controls-2026-08-01"
COMPACT_ON_DEMAND = "compact-2026-09-04"
COMPACT_AT_THRESHOLD = "compact-2026-01-12"
CONTEXT_1M = "context-1m-2025-08-07"
CONTEXT_MANAGEMENT = "context-management-2025-06-27"
CLEAR_AT = "mid-conversation-system-clear-at-2026-08-21"
DISPLAY = {"updates": "thinking-display-updates-2026-08-18", "titles": "thinking-display-titles-2026-12-01"}
INTERLEAVED = "interleaved-thinking-2025-05-14"
LONG_BATCH_OUTPUT = "output-300k-2026-03-24"
LONG_OUTPUT = "output-128k-2025-02-19"
MCP = ("mcp-client-2025-04-04", "mcp-client-2025-11-20", "mcp-client-2026-09-15", "mcp-client-2026-11-21")
PER_MESSAGE_EFFORT = ("mid-conversation-output-config-2026-07-01", "per-turn-control-2026-07-01")
SAFEGUARDS = "dangerous-tool-use-2026-09-03"
STRUCTURED_OUTPUTS = ("structured-outputs-2025-11-13", "structured-outputs-2025-12-15")
THREADS = "message-threads-2026-08-12"
THINKING_TOKEN_COUNT = "thinking-token-count-2026-05-13"
TOOL_CHANGES = ("inline-tools-2026-09-15", "mid-conversation-tool-changes-2026-07-01")

_OTHERS = """
    admin-ip-allowlist-2026-10-22 admin-user-sign-out-2026-10-08 advanced-tool-use-2025-11-20 advisor-tool-2026-03-01
    afk-mode-2026-01-31
    agent-memory-2026-07-22 analytics-usage-cost-2026-08-24 ce-claude-code-managed-settings-2026-10-06
    ce-connectors-2026-09-16 ce-plugins-2026-09-01 ce-project-tags-2026-10-09 claude-code-20250219
    code-execution-2025-05-22 code-execution-2025-08-25 computer-use-2024-10-22 computer-use-2025-01-24
    computer-use-2025-11-24 dev-full-thinking-2025-05-14 dreaming-2026-04-21 effort-2025-11-24 efs-2026-10-01
    experimental-claude-tag-2026-10-21 extended-cache-ttl-2025-04-11 fallback-credit-2026-06-01
    fallback-credit-2026-07-01 fast-mode-2026-02-01 files-api-2025-04-14 fine-grained-tool-streaming-2025-05-14
    google-managed-data-controls-2026-09-01 managed-agents-2026-04-01 mcp-tunnels-2026-06-22 message-batches-2024-09-24
    model-context-window-exceeded-2025-08-26 oauth-2025-04-20 output-300k-2026-03-24 pdfs-2024-09-25
    platform-efs-attestation-2026-11-05 prompt-caching-2024-07-31 resumption-2026-10-08 server-side-fallback-2026-06-01
    server-side-fallback-2026-07-01 skills-2025-10-02 spend-limit-reads-2026-09-26 task-budgets-2026-03-13
    telemetry-destinations-2026-08-11 token-counting-2024-11-01 token-efficient-tools-2025-02-19
    user-profiles-2026-03-24 user-profiles-2026-08-18 user-profiles-2026-09-04 user-profiles-billing-2026-10-01
    web-fetch-2025-09-10 web-search-2025-03-05 webhooks-2026-10-07
"""
# The SDK lists none of these. They are old, or are sent only by other clients or to a cloud.
_UNLISTED = """
    cache-diagnosis-2026-04-07 ce-user-management-2026-07-13 max-tokens-3-5-sonnet-2024-07-15 messages-2023-12-15
    tool-examples-2025-10-29 tool-search-tool-2025-10-19 tools-2024-04-04 tools-2024-05-16
"""

# The API takes these, but what they add is not published, so under them an unknown field passes.
UNDESCRIBED = frozenset({"prompt-caching-scope-2026-01-05", "redact-thinking-2026-02-12"})

KNOWN = frozenset(
    {
        BINDING_CONTROLS,
        COMPACT_ON_DEMAND,
        COMPACT_AT_THRESHOLD,
        CONTEXT_1M,
        CONTEXT_MANAGEMENT,
        CLEAR_AT,
        INTERLEAVED,
        LONG_OUTPUT,
        SAFEGUARDS,
        THREADS,
        THINKING_TOKEN_COUNT,
        *DISPLAY.values(),
        *MCP,
        *PER_MESSAGE_EFFORT,
        *STRUCTURED_OUTPUTS,
        *TOOL_CHANGES,
        *_OTHERS.split(),
        *_UNLISTED.split(),
    }
)
