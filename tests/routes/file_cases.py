"""Requests that break each rule on files, and near misses."""

import httpx

from mockclaude import MockClaude
from tests.support import HEADERS, post, user


def send(claude, method, path="", **arguments):
    headers = {name: value for name, value in HEADERS.items() if name.lower() != "content-type"}
    with httpx.Client(transport=claude.transport(), base_url="http://double", headers=headers) as client:
        return client.request(method, f"/v1/files{path}", **arguments)


def upload(claude, mime_type="text/plain"):
    files, data = {"file": ("a", b"Hello.", mime_type)}, {"expires_in_seconds": "3600"}
    return send(claude, "POST", files=files, data=data).json()["id"]


def block(id, kind="document"):
    return {"type": kind, "source": {"type": "file", "file_id": id}}


def using(mime_type="text/plain", kind="document", *, after=0, deleted=False):
    def case(claude):
        id = upload(claude, mime_type)
        if after:
            claude.advance(after)
        if deleted:
            send(claude, "DELETE", f"/{id}")
        return post(claude, messages=[user(block(id, kind))])

    return case


def uploading_nothing(folder):
    claude = MockClaude()
    send(claude, "POST", files={"other": b"Hello."})
    return claude


def downloading_an_upload(folder):
    claude = MockClaude()
    send(claude, "GET", f"/{upload(claude)}/content")
    return claude


CASES = {
    "file-deleted": (using(deleted=True), using()),
    "file-expired": (using(after=3600), using(after=3599)),
    "file-document-type": (using("application/octet-stream"), using("text/plain; charset=utf-8")),
    "file-image-type": (using("application/pdf", "image"), using("image/webp", "image")),
    "file-unknown": ({"messages": [user(block("file_011CNha8iCJcU1wXNR6q4V8w"))]}, using("application/pdf")),
}
SITUATIONS = {"file-upload-invalid": uploading_nothing, "file-not-downloadable": downloading_an_upload}
