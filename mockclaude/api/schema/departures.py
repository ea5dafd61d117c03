"""Where the API departs from the SDK's types. This is the only part of the schema that is written by hand."""

from typing import Any

# The order in which the API checks a request's fields. Any that is not named comes last.
ORDER = """
    output_format model tool_choice tools messages system thinking output_config context_management safeguards
    max_tokens metadata stop_sequences service_tier stream container inference_geo
"""
# Checked only after the messages have been, so the `sampling` rules ask for them.
SAMPLING = ("temperature", "top_p", "top_k")

_THINKING = {"display?": ["str", "null"]}  # its values depend on betas, so `display-invalid` judges them
_FILE_ID = {"file_id?": ["str", "null"]}  # replies hold it, and whether the API takes it back is disputed
_ABORT_REASON = {"abort_reason?": "any"}  # recorded in replies, and taken back
_UNTYPED = {"output_format?": ["JSONOutputFormat", "null"], "safeguards?": [{"list": "Safeguard"}, "null"]}

# Fields that the SDK lacks, or that take more than it says.
FIELDS: dict[str, dict[str, Any]] = {
    "Request": {**_UNTYPED, "stream?": "bool", "temperature?": "float", "top_p?": "float", "top_k?": "int"},
    "CountRequest": {**_UNTYPED, "thread?": "any"},  # `thread-in-count-tokens` refuses it
    "UserMessage": {"role": "str", "output_config?": ["SystemMessageOutputConfig", "null"]},  # the `roles` rules do
    "ThreadContinue": {"previous_message_id?": "str"},  # asked for when the thread is looked up
    "Tool": {"input_schema": "InputSchema", "description?": ["str", "null"]},
    "InputSchema": {"type": "'object'"},
    "ThinkingConfigEnabled": _THINKING,
    "ThinkingConfigAdaptive": _THINKING,
    "CitationCharLocation": _FILE_ID,
    "CitationPageLocation": _FILE_ID,
    "CitationContentBlockLocation": _FILE_ID,
    "CodeExecutionResultBlock": _ABORT_REASON,
    "EncryptedCodeExecutionResultBlock": _ABORT_REASON,
    "Safeguard": {"type": "'dangerous_tool_use'"},
    "ConnectorText": {"type": "'connector_text'"},
    "MidConversationSystem": {"type": "'mid_conv_system'"},
}
NULLABLE = {"ToolResultBlock.content", "ToolResultBlock.is_error"}
# Objects whose other keys pass.
OPEN = {"InputSchema", "Safeguard", "ConnectorText", "MidConversationSystem"}
# Undocumented objects, which may stand wherever the first may.
BESIDE = {"FallbackBlock": ("ConnectorText", "MidConversationSystem")}
# Undocumented tags, which the API takes for another and leaves out of its list.
TAG_ALIASES = {"auto": "adaptive"}
# Objects that are chosen by their `type` though they have no alternative, so that the tag is part of a path.
TAGGED = {"CacheControlEphemeral", "Safeguard"}

_NOT_EMPTY = {"min_length": 1}
_PLACE_NAME = {"min_length": 1, "max_length": 255}
_CALL_ID = {"pattern": "^[a-zA-Z0-9_-]+$"}

# Lengths, ranges and patterns, which the SDK's types cannot say. The first row that fits applies.
LIMITS: dict[str, dict[str, Any]] = {
    # From the SDK's docstrings and the documentation.
    "Request.server_timeout_minutes": {"ge": 15, "le": 60},
    "Request.fallbacks": {"min_length": 1, "max_length": 3},
    "ThinkingConfigEnabled.budget_tokens": {"ge": 1024},
    "TokenTaskBudget.total": {"ge": 20_000},
    "UserLocation.country": {"min_length": 2, "max_length": 2},
    # From recorded and reported refusals.
    "Request.model": _NOT_EMPTY,
    "Request.max_tokens": {"ge": 0},
    "Tool.name": {"max_length": 128, "pattern": "^[a-zA-Z0-9_-]{1,128}$"},
    "ToolUseBlock.id": _CALL_ID,
    "ToolUseBlock.name": {"min_length": 1, "max_length": 200},
    "ServerToolUseBlock.id": {"pattern": "^srvtoolu_[a-zA-Z0-9_]+$"},
    "RequestDocumentBlock.title": {"min_length": 1, "max_length": 500},
    "WebSearch*.allowed_domains": _NOT_EMPTY,
    "WebSearch*.blocked_domains": _NOT_EMPTY,
    "Web*.max_uses": {"gt": 0},
    # From the API's OpenAPI description, of which only older editions are public.
    "Request.mcp_servers": {"max_length": 20},
    "CountRequest.mcp_servers": {"max_length": 20},
    "ToolResultBlock.tool_use_id": _CALL_ID,
    "RequestDocumentBlock.context": _NOT_EMPTY,
    "Citation*.document_index": {"ge": 0},
    "Citation*.search_result_index": {"ge": 0},
    "Citation*.start_char_index": {"ge": 0},
    "Citation*.start_block_index": {"ge": 0},
    "Citation*.start_page_number": {"ge": 1},
    "Citation*.url": _NOT_EMPTY,
    "Advisor*.max_uses": {"gt": 0},
    "WebFetch*.max_content_tokens": {"gt": 0},
    "ToolComputerUse*.display_width_px": {"ge": 1},
    "ToolComputerUse*.display_height_px": {"ge": 1},
    "ToolComputerUse*.display_number": {"ge": 0},
    "ToolTextEditor*.max_characters": {"ge": 1},
    "UserLocation.city": _PLACE_NAME,
    "UserLocation.region": _PLACE_NAME,
    "UserLocation.timezone": _PLACE_NAME,
    "Skill.skill_id": _NOT_EMPTY,
    "TokenTaskBudget.remaining": {"ge": 0},
    "ThinkingTurns.value": {"ge": 1},
    "ToolUsesTrigger.value": {"ge": 1},
    "InputTokensTrigger.value": {"ge": 1},
    "ToolUsesKeep.value": {"ge": 0},
    "InputTokensClearAtLeast.value": {"ge": 0},
}
MOST_MESSAGES = 100_000
