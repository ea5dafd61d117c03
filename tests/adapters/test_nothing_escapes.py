"""A remote host is a name that resolves to a stub on loopback, so that a leak is seen and goes nowhere."""

import ast
import asyncio
import gc
import http.client
import json
import multiprocessing
import os
import queue
import shlex
import socket
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing, nullcontext
from functools import partial
from multiprocessing.pool import ThreadPool

import aiohttp
import anthropic
import boto3
import httpx
import pytest
import requests
import respx
import vcr

from mockclaude import CheckFailed, MockClaude, watch
from mockclaude.adapters.intercept import callers, stragglers
from mockclaude.adapters.intercept.guard import guarding
from tests.support import HEADERS, MODEL, QUESTION, ask, rules

BODY = {"model": MODEL, "max_tokens": 99, "messages": [QUESTION]}
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")


@pytest.fixture
def remote(upstream, monkeypatch):
    """Every name resolves to the stub."""
    look_up, port = socket.getaddrinfo, upstream.server.server_port
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda host, _, *rest, **named: look_up("127.0.0.1", port, *rest, **named)
    )
    return f"http://llm.corp.test:{port}"


def with_httpx(url, body=BODY, headers=HEADERS):
    return httpx.post(url, json=body, headers=headers).text


def with_async_httpx(url, body=BODY, headers=HEADERS):
    async def main():
        async with httpx.AsyncClient() as client:
            return (await client.post(url, json=body, headers=headers)).text

    return asyncio.run(main())


def with_requests(url, body=BODY, headers=HEADERS):
    return requests.post(url, json=body, headers=headers, timeout=30).text


def with_urllib(url, body=BODY, headers=HEADERS):
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    try:
        return urllib.request.build_opener().open(request, timeout=30).read().decode()
    except urllib.error.HTTPError as error:
        return error.read().decode()


def with_aiohttp(url, body=BODY, headers=HEADERS):
    async def main():
        async with aiohttp.ClientSession(trust_env=True) as session, session.post(url, json=body, headers=headers) as r:
            return await r.text()

    return asyncio.run(main())


libraries = pytest.mark.parametrize("send", [with_httpx, with_async_httpx, with_requests, with_urllib, with_aiohttp])


@libraries
@pytest.mark.parametrize("proxy", [False, True])
@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.filterwarnings("error::urllib3.exceptions.InsecureRequestWarning")
def test_a_gateway_is_answered_or_refused(send, scheme, proxy, remote, upstream, monkeypatch):
    if proxy:
        monkeypatch.setenv(f"{scheme}_proxy", upstream.url)
    url, blocked = f"{remote.replace('http', scheme)}/team/llm/v1/messages", []
    with MockClaude().reply("Hi.", times=2) as claude:
        assert json.loads(send(url))["content"][0]["text"] == "Hi."
        assert "event: message_stop" in send(url, BODY | {"stream": True})
    with guarding(blocked.append):
        assert "live-api-blocked" in send(url)
    assert [request.path for request in claude.requests] == ["/v1/messages"] * 2
    assert [finding.origin.endswith(("main", send.__name__)) for finding in blocked] == [True]
    assert upstream.seen == []


@libraries
def test_it_is_known_by_its_body_alone(send, remote, upstream):
    with pytest.raises(CheckFailed), MockClaude(auto=True):
        send(f"{remote}/v1/messages", headers={})
    assert upstream.seen == []


@libraries
def test_other_apis_and_the_users_own_server_are_left_alone(send, remote, upstream):
    upstream.answers += [(200, {}, [b"theirs"])] * 8
    blocked = []
    for interceptor in (MockClaude(), guarding(blocked.append)):
        with interceptor:
            for path in ("messages", "models", "files"):
                assert send(f"{remote}/v1/{path}", {"to": "Claude", "messages": ["Hi"]}, {}) == "theirs"
            assert send(f"{upstream.url}/v1/messages") == "theirs"
    assert blocked == []


