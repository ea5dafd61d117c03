"""The shape of a Converse request, with the limits and enums of botocore's service model.

As on AWS, an unknown member is ignored, and a null one is absent.
"""

from functools import cache
from typing import Any

from pydantic_core import SchemaValidator, ValidationError
from pydantic_core import core_schema as cs

from ...api.exceptions import InvalidValue
from ...api.values import Json
from ...checks.rule import Hit, hit
from ..bedrock import LATENCIES, SERVICE_TIERS

Schema = cs.CoreSchema

_ANY = cs.any_schema()
_STR = cs.str_schema(strict=True)
_SOME_TEXT = cs.str_schema(strict=True, min_length=1)
_NAME = cs.str_schema(strict=True, max_length=64, pattern="^[a-zA-Z0-9_-]+$")
_ID = cs.str_schema(strict=True, max_length=64, pattern="^[a-zA-Z0-9_.:-]+$")
_FRACTION = cs.float_schema(strict=True, ge=0, le=1)
_BOOL = cs.bool_schema(strict=True)
_CONSTRAINTS = ("string_too_", "string_pattern_", "too_short", "too_long", "greater_than", "less_than", "literal_")


def members(value: Json) -> Json:
    """Without those that are null."""
    return {name: member for name, member in value.items() if member is not None}


def _enum(*values: str) -> Schema:
    return cs.chain_schema([_STR, cs.literal_schema(list(values))])


def _matching(pattern: str) -> Schema:
    return cs.str_schema(strict=True, pattern=f"^({pattern})$")


def _list(item: Schema, at_least: int = 0, at_most: int | None = None) -> Schema:
    return cs.list_schema(item, strict=True, min_length=at_least, max_length=at_most)


def _object(required: dict[str, Schema], /, **optional: Schema) -> Schema:
    fields = {name: cs.typed_dict_field(schema) for name, schema in required.items()}
    for name, schema in optional.items():
        fields[name] = cs.typed_dict_field(cs.nullable_schema(schema), required=False)
    return cs.typed_dict_schema(fields, extra_behavior="ignore", strict=True)


def _union(**choices: Schema) -> Schema:
    """An object that sets one of these members."""
    return _one_member(choices, may_be_unknown=False)


def _open_union(**choices: Schema) -> Schema:
    """It also takes a lone member that is newer than this table."""
    return _one_member(choices, may_be_unknown=True)


