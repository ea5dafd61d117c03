"""Rules on the shape of the body: fields, their types, and the betas that they need.

The API validates a body with pydantic, and so does `api/schema`. Most of this file turns one of pydantic's errors into
the rule that names it, in the API's words.
"""

import re
from typing import Any

from pydantic_core import ErrorDetails

from ...api import schema
from ...api.catalog import betas
from ...api.conversation.request import Request
from ...api.schema.description import is_newer_name
from ...api.values import Json, as_dict, as_str
from ..context import Context
from ..own_output import is_our_own_output
from ..rule import DOCUMENTED, INFERRED, RECORDED, Family, Hit, Hits, Rule, hit, notice
from .envelope import has_unknown_beta

ROLE_NAMES = ("user", "assistant", "system")
_EXTRA = "Extra inputs are not permitted"


def _shape(id: str, trigger: str, reason: str = "{reason}", evidence: str = RECORDED) -> Rule:
    return Rule(id, trigger, "{location}: " + reason, evidence)


FAMILY = Family(
    "Fields and types",
    Rule(
        "output-format-deprecated",
        "Top-level `output_format` without its beta.",
        "output_format: This field is deprecated. Use 'output_config.format' instead. See "
        "https://platform.claude.com/docs/en/build-with-claude/structured-outputs for more information.",
    ),
    Rule(
        "mcp-needs-beta",
        "`mcp_servers` without its beta.",
        "mcp_servers: this parameter requires anthropic-beta: mcp-client-2026-09-15 (or mcp-client-2025-11-20)",
    ),
    _shape("field-required", "A required field is missing.", "Field required"),
    _shape("field-type", 'A field has the wrong JSON type. Nothing is coerced: `"16"` and `16.0` are not integers.'),
    _shape("field-null", "`null` where the SDK's type does not allow it."),
    _shape("field-value", "A value outside its allowed set, where no other rule covers it.", evidence=INFERRED),
    _shape("field-length", "A string or an array is too long or too short, such as a document's `title`."),
    _shape("field-range", "A number is out of range, such as `max_uses: 0`."),
    _shape("extra-field", "An unknown key, even with a null value.", _EXTRA),
    _shape("count-tokens-extra-field", "A field that `count_tokens` does not take, such as `max_tokens`.", _EXTRA),
    _shape("beta-field-without-header", "A beta field without its beta.", _EXTRA),
    _shape("block-type-unknown", "An unknown block type, or a beta block without its beta."),
    _shape("model-empty", "`model` is empty."),
    _shape("max-tokens-negative", "`max_tokens` is below 0.", "must be greater than or equal to 0"),
    _shape("service-tier-invalid", "An unknown `service_tier`."),
    _shape("effort-invalid", "An unknown effort level."),
    _shape("thinking-type-unknown", "An unknown `thinking.type`."),
    _shape("thinking-config-extra-field", "A key that this thinking type does not take.", _EXTRA),
    _shape("block-binding-needs-beta", "`thinking.block_binding` without its beta.", _EXTRA),
    _shape(
        "display-invalid", "An unknown `display`, or one without its beta.", "Input should be 'summarized', 'omitted'"
    ),
    _shape("budget-missing", "Manual thinking without `budget_tokens`.", "Field required"),
    _shape("budget-too-small", "`budget_tokens` is below 1024."),
    _shape("signature-missing", "A thinking block has no `signature` key.", "Field required"),
    _shape("thinking-text-missing", "A thinking block has no `thinking` key.", "Field required"),
    _shape("block-extra-field", "Any other key on a thinking block, `cache_control` included.", _EXTRA),
    _shape("tool-use-id-pattern", "A tool call's id is empty or holds a character such as `.` or `:`."),
    _shape("server-tool-id-pattern", "A server tool call's id does not start `srvtoolu_`."),
    _shape("tool-input-not-object", "A tool call's `input` is not an object.", "Input should be an object"),
    _shape(
        "tool-result-content-type",
        "A tool result's `content` is neither a string nor a list.",
        "Found {found}, but `tool_result` content must either be a string or a list of content blocks.",
    ),
    _shape("tool-name-pattern", "A tool's name holds a bad character, or is over 128 long."),
    _shape("tool-schema-type", "A tool's `input_schema` is not an object of type `object`."),
    _shape(
        "tool-type-unknown",
        "A tool's `type` is not a built-in tool's, such as `function` or a misspelling.",
        evidence=INFERRED,
    ),
    _shape("output-format-type", "`format.type` is not `json_schema`."),
    _shape("cache-ttl-invalid", "A `ttl` other than 5m or 1h."),
    _shape("image-media-type", "An image's media type is not JPEG, PNG, GIF or WebP."),
    _shape("document-media-type", "A document's media type does not fit its source."),
    Rule(
        "compaction-needs-beta",
        "`compaction` without its beta.",
        "compaction: this parameter requires anthropic-beta: compact-2026-09-04",
        DOCUMENTED,
        own_words=True,
    ),
    notice(
        "field-unknown",
        "An unknown field, block or value, under a beta that mockclaude does not know.",
        "{location} is unknown to mockclaude. It passes because a beta in the request may add it.",
    ),
    notice(
        "field-passed-through",
        "An unknown field in Converse's `additionalModelRequestFields`.",
        "{path} is unknown to mockclaude. It passes because Bedrock takes some fields that the API does not.",
    ),
    notice(
        "tool-version-unknown",
        "An unknown version of a built-in tool or a context edit, or a tool dated after all that mockclaude knows.",
        "{location}: mockclaude does not know {name!r}; the live API refuses it unless it is new.",
    ),
)

