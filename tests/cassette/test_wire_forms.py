"""Streams and bodies as gateways send them, and as vcrpy then stores them."""

import gzip
import json
import zlib

import cramjam
import httpx
import pytest
import yaml

from mockclaude import MockClaude, files
from mockclaude.api import sse
from mockclaude.api.http import body_digest
from tests.cassette.recordings import unchecked
from tests.support import HEADERS, PARAMS, QUESTION, ask, blocks, script_weather

REQUEST = {**PARAMS, "messages": [QUESTION]}
GATEWAY = "https://gateway.example/anthropic/v1/messages"


def answer(**params):
    with httpx.Client(transport=script_weather(unchecked()).transport(), headers=HEADERS) as http:
        return http.post("http://double/v1/messages", json={**REQUEST, **params}).content


def stored(tmp_path, body, encoding=None, uri=GATEWAY, sent=None):
    request = {"method": "POST", "uri": uri, "body": sent or json.dumps(REQUEST)}
    headers = {"Content-Encoding": [encoding]} if encoding else {}
    response = {"status": {"code": 200}, "headers": headers, "body": {"string": body}}
    (tmp_path / "a.yaml").write_text(yaml.dump({"interactions": [{"request": request, "response": response}]}))
    return tmp_path / "a.yaml"


def assert_replays(path):
    for stream in (False, True):
        with MockClaude(cassette=path) as claude:
            assert blocks(ask(claude.client(), stream=stream)) == json.loads(answer())["content"]


STREAMS = {
    "id": lambda text: text.replace("event: ", "id: 7\nevent: "),
    "id last": lambda text: text.replace("\n\n", "\nid\n\n"),
    "retry": lambda text: "retry: 3000\n" + text,
    "comment inside": lambda text: text.replace("\ndata: ", "\n: keep alive\ndata: "),
    "comment between": lambda text: ":\n\n" + text.replace("\n\n", "\n\n: keep alive\n\n"),
    "unknown field": lambda text: text.replace("\ndata: ", "\ntrace: 1\ndata: "),
    "byte order mark": lambda text: "\ufeff" + text,
    "no name": lambda text: "\n".join(line for line in text.split("\n") if not line.startswith("event:")),
    "two names": lambda text: text.replace("event: ", "event: other\nevent: "),
    "no spaces": lambda text: text.replace("event: ", "event:").replace("data: ", "data:"),
    "data on two lines": lambda text: text.replace("data: {", "data: {\ndata: "),
    "carriage returns": lambda text: text.replace("\n", "\r"),
}


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_is_read_as_the_specification_says(tmp_path, name):
    assert_replays(stored(tmp_path, STREAMS[name](answer(stream=True).decode())))


@pytest.mark.parametrize(
    "text", ['event: error\ndata: {"type":"ping"}\n\n', "data: [DONE]\n\n", 'data: {"type":"a\\nb"}\n\n', ": hi\n\n"]
)
def test_a_frame_that_is_no_event_of_the_api_is_kept_as_it_came(text):
    assert sse.parse(text) == [{"raw": text}]


def raw_deflate(body):
    return zlib.compress(body, wbits=-15)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("encoding", "pack"),
    [
        ("deflate", zlib.compress),
        ("Deflate", raw_deflate),
        (None, zlib.compress),
        ("x-gzip", gzip.compress),
        ("deflate, gzip", lambda body: gzip.compress(zlib.compress(body))),
        ("identity", bytes),
        ("deflate", bytes),
        ("br", bytes.decode),
    ],
)
def test_a_body_is_unpacked_whatever_its_header_says(tmp_path, encoding, pack, stream):
    assert_replays(stored(tmp_path, pack(answer(stream=stream)), encoding))


@pytest.mark.parametrize(("encoding", "module"), [("br", cramjam.brotli), ("zstd", cramjam.zstd)])
def test_brotli_and_zstandard_are_read_within_the_limit(tmp_path, monkeypatch, encoding, module):
    packed = bytes(module.compress(answer()))
    assert_replays(stored(tmp_path, packed, encoding))
    with pytest.raises(ValueError, match=f"interaction 1: its body is not valid {encoding}"):
        files.load(stored(tmp_path, packed[:-9], encoding))
    monkeypatch.setattr("mockclaude.cassette.readers.interaction.MAX_FILE_BYTES", 99)
    with pytest.raises(ValueError, match="over the limit"):
        files.load(stored(tmp_path, packed, encoding))


@pytest.mark.parametrize("uri", [GATEWAY, "https://api.anthropic.com/v1/messages"])
@pytest.mark.parametrize(
    ("encoding", "cause"), [("deflate", "not valid deflate"), ("compress", "with 'compress'"), (None, "not text")]
)
def test_an_unreadable_body_is_an_error_that_says_what_to_do(tmp_path, uri, encoding, cause):
    with pytest.raises(ValueError, match=f"interaction 1: .*{cause}.*decode_compressed_response"):
        files.load(stored(tmp_path, b"\x07\xff\x00", encoding, uri))


def test_an_unreadable_body_of_another_service_is_skipped(tmp_path):
    assert files.load(stored(tmp_path, b"\x07\xff\x00", "compress", sent='{"to":"ann"}')).exchanges == []


def test_an_upload_is_known_by_its_digest(tmp_path):
    upload = b"--edge\r\n\r\n\xff\x00\r\n--edge--\r\n"
    [exchange] = files.load(stored(tmp_path, "{}", uri="https://api.anthropic.com/v1/files", sent=upload)).exchanges
    assert exchange.request_digest == body_digest(upload.replace(b"edge", b"other"))
    assert files.load(stored(tmp_path, answer())).exchanges[0].request_digest is None
