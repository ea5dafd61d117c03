"""Rules on what the API stores: files, with the messages that refer to them, and batches."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from pydantic_core import SchemaValidator, ValidationError, core_schema

from ...api.blocks import blocks_of
from ...api.conversation.history import placed_blocks_of
from ...api.conversation.request import Request
from ...api.values import Json, as_dict
from ..context import Context
from ..rule import DOCUMENTED, OURS, Family, Hit, Hits, Rule, hit, worded_by_us

_MAY_NAME_A_FILE = frozenset({"document", "image", "container_upload"})
_DOCUMENT_TYPES = ("application/pdf", "text/plain")
_IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")

FILES = Family(
    "Files",
    Rule(
        "file-deleted", "A message refers to a file that was deleted.", "File not found: {id}", DOCUMENTED, status=404
    ),
    Rule(
        "file-expired",
        "A message refers to a file that has expired.",
        "File has expired: {id}",
        DOCUMENTED,
        status=404,
        code="file_expired",
        own_words=True,
    ),
    Rule(
        "file-document-type",
        "A document's file is neither a PDF nor plain text.",
        "Unsupported document file format: {mime_type}. Only PDF and plaintext documents are supported.",
    ),
    worded_by_us(
        "file-image-type",
        "An image's file is not a JPEG, PNG, GIF or WebP.",
        "Unsupported image file format: {mime_type}. Only JPEG, PNG, GIF and WebP images are supported.",
    ),
    worded_by_us(
        "file-upload-invalid",
        "An upload is not multipart, lacks its file, or has a bad name or lifetime.",
        "{reason}",
    ),
    worded_by_us(
        "file-not-downloadable",
        "An uploaded file is downloaded. Only those that a tool made can be.",
        "File {id} is not downloadable. Only files that a tool made are.",
        "file_not_downloadable",
    ),
    Rule(
        "file-unknown",
        "A file id that the double never issued, and that may be a real one.",
        "the file {id!r} was neither uploaded here nor provided with add_file, so {outcome}",
        OURS,
        "notice",
    ),
)


class _Reference(NamedTuple):
    """A block that names a file."""

    path: str
    kind: str
    file_id: object


@FILES.check(*_MAY_NAME_A_FILE)
def file_references(context: Context) -> Hits:
    """A file can go at any time, so this reads past the checkpoints, and marks its hits as `rechecked`."""
    if context.request.recorded:
        return
    files = context.files
    unknown: set[str] = set()
    for path, kind, id in _references(context.request):
        if not isinstance(id, str):
            continue
        file = files.by_id.get(id)
        if file is None:
            if id not in unknown and not files.has_other_issuer:
                yield hit("file-unknown", path, id=id[:100], outcome="it is not checked", rechecked=True)
            unknown.add(id)
        elif file.deleted:
            yield hit("file-deleted", path, id=id, rechecked=True)
        elif file.has_expired(files.now()):
            yield hit("file-expired", path, id=id, rechecked=True)
        else:
            yield from _file_type(path, kind, file.mime_type)


def _file_type(path: str, kind: str, mime_type: str) -> Hits:
    bare_type = mime_type.partition(";")[0].strip().lower()
    if kind == "document" and bare_type not in _DOCUMENT_TYPES:
        yield hit("file-document-type", path, mime_type=mime_type, rechecked=True)
    elif kind == "image" and bare_type not in _IMAGE_TYPES:
        yield hit("file-image-type", path, mime_type=mime_type, rechecked=True)


def _references(request: Request) -> Iterator[_Reference]:
    # What a thread holds is not validated again, and what a summary stands for is not read.
    start = max(request.first_sent, request.history.before_summary().length)
    for link in request.history.links(start):
        if _MAY_NAME_A_FILE.isdisjoint(link.message.features):
            continue
        for placed in placed_blocks_of(link):
            yield from _references_in(placed.path, placed.block)


def _references_in(path: str, block: Json) -> Iterator[_Reference]:
    kind = block["type"]
    source = as_dict(block.get("source"))
    if kind == "container_upload":
        yield _Reference(path, kind, block.get("file_id"))
    elif kind in ("document", "image") and source.get("type") == "file":
        yield _Reference(path, kind, source.get("file_id"))
    elif kind == "document":
        for position, inner in enumerate(blocks_of(source.get("content"))):
            yield from _references_in(f"{path}.document.source.content.{position}", inner)
    elif kind == "tool_result":
        for position, inner in enumerate(blocks_of(block.get("content"))):
            yield from _references_in(f"{path}.tool_result.content.{position}", inner)


_MOST_ENTRIES = 100_000
_NOT_IN_A_BATCH = {"stream": True, "speed": "fast", "max_tokens": 0}

BATCHES = Family(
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


def check_batch(body: Json) -> Hit | None:
    """What is wrong with the batch as a whole."""
    try:
        _batch_validator().validate_python(body)
    except ValidationError as failure:
        error = failure.errors(include_url=False)[0]
        path = ".".join(map(str, error["loc"]))
        return hit("batch-invalid", path, reason=error["msg"])

    ids = Counter(entry["custom_id"] for entry in body["requests"])
    commonest, count = ids.most_common(1)[0]
    if count > 1:
        return hit("batch-id-duplicate", "requests", id=commonest)
    return None


def check_entry(params: Json) -> Hits:
    """What a request may ask for on its own, but not in a batch."""
    for name, value in _NOT_IN_A_BATCH.items():
        if params.get(name) == value:
            yield hit("batch-param-unsupported", name)


@cache
def _batch_validator() -> SchemaValidator:
    custom_id = core_schema.str_schema(
        strict=True,
        min_length=1,
        max_length=64,
        pattern="^[a-zA-Z0-9_-]{1,64}$",
    )
    entry = _closed_object(custom_id=custom_id, params=core_schema.dict_schema(strict=True))
    entries = core_schema.list_schema(entry, min_length=1, max_length=_MOST_ENTRIES, fail_fast=True)
    return SchemaValidator(_closed_object(requests=entries))


def _closed_object(**schemas: core_schema.CoreSchema) -> core_schema.CoreSchema:
    fields = {name: core_schema.typed_dict_field(schema) for name, schema in schemas.items()}
    return core_schema.typed_dict_schema(fields, extra_behavior="forbid")
