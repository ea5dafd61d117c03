"""The shape of a request body, as a table for pydantic's validator.

The API validates with pydantic too, so paths and reasons come out in its words. The core schema is written directly:
building the same thing from classes would double the server's start-up time. Fields stand in the order in which the
API checks them.
"""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from pydantic_core import ErrorDetails, SchemaValidator
from pydantic_core import core_schema as cs

from ..common.values import as_dict
from .models import EFFORTS

Schema = cs.CoreSchema
HIDDEN_TAG = "~"  # opens the tags of our own unions, which the API's paths do not have

_ANY = cs.any_schema()
_STR = cs.str_schema(strict=True)
_INT = cs.int_schema(strict=True)
_NUMBER = cs.float_schema(strict=True)
_BOOL = cs.bool_schema(strict=True)
_DICT = cs.dict_schema(strict=True)
_null_or = cs.nullable_schema


def _list(item: Schema) -> Schema:
    return cs.list_schema(item, strict=True)


def _one_of(*values: str) -> Schema:
    return cs.literal_schema(list(values))


def _object(required: Mapping[str, Schema], open_ended: bool = False, /, **optional: Schema) -> Schema:
    fields = {name: cs.typed_dict_field(schema) for name, schema in required.items()}
    fields |= {name: cs.typed_dict_field(schema, required=False) for name, schema in optional.items()}
    return cs.typed_dict_schema(fields, extra_behavior="ignore" if open_ended else "forbid", strict=True)


def _typed(required: Mapping[str, Schema], open_ended: bool = False, /, **optional: Schema) -> Schema:
    return _object(required, open_ended, type=_ANY, **optional)


def _by_type(**choices: Schema) -> Schema:
    return cs.tagged_union_schema(dict(sorted(choices.items())), "type", from_attributes=False)


def _either(test: Callable[[Any], bool], if_true: Schema, otherwise: Schema) -> Schema:
    yes, no = f"{HIDDEN_TAG}yes", f"{HIDDEN_TAG}no"
    return cs.tagged_union_schema({yes: if_true, no: otherwise}, lambda value: yes if test(value) else no)


def visible_path(error: ErrorDetails) -> list[str | int]:
    """An error's location without the tags of our own unions. An unknown key stays, whatever it looks like."""
    location = error["loc"]
    unknown_key = location[-1:] if error["type"] == "extra_forbidden" else ()
    steps = location[: len(location) - len(unknown_key)]
    return [*(step for step in steps if not str(step).startswith(HIDDEN_TAG)), *unknown_key]


def _text_or(schema: Schema) -> Schema:
    return _either(lambda value: isinstance(value, str), _ANY, schema)


_CACHE = _null_or(_by_type(ephemeral=_typed({}, ttl=_one_of("5m", "1h"))))


def _block(required: Mapping[str, Schema], /, **optional: Schema) -> Schema:
    return _typed(required, cache_control=_CACHE, **optional)


_URL = _typed({"url": _STR})
_FILE = _typed({"file_id": _STR})
_IMAGE_TYPES = _one_of("image/jpeg", "image/png", "image/gif", "image/webp")
_TEXT = _block({"text": _STR}, citations=_null_or(_list(_DICT)))
_IMAGE = _block(
    {"source": _by_type(base64=_typed({"media_type": _IMAGE_TYPES, "data": _STR}), url=_URL, file=_FILE)},
    transformations=_null_or(_DICT),
)
_DOCUMENT_SOURCE = _by_type(
    base64=_typed({"media_type": _one_of("application/pdf"), "data": _STR}),
    text=_typed({"media_type": _one_of("text/plain"), "data": _STR}),
    content=_typed({"content": _ANY}),
    url=_URL,
    file=_FILE,
)
_DOCUMENT = _block(
    {"source": _DOCUMENT_SOURCE}, citations=_null_or(_DICT), context=_null_or(_STR), title=_null_or(_STR)
)
_SEARCH_RESULT = _block({"content": _list(_TEXT), "source": _STR, "title": _STR}, citations=_DICT)
_RESULT_BLOCK = _by_type(
    text=_TEXT,
    image=_IMAGE,
    document=_DOCUMENT,
    search_result=_SEARCH_RESULT,
    tool_reference=_block({"tool_name": _STR}),
    browser_state=_ANY,
)
_SERVER_RESULT = {"tool_use_id": _STR, "content": _ANY}

BLOCKS: dict[str, Schema] = {
    "text": _TEXT,
    "image": _IMAGE,
    "document": _DOCUMENT,
    "search_result": _SEARCH_RESULT,
    "thinking": _typed({"signature": _STR, "thinking": _STR}),
    "redacted_thinking": _typed({"data": _STR}),
    "tool_use": _block(
        {"id": cs.str_schema(strict=True, pattern="^[a-zA-Z0-9_-]+$"), "name": _STR, "input": _DICT},
        caller=_DICT,
        toolset_name=_null_or(_STR),
    ),
    "tool_result": _block(
        {"tool_use_id": _STR},
        content=_null_or(_text_or(_list(_RESULT_BLOCK))),
        is_error=_null_or(_BOOL),
        status=_one_of("running", "completed", "failed"),
        toolset_name=_null_or(_STR),
    ),
    "server_tool_use": _block(
        {"id": cs.str_schema(strict=True, pattern="^srvtoolu_[a-zA-Z0-9_]+$"), "name": _STR, "input": _DICT},
        caller=_DICT,
    ),
    "web_search_tool_result": _block(_SERVER_RESULT, caller=_DICT),
    "web_fetch_tool_result": _block(_SERVER_RESULT, caller=_DICT),
    "advisor_tool_result": _block(_SERVER_RESULT),
    "code_execution_tool_result": _block(_SERVER_RESULT),
    "bash_code_execution_tool_result": _block(_SERVER_RESULT),
    "text_editor_code_execution_tool_result": _block(_SERVER_RESULT),
    "tool_search_tool_result": _block(_SERVER_RESULT),
    "mcp_tool_use": _block({"id": _STR, "name": _STR, "input": _DICT, "server_name": _STR}),
    "mcp_tool_result": _block({"tool_use_id": _STR}, content=_ANY, is_error=_BOOL),
    "mcp_tool_listing": _typed({"mcp_server_name": _STR, "tools": _ANY}),
    "container_upload": _block({"file_id": _STR}),
    "compaction": _block({}, content=_ANY, encrypted_content=_ANY, signature=_ANY, tool_changes=_ANY),
    "tool_addition": _block({"tool": _DICT}),
    "tool_removal": _block({"tool": _DICT}),
    "fallback": _typed({"from": _DICT, "to": _DICT}, trigger=_ANY),
    "connector_text": _ANY,
    "mid_conv_system": _ANY,
}

