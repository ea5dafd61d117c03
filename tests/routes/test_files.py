from base64 import b64decode, b64encode

import anthropic
import httpx
import pytest

from mockclaude import MockClaude, watch
from mockclaude.api.conversation import files as store
from mockclaude.double.routes import files as route
from tests.routes.file_cases import block, send, upload
from tests.support import MODEL, OLD_SDK, QUESTION, assistant, post, rules, user

NOTES = ("notes.txt", b"Hello.", "text/plain")
BINARY = bytes(range(256)) + b"\r\n--\r\n"


def strict(claude):
    return claude.client(_strict_response_validation=True, max_retries=0)


def ask(client, *content):
    return client.messages.create(model=MODEL, max_tokens=1024, messages=[user(*content)])


@pytest.fixture
def double():
    return MockClaude(auto=True)


@pytest.mark.skipif(OLD_SDK, reason="SDK 0.x cannot give a file a lifetime")
@pytest.mark.parametrize("serve", [False, True])
@pytest.mark.parametrize("beta", [False, True])
def test_the_life_of_a_file(serve, beta):
    with MockClaude(auto=True, serve=serve) as claude:
        client = strict(claude)
        files = client.beta.files if beta else client.files
        file = files.upload(file=("out/résumé.pdf", BINARY, "application/pdf"), expires_in_seconds=3600)
        assert (file.filename, file.mime_type, file.size_bytes) == ("résumé.pdf", "application/pdf", len(BINARY))
        assert (file.expires_at - file.created_at).total_seconds() == 3600
        assert [files.retrieve_metadata(file.id)] == list(files.list()) == [file]
        assert ask(client, block(file.id)).content
        assert files.delete(file.id).type == "file_deleted"
        with pytest.raises(anthropic.NotFoundError, match=f"File not found: {file.id}"):
            files.retrieve_metadata(file.id)
        assert list(files.list()) == claude.findings == []
        assert [(each.id, each.content, each.deleted) for each in claude.files] == [(file.id, BINARY, True)]

        response = files.download(claude.add_file(BINARY, filename="chart.png"))
        assert (response.read(), response.headers["content-type"]) == (BINARY, "image/png")


@pytest.mark.parametrize(
    ("file", "name", "mime_type"),
    [
        (b"Hello.", "upload" if OLD_SDK else "unnamed", "application/octet-stream"),
        (("", b"%PDF", "application/pdf"), "unnamed.pdf", "application/pdf"),
        (("C:\\docs\\a; b.txt", b""), "a; b.txt", "text/plain"),
        (("é" * 255, b"", "text/plain"), "é" * 255, "text/plain"),
    ],
)
def test_names_and_types(double, file, name, mime_type):
    stored = strict(double).files.upload(file=file)
    assert (stored.filename, stored.mime_type) == (name, mime_type)


MULTIPART = {"content-type": "multipart/form-data; boundary=b"}


@pytest.mark.parametrize(
    ("sent", "words"),
    [
        ({"json": {}}, "multipart/form-data"),
        ({"content": b"--b\r\nbad header\r\n\r\n", "headers": MULTIPART}, "cannot be read"),
        ({"content": b'--b\r\nContent-Disposition: form-data; name="file"\r\n\r\nab', "headers": MULTIPART}, "closing"),
        ({"files": {"other": b""}}, "Field required"),
        ({"files": [("file", b"")] * 101}, "over 100 parts"),
        ({"files": {"file": ("12:30.txt", b"")}}, "filename"),
        ({"files": {"file": ("a" * 256, b"")}}, "filename"),
        *(
            ({"files": {"file": NOTES}, "data": {"expires_in_seconds": each}}, "expires_in_seconds")
            for each in ("3599", "7776001", "soon")
        ),
    ],
)
def test_a_bad_upload_is_refused(double, sent, words):
    response = send(double, "POST", **sent)
    assert (response.status_code, rules(double), double.files) == (400, ["file-upload-invalid"], [])
    assert words in response.json()["error"]["message"]