# Any one of its betas allows a field.
_FIELD_BETAS = {
    "context_management": (betas.CONTEXT_MANAGEMENT, betas.COMPACT_AT_THRESHOLD),
    "thread": (betas.THREADS,),
    "safeguards": (betas.SAFEGUARDS,),
}
_MESSAGE_FIELD_BETAS = {
    "output_config": betas.PER_MESSAGE_EFFORT,
    "clear_at": (betas.CLEAR_AT,),
}


@FAMILY.check(".output_format", ".mcp_servers")
def early_beta_fields(context: Context) -> Hits:
    """The API looks at these two before it validates the body."""
    request = context.request
    fields = request.fields
    if fields.get("output_format") and not request.may_have_beta(*betas.STRUCTURED_OUTPUTS):
        yield hit("output-format-deprecated", "output_format")
    if fields.get("mcp_servers") and not request.may_have_beta(*betas.MCP):
        yield hit("mcp-needs-beta", "mcp_servers")


@FAMILY.check()
def fields_and_types(context: Context) -> Hits:
    request = context.request
    unchecked = _unchecked_fields(context)
    has_beta_fields = not _FIELD_BETAS.keys().isdisjoint(request.fields)
    if has_beta_fields or not schema.is_well_formed(unchecked, request.counting):
        yield from _known_fields(context, unchecked)
        yield from _extra_fields(context)
        return

    # Most bodies are well formed, which leaves only what the schema cannot say.
    if "messages" in request.fields:
        yield from _message_options(context)
    if "thinking" in request.fields:
        yield from _thinking_options(request)


@FAMILY.check(".compaction", "compaction")
def compaction_betas(context: Context) -> Hits:
    request = context.request
    if request.may_have_beta(betas.COMPACT_ON_DEMAND):
        return
    if request.fields.get("compaction"):
        yield hit("compaction-needs-beta", "compaction")
    if request.may_have_beta(betas.COMPACT_AT_THRESHOLD):
        return
    reason = "Input tag 'compaction' found using 'type' does not match any of the expected tags"
    for placed in context.placed_blocks("compaction"):
        yield hit("block-type-unknown", placed, location=placed.path, reason=reason)


def _unchecked_fields(context: Context) -> Json:
    """The body, less the messages and the tools that have passed before."""
    request = context.request
    fields = dict(request.fields)
    if fields.get("messages") == []:
        fields["messages"] = [link.message.raw for link in context.sent]
    if request.tools.items and not context.fresh_tools:
        fields.pop("tools", None)
    return fields


def _known_fields(context: Context, unchecked: Json) -> Hits:
    """Each field that the API knows, in the API's order."""
    request = context.request
    for name, required in schema.request_fields(request.counting).items():
        if name not in request.fields:
            if required:
                yield hit("field-required", name, location=name)
            continue
        if name in schema.SAMPLING or _lacks_its_beta(request, name):
            continue
        if name in unchecked:
            yield from field_shape(context, name, unchecked[name])
        if name == "messages":
            yield from _message_options(context)
        elif name == "thinking":
            yield from _thinking_options(request)