def _one_member(choices: dict[str, Schema], may_be_unknown: bool) -> Schema:
    def check(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        known = [name for name in choices if value.get(name) is not None]
        if len(known) == 1 or (may_be_unknown and len(members(value)) == 1):
            return value
        raise InvalidValue(f"must set exactly one of the following keys: {', '.join(choices)}")

    return cs.no_info_before_validator_function(check, _object({}, **choices))


_OBJECT = _object({})
_TEXTS = _list(_object({"text": _STR}))
_CITATIONS = _object({"enabled": _BOOL})
_CACHE_POINT = _object({"type": _enum("default")}, ttl=_enum("5m", "1h"))
_IN_S3 = _object(
    {"uri": _matching(r"s3://[a-z0-9][.\-a-z0-9]{1,61}[a-z0-9](/.*)?")}, bucketOwner=_matching("[0-9]{12}")
)
_IMAGE = _object({"format": _enum("png", "jpeg", "gif", "webp"), "source": _union(bytes=_SOME_TEXT, s3Location=_IN_S3)})
_DOCUMENT = _object(
    {
        "name": cs.str_schema(strict=True, min_length=1, max_length=200),
        "source": _union(bytes=_SOME_TEXT, s3Location=_IN_S3, text=_STR, content=_TEXTS),
    },
    format=_enum("pdf", "csv", "doc", "docx", "xls", "xlsx", "html", "txt", "md"),
    citations=_CITATIONS,
)
_GUARDED = _union(
    text=_object({"text": _STR}, qualifiers=_list(_enum("grounding_source", "query", "guard_content"))),
    image=_object({"format": _enum("png", "jpeg"), "source": _union(bytes=_SOME_TEXT)}),
)
_SHARED: dict[str, Schema] = {
    "text": _STR,
    "image": _IMAGE,
    "document": _DOCUMENT,
    "video": _OBJECT,
    "searchResult": _object({"source": _STR, "title": _STR, "content": _TEXTS}, citations=_CITATIONS),
}
_CONTENT: dict[str, Schema] = {
    **_SHARED,
    "audio": _OBJECT,
    # Replies hold a `type` that is outside its enum, and it is taken back.
    "toolUse": _object({"toolUseId": _ID, "name": _NAME, "input": _ANY}),
    "toolResult": _object(
        {"toolUseId": _ID, "content": _list(_open_union(json=_ANY, **_SHARED))}, status=_enum("success", "error")
    ),
    "guardContent": _GUARDED,
    "cachePoint": _CACHE_POINT,
    "reasoningContent": _union(reasoningText=_object({"text": _STR}, signature=_STR), redactedContent=_STR),
    "citationsContent": _object({}, content=_TEXTS, citations=_list(_object({}, sourceContent=_list(_OBJECT)))),
    "toolAddition": _object({"tool": _OBJECT}),
    "toolRemoval": _object({"tool": _OBJECT}),
}
_SYSTEM: dict[str, Schema] = {"text": _SOME_TEXT, "guardContent": _GUARDED, "cachePoint": _CACHE_POINT}
_TOOL: dict[str, Schema] = {
    "toolSpec": _object({"name": _NAME, "inputSchema": _union(json=_ANY)}, description=_SOME_TEXT),
    "systemTool": _object({"name": _NAME}),
    "cachePoint": _CACHE_POINT,
}
# The kinds of item that each list can hold.
CONTENT = frozenset(_CONTENT)
RESULT = frozenset([*_SHARED, "json"])
SYSTEM = frozenset(_SYSTEM)
TOOLS = frozenset(_TOOL)

_METADATA_CHARACTER = r"[a-zA-Z0-9\s:_@$#=/+,.-]"
_REQUEST = _object(
    {},
    messages=_list(_object({"role": _enum("user", "assistant", "system"), "content": _list(_open_union(**_CONTENT))})),
    system=_list(_open_union(**_SYSTEM)),
    inferenceConfig=_object(
        {},
        maxTokens=cs.int_schema(strict=True, ge=1),
        temperature=_FRACTION,
        topP=_FRACTION,
        stopSequences=_list(_SOME_TEXT, at_most=2500),
    ),
    toolConfig=_object(
        {"tools": _list(_open_union(**_TOOL), at_least=1)},
        toolChoice=_union(auto=_OBJECT, any=_OBJECT, tool=_object({"name": _NAME})),
    ),
    outputConfig=_object(
        {},
        textFormat=_object({"type": _enum("json_schema"), "structure": _union(jsonSchema=_object({"schema": _STR}))}),
    ),
    additionalModelRequestFields=_OBJECT,
    additionalModelResponseFieldPaths=_list(cs.str_schema(strict=True, min_length=1, max_length=256), at_most=10),
    guardrailConfig=_object(
        {},
        guardrailIdentifier=_matching(
            "[a-z0-9]*|arn:aws(-[^:]+)?:bedrock:[a-z0-9-]{1,20}:[0-9]{12}:guardrail/[a-z0-9]+"
        ),
        guardrailVersion=_matching("|[1-9][0-9]{0,7}|DRAFT"),
        trace=_enum("enabled", "disabled", "enabled_full"),
        streamProcessingMode=_enum("sync", "async"),
    ),
    performanceConfig=_object({}, latency=_enum(*LATENCIES)),
    serviceTier=_object({"type": _enum(*SERVICE_TIERS)}),
    requestMetadata=cs.dict_schema(
        _matching(_METADATA_CHARACTER + "{1,256}"),
        _matching(_METADATA_CHARACTER + "{0,256}"),
        strict=True,
        max_length=16,
    ),
)


class Malformed(InvalidValue):
    """There is no request to translate."""

    def __init__(self, path: str, reason: str) -> None:
        super().__init__(f"{path}: {reason}")
        self.hit = hit("converse-malformed", path, reason=reason)


@cache
def _validator(of_item: bool) -> SchemaValidator:
    if of_item:
        return SchemaValidator(_open_union(**_CONTENT))
    return SchemaValidator(_REQUEST)


def broken_constraints(value: object, *, of_item: bool = False) -> list[Hit]:
    """Of a request, or of one content item. Raises Malformed for anything worse than a value out of bounds."""
    hits = []
    try:
        _validator(of_item).validate_python(value)
    except ValidationError as failure:
        for error in failure.errors(include_url=False):
            path = ".".join(map(str, error["loc"]))
            reason = error["msg"].removeprefix("Value error, ")
            if not error["type"].startswith(_CONSTRAINTS):
                raise Malformed(path or "the request", reason) from None
            hits.append(hit("converse-constraint", path, reason=reason))
    return hits


def kind_of(item: Json, kinds: frozenset[str]) -> str:
    """The member that an item of a well-formed list sets. Empty if it is none of `kinds`."""
    for name, member in item.items():
        if name in kinds and member is not None:
            return name
    return ""
