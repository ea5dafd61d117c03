"""The Files API: upload, list, metadata, download and delete."""

import re
from datetime import UTC, datetime
from urllib.parse import parse_qsl

from ...api.conversation.files import File
from ...api.conversation.weight import Scale
from ...api.exceptions import InvalidValue
from ...api.results import Result, error_result
from ...api.values import Json, as_dict, as_str
from ...checks.rule import hit
from ..responder import Outcome, Responder
from ..state import Call, Handled, State
from .route import Route
from .upload import read_upload

MAX_FILE_BYTES = 500 * 1024 * 1024
_LISTED_AFTER_EXPIRY = 30 * 24 * 3600
_FIRST_BETA = "files-api-2025-04-14"  # its clients page by id


def _time(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def metadata(file: File) -> Json:
    """The file as the API describes it."""
    return {
        "id": file.id,
        "type": "file",
        "filename": file.filename,
        "mime_type": file.mime_type,
        "size_bytes": file.size_bytes,
        "created_at": _time(file.created_at),
        "downloadable": file.downloadable,
        "expires_at": _time(file.expires_at),
    }


def _is_visible(file: File, now: float) -> bool:
    return not (file.deleted or file.has_expired(now - _LISTED_AFTER_EXPIRY))


def _not_found(call: Call, id: str) -> Result:
    return error_result(404, f"File not found: {id[:100]}", call.request_id)


class FilesRoute(Route):
    """Answers for the files that the double holds. A cassette or the upstream is asked first about any other."""

    paths = re.compile("/v1/files(?:/([^/]+)(/content)?)?")

    def __init__(self, state: State, responder: Responder) -> None:
        super().__init__(state, responder)
        self.files = state.files

    def handle(self, call: Call) -> Outcome:
        id, _ = self._id_and_action(call)
        if id in self.files.by_id:
            return Handled(self.own_answer(call))
        return super().handle(call)

    def lighten(self, kept: Scale) -> None:
        responses = (as_dict(record.response) for record in self.state.journal.records())
        self.files.keep_content_of({as_str(response.get("id")) for response in responses})
        kept.total += self.files.weight

    def _id_and_action(self, call: Call) -> tuple[str, str]:
        match = self.paths.fullmatch(call.operation.path)
        if match is None:
            return "", ""
        return match[1] or "", match[2] or ""

    def own_answer(self, call: Call) -> Result:
        if no_key := self.missing_key(call):
            return self.state.refuse(call, [no_key])
        id, action = self._id_and_action(call)
        method = call.operation.sent.method
        file = self.files.by_id.get(id)
        cassette = self.responder.cassette
        if file is None and cassette and cassette.explain_miss(call):
            return super().own_answer(call)
        if not id:
            if method == "POST":
                return self._upload(call)
            if method == "GET":
                return self._list(call)
            return super().own_answer(call)

        handlers = {
            ("GET", ""): self._describe,
            ("GET", "/content"): self._download,
            ("DELETE", ""): self._delete,
        }
        handler = handlers.get((method, action))
        if handler is None:
            return super().own_answer(call)
        if file is None:
            return self._unknown(call, id)
        if not _is_visible(file, call.arrived_at):
            return _not_found(call, id)
        return handler(call, file)

    def _unknown(self, call: Call, id: str) -> Result:
        if self.responder.cassette:  # the id may be a recorded one, of which a 404 would be untrue
            route = f"{call.operation.sent.method} {call.operation.path[:200]}"
            text = f"there is no recording of {route}, and no such file was provided"
            return self.state.refuse(call, [hit("no-reply", text=text)])
        policy = self.state.policy
        unknown = hit("file-unknown", id=id[:100], outcome="the answer is 404")
        if policy.mode != "off" and not policy.waives(unknown):
            self.state.note(call, [unknown])
        return _not_found(call, id)

    def _upload(self, call: Call) -> Result:
        too_large = [hit("body-too-large", limit=MAX_FILE_BYTES >> 20)]
        obstacle = self.state.why_unreadable(call)
        if obstacle and obstacle.rule == "body-too-large":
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
        content_type = "application/octet-stream"
        if file.mime_type.isascii() and file.mime_type.isprintable():
            content_type = file.mime_type.strip()
        # A browser that opens the URL must not run a provided page beside the inspector.
        headers = {"content-type": content_type, "content-disposition": "attachment"}
        return Result(200, file.content, None, headers)

    def _delete(self, call: Call, file: File) -> Result:
        self.files.delete(file.id)
        return Result(200, {"id": file.id, "type": "file_deleted"})

    def _list(self, call: Call) -> Result:
        pairs = parse_qsl(call.operation.sent.query)
        query = dict(pairs)
        ids = {value for name, value in pairs if name in ("ids[]", "ids")}
        visible = []
        if "scope_id" not in query:  # the double's files belong to no scope
            newest_first = reversed(self.files.by_id.values())
            visible = [file for file in newest_first if _is_visible(file, call.arrived_at)]
        try:
            page, has_more = self._page(visible, query, ids)
        except ValueError as error:
            return error_result(400, str(error), call.request_id)

        body: Json = {"data": list(map(metadata, page)), "next_page": None}
        if has_more:
            body["next_page"] = f"page_{page[-1].number}"
        if _FIRST_BETA in call.request.betas or "after_id" in query or "before_id" in query:
            body |= {"has_more": has_more, "first_id": None, "last_id": None}
            if page:
                body["first_id"] = page[0].id
                body["last_id"] = page[-1].id
        return Result(200, body)

    def _page(self, files: list[File], query: dict[str, str], ids: set[str]) -> tuple[list[File], bool]:
        """The files of one page, and whether there are more. Raises ValueError."""
        if ids:
            if len(ids) > 100 or "page" in query or "limit" in query:
                raise InvalidValue("ids: at most 100, and not together with page or limit")
            return [file for file in files if file.id in ids], False
        limit_text = query.get("limit", "20")
        if not re.fullmatch("0*([1-9][0-9]{0,2}|1000)", limit_text):
            raise InvalidValue("limit: must be a whole number from 1 to 1000")
        limit = int(limit_text)

        for name in ("page", "after_id"):
            if name in query:
                number = self._file_number(name, query[name])
                files = [file for file in files if file.number < number]
        if "before_id" in query:
            number = self._file_number("before_id", query["before_id"])
            files = [file for file in files if file.number > number]
            return files[-limit:], len(files) > limit
        return files[:limit], len(files) > limit

    def _file_number(self, name: str, cursor: str) -> int:
        """A listing's cursor stands for a place in the order of upload, so a client can delete files while it pages."""
        if name == "page":
            if match := re.fullmatch("page_([0-9]{1,18})", cursor):
                return int(match[1])
        elif cursor in self.files.by_id:
            return self.files.by_id[cursor].number
        raise InvalidValue(f"{name}: not a cursor that a listing gave")