@libraries
@pytest.mark.parametrize(
    "path",
    [
        "/model/claude-notes/invoke",
        "/api/model/jean-claude/converse",
        f"/model/anthropic.{MODEL}/rate",
        "/publishers/anthropic/models/reviews/drawPredict",
    ],
)
def test_a_path_that_only_looks_like_a_clouds_is_left_alone(send, path, remote, upstream):
    upstream.answers += [(200, {}, [b"theirs"])] * 2
    blocked = []
    for interceptor in (MockClaude(), guarding(blocked.append)):
        with interceptor, watch() as watched:
            assert send(remote + path, {"text": "Hi"}, {}) == "theirs"
        assert len(watched.requests) == 0
    assert blocked == []


@pytest.mark.parametrize(
    ("model", "body", "headers"),
    [
        (f"us.anthropic.{MODEL}", {}, {}),
        ("arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/abc", {}, {}),
        (MODEL, {}, {}),
        ("claude-next", {"anthropic_version": "bedrock-2023-05-31"}, {}),
        ("claude-next", {}, {"authorization": "AWS4-HMAC-SHA256 Credential=x/20260101/us-east-1/bedrock/aws4_request"}),
    ],
)
def test_what_marks_bedrock_at_a_gateway(model, body, headers, remote, upstream):
    with guarding(lambda finding: None):
        assert "live-api-blocked" in with_httpx(f"{remote}/aws/model/{model}/invoke", body, headers)
    assert upstream.seen == []


