"""All that is known about one request."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ..api.result import Result
from ..checks.findings import Finding
from ..common.http import HttpRequest
from ..common.secrets import Secrets
from ..common.values import Json, as_dict
from ..conversation.prompt_cache import CacheUse
from ..conversation.request import Request

_LONGEST_BODY_KEPT = 32 << 10  # unlike a `Request`, bytes share nothing with the turns before


class Sent(NamedTuple):
    """A request as it came, before a platform put it in the Messages API's words."""

    path: str
    query: str
    headers: Mapping[str, str]
    body: bytes | None  # None where it was not kept

    @classmethod
    def of(cls, http: HttpRequest, *, keep_body: bool) -> "Sent":
        is_upload = http.headers.get("content-type", "").startswith("multipart/")
        keep = keep_body and not is_upload and not http.too_large and len(http.body) <= _LONGEST_BODY_KEPT
        return cls(http.path, http.query, http.headers, http.body if keep else None)


class Record(NamedTuple):
    """It shares its values with the ledger, so whoever hands one to a user copies it."""

    number: int
    method: str
    path: str
    request: Request
    secrets: Secrets  # to hide wherever it is shown
    platform: str
    part: str = ""  # for an entry of a batch: which, and of which
    findings: tuple[Finding, ...] = ()
    source: str | None = None  # who answered, such as "reply 2 of the queue"
    result: Result | None = None  # None while it waits
    response: Json | None = None  # the message that answered it, or what else a recording or a count gave
    cache: CacheUse = CacheUse()
    sent: Sent | None = None  # None for an entry of a batch
    arrived_at: float = 0  # by the wall clock, on a server that outlives a test

    @property
    def status(self) -> int | None:
        return self.result.status if self.result else None

    @property
    def usage(self) -> Json:
        return as_dict(as_dict(self.response).get("usage"))


@dataclass(eq=False, slots=True)
class Entry:
    """A request's line in the journal. Each step of the pipeline puts a fuller record in it."""

    record: Record
