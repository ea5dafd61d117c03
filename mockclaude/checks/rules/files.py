"""Rules on uploads, and on the files that messages refer to."""

from collections.abc import Iterator

from ...api.blocks import blocks_of
from ...api.conversation.history import placed_blocks_of
from ...api.conversation.request import Request
from ...api.values import Json, as_dict
from ..context import Context
from ..rule import DOCUMENTED, OURS, Family, Hits, Rule, hit, worded_by_us

_BLOCKS = frozenset({"document", "image", "container_upload"})
_TYPES = {
    "document": ("application/pdf", "text/plain"),
    "image": ("image/jpeg", "image/png", "image/gif", "image/webp"),
}

FAMILY = Family(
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


def _references_in(path: str, block: Json) -> Iterator[tuple[str, str, object]]:
    """The path, block type and file id of each."""
    kind, source = block["type"], as_dict(block.get("source"))
    if kind == "container_upload":
        yield path, kind, block.get("file_id")
    elif kind in _TYPES and source.get("type") == "file":
        yield path, kind, source.get("file_id")
    elif kind in ("tool_result", "document"):
        field, holder = ("content", block) if kind == "tool_result" else ("source.content", source)
        for position, inner in enumerate(blocks_of(holder.get("content"))):
            yield from _references_in(f"{path}.{kind}.{field}.{position}", inner)


def _references(request: Request) -> Iterator[tuple[str, str, object]]:
    """What a thread holds is not validated again, and what a summary stands for is not read."""
    for link in request.history.links(max(request.first_sent, request.history.before_summary().length)):
        if not _BLOCKS.isdisjoint(link.message.features):
            for placed in placed_blocks_of(link):
                yield from _references_in(placed.path, placed.block)


@FAMILY.check(*_BLOCKS)
def file_references(context: Context) -> Hits:
    """A file can go at any time, so this reads past the checkpoints, and marks its hits as `rechecked`."""
    files, unknown = context.files, set()
    for path, kind, id in () if context.request.recorded else _references(context.request):
        if not isinstance(id, str):
            continue
        file = files.by_id.get(id)
        if file is None:
            if id not in unknown and not files.has_other_issuer:
                yield hit("file-unknown", path, id=id[:100], outcome="it is not checked", rechecked=True)
            unknown.add(id)
        elif file.deleted or file.has_expired(files.now()):
            yield hit("file-deleted" if file.deleted else "file-expired", path, id=id, rechecked=True)
        elif kind in _TYPES and file.mime_type.partition(";")[0].strip().lower() not in _TYPES[kind]:
            yield hit(f"file-{kind}-type", path, mime_type=file.mime_type, rechecked=True)
