"""Rules on a batch as a whole, and on what its entries may not ask for."""

from collections import Counter
from functools import cache

from pydantic_core import SchemaValidator, ValidationError
from pydantic_core import core_schema as cs

from ...api.values import Json
from ..rule import DOCUMENTED, Family, Hit, Hits, Rule, hit, worded_by_us

MOST_ENTRIES = 100_000

FAMILY = Family(
    "Message batches",
    Rule(
        "batch-invalid",
        "A batch has no entries or over 100,000, or an entry lacks `params` or a valid `custom_id`.",
        "{path}: {reason}",
    ),
    Rule(
        "batch-id-duplicate",
        "Two entries have one `custom_id`.",
        "requests: `custom_id`s must be unique within a batch. Duplicate `custom_id` found: {id}",
        DOCUMENTED,
        own_words=True,
    ),
    worded_by_us(
        "batch-param-unsupported",
        "An entry streams, asks for fast mode, or has `max_tokens: 0`.",
        "{path}: this value is not supported in a batch",
    ),
)


@cache
def _validator() -> SchemaValidator:
    def closed(**fields: cs.CoreSchema) -> cs.CoreSchema:
        return cs.typed_dict_schema({k: cs.typed_dict_field(v) for k, v in fields.items()}, extra_behavior="forbid")

    custom_id = cs.str_schema(strict=True, min_length=1, max_length=64, pattern="^[a-zA-Z0-9_-]{1,64}$")
    entry = closed(custom_id=custom_id, params=cs.dict_schema(strict=True))
    return SchemaValidator(
        closed(requests=cs.list_schema(entry, min_length=1, max_length=MOST_ENTRIES, fail_fast=True))
    )


def check_batch(body: Json) -> Hit | None:
    try:
        _validator().validate_python(body)
    except ValidationError as failure:
        error = failure.errors(include_url=False)[0]
        return hit("batch-invalid", ".".join(map(str, error["loc"])), reason=error["msg"])
    [(id, count)] = Counter(entry["custom_id"] for entry in body["requests"]).most_common(1)
    return hit("batch-id-duplicate", "requests", id=id) if count > 1 else None


def check_entry(params: Json) -> Hits:
    for name, value in (("stream", True), ("speed", "fast"), ("max_tokens", 0)):
        if params.get(name) == value:
            yield hit("batch-param-unsupported", name)