def test_a_file_over_the_limit_is_refused(double, monkeypatch):
    monkeypatch.setattr(route, "MAX_FILE_BYTES", 6)
    statuses = [send(double, "POST", files={"file": b"x" * size}).status_code for size in (6, 7)]
    assert statuses == [200, 413]


def test_paging_is_newest_first_and_survives_deletion(double):
    client, ids = strict(double), [upload(double) for _ in range(5)]
    assert [file.id for file in client.files.list(ids=[ids[0], "file_none", ids[3]])] == [ids[3], ids[0]]
    assert [client.files.delete(file.id).id for file in client.files.list(limit=2)] == ids[::-1]


def test_older_clients_page_by_id(double):
    ids, headers = [upload(double) for _ in range(4)], {"anthropic-beta": "files-api-2025-04-14"}
    for query, expected in [("", ids[3]), (f"after_id={ids[3]}", ids[2]), (f"before_id={ids[0]}", ids[1])]:
        page = send(double, "GET", f"?limit=1&{query}", headers=headers).json()
        assert (page["first_id"], page["last_id"], page["has_more"]) == (expected, expected, True)


@pytest.mark.parametrize("query", ["limit=0", "limit=1001", "limit=x", "page=2", "ids[]=a&limit=5", "after_id=a"])
def test_a_bad_listing_is_refused(double, query):
    assert send(double, "GET", f"?{query}").status_code == 400


def test_an_upload_cannot_be_downloaded_and_is_listed_for_a_month_after_it_expires(double):
    client, id = strict(double), upload(double)
    with pytest.raises(anthropic.BadRequestError) as refused:
        client.files.download(id)
    double.advance(3600)
    with pytest.raises(anthropic.NotFoundError) as gone:
        client.files.download(id)
    codes = [each.value.body["error"]["details"]["error_code"] for each in (refused, gone)]
    assert codes == ["file_not_downloadable", "file_expired"]
    assert [file.id for file in client.files.list()] == [id]
    double.advance(30 * 24 * 3600)
    assert list(client.files.list()) == []


def in_a_tool_result(id):
    call = {"type": "tool_use", "id": "toolu_1", "name": "read", "input": {}}
    return [
        QUESTION,
        assistant(call),
        user({"type": "tool_result", "tool_use_id": "toolu_1", "content": [block(id, "image")]}),
    ]


PLACES = {
    "messages.0.content.0": lambda id: [user({"type": "container_upload", "file_id": id})],
    "messages.2.content.0.tool_result.content.0": in_a_tool_result,
    "messages.0.content.0.document.source.content.0": lambda id: [
        user({"type": "document", "source": {"type": "content", "content": [block(id, "image")]}})
    ],
}


@pytest.mark.parametrize("path", PLACES)
@pytest.mark.parametrize("rule", ["file-deleted", "file-expired"])
@pytest.mark.parametrize("warm", [False, True])
def test_a_file_that_goes_is_refused_in_old_messages(double, path, rule, warm):
    id = upload(double, "image/png")
    messages = PLACES[path](id)
    for _ in range(3):
        content = post(double, messages=messages).json()["content"] if warm else [{"type": "text", "text": "Yes."}]
        messages = [*messages, assistant(*content), QUESTION]
    if rule == "file-deleted":
        send(double, "DELETE", f"/{id}")
    else:
        double.advance(3600)
    assert post(double, messages=messages).status_code == 404
    assert [(finding.rule, finding.path) for finding in double.findings] == [(rule, path)]


def test_counting_and_batches_are_checked(double):
    client, good, bad = strict(double), upload(double), upload(double, "text/csv")
    with pytest.raises(anthropic.BadRequestError, match="Unsupported document file format: text/csv"):
        client.messages.count_tokens(model=MODEL, messages=[user(block(bad))])
    params = {"model": MODEL, "max_tokens": 1024}
    entries = [{"custom_id": id, "params": {**params, "messages": [user(block(id))]}} for id in (good, bad)]
    batch = client.messages.batches.create(requests=entries)
    results = {each.custom_id: each.result.type for each in client.messages.batches.results(batch.id)}
    assert results == {good: "succeeded", bad: "errored"}