_CONTENT = _text_or(_list(_by_type(**BLOCKS)))
_EFFORT = _null_or(_one_of(*EFFORTS))
_MESSAGE_CONFIG = _null_or(_object({}, effort=_EFFORT))
_MESSAGE = _either(
    lambda message: as_dict(message).get("role") == "system",
    _object(
        {"role": _STR},
        content=_CONTENT,
        clear_at=_null_or(_one_of("next_user_message", "never")),
        output_config=_MESSAGE_CONFIG,
    ),
    _object({"role": _STR, "content": _CONTENT}, output_config=_MESSAGE_CONFIG),
)

CUSTOM_TOOL = _block(
    {
        "name": cs.str_schema(strict=True, max_length=128, pattern="^[a-zA-Z0-9_-]{1,128}$"),
        "input_schema": _object({"type": _one_of("object")}, True),
    },
    description=_null_or(_STR),
    allowed_callers=_list(_STR),
    defer_loading=_BOOL,
    eager_input_streaming=_null_or(_BOOL),
    input_examples=_list(_DICT),
    strict=_BOOL,
)
# Built-in tools come in new versions without a beta, so their own fields are not checked.
_TOOL = cs.tagged_union_schema(
    {"custom": CUSTOM_TOOL, f"{HIDDEN_TAG}built-in": _typed({}, True, cache_control=_CACHE)},
    lambda tool: "custom" if as_dict(tool).get("type") in (None, "custom") else f"{HIDDEN_TAG}built-in",
)

_THINKING_OPTIONS = {
    "display": _null_or(_STR),
    "block_binding": _null_or(_object({}, prefix_mismatch_behavior=_null_or(_one_of("error", "drop_block")))),
}
_ADAPTIVE = _typed({}, **_THINKING_OPTIONS)
_THINKING = _either(
    lambda thinking: as_dict(thinking).get("type") == "auto",  # undocumented, but taken as adaptive
    _ADAPTIVE,
    _by_type(
        adaptive=_ADAPTIVE,
        between_tools=_typed({}),
        disabled=_typed({}),
        enabled=_typed({"budget_tokens": cs.int_schema(strict=True, ge=1024)}, **_THINKING_OPTIONS),
    ),
)
_ANY_CHOICE = _typed({}, disable_parallel_tool_use=_BOOL)
_FORMAT = _null_or(_object({"type": _one_of("json_schema"), "schema": _DICT}))

FIELDS: dict[str, Schema] = {
    "output_format": _FORMAT,
    "model": cs.str_schema(strict=True, min_length=1),
    "tool_choice": _by_type(
        auto=_ANY_CHOICE, any=_ANY_CHOICE, tool=_typed({"name": _STR}, disable_parallel_tool_use=_BOOL), none=_typed({})
    ),
    "tools": _list(_TOOL),
    "messages": _list(_MESSAGE),
    "system": _text_or(_list(_block({"text": _STR}, citations=_ANY))),
    "thinking": _THINKING,
    "output_config": _object({}, effort=_EFFORT, format=_FORMAT, task_budget=_null_or(_DICT)),
    "context_management": _null_or(_DICT),
    "max_tokens": cs.int_schema(strict=True, ge=0),
    "metadata": _object({}, user_id=_null_or(_STR)),
    "stop_sequences": _list(_STR),
    "service_tier": _one_of("auto", "standard_only"),
    "stream": _BOOL,
    "container": _null_or(_text_or(_DICT)),
    "inference_geo": _null_or(_STR),
    "temperature": _NUMBER,
    "top_p": _NUMBER,
    "top_k": _INT,
    "cache_control": _CACHE,
    "speed": _null_or(_one_of("standard", "fast")),
    "mcp_servers": _list(_DICT),
    "thread": _null_or(_by_type(**{"create": _typed({}), "continue": _typed({}, previous_message_id=_STR)})),
    "compaction": _null_or(_DICT),
    "diagnostics": _null_or(_DICT),
    "resumption": _null_or(_DICT),
    "billing_policy": _null_or(_DICT),
    "fallbacks": _ANY,
    "fallback_credit_token": _ANY,
    "server_timeout_minutes": _null_or(_INT),
}

NOT_FOR_COUNTING = frozenset(
    {"max_tokens", "temperature", "metadata", "service_tier", "stop_sequences", "stream", "inference_geo"}
)


@cache
def validator(counting: bool) -> SchemaValidator:
    fields = {
        name: cs.typed_dict_field(schema, required=name in ("model", "messages", "max_tokens"))
        for name, schema in FIELDS.items()
        if not (counting and name in NOT_FOR_COUNTING)
    }
    return SchemaValidator(cs.typed_dict_schema(fields, extra_behavior="forbid", strict=True))
