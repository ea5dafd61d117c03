"""The files that messages can refer to."""

import mimetypes
from collections.abc import Callable, Set
from dataclasses import dataclass, field, replace
from zlib import crc32

from ..exceptions import InvalidValue
from ..signatures import make_id
from ..values import dumps, to_bytes

MOST_KEPT_BYTES = 256 * 1024 * 1024
MOST_FILES = 100_000
_METADATA_BYTES = 500
_UNKNOWN_TYPE = "application/octet-stream"


@dataclass(frozen=True)
class File:
    """An uploaded or provided file. `content` is None once it has been dropped to save memory."""

    id: str
    filename: str
    mime_type: str
    content: bytes | None = field(repr=False)
    size_bytes: int
    downloadable: bool
    created_at: float
    expires_at: float | None
    number: int = field(repr=False)  # in order of arrival
    deleted: bool = False

    def has_expired(self, now: float) -> bool:
        return self.expires_at is not None and now >= self.expires_at


class Files:
    """The files of one double.

    A deleted file stays, since its id must be refused and a test may still want to read it.
    """

    def __init__(self, now: Callable[[], float]) -> None:
        self.now = now
        self.has_other_issuer = False  # a cassette or the upstream gives out ids too
        self.by_id: dict[str, File] = {}
        self._droppable: dict[str, int] = {}  # sizes of the uploads whose content is kept, oldest first
        self._uploaded_bytes = 0
        self._provided_bytes = 0
        self._count = 0

    def upload(self, content: bytes, filename: str, mime_type: str, lifetime: int | None) -> File:
        return self._add(content, filename, mime_type, None, lifetime, downloadable=False)

    def provide(self, content: object, filename: object = None, mime_type: object = None, id: object = None) -> File:
        """A file such as a tool makes. Raises InvalidValue."""
        if isinstance(content, str):
            content = content.encode()
        if not isinstance(content, bytes | bytearray):
            raise InvalidValue(f"a file's content is bytes or text; got {type(content).__name__}")

        filename = _text("filename", filename)
        mime_type = _text("mime_type", mime_type)
        id = _text("id", id)
        if "/" in id:
            raise InvalidValue(f"an id is part of a URL, so it cannot hold a slash; got {id!r}")
        if id in self.by_id:
            raise InvalidValue(f"there is already a file with the id {id!r}")
        if self._provided_bytes + len(content) > MOST_KEPT_BYTES:
            raise InvalidValue(f"provided files may hold {MOST_KEPT_BYTES >> 20} MB in all")
        return self._add(bytes(content), filename, mime_type, id, None, downloadable=True)

    def delete(self, id: str) -> None:
        self.by_id[id] = replace(self.by_id[id], deleted=True)

    @property
    def weight(self) -> int:
        return self._uploaded_bytes + self._provided_bytes + _METADATA_BYTES * len(self.by_id)

    def keep_content_of(self, ids: Set[str]) -> None:
        """Drops that of every other upload."""
        for id in self._droppable.keys() - ids:
            self._drop_content(id)

    def _drop_content(self, id: str) -> None:
        """An upload cannot be downloaded, so no client can tell that its content is gone."""
        self._uploaded_bytes -= self._droppable.pop(id)
        self.by_id[id] = replace(self.by_id[id], content=None)

    def _add(
        self,
        content: bytes,
        filename: str,
        mime_type: str,
        id: str | None,
        lifetime: int | None,
        *,
        downloadable: bool,
    ) -> File:
        if not mime_type:
            mime_type = mimetypes.guess_type(filename)[0] or _UNKNOWN_TYPE
        if not filename:
            filename = "unnamed" + _extension(mime_type)

        self._count += 1
        size = len(content)
        now = self.now()
        fits = self._provided_bytes + size <= MOST_KEPT_BYTES
        file = File(
            id=id or self._new_id(content, filename, mime_type),
            filename=filename,
            mime_type=mime_type,
            content=content if fits else None,
            size_bytes=size,
            downloadable=downloadable,
            created_at=now,
            expires_at=None if lifetime is None else now + lifetime,
            number=self._count,
        )

        self.by_id[file.id] = file
        if downloadable:
            self._provided_bytes += size
        elif fits:
            self._droppable[file.id] = size
            self._uploaded_bytes += size
        self._make_room()
        return file

    def _new_id(self, content: bytes, filename: str, mime_type: str) -> str:
        """It follows from the file, not from the order of arrival, unless the same one comes again."""
        source = to_bytes(dumps([filename, mime_type, len(content), crc32(content)]))
        id = make_id("file_011C", source)
        if id in self.by_id:
            id = make_id("file_011C", b"%b%d" % (source, self._count))
        return id

    def _make_room(self) -> None:
        while self._uploaded_bytes + self._provided_bytes > MOST_KEPT_BYTES:
            self._drop_content(next(iter(self._droppable)))
        if len(self.by_id) > MOST_FILES:
            oldest = self.by_id.pop(next(iter(self.by_id)))
            self._uploaded_bytes -= self._droppable.pop(oldest.id, 0)
            if oldest.downloadable:
                self._provided_bytes -= oldest.size_bytes


def _extension(mime_type: str) -> str:
    if mime_type == _UNKNOWN_TYPE:
        return ""
    return mimetypes.guess_extension(mime_type) or ""


def _text(name: str, value: object) -> str:
    if not isinstance(value, str | None):
        raise InvalidValue(f"{name} is text; got {type(value).__name__}")
    return value or ""