def test_an_unknown_id_is_a_notice(double):
    assert ask(strict(double), block("file_real"), block("file_real")).content
    assert send(double, "GET", "/file_real/content").status_code == 404
    assert [(finding.rule, finding.verdict) for finding in double.findings] == [("file-unknown", "notice")] * 2


def test_real_ids_raise_no_alarm(upstream, tmp_path, monkeypatch):
    def app(client):
        file = client.files.upload(file=NOTES)
        return ask(client, block(file.id), block(earlier)).content, client.files.download(earlier).read()

    upstream.claude.reply("Read.", times=None)
    earlier, cassette = upstream.claude.add_file(BINARY, filename="old.png"), tmp_path / "a.json"
    with MockClaude(cassette=cassette, record="all", upstream=upstream.url) as recording:
        recorded = app(strict(recording))
    with MockClaude(cassette=cassette) as replaying:
        assert app(strict(replaying)) == recorded
    monkeypatch.setenv("ANTHROPIC_BASE_URL", upstream.url)
    with watch() as watched:
        app(anthropic.Anthropic(api_key="fake", base_url=upstream.url))
    assert [each.path for each in watched.requests] == ["/v1/messages"]
    assert recording.findings == replaying.findings == watched.findings == replaying.files == []

    changed = MockClaude(cassette=cassette)
    send(changed, "POST", files={"file": ("other.txt", b"Other.")})
    send(changed, "GET", f"/{earlier}")
    assert rules(changed) == ["no-reply"] * 2


@pytest.mark.parametrize("content", [b'{"a":  1}\n', b"12\n", b"id:,b\n1,2", b""])
def test_a_download_replays_byte_for_byte(upstream, tmp_path, content):
    id, cassette = upstream.claude.add_file(content), tmp_path / "a.json"
    for arguments in ({"record": "all", "upstream": upstream.url}, {}):
        with MockClaude(cassette=cassette, **arguments) as claude:
            assert strict(claude).files.download(id).read() == content


def test_the_oldest_uploads_lose_their_content_first(double, monkeypatch):
    monkeypatch.setattr(store, "MOST_KEPT_BYTES", 16)
    double.add_file(b"Kept")
    first, *_ = [upload(double) for _ in range(3)]
    send(double, "POST", files={"file": b"x" * 13})
    assert [file.content for file in double.files] == [b"Kept", None, b"Hello.", b"Hello.", None]
    assert post(double, messages=[user(block(first))]).status_code == 200
    with pytest.raises(ValueError, match="in all"):
        double.add_file(b"x" * 13)


def test_the_oldest_file_is_forgotten(double, monkeypatch):
    monkeypatch.setattr(store, "MOST_FILES", 2)
    ids = [upload(double) for _ in range(3)]
    assert [file.id for file in double.files] == ids[1:]


@pytest.mark.parametrize("arguments", [{"content": 5}, {"filename": 5}, {"id": "file_1"}, {"id": "a/b"}])
def test_a_bad_provided_file_is_refused(double, arguments):
    double.add_file("First.", id="file_1")
    with pytest.raises(ValueError, match=r"got|already"):
        double.add_file(**{"content": b"", **arguments})
    assert [file.content for file in double.files] == [b"First."]


def test_the_control_routes():
    with MockClaude(serve=True) as claude, httpx.Client(base_url=f"{claude.url}/_mockclaude") as control:
        client = strict(claude)
        control.post("/file", json={"base64": b64encode(BINARY).decode(), "id": "file_1", "mime_type": "a\r\nb: c"})
        assert client.files.download("file_1").read() == BINARY
        id = client.files.upload(file=NOTES).id
        assert [file["id"] for file in control.get("/files").json()] == ["file_1", id]
        assert b64decode(control.get("/files", params={"id": id}).json()["base64"]) == b"Hello."
        for bad in ({}, {"base64": "?"}, {"text": 1}, {"text": "", "base64": ""}, {"text": "", "name": "a"}):
            assert control.post("/file", json=bad).status_code == 400
        control.post("/reset")
        assert control.get("/files").json() == []
