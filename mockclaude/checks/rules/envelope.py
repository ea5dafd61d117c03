"""Rules on what surrounds the body: the key, the version, the betas, and whether the body can be read at all."""

import gzip
import zlib
from collections.abc import Mapping
from io import BytesIO

from ...api import betas
from ...api.conversation.parsing import BodyParser
from ...api.http import HttpRequest, max_body_bytes
from ...api.values import Json
from ..context import Context
from ..rule import OURS, Family, Hit, Hits, Rule, hit, notice

_NOT_JSON = "The request body is not valid JSON: {reason}"
_GZIP_MAGIC = b"\x1f\x8b"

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
    return None if headers.get("x-api-key") or headers.get("authorization") else hit("auth-missing")


def read_body(request: HttpRequest, parser: BodyParser) -> Json | Hit:
    limit, data = max_body_bytes(request.path), request.body
    if len(data) <= limit and _is_gzipped(request):
        try:
            data = _gunzip(data, limit)
        except (OSError, EOFError, zlib.error):
            return hit("body-invalid-json", reason="its gzip data is damaged or cut short")
    if request.too_large or len(data) > limit:
        return hit("body-too-large", limit=limit >> 20)
    try:
        body = parser.parse(data)
    except ValueError as error:
        reason = str(error)
        if "recursion limit" in reason:
            return hit("body-too-deep", reason=reason)
        return hit("body-lone-surrogate" if "hex escape" in reason else "body-invalid-json", reason=reason)
    return body if isinstance(body, dict) else hit("body-not-object", kind=type(body).__name__)


def _is_gzipped(request: HttpRequest) -> bool:
    declared = request.headers.get("content-encoding", "").strip().lower() in ("gzip", "x-gzip")
    is_bedrock = "/model/" in request.path  # which is not known to take a compressed body
    return declared and not is_bedrock and request.body.startswith(_GZIP_MAGIC)


def _gunzip(data: bytes, limit: int) -> bytes:
    """Stops just past the limit, however far the data would expand."""
    unpacked = BytesIO()
    with gzip.GzipFile(fileobj=BytesIO(data)) as packed:
        while unpacked.tell() <= limit and (piece := packed.read(1 << 20)):
            unpacked.write(piece)
    return unpacked.getvalue()


@FAMILY.check()
def version_and_betas(context: Context) -> Hits:
    request = context.request
    version = request.headers.get("anthropic-version")
    if version not in (betas.OLD_VERSION, betas.NEW_VERSION) and not request.recorded:
        if version is None:
            yield hit("version-missing")
        else:
            yield hit("version-not-allowed" if version == "2023-01-01" else "version-invalid", version=version)
    for name in sorted(request.betas - betas.KNOWN):
        yield hit("beta-unknown", name=name)
