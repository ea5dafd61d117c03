"""Rules on images and documents."""

import re

from ...api import media
from ...api.catalog.models import Model
from ...api.values import Json, as_dict, as_str
from ..context import Context
from ..rule import Family, Hits, Rule, hit
from .envelope import has_unknown_beta

_MAX_BASE64 = 10 * 1024 * 1024
_MAX_SIDE = 8000
_MANY_IMAGES = 20
_MAX_SIDE_AMONG_MANY = 2000
_RULE_BY_PDF_CONDITION = {
    "broken": "document-invalid",
    "locked": "document-locked",
    "doubtful": "media-damaged",
}

_PLACEHOLDER = re.compile(r"<[^<>]{1,80}>|\[[^][]{1,80}\]")  # that a recorder put in place of the data

FAMILY = Family(
    "Images and documents",
    Rule("media-url", "A URL is not HTTPS.", "Only HTTPS URLs are supported."),
    Rule(
        "image-too-large",
        "An image's base64 is over 10 MB.",
        "{path}.image.source.base64: image exceeds 10 MB maximum: {size} bytes > 10485760 bytes",
    ),
    Rule(
        "image-bad-data",
        "An image is empty, is not base64, or cannot be decoded. A bare header passes, as a placeholder.",
        "Could not process image",
        variants=(
            "{path}.image.source.base64: invalid base64 data",
            "{path}.image.source.base64: image cannot be empty",
        ),
    ),
    Rule(
        "image-type-mismatch",
        "An image's bytes are of another format than its media type. Retired models took this.",
        "{path}.image.source.base64: The image was specified using the {declared} media type, "
        "but the image appears to be a {actual} image",
    ),
    Rule(
        "image-dimensions",
        "A side is over 8,000 pixels.",
        "{path}.image.source.base64.data: At least one of the image dimensions exceed max allowed size: 8000 pixels",
        code="image_dimensions_too_large",
    ),
    Rule(
        "media-too-many",
        "Over 100 images on a model with a 200,000-token window, or over 600 on others.",
        "too many images and documents: {images} + {documents} > {limit}",
    ),
    Rule(
        "document-invalid",
        "A base64 document is not a PDF.",
        "{path}.pdf.source.base64.data: The PDF specified was not valid.",
    ),
    Rule(
        "document-locked",
        "A PDF needs a password.",
        "{path}.pdf.source.base64.data: The PDF specified is password protected.",
        "documented: PDF support",
    ),
    Rule(
        "document-too-many-pages",
        "Over 100 PDF pages in all on a model with a 200,000-token window, or over 600 on others.",
        "{path}.pdf.source.base64.data: A maximum of {limit} PDF pages may be provided.",
        "documented: PDF support; reported: anthropics/claude-code issue 6231",
    ),
    Rule(
        "media-damaged",
        "A PDF, JPEG, GIF or WebP is cut short or damaged, in a way that some readers forgive.",
        "{path}: this file is cut short or damaged, and the live API may refuse it",
        "inferred",
        "notice",
    ),
    Rule(
        "image-dimensions-among-many",
        "A side is over 2,000 pixels, in a request with over 20 images. One model was seen to take it.",
        "{path}: the live API is likely to answer: At least one of the image dimensions exceed max allowed size for "
        "many-image requests: 2000 pixels",
        "documented: vision; disputed: earendil-works/pi pull 120",
        "notice",
    ),
)


@FAMILY.check("image")
def images(context: Context) -> Hits:
    for path, block in context.with_nested("image"):
        source = as_dict(block.get("source"))
        if _was_scrubbed(source, context):
            continue
        if source.get("type") == "base64":
            yield from _inline_image(path, block, source, context.request.model)
        elif _is_insecure_url(source):
            yield hit("media-url", path)


def _inline_image(path: str, block: Json, source: Json, model: Model) -> Hits:
    size = len(as_str(source.get("data")))
    if size > _MAX_BASE64:
        yield hit("image-too-large", path, size=size)
        return

    data = media.inline_data(block)
    if data is None:  # not base64
        yield hit("image-bad-data", path, variant=1)
        return
    if not data:
        yield hit("image-bad-data", path, variant=2)
        return

    image = media.identify(data)
    declared = source.get("media_type")
    if image is None:
        yield hit("image-bad-data", path)
    elif image.media_type != declared and model.lifecycle != "retired":
        yield hit("image-type-mismatch", path, declared=declared, actual=image.media_type)
    elif max(image.width, image.height) > _MAX_SIDE:
        details = {"paths": [path], "max_side_length_pixels": _MAX_SIDE}
        yield hit("image-dimensions", path, details=details)
    else:
        condition = media.image_condition(data)
        if condition == "broken":
            yield hit("image-bad-data", path)
        elif condition != "sound":
            yield hit("media-damaged", path)


@FAMILY.check("document")
def documents(context: Context) -> Hits:
    for path, block in context.with_nested("document"):
        source = as_dict(block.get("source"))
        if _was_scrubbed(source, context):
            continue
        if source.get("type") == "base64" and source.get("media_type") == "application/pdf":
            condition = media.read_pdf(_data_of(block)).condition
            if condition != "sound":
                yield hit(_RULE_BY_PDF_CONDITION[condition], path)
        elif _is_insecure_url(source):
            yield hit("media-url", path)


def _was_scrubbed(source: Json, context: Context) -> bool:
    return context.request.recorded and bool(_PLACEHOLDER.fullmatch(as_str(source.get("data"))))


def _is_insecure_url(source: Json) -> bool:
    if source.get("type") != "url":
        return False
    url = as_str(source.get("url"))
    return not url.lower().startswith("https://")


def _data_of(block: Json) -> bytes:
    return media.inline_data(block) or b""


@FAMILY.check("image", "document")
def totals(context: Context) -> Hits:
    request = context.request
    if request.context_edits:
        return  # they may clear some of it
    read = request.history.links(request.history.before_summary().length)
    images = context.with_nested("image", read)
    documents = context.with_nested("document", read)
    limit = 100 if request.context_window == 200_000 else 600

    if len(images) > limit:
        yield hit("media-too-many", "messages", images=len(images), documents=len(documents), limit=limit)
    if len(images) > _MANY_IMAGES:
        yield from _first_large_image(images)
    if request.context_window and not has_unknown_beta(request):
        yield from _pages_in_all(documents, limit)


def _first_large_image(images: list[tuple[str, Json]]) -> Hits:
    for path, block in images:
        image = media.identify(_data_of(block))
        if image and max(image.width, image.height) > _MAX_SIDE_AMONG_MANY:
            yield hit("image-dimensions-among-many", path)
            return


def _pages_in_all(documents: list[tuple[str, Json]], limit: int) -> Hits:
    pages = 0
    for path, block in documents:
        pages += media.pdf_pages(_data_of(block)) or 0
        if pages > limit:
            yield hit("document-too-many-pages", path, limit=limit)
            return
