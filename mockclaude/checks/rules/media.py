"""Rules on images and documents, as far as their first bytes decide."""

from ...api import media
from ...api.models import Model
from ...common.values import Json, as_dict, as_str
from ..context import Context
from ..rule import Family, Hits, Rule, hit

_MAX_BASE64 = 10 * 1024 * 1024
_MAX_SIDE = 8000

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
        "An image is empty, is not base64, or does not start like an image.",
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
)


@FAMILY.check("image", "document")
def images_and_documents(context: Context) -> Hits:
    request = context.request
    for kind in ("image", "document"):
        for path, block in context.with_nested(kind):
            source = as_dict(block.get("source"))
            if source.get("type") == "base64":
                yield from (
                    _image(path, block, source, request.model) if kind == "image" else _document(path, block, source)
                )
            elif source.get("type") == "url" and not as_str(source.get("url")).lower().startswith("https://"):
                yield hit("media-url", path)

    read = request.history.links(request.history.before_summary().length)
    images = len(context.with_nested("image", read))
    limit = 100 if request.context_window == 200_000 else 600
    if images > limit and not request.context_edits:
        documents = len(context.with_nested("document", read))
        yield hit("media-too-many", "messages", images=images, documents=documents, limit=limit)


def _image(path: str, block: Json, source: Json, model: Model) -> Hits:
    size = len(as_str(source.get("data")))
    if size > _MAX_BASE64:
        yield hit("image-too-large", path, size=size)
        return
    data = media.inline_data(block)
    image = media.identify(data or b"")
    if image is None:
        yield hit("image-bad-data", path, variant=0 if data else 1 if data is None else 2)
    elif image.media_type != source.get("media_type") and model.lifecycle != "retired":
        yield hit("image-type-mismatch", path, declared=source.get("media_type"), actual=image.media_type)
    elif max(image.width, image.height) > _MAX_SIDE:
        yield hit("image-dimensions", path, details={"paths": [path], "max_side_length_pixels": _MAX_SIDE})


def _document(path: str, block: Json, source: Json) -> Hits:
    if source.get("media_type") == "application/pdf" and b"%PDF" not in (media.inline_data(block) or b"")[:1024]:
        yield hit("document-invalid", path)