def _extra_fields(context: Context) -> Hits:
    """Each field that the API does not take from this request, in the body's order."""
    request = context.request
    known = schema.request_fields(request.counting)
    for name in request.fields:
        if request.new_version and name in schema.SAMPLING:
            continue  # that is `sampling-removed`
        if name not in known:
            yield from _unknown_field(context, name)
        elif _lacks_its_beta(request, name):
            yield hit("beta-field-without-header", name, location=name)


def _lacks_its_beta(request: Request, name: str) -> bool:
    if name not in _FIELD_BETAS or request.fields[name] is None:
        return False
    return not request.may_have_beta(*_FIELD_BETAS[name])


def _unknown_field(context: Context, name: str) -> Hits:
    if has_unknown_beta(context.request):
        yield hit("field-unknown", name, location=name)
        return
    if context.request.cloud.takes_other_fields:
        yield hit("field-passed-through", name)
        return
    # The API names a wrong role ahead of an unknown field.
    for link in context.sent:
        if link.message.role not in ROLE_NAMES:
            yield hit("role-unknown", link, role=link.message.role)
    if name in schema.NOT_FOR_COUNTING:
        yield hit("count-tokens-extra-field", name, location=name)
    else:
        yield hit("extra-field", name, location=name)


def _message_options(context: Context) -> Hits:
    request = context.request
    count = request.history.length - request.first_sent
    if count > schema.MOST_MESSAGES:
        reason = f"List should have at most {schema.MOST_MESSAGES} items after validation, not {count}"
        yield hit("field-length", "messages", location="messages", reason=reason)

    for link in context.sent:
        message = as_dict(link.message.raw)
        for name, needed in _MESSAGE_FIELD_BETAS.items():
            if message.get(name) is None or request.may_have_beta(*needed):
                continue
            path = f"{link.path}.{name}"
            yield hit("beta-field-without-header", path, location=path)


def _thinking_options(request: Request) -> Hits:
    thinking = request.thinking
    location = f"thinking.{thinking.get('type')}"
    if "block_binding" in thinking and not request.may_have_beta(betas.BINDING_CONTROLS):
        yield hit("block-binding-needs-beta", "thinking.block_binding", location=f"{location}.block_binding")

    display = thinking.get("display")
    if display in (None, "summarized", "omitted") or has_unknown_beta(request):
        return
    beta = betas.DISPLAY.get(as_str(display))
    if not beta or not request.may_have_beta(beta):
        yield hit("display-invalid", "thinking.display", location=f"{location}.display")


# From pydantic's errors to rules

# Each row has kinds of error, a pattern for the location, and a rule. The first row that fits names the rule.
_RULE_BY_ERROR = [
    ("missing", r"\.thinking\.signature$", "signature-missing"),
    ("missing", r"\.thinking\.thinking$", "thinking-text-missing"),
    ("missing", r"^thinking\.enabled\.budget_tokens$", "budget-missing"),
    ("missing literal_error dict_type", r"\.custom\.input_schema(\.type)?$", "tool-schema-type"),
    ("missing", "", "field-required"),
    ("extra_forbidden", r"^thinking\.", "thinking-config-extra-field"),
    ("extra_forbidden", r"\.content\.\d+\.(redacted_)?thinking\.", "block-extra-field"),
    ("extra_forbidden", "", "extra-field"),
    ("union_tag_invalid", r"^thinking$", "thinking-type-unknown"),
    ("union_tag_invalid", r"\.content\.\d+$", "block-type-unknown"),
    ("union_tag_invalid", r"^tools\.\d+$", "tool-type-unknown"),
    ("string_too_short", r"^model$", "model-empty"),
    ("greater_than_equal", r"^max_tokens$", "max-tokens-negative"),
    ("greater_than_equal", r"budget_tokens$", "budget-too-small"),
    ("string_pattern_mismatch", r"\.(tool_use\.id|tool_result\.tool_use_id)$", "tool-use-id-pattern"),
    ("string_pattern_mismatch", r"\.(server_tool_use\.id|tool_use_id)$", "server-tool-id-pattern"),
    ("string_pattern_mismatch string_too_long", r"\.custom\.name$", "tool-name-pattern"),
    ("dict_type", r"\.tool_use\.input$", "tool-input-not-object"),
    ("list_type", r"\.tool_result\.content$", "tool-result-content-type"),
    ("literal_error", r"^service_tier$", "service-tier-invalid"),
    ("literal_error", r"output_config\.effort$", "effort-invalid"),
    ("literal_error", r"format\.type$", "output-format-type"),
    ("literal_error", r"\.ttl$", "cache-ttl-invalid"),
    ("literal_error", r"\.image\.source\.base64\.media_type$", "image-media-type"),
    ("literal_error", r"\.media_type$", "document-media-type"),
    ("literal_error union_tag_invalid", "", "field-value"),
    ("string_too_short string_too_long too_short too_long", "", "field-length"),
    ("greater_than greater_than_equal less_than_equal", "", "field-range"),
]
_ERRORS_THAT_A_BETA_MAY_LIFT = ("extra_forbidden", "union_tag_invalid", "literal_error")
_OBJECTS_WITH_A_SHAPE = re.compile(r"^(messages\.\d+|metadata|output_config|.*\.input_schema)$")
# A location names the member of each union that it passes through, as in `tools.0.custom.name`. A path does not.
_UNION_MEMBER = re.compile(r"(\.content\.\d+|^tools\.\d+|^thinking|^tool_choice)\.\w+(?=\.)")


