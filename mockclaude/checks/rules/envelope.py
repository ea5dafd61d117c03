"""Rules on what surrounds the body: the key, the version, the betas, and whether the body can be read at all."""

import gzip
import zlib
from collections.abc import Mapping
from io import BytesIO

from ...api.catalog import betas
from ...api.conversation.parsing import BodyParser
from ...api.conversation.request import Request
from ...api.http import HttpRequest, max_body_bytes
from ...api.values import Json
from ..context import Context
from ..rule import OURS, Family, Hit, Hits, Rule, hit, notice

_NOT_JSON = "The request body is not valid JSON: {reason}"
_GZIP_MAGIC = b"\x1f\x8b"
_MEGABYTE = 1024 * 1024

FAMILY = Family(
    "Headers and body",
    Rule("auth-missing", "No `x-api-key` or `authorization` header.", "x-api-key header is required", status=401),
    Rule(
        "body-too-large",
        "The body is over 128 MB, or a batch over 256 MB.",
        "Request exceeds the maximum allowed size of {limit} MB",
        status=413,
        own_words=True,
    ),
    Rule("body-invalid-json", "The body is not JSON.", _NOT_JSON),
    Rule("body-lone-surrogate", "A string holds half of a surrogate pair.", _NOT_JSON),
    Rule("body-too-deep", "The JSON is nested more than 200 levels deep.", _NOT_JSON, OURS, own_words=True),
    Rule("body-not-object", "The body is not an object.", "The request body must be a JSON object, got {kind}."),
    Rule("version-missing", "No `anthropic-version` header.", "anthropic-version: header is required"),
    Rule("version-invalid", "An unknown API version.", 'anthropic-version: "{version}" is not a valid version'),
    Rule(
        "version-not-allowed",
        "API version 2023-01-01.",
        'anthropic-version: "2023-01-01" not allowed for this endpoint',
    ),
    notice(
        "beta-unknown",
        "A beta that mockclaude does not know. Unknown fields and blocks then pass.",
        "mockclaude does not know the beta {name!r}. The live API refuses a name that it does not know.",
    ),
)


def check_auth(headers: Mapping[str, str]) -> Hit | None:
    if headers.get("x-api-key") or headers.get("authorization"):
        return None
    return hit("auth-missing")


def read_body(request: HttpRequest, parser: BodyParser) -> Json | Hit:
    """The body as an object, or the reason why it is none."""
    limit = max_body_bytes(request.path)
    data = request.body
    if len(data) <= limit and _is_gzipped(request):
        try:
            data = _gunzip(data, limit)
        except (OSError, EOFError, zlib.error):
            return hit("body-invalid-json", reason="its gzip data is damaged or cut short")
    if request.too_large or len(data) > limit:
        return hit("body-too-large", limit=limit // _MEGABYTE)

    try:
        body = parser.parse(data)
    except ValueError as error:
        return _unreadable(str(error))
    if not isinstance(body, dict):
        return hit("body-not-object", kind=type(body).__name__)
    return body


def _unreadable(reason: str) -> Hit:
    if "recursion limit" in reason:
        return hit("body-too-deep", reason=reason)
    if "hex escape" in reason:
        return hit("body-lone-surrogate", reason=reason)
    return hit("body-invalid-json", reason=reason)


def _is_gzipped(request: HttpRequest) -> bool:
    encoding = request.headers.get("content-encoding", "")
    if encoding.strip().lower() not in ("gzip", "x-gzip"):
        return False
    if "/model/" in request.path:
        return False  # Bedrock is not known to take a compressed body
    return request.body.startswith(_GZIP_MAGIC)


def _gunzip(data: bytes, limit: int) -> bytes:
    """Stops just past the limit, however far the data would expand."""
    unpacked = BytesIO()
    with gzip.GzipFile(fileobj=BytesIO(data)) as packed:
        while unpacked.tell() <= limit:
            piece = packed.read(_MEGABYTE)
            if not piece:
                break
            unpacked.write(piece)
    return unpacked.getvalue()


def has_unknown_beta(request: Request) -> bool:
    """Such a beta may be the one that adds a field or lifts a limit, so many rules stand back."""
    return not request.betas <= betas.KNOWN


@FAMILY.check()
def version_and_betas(context: Context) -> Hits:
    request = context.request
    if not request.recorded:  # recorders strip headers
        version = request.headers.get("anthropic-version")
        if version is None:
            yield hit("version-missing")
        elif version == "2023-01-01":
            yield hit("version-not-allowed", version=version)
        elif version not in (betas.OLD_VERSION, betas.NEW_VERSION):
            yield hit("version-invalid", version=version)

    for name in sorted(request.betas - betas.KNOWN - betas.UNDESCRIBED):
        yield hit("beta-unknown", name=name)