def test_the_rest_of_a_configured_gateway_is_left_alone(upstream, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", upstream.url)
    upstream.answers.append((200, {}, [b"theirs"]))
    with MockClaude():
        assert requests.get(f"{upstream.url}/health").text == "theirs"


def test_bedrocks_own_messages_route(remote, upstream):
    url = "http://bedrock-runtime.us-east-1.amazonaws.com/anthropic/v1/messages"
    body = BODY | {"model": f"anthropic.{MODEL}"}
    with MockClaude().reply("Hi.") as claude:
        assert "Hi." in with_httpx(url, body)
    assert claude.requests[0].platform == "bedrock" and upstream.seen == []
    upstream.answers.append((200, {}, [b"theirs"]))
    with MockClaude(platforms=["anthropic"]):
        assert with_httpx(url, body) == "theirs"


def test_a_gateway_for_a_cloud(remote, upstream):
    with MockClaude().reply("Hi.", times=3) as claude:
        client = boto3.client("bedrock-runtime", endpoint_url=f"{remote}/aws")
        client.converse(modelId=f"us.anthropic.{MODEL}", messages=[{"role": "user", "content": [{"text": "Hi"}]}])
        ask(anthropic.AnthropicVertex(base_url=f"{remote}/google/v1"))
        ask(anthropic.AnthropicFoundry(base_url=f"{remote}/azure/anthropic"))
    assert [request.platform for request in claude.requests] == ["bedrock", "vertex", "foundry"]
    assert upstream.seen == []


def test_what_a_mock_or_a_cassette_answers_is_left_alone(remote, upstream, tmp_path):
    class App(httpx.BaseTransport):
        def handle_request(self, request):
            return httpx.Response(200, text="theirs")

    url, senders = f"{remote}/v1/messages", (with_requests, with_urllib, with_aiohttp)
    upstream.answers += [(200, {}, [b"theirs"])] * 3
    with vcr.use_cassette(tmp_path / "a.yaml"):
        assert [send(url) for send in senders] == ["theirs"] * 3
    with MockClaude():
        with vcr.use_cassette(tmp_path / "a.yaml"):
            assert [send(url) for send in senders] == ["theirs"] * 3
        with respx.mock as router:
            router.post(url).respond(text="theirs")
            assert with_httpx(url) == "theirs"
        assert httpx.Client(transport=App()).post(url, json=BODY, headers=HEADERS).text == "theirs"


def test_faults_reach_other_libraries(remote):
    url = f"{remote}/v1/messages"
    with MockClaude().reply("Late.", delay=600).reply("Lost.", fault="drop").reply("Hi."):
        with pytest.raises(requests.ReadTimeout):
            requests.post(url, json=BODY, headers=HEADERS, timeout=0.5)
        with pytest.raises(requests.RequestException):
            with_requests(url, BODY | {"stream": True})
        with closing(http.client.HTTPSConnection("llm.corp.test")) as connection:
            connection.request("POST", "/v1/messages", iter([json.dumps(BODY).encode()]), HEADERS)
            assert b"Hi." in connection.getresponse().read()


@pytest.mark.parametrize("send", [with_httpx, with_requests])
@pytest.mark.parametrize(("given", "path"), [(None, "/team/v1/messages"), ("/given", "/given/v1/messages")])
def test_a_recording_goes_to_the_gateway_unless_an_upstream_is_given(send, given, path, remote, upstream, tmp_path):
    upstream.answers.append((200, {}, [json.dumps({"type": "message", "role": "assistant", "content": []}).encode()]))
    with MockClaude(cassette=tmp_path / "a.json", record="all", upstream=given and upstream.url + given):
        send(f"{remote}/team/v1/messages")
    assert [seen[0] for seen in upstream.seen] == [path]


# Children

CHILD = f"""
import os, urllib.request as r
try: r.urlopen(r.Request(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", {json.dumps(BODY).encode()}, {HEADERS}))
except OSError: pass
"""
COMMAND = [sys.executable, "-S", "-c", CHILD]


def in_process(method, function=exec, arguments=(CHILD, {})):
    child = multiprocessing.get_context(method).Process(target=function, args=arguments)
    child.start()
    child.join(60)


async def in_asyncio():
    await (await asyncio.create_subprocess_exec(*COMMAND)).wait()


STARTS = {
    "subprocess": lambda before: subprocess.run(COMMAND),
    "an earlier environment": lambda before: subprocess.run(COMMAND, env=before),
    "no environment": lambda before: subprocess.run(COMMAND, env={}),
    "asyncio": lambda before: asyncio.run(in_asyncio()),
    "system": lambda before: os.system(shlex.join(COMMAND)),
    "spawnv": lambda before: os.spawnv(os.P_WAIT, sys.executable, COMMAND),
    "posix_spawn": lambda before: os.waitpid(os.posix_spawn(sys.executable, COMMAND, before), 0),
    "fork": lambda before: in_process("fork"),
    "a fork's subprocess": lambda before: in_process("fork", subprocess.run, [COMMAND]),
    "spawn": lambda before: in_process("spawn"),
    "forkserver": lambda before: in_process("forkserver"),
}


@pytest.mark.skipif(os.name != "posix", reason="most of these ways are POSIX's")
@pytest.mark.parametrize("way", STARTS)
def test_a_child_is_refused_or_answered(way, upstream, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", upstream.url)
    before, blocked = dict(os.environ), []
    with guarding(blocked.append):
        STARTS[way](before)
    with MockClaude().reply("Hi.") as claude:
        STARTS[way](before)
    assert (len(blocked), len(claude.requests), upstream.seen) == (1, 1, [])
    assert dict(os.environ) == before


def test_a_child_may_be_given_the_users_own_server(upstream):
    with MockClaude():
        subprocess.run(COMMAND, env={"ANTHROPIC_BASE_URL": upstream.url})
    assert len(upstream.seen) == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
def test_a_watch_sees_a_forked_child(upstream):
    def tidy():
        url = f"{upstream.url}/v1/messages"
        text = json.loads(with_httpx(url))["content"][0]["text"]
        with_httpx(url, BODY | {"messages": [QUESTION, {"role": "assistant", "content": text.strip()}, QUESTION]})

    upstream.claude.reply("Hi.\n", times=2)
    with watch() as watched:
        in_process("fork", tidy, ())
    assert len(watched.requests) == 2 and rules(watched) == ["echo-text-changed"]


# Work that outlives its test


def once(url, go, said):
    go.wait(30)
    said.append(with_httpx(url))


def agent(url, go, said):
    for _ in range(1):
        go.wait(30)
        said.append(with_requests(url))


def title(url):
    return with_httpx(url, BODY | {"model": os.environ.get("NO_SUCH_VARIABLE", MODEL)})


def retrying(url, go, said):
    go.wait(30)
    for _ in range(2):
        said.append(title({"url": url}.get("url")))
        break


def each_of_a_list(url, go, said):
    go.wait(30)
    urls = [url]
    for _, each in enumerate(urls):
        said.append(title(each))


@pytest.mark.parametrize("work", [once, agent, retrying, each_of_a_list])
@pytest.mark.parametrize("in_a_pool", [False, True])
@pytest.mark.parametrize("next_has_a_double", [False, True])
def test_a_late_thread_is_stopped(work, in_a_pool, next_has_a_double, remote, upstream, request):
    go, said, url = threading.Event(), [], f"{remote}/v1/messages"
    thread = threading.Thread(target=work, args=(url, go, said))
    with ThreadPoolExecutor(1) as pool:
        with MockClaude():
            wait = pool.submit(work, url, go, said).result if in_a_pool else thread.start() or thread.join
        with MockClaude(auto=True) if next_has_a_double else nullcontext():
            go.set()
            wait(30)
    [finding] = stragglers.take_late()
    assert request.node.nodeid in finding.message and "request-after-test" in said[0] and upstream.seen == []


SUBMISSIONS = {
    "apply_async": lambda pool, job, url: pool.apply_async(func=job, args=[url]).get,
    "map_async": lambda pool, job, url: pool.map_async(job, [url]).get,
    "starmap_async": lambda pool, job, url: pool.starmap_async(job, [[url]]).get,
    "imap": lambda pool, job, url: pool.imap(job, iterable=[url]).next,
    "imap_unordered": lambda pool, job, url: pool.imap_unordered(job, [url]).next,
}


@pytest.mark.parametrize("way", SUBMISSIONS)
@pytest.mark.parametrize("next_has_a_double", [False, True])
def test_a_late_job_of_a_thread_pool_is_stopped(way, next_has_a_double, remote, upstream):
    go, said, url = threading.Event(), [], f"{remote}/v1/messages"
    with ThreadPool(1) as pool:
        with MockClaude():
            wait = SUBMISSIONS[way](pool, partial(once, go=go, said=said), url)
        with MockClaude(auto=True) if next_has_a_double else nullcontext():
            go.set()
            wait(30)
    assert len(stragglers.take_late()) == 1 and "request-after-test" in said[0] and upstream.seen == []


def test_a_thread_pool_serves_the_next_test(remote):
    inlet, url = queue.Queue(), f"{remote}/v1/messages"
    with MockClaude():
        pool, fed_pool = ThreadPool(1), ThreadPool(1)
        results = fed_pool.imap(with_httpx, iter(inlet.get, None))
    for name in ("Ann", "Bob"):
        with MockClaude().reply(name, times=3):
            inlet.put(url)
            said = [results.next(30), pool.apply(with_httpx, [url]), *pool.map(with_httpx, [url])]
        assert all(name in text for text in said)
    inlet.put(None)
    for each in (pool, fed_pool):
        each.close()
        each.join()
    assert stragglers.take_late() == []


def test_a_late_task_is_stopped(remote):
    async def late(go):
        await go.wait()
        async with httpx.AsyncClient() as client:
            return (await client.post(f"{remote}/v1/messages", json=BODY, headers=HEADERS)).status_code

    async def main():
        go = asyncio.Event()
        with MockClaude():
            task = asyncio.create_task(late(go))
        with MockClaude().reply("Hi."):
            go.set()
            return await task, await asyncio.create_task(late(go))

    assert asyncio.run(main()) == (400, 200)
    assert len(stragglers.take_late()) == 1


def test_a_worker_serves_the_next_test(remote):
    jobs, results, url = queue.SimpleQueue(), queue.Queue(), f"{remote}/v1/messages"
    loop = asyncio.new_event_loop()

    def step():
        each = jobs.get()
        return each and (results.put(with_httpx(each)) or True)

    def worker():
        going = True
        while going:
            going = step()

    threads = [
        threading.Thread(target=worker, daemon=True),
        threading.Thread(target=lambda: loop.run_forever(), daemon=True),
    ]
    with ThreadPoolExecutor(1) as pool, closing(loop):
        for name in ("Ann", "Bob"):
            with MockClaude().reply(name, times=3):
                for thread in threads if name == "Ann" else ():
                    thread.start()
                jobs.put(url)
                said = [results.get(timeout=30), pool.submit(with_httpx, url).result()]
                said.append(asyncio.run_coroutine_threadsafe(asyncio.to_thread(with_httpx, url), loop).result())
            assert all(name in text for text in said)
        jobs.put(None)
        loop.call_soon_threadsafe(loop.stop)
        for thread in threads:
            thread.join()
    assert stragglers.take_late() == []


@pytest.mark.parametrize("kind", ["generator", "iterator", "counted"])
def test_a_for_loop_may_be_a_worker(kind, remote):
    inlet, outlet = queue.Queue(), queue.Queue()
    feed = iter(inlet.get, None)

    def listen():
        yield from feed

    def generator():
        for url in listen():
            outlet.put(with_httpx(url))

    def iterator():
        for url in feed:
            outlet.put(with_httpx(url))

    def counted():
        for _ in range(2):
            outlet.put(with_httpx(inlet.get(timeout=30)))

    thread = threading.Thread(target={"generator": generator, "iterator": iterator, "counted": counted}[kind])
    for name in ("Ann", "Bob"):
        with MockClaude().reply(name):
            if name == "Ann":
                thread.start()
            inlet.put(f"{remote}/v1/messages")
            assert name in outlet.get(timeout=30)
    inlet.put(None)
    thread.join()
    assert stragglers.take_late() == []


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
@pytest.mark.parametrize("forked_under", ["a double", "the guard"])
def test_a_forked_pool_serves_the_next_test(forked_under, remote, upstream):
    blocked = []
    with guarding(blocked.append), ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        if forked_under == "the guard":
            assert "live-api-blocked" in pool.submit(with_httpx, f"{remote}/v1/messages").result(30)
            assert len(blocked) == 1
        for name in ("Ann", "Bob"):
            with MockClaude().reply(name):
                assert name in pool.submit(with_httpx, f"{remote}/v1/messages").result(30)
    assert stragglers.take_late() == [] and upstream.seen == []


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
def test_a_late_forked_child_is_stopped(remote, upstream):
    context = multiprocessing.get_context("fork")
    go = context.Event()
    child = context.Process(target=once, args=(f"{remote}/v1/messages", go, []))
    with MockClaude():
        child.start()
    with MockClaude(auto=True) as next_test:
        go.set()
        child.join(30)
    assert [each.rule for each in stragglers.take_late()] == ["request-after-test"]
    assert next_test.requests == [] and upstream.seen == []


@pytest.mark.parametrize("send", [with_httpx, with_requests])
@pytest.mark.parametrize("path", ["/v1/embeddings", "/v1/threads/t1/messages", "/v1/chat/completions"])
def test_other_vendors_at_the_configured_gateway_are_left_alone(send, path, remote, upstream, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", remote)
    with MockClaude() as claude:
        send(f"{remote}{path}", {"model": "another-vendors-model"}, {})
    assert claude.requests == [] and len(upstream.seen) == 1


@pytest.mark.parametrize("send", [with_httpx, with_requests])
@pytest.mark.parametrize(("path", "headers"), [("/api/v1/chat/completions", {}), ("/ai/v1/messages/", HEADERS)])
def test_a_request_for_claude_that_cannot_be_answered_is_stopped(send, path, headers, remote, upstream):
    with pytest.raises(CheckFailed, match="route-unsupported"), MockClaude():
        send(f"{remote}{path}", BODY, headers)
    assert upstream.seen == []


LATE = f"""
import os, threading, httpx
url, go = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", threading.Event()
def send(): return httpx.post(url, json={BODY}, headers={HEADERS})
thread = threading.Thread(target=lambda: go.wait(30) and send())

def test_starts(claude):
    thread.start()

def test_next(claude):
    claude.reply("Mine.")
    go.set()
    thread.join()
    assert "Mine." in send().text
"""


@pytest.mark.parametrize("options", [[], ["-n1"]], ids=["serial", "xdist"])
def test_a_late_request_fails_the_run(pytester, options, upstream, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", upstream.url)
    pytester.makepyfile(test_it=LATE)
    result = pytester.runpytest_subprocess(*options)
    result.assert_outcomes(passed=2)
    result.stdout.fnmatch_lines(["test_it.py::test_starts had ended when*"])
    assert result.ret == 1 and upstream.seen == []


def test_a_worker_is_known_while_a_finalizer_parses_source():
    """Python 3.11 does that to print a traceback, and its parser then fails if it was already running."""

    class Garbage:
        def __del__(self):
            ast.parse("pass")

    gc.collect()
    garbage = Garbage()
    garbage.cycle = garbage
    del garbage
    assert len(callers._loops_in("while jobs:\n    jobs.pop()\n" * 2000)) == 2000
