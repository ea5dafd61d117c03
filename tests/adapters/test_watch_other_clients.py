"""The watch, for requests, urllib.request and aiohttp."""

import asyncio
import gzip
import http.client
import io
import json
import threading
import urllib.error
import urllib.request
from contextlib import nullcontext
from functools import partial
from unittest.mock import patch

import aiobotocore.session
import aiohttp
import boto3
import pytest
import requests
import vcr

from mockclaude import thinking, watch
from tests.cassette.test_recording import SSE, stream_of
from tests.support import HEADERS, MODEL, PARAMS, QUESTION, assistant, rules, user

BODY = {**PARAMS, "messages": [QUESTION]}


# Each sender gives the pieces that it reads to `take`, and stops once that returns true.


def feed(pieces, take):
    for piece in pieces:
        if take(piece):
            break


def by_requests(read, stream, url, body, take):
    with requests.post(url, json=body, headers=HEADERS, stream=stream, timeout=30) as response:
        feed(read(response), take)


def by_urllib(read, url, body, take):
    request = urllib.request.Request(url, json.dumps(body).encode(), HEADERS)
    with urllib.request.build_opener().open(request, timeout=30) as response:
        assert isinstance(response, http.client.HTTPResponse)
        feed(read(response), take)


def by_aiohttp(read, url, body, take):
    async def main():
        async with aiohttp.ClientSession(headers=HEADERS) as session, session.post(url, json=body) as response:
            assert isinstance(response.content, aiohttp.StreamReader)
            async for piece in read(response):
                if take(piece):
                    break

    asyncio.run(main())


async def whole(response):
    yield await response.read()


async def http_chunks(response):
    async for chunk, _ in response.content.iter_chunks():
        yield chunk


async def lines(response):
    while line := await response.content.readline():
        yield line


def into_a_buffer(response):
    buffer = bytearray(100)
    while count := response.readinto(buffer):
        yield bytes(buffer[:count])


STREAMING = {
    "requests iter_content": partial(by_requests, lambda response: response.iter_content(None), True),
    "requests iter_lines": partial(by_requests, lambda response: (x + b"\n" for x in response.iter_lines()), True),
    "urllib lines": partial(by_urllib, iter),
    "urllib read1": partial(by_urllib, lambda response: iter(response.read1, b"")),
    "urllib readinto": partial(by_urllib, into_a_buffer),
    "aiohttp lines": partial(by_aiohttp, lambda response: response.content),
    "aiohttp readline": partial(by_aiohttp, lines),
    "aiohttp iter_any": partial(by_aiohttp, lambda response: response.content.iter_any()),
    "aiohttp iter_chunks": partial(by_aiohttp, http_chunks),
}
PLAIN = {
    "requests": partial(by_requests, lambda response: [response.content], False),
    "urllib": partial(by_urllib, lambda response: [response.read()]),
    "aiohttp": partial(by_aiohttp, whole),
}
SENDERS = {
    **PLAIN,
    **STREAMING,
    "requests raw": partial(by_requests, lambda response: [response.raw.read()], True),
    "urllib as text": partial(by_urllib, lambda response: map(str.encode, io.TextIOWrapper(response, "utf-8"))),
}


def read_all(way, url, body=BODY):
    pieces = []
    SENDERS[way](url, body, pieces.append)
    return b"".join(pieces)


def echoing(text):
    return {**BODY, "messages": [QUESTION, assistant(text), user("And?")]}


@pytest.fixture
def url(upstream):
    return f"{upstream.url}/v1/messages"


@pytest.mark.parametrize("way", SENDERS)
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("echo", "found"), [("Hi.\n", []), ("Hi.", ["echo-text-changed"])])
def test_it_compares_the_echo(way, stream, echo, found, upstream, url):
    upstream.claude.reply("Hi.\n", times=2)
    with watch() as watched:
        read_all(way, url, {**BODY, "stream": stream})
        read_all(way, url, {**echoing(echo), "stream": stream})
    assert [request.response["content"][0]["text"] for request in watched.requests] == ["Hi.\n"] * 2
    assert rules(watched) == found
    assert all("test_watch_other_clients.py" in finding.origin for finding in watched.findings)


@pytest.mark.parametrize("way", SENDERS)
def test_the_client_reads_the_same(way, upstream, url):
    upstream.answers += [(200, SSE, [stream_of("Hi.")])] * 2
    unwatched = read_all(way, url)
    with watch():
        assert read_all(way, url) == unwatched
    assert upstream.seen[0] == upstream.seen[1]


@pytest.mark.parametrize("way", [*PLAIN, "requests iter_lines", "urllib lines", "aiohttp lines"])
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("watch_is_outside", [False, True])
def test_a_cassette_may_answer(way, stream, watch_is_outside, upstream, url, tmp_path):
    upstream.claude.reply("Hi.\n", times=4)
    for _ in ("record", "replay"):
        watching = watch()
        cassette = vcr.use_cassette(tmp_path / "a.yaml")
        outer, inner = (watching, cassette) if watch_is_outside else (cassette, watching)
        with outer as first, inner as second:
            read_all(way, url, {**BODY, "stream": stream})
            read_all(way, url, {**echoing("Bye."), "stream": stream})
        watched = first if watch_is_outside else second
        assert len(watched.requests) == 2 and rules(watched) == ["echo-text-changed"]
    assert len(upstream.seen) == 2