def field_shape(context: Context, name: str, value: Any) -> Hits:
    """A hit for each way in which one field does not fit the schema."""
    for error in schema.field_errors(name, value):
        if not is_our_own_output(context, error):
            yield _explain(context, error)


def _explain(context: Context, error: ErrorDetails) -> Hit:
    kind = error["type"]
    steps: list[Any] = schema.visible_path(error)
    if steps[0] == "messages" and len(steps) > 1:
        steps[1] += context.sent[0].length - 1  # the messages that have passed were left out
    if kind == "union_tag_not_found" and isinstance(error["input"], dict):
        kind = "missing"
        steps = [*steps, "type"]

    location = ".".join(map(str, steps))
    path = _UNION_MEMBER.sub(r"\1", location)
    is_whole_tool = steps[0] == "tools" and len(steps) == 2
    if kind == "union_tag_invalid" and is_whole_tool:
        path += ".type"

    if kind in _ERRORS_THAT_A_BETA_MAY_LIFT and has_unknown_beta(context.request):
        return hit("field-unknown", path, location=location)

    details = error.get("ctx", {})
    name = as_str(details.get("tag", error["input"]))
    expected = details.get("expected_tags") or details.get("expected", "")
    if steps[-1] != "name" and is_newer_name(name, expected):
        return hit("tool-version-unknown", path, location=location, name=name)

    rule = _rule_for(kind, location, error["input"])
    reason = _reason(error, location)
    return hit(rule, path, location=location, reason=reason, found=_type_in_words(error["input"]))


def _rule_for(kind: str, location: str, value: object) -> str:
    for kinds, pattern, rule in _RULE_BY_ERROR:
        if kind in kinds.split() and re.search(pattern, location):
            return rule
    if value is None:
        return "field-null"
    return "field-type"


def _reason(error: ErrorDetails, location: str) -> str:
    """Pydantic's words, but for the few that the API changes."""
    kind = error["type"]
    if kind == "list_type":
        return "Input should be a valid array"
    if kind in ("dict_type", "union_tag_not_found", "model_attributes_type"):
        if _OBJECTS_WITH_A_SHAPE.match(location):
            return "Input does not match the expected shape."
        return "Input should be an object"
    if kind == "union_tag_invalid":
        discriminator = error["ctx"]["discriminator"]
        return error["msg"].replace(f"using {discriminator}", "using 'type'")
    if kind == "too_short" and location.endswith("_domains"):
        return "Empty list of domains is ambiguous. Provide at least one domain or null."
    if kind == "string_type" and location.endswith(".role"):
        return "Input should be " + ", ".join(map(repr, ROLE_NAMES))
    return error["msg"]


def _type_in_words(value: object) -> str:
    """For a value that is neither a string nor a list."""
    if isinstance(value, dict):
        return "an object"
    if isinstance(value, bool):
        return "a boolean"
    return "a number"
