"""The Files API: upload, list, metadata, download and delete."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import parse_qsl

from ...api.conversation.files import File
from ...api.exceptions import InvalidValue
from ...api.http import HttpRequest
from ...api.results import Result, error_result
from ...api.values import Json
from ...checks.rule import hit
from ..responder import Outcome, Responder
from ..state import Call, Handled, State
from .route import Route

MAX_FILE_BYTES = 500 * 1024 * 1024
_LISTED_AFTER_EXPIRY = 30 * 24 * 3600
_FIRST_BETA = "files-api-2025-04-14"  # its clients page by id


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def metadata(file: File) -> Json:
    return {
        "id": file.id,
        "type": "file",
        "filename": file.filename,
        "mime_type": file.mime_type,
        "size_bytes": file.size_bytes,
        "created_at": _time(file.created_at),
        "downloadable": file.downloadable,
        "expires_at": None if file.expires_at is None else _time(file.expires_at),
    }


def _is_visible(file: File, now: float) -> bool:
    return not (file.deleted or file.has_expired(now - _LISTED_AFTER_EXPIRY))


class FilesRoute(Route):
    paths = re.compile("/v1/files(?:/([^/]+)(/content)?)?")

    def __init__(self, state: State, responder: Responder) -> None:
        super().__init__(state, responder)
        self.files = state.files

    def handle(self, call: Call) -> Outcome:
        id, _ = self._parts(call)
        if id in self.files.by_id:
            return Handled(self.own_answer(call))
        return super().handle(call)

    def _parts(self, call: Call) -> tuple[str, str]:
        match = self.paths.fullmatch(call.operation.path)
        return (match[1] or "", match[2] or "") if match else ("", "")

    def own_answer(self, call: Call) -> Result:
        (id, action), method, cassette = self._parts(call), call.operation.sent.method, self.responder.cassette
        if (no_key := self.missing_key(call)) is not None:
            return self.state.refuse(call, [no_key])
        if id not in self.files.by_id and cassette and cassette.explain_miss(call):
            return super().own_answer(call)
        if not id:
            return {"POST": self._upload, "GET": self._list}.get(method, super().own_answer)(call)
        handlers = {("GET", ""): self._describe, ("GET", "/content"): self._download, ("DELETE", ""): self._delete}
        if (method, action) not in handlers:
            return super().own_answer(call)
        file = self.files.by_id.get(id)
        if file is None and cassette:  # the id may be a recorded one, of which a 404 would be untrue
            text = f"there is no recording of {method} {call.operation.path[:200]}, and no such file was provided"
            return self.state.refuse(call, [hit("no-reply", text=text)])
        unknown = hit("file-unknown", id=id[:100], outcome="the answer is 404")
        if file is None and not self.state.policy.waives(unknown) and self.state.policy.mode != "off":
            self.state.note(call, [unknown])
        if file is None or not _is_visible(file, call.arrived_at):
            return error_result(404, f"File not found: {id[:100]}", call.request_id)
        return handlers[method, action](call, file)

    def _upload(self, call: Call) -> Result:
        too_large = [hit("body-too-large", limit=MAX_FILE_BYTES >> 20)]
        if (fault := self.state.why_unreadable(call)) is not None and fault.rule == "body-too-large":
            return self.state.refuse(call, too_large)
        try:
            upload = read_upload(call.operation.sent)
        except ValueError as error:
            return self.state.refuse(call, [hit("file-upload-invalid", reason=str(error))])
        if len(upload.content) > MAX_FILE_BYTES:
            return self.state.refuse(call, too_large)
        return self._describe(call, self.files.upload(*upload))

    def _describe(self, call: Call, file: File) -> Result:
        self.state.journal.amend(call.entry, response=metadata(file))
        return Result(200, metadata(file))

    def _download(self, call: Call, file: File) -> Result:
        if file.has_expired(call.arrived_at):
            details = {"error_code": "file_expired"}
            return error_result(404, f"File has expired: {file.id}", call.request_id, details=details)
        if not file.downloadable:
            return self.state.refuse(call, [hit("file-not-downloadable", id=file.id)])
        sendable = file.mime_type.isascii() and file.mime_type.isprintable()
        kind = file.mime_type.strip() if sendable else "application/octet-stream"
        # A browser that opens the URL must not run a provided page beside the inspector.
        return Result(200, file.content, None, {"content-type": kind, "content-disposition": "attachment"})

    def _delete(self, call: Call, file: File) -> Result:
        self.files.delete(file.id)
        return Result(200, {"id": file.id, "type": "file_deleted"})

    def _list(self, call: Call) -> Result:
        pairs = parse_qsl(call.operation.sent.query)
        query, ids = dict(pairs), {value for name, value in pairs if name in ("ids[]", "ids")}
        visible = [file for file in reversed(self.files.by_id.values()) if _is_visible(file, call.arrived_at)]
        try:
            page, has_more = self._page([] if "scope_id" in query else visible, query, ids)
        except ValueError as error:
            return error_result(400, str(error), call.request_id)
        body: Json = {"data": list(map(metadata, page)), "next_page": f"page_{page[-1].number}" if has_more else None}
        if _FIRST_BETA in call.request.betas or query.keys() & {"after_id", "before_id"}:
            first, last = (page[0].id, page[-1].id) if page else (None, None)
            body |= {"has_more": has_more, "first_id": first, "last_id": last}
        return Result(200, body)

    def _page(self, files: list[File], query: dict[str, str], ids: set[str]) -> tuple[list[File], bool]:
        """A cursor is a position, so a client can delete files while it pages. Raises ValueError."""
        if ids:
            if len(ids) > 100 or query.keys() & {"page", "limit"}:
                raise InvalidValue("ids: at most 100, and not together with page or limit")
            return [file for file in files if file.id in ids], False
        if not re.fullmatch("0*([1-9][0-9]{0,2}|1000)", query.get("limit", "20")):
            raise InvalidValue("limit: must be a whole number from 1 to 1000")
        limit = int(query.get("limit", "20"))
        for name in ("page", "after_id"):
            if name in query:
                position = self._position(name, query[name])
                files = [file for file in files if file.number < position]
        if "before_id" in query:
            position = self._position("before_id", query["before_id"])
            files = [file for file in files if file.number > position]
        return files[-limit:] if "before_id" in query else files[:limit], len(files) > limit

    def _position(self, name: str, cursor: str) -> int:
        if name == "page" and (match := re.fullmatch("page_([0-9]{1,18})", cursor)):
            return int(match[1])
        if name != "page" and cursor in self.files.by_id:
            return self.files.by_id[cursor].number
        raise InvalidValue(f"{name}: not a cursor that a listing gave")


# Reading the multipart body of an upload.


_FORBIDDEN_IN_A_NAME = re.compile(r'[<>:"|?*\x00-\x1f]')
_LIFETIMES = range(3600, 7_776_001)
_MOST_PARTS = 100


class Upload(NamedTuple):
    content: bytes
    filename: str  # empty if none was sent, as is the type
    mime_type: str
    lifetime: int | None


@dataclass
class _Part:
    headers: dict[bytes, bytes] = field(default_factory=dict)
    pieces: list[bytes] = field(default_factory=list)


def read_upload(sent: HttpRequest) -> Upload:
    """Raises ValueError."""
    from python_multipart.multipart import parse_options_header

    kind, options = parse_options_header(sent.headers.get("content-type", ""))
    if kind.lower() != b"multipart/form-data" or not options.get(b"boundary"):
        raise InvalidValue("content-type: an upload is multipart/form-data, with a boundary")
    parts = {}
    for part in _split(sent.body, options[b"boundary"]):
        _, disposition = parse_options_header(part.headers.get(b"content-disposition", b""))
        parts[disposition.get(b"name")] = part, disposition.get(b"filename", b"")
    if b"file" not in parts:
        raise InvalidValue("file: Field required")
    file, path = parts[b"file"]
    filename = re.split(r"[/\\]", path.decode(errors="replace"))[-1]
    if len(filename) > 255 or _FORBIDDEN_IN_A_NAME.search(filename):
        raise InvalidValue('file: a filename has at most 255 characters, with no control character and none of <>:"|?*')
    lifetime = _lifetime(b"".join(parts[b"expires_in_seconds"][0].pieces)) if b"expires_in_seconds" in parts else None
    mime_type = file.headers.get(b"content-type", b"").decode(errors="replace").strip()
    return Upload(b"".join(file.pieces), filename, mime_type[:255], lifetime)


def _lifetime(text: bytes) -> int:
    if not (text.isdigit() and len(text) < 20 and int(text) in _LIFETIMES):
        raise InvalidValue(f"expires_in_seconds: must be a whole number from {_LIFETIMES[0]} to {_LIFETIMES[-1]}")
    return int(text)


def _split(body: bytes, boundary: bytes) -> list[_Part]:
    from python_multipart import MultipartParser

    parts: list[_Part] = []
    name, value, ended = bytearray(), bytearray(), []

    def begin_part() -> None:
        parts.append(_Part())
        if len(parts) > _MOST_PARTS:
            raise InvalidValue(f"it has over {_MOST_PARTS} parts")

    def end_header() -> None:
        parts[-1].headers[bytes(name).lower()] = bytes(value)
        name.clear()
        value.clear()

    try:
        MultipartParser(
            boundary,
            {
                "on_part_begin": begin_part,
                "on_header_field": lambda data, start, end: name.extend(data[start:end]),
                "on_header_value": lambda data, start, end: value.extend(data[start:end]),
                "on_header_end": end_header,
                "on_part_data": lambda data, start, end: parts[-1].pieces.append(data[start:end]),
                "on_end": lambda: ended.append(True),
            },
        ).write(body)
    except ValueError as error:
        raise InvalidValue(f"The multipart body cannot be read: {error}") from None
    if not ended:
        raise InvalidValue("The multipart body ends before its closing boundary")
    return parts