@pytest.mark.parametrize("way", STREAMING)
def test_a_stream_is_not_read_ahead(way, upstream, url):
    events, release = stream_of(thinking("Hm."), "Hi."), threading.Event()
    upstream.answers.append((200, SSE, [events[:900], release, events[900:]]))
    with watch() as watched:
        STREAMING[way](url, {**BODY, "stream": True}, lambda piece: release.set())
    assert watched.requests[0].response["stop_reason"] == "end_turn"


@pytest.mark.parametrize("way", STREAMING)
@pytest.mark.parametrize(("last", "found"), [(b"text_delta", []), (None, ["echo-text-changed"])])
def test_only_a_stream_that_was_stopped_may_be_kept_in_part(way, last, found, upstream, url):
    events = stream_of("A long answer, which the user stops before its end arrives.")
    upstream.answers.append((200, SSE, [events]))
    upstream.claude.reply("Yes.")
    with watch() as watched:
        STREAMING[way](url, {**BODY, "stream": True}, lambda piece: last and last in piece)
        read_all(way, url, echoing("A"))
    assert rules(watched) == found


@pytest.mark.parametrize(
    "send",
    [
        partial(by_requests, lambda response: response.iter_lines(), False),
        partial(by_requests, lambda response: map(str.encode, response.iter_lines(decode_unicode=True)), False),
        STREAMING["aiohttp lines"],
    ],
)
def test_a_stream_that_is_loaded_may_be_stopped_too(send, upstream, url, tmp_path):
    upstream.claude.reply("A long answer, which the user stops before its end arrives.", times=2)
    with watch() as watched, vcr.use_cassette(tmp_path / "a.yaml"):
        send(url, {**BODY, "stream": True}, lambda piece: b"text_delta" in piece)
        send(url, echoing("A"), bool)
    assert len(watched.requests) == 2 and watched.findings == []


@pytest.mark.parametrize("way", ["urllib lines", "aiohttp lines", "requests iter_content"])
def test_a_client_may_stop_at_the_last_event(way, upstream, url):
    upstream.claude.reply("Hi.")
    with watch() as watched:
        STREAMING[way](url, {**BODY, "stream": True}, lambda piece: b'"message_stop"' in piece)
    assert watched.requests[0].response["stop_reason"] == "end_turn"


@pytest.mark.parametrize("way", [*PLAIN, "requests raw", "requests iter_content"])
def test_a_reply_may_be_compressed(way, upstream, url):
    upstream.answers.append((200, SSE | {"content-encoding": "gzip"}, [gzip.compress(stream_of("Hi."))]))
    with watch() as watched:
        read_all(way, url, {**BODY, "stream": True})
    assert watched.requests[0].response["content"][0]["text"] == "Hi."


@pytest.mark.parametrize(("way", "status"), [("requests", 307), ("aiohttp", 307), ("urllib", 302)])
def test_a_redirect_is_one_request(way, status, upstream, url):
    upstream.answers += [(status, {"location": url}, []), (200, SSE, [stream_of("Hi.")])]
    with watch() as watched:
        read_all(way, url, {**BODY, "stream": True})
    assert len(upstream.seen) == 2 and [request.status for request in watched.requests] == [200]


def test_boto_is_not_seen_again_beneath(upstream):
    upstream.claude.reply("Hi.", times=2)
    keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
    options = {"endpoint_url": upstream.url, "region_name": "us-east-1", **keys}
    question = {"modelId": f"us.anthropic.{MODEL}", "messages": [{"role": "user", "content": [{"text": "Hi"}]}]}

    async def main():
        async with aiobotocore.session.get_session().create_client("bedrock-runtime", **options) as client:
            await client.converse(**question)

    with watch() as watched:
        boto3.client("bedrock-runtime", **options).converse(**question)
        asyncio.run(main())
    assert [request.status for request in watched.requests] == [200, 200]


@pytest.mark.parametrize("way", PLAIN)
def test_other_apis_are_not_seen(way, upstream):
    upstream.answers.append((200, {}, [b"theirs"]))
    with watch() as watched:
        assert read_all(way, f"{upstream.url}/v1/orders") == b"theirs"
    assert len(watched.requests) == 0 and watched.findings == []


def test_an_error_that_is_raised_is_seen(upstream, url):
    error = json.dumps({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}).encode()
    upstream.answers += [(529, {}, [error])] * 2

    async def main():
        async with aiohttp.request("POST", url, json=BODY, headers=HEADERS, raise_for_status=True):
            pass

    with watch() as watched:
        with pytest.raises(urllib.error.HTTPError) as raised:
            read_all("urllib", url)
        assert raised.value.read() == error
        with pytest.raises(aiohttp.ClientResponseError):
            asyncio.run(main())
    assert [request.status for request in watched.requests] == [529, 529] and watched.findings == []


def test_a_body_that_can_be_read_once_is_left_to_the_client(upstream, url):
    upstream.claude.reply("Hi.")
    with watch() as watched:
        response = requests.post(url, data=io.BytesIO(json.dumps(BODY).encode()), headers=HEADERS)
    assert response.status_code == 200 and rules(watched) == ["watch-incomplete"]


@pytest.mark.parametrize("watching", [watch, nullcontext])
def test_a_mock_of_a_method_gets_the_same_call(watching, url):
    async def main():
        async with aiohttp.ClientSession() as session:
            session.post(url, json=BODY)

    with patch.object(aiohttp.ClientSession, "post") as post, watching():
        asyncio.run(main())
    post.assert_called_once_with(url, json=BODY)
