"""The Files API: upload, list, metadata, download and delete."""

import re
from datetime import UTC, datetime
from urllib.parse import parse_qsl

from ..api.result import Result, error_result
from ..checks.rule import hit
from ..common.values import Json
from ..conversation.files import File
from ..core.interfaces import Call, Outcome
from ..core.pipeline import Pipeline
from ..core.sources import Sources
from .route import Route
from .upload import read_upload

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

    def __init__(self, pipeline: Pipeline, sources: Sources) -> None:
        super().__init__(pipeline, sources)
        self.files = pipeline.reviewer.files
        self.files.has_other_issuer = lambda: bool(sources.of_the_api)

    def handle(self, call: Call) -> Outcome:
        return self.own_answer(call) if self._parts(call)[0] in self.files.by_id else super().handle(call)

    def _parts(self, call: Call) -> tuple[str, str]:
        match = self.paths.fullmatch(call.operation.path)
        return (match[1] or "", match[2] or "") if match else ("", "")

    def own_answer(self, call: Call) -> Result:
        (id, action), method, cassette = self._parts(call), call.operation.sent.method, self.sources.cassette
        if (no_key := self.missing_key(call)) is not None:
            return self.pipeline.refuse(call, [no_key])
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
            return self.pipeline.refuse(call, [hit("no-reply", text=text)])
        unknown = hit("file-unknown", id=id[:100], outcome="the answer is 404")
        if file is None and not self.pipeline.policy.waives(unknown) and self.pipeline.policy.mode != "off":
            self.pipeline.note(call, [unknown])
        if file is None or not _is_visible(file, call.arrived_at):
            return error_result(404, f"File not found: {id[:100]}", call.request_id)
        return handlers[method, action](call, file)

    def _upload(self, call: Call) -> Result:
        too_large = [hit("body-too-large", limit=MAX_FILE_BYTES >> 20)]
        if (fault := self.pipeline.unreadable(call)) is not None and fault.rule == "body-too-large":
            return self.pipeline.refuse(call, too_large)
        try:
            upload = read_upload(call.operation.sent)
        except ValueError as error:
            return self.pipeline.refuse(call, [hit("file-upload-invalid", reason=str(error))])
        if len(upload.content) > MAX_FILE_BYTES:
            return self.pipeline.refuse(call, too_large)
        return self._describe(call, self.files.upload(*upload))

    def _describe(self, call: Call, file: File) -> Result:
        self.pipeline.journal.amend(call.entry, response=metadata(file))
        return Result(200, metadata(file))

    def _download(self, call: Call, file: File) -> Result:
        if file.has_expired(call.arrived_at):
            details = {"error_code": "file_expired"}
            return error_result(404, f"File has expired: {file.id}", call.request_id, details=details)
        if not file.downloadable:
            return self.pipeline.refuse(call, [hit("file-not-downloadable", id=file.id)])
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
        if _FIRST_BETA in call.review.request.betas or query.keys() & {"after_id", "before_id"}:
            first, last = (page[0].id, page[-1].id) if page else (None, None)
            body |= {"has_more": has_more, "first_id": first, "last_id": last}
        return Result(200, body)

    def _page(self, files: list[File], query: dict[str, str], ids: set[str]) -> tuple[list[File], bool]:
        """A cursor is a position, so a client can delete files while it pages. Raises ValueError."""
        if ids:
            if len(ids) > 100 or query.keys() & {"page", "limit"}:
                raise ValueError("ids: at most 100, and not together with page or limit")
            return [file for file in files if file.id in ids], False
        if not re.fullmatch("0*([1-9][0-9]{0,2}|1000)", query.get("limit", "20")):
            raise ValueError("limit: must be a whole number from 1 to 1000")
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
        raise ValueError(f"{name}: not a cursor that a listing gave")
