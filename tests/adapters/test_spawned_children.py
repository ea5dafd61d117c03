"""Python children that name Claude's host in their code. In each child, every name resolves to a stub on loopback."""

import json
import multiprocessing
import os
import shlex
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest

from mockclaude import CheckFailed, MockClaude
from mockclaude.adapters.intercept import stragglers
from mockclaude.adapters.intercept.guard import guarding
from tests.support import HEADERS, MODEL, QUESTION

BODY = {"model": MODEL, "max_tokens": 99, "messages": [QUESTION]}
GATEWAY = "http://llm.corp.test/team"
WITH_URLLIB = f"""
import urllib.request as r
def ask(url="{GATEWAY}"):
    try:
        return r.urlopen(r.Request(url + "/v1/messages", {json.dumps(BODY).encode()}, {HEADERS})).read().decode()
    except r.HTTPError as error:
        return error.read().decode()
"""
WITH_HTTPX = f"""
import httpx
def ask(url="{GATEWAY}", **options):
    return httpx.post(url + "/v1/messages", json={BODY}, headers={HEADERS}, **options).text
"""
CLIENTS = {
    "sdk": f"""
import anthropic
with anthropic.Anthropic(base_url="https://api.anthropic.com").messages.stream(**{BODY}) as stream:
    print(stream.get_final_text())
""",
    "requests": f"import requests; print(requests.post('{GATEWAY}/v1/messages', json={BODY}, headers={HEADERS}).text)",
    "aiohttp": f"""
import asyncio, aiohttp
async def main():
    async with aiohttp.request("POST", "{GATEWAY}/v1/messages", json={BODY}, headers={HEADERS}) as response:
        print(await response.text())
asyncio.run(main())
""",
    "boto3": f"""
import boto3
client = boto3.client("bedrock-runtime", aws_access_key_id="fake", aws_secret_access_key="fake")
print(client.converse(modelId="us.anthropic.{MODEL}", messages=[{{"role": "user", "content": [{{"text": "Hi"}}]}}]))
""",
}
CLIENTS["boto3 with no keys"] = CLIENTS["boto3"].replace(', aws_access_key_id="fake", aws_secret_access_key="fake"', "")


@pytest.fixture
def program(upstream, monkeypatch):
    """Puts the resolver ahead of a child's code."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    resolver = f"""
import os, socket, sys
def resolve(host, port, *rest, look_up=socket.getaddrinfo, **named):
    return look_up("127.0.0.1", port if host == "127.0.0.1" else {upstream.server.server_port}, *rest, **named)
socket.getaddrinfo = resolve
"""
    return lambda *parts: "\n".join([resolver, *parts])


def run(code, *flags, **options):
    done = subprocess.run([sys.executable, *flags, "-c", code], capture_output=True, text=True, timeout=120, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def start(code):
    return subprocess.Popen([sys.executable, "-uc", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def in_process(method, code):
    child = multiprocessing.get_context(method).Process(target=exec, args=(code, {}))
    child.start()
    child.join(120)


@pytest.mark.parametrize("client", CLIENTS)
def test_each_library_is_answered(client, program, upstream):
    with MockClaude().reply("Hello.") as claude:
        assert "Hello." in run(program(CLIENTS[client]))
    assert len(claude.requests) == 1 and upstream.seen == []


STARTS = {
    "subprocess": run,
    "system": lambda code: os.system(shlex.join([sys.executable, "-c", code])),
    "spawn": lambda code: in_process("spawn", code),
    "forkserver": lambda code: in_process("forkserver", code),
    "a grandchild": lambda code: run(f"import subprocess, sys; subprocess.run([sys.executable, '-c', {code!r}])"),
}


@pytest.mark.skipif(os.name != "posix", reason="some of these ways are POSIX's")
@pytest.mark.parametrize("way", STARTS)
def test_each_way_is_refused_or_answered(way, program, upstream):
    code, blocked = program(WITH_URLLIB, "ask()"), []
    with guarding(blocked.append):
        STARTS[way](code)
    with MockClaude().reply("Hi.") as claude:
        STARTS[way](code)
    assert [finding.rule for finding in blocked] == ["live-api-blocked"]
    assert len(claude.requests) == 1 and upstream.seen == []


def test_a_delay_meets_the_childs_own_timeout(program):
    with MockClaude().reply("Late.", delay=600):
        assert run(program(WITH_HTTPX, "try: ask(timeout=0.1)\nexcept httpx.ReadTimeout: print('gone')")) == "gone\n"


def test_an_unknown_library_is_stopped_at_its_look_up(program):
    code = program("import http.client\ntry: socket.getaddrinfo('api.anthropic.com', 443)\nexcept OSError: pass")
    with pytest.raises(CheckFailed, match="client-not-intercepted"), MockClaude():
        run(code)


def test_a_recording_reaches_the_childs_gateway(program, upstream, tmp_path, monkeypatch):
    look_up, port = socket.getaddrinfo, upstream.server.server_port
    monkeypatch.setattr("socket.getaddrinfo", lambda host, _, *rest: look_up("127.0.0.1", port, *rest))
    upstream.answers.append((200, {}, [json.dumps({"type": "message", "role": "assistant", "content": []}).encode()]))
    with MockClaude(cassette=tmp_path / "a.json", record="all"):
        run(program(WITH_URLLIB, "ask()"))
    assert [seen[0] for seen in upstream.seen] == ["/team/v1/messages"] and (tmp_path / "a.json").exists()


PROXY = """
import http.server
class Proxy(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        answer = ask("http://api.anthropic.com")
        self.wfile.write(b"HTTP/1.0 200 OK\\r\\ncontent-type: application/json\\r\\n\\r\\n" + answer.encode())
server = http.server.HTTPServer(("127.0.0.1", 0), Proxy)
print(server.server_port)
for _ in sys.stdin:
    server.handle_request()
"""


def test_a_recording_may_go_through_a_child(program, upstream, tmp_path):
    upstream.answers.append((200, {}, [json.dumps({"type": "message", "role": "assistant", "content": []}).encode()]))
    blocked = []
    with guarding(blocked.append), start(program(WITH_URLLIB, PROXY)) as proxy:
        url = f"http://127.0.0.1:{int(proxy.stdout.readline())}"
        print(file=proxy.stdin, flush=True)
        with MockClaude(cassette=tmp_path / "a.json", record="all", upstream=url) as claude:
            claude.client().messages.create(**BODY)
    assert len(upstream.seen) == 1 and blocked == []


def test_the_childs_own_double_guard_mock_and_server_come_first(program, upstream):
    code = f"""
import mockclaude, respx
from mockclaude.adapters.intercept.guard import guarding
with mockclaude.MockClaude().reply("Own.", times=2):
    assert "Own." in ask() and "Own." in ask(parents)
with guarding(lambda finding: None):
    assert "live-api-blocked" in ask()
with respx.mock as router:
    router.post("https://api.anthropic.com/v1/messages").respond(text="mocked")
    assert ask("https://api.anthropic.com") == "mocked"
os.environ["ANTHROPIC_BASE_URL"] = "{upstream.url}"
assert ask("{upstream.url}") == "theirs"
"""
    upstream.answers.append((200, {}, [b"theirs"]))
    with MockClaude() as claude:
        run(program(WITH_HTTPX, "parents = os.environ['ANTHROPIC_BASE_URL']", code))
    assert claude.requests == []


def test_the_hook_leaves_no_trace_and_runs_the_one_that_it_hides(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('theirs')")
    code = "import sys, sitecustomize; print(sitecustomize.__file__, sys.path, sorted(sys.modules))"
    variables = os.environ | {"PYTHONPATH": str(tmp_path)}
    alone = run(code, env=variables)
    with MockClaude():
        assert run(code, env=variables) == alone


def test_a_python_without_mockclaude_is_left_alone(tmp_path):
    (tmp_path / "mockclaude.py").write_text("raise ImportError")
    with MockClaude():
        assert run("import http.client; print(http.client.OK.value)", cwd=tmp_path) == "200\n"


# Children that outlive their test

urls = pytest.mark.parametrize("url", [repr(GATEWAY), "os.environ['ANTHROPIC_BASE_URL']"], ids=["named", "variable"])


@contextmanager
def next_test():
    with MockClaude(auto=True) as claude:
        run("")  # so that it has the server of the test before
        yield claude


@urls
@pytest.mark.parametrize("client", [WITH_URLLIB, WITH_HTTPX], ids=["urllib", "httpx"])
def test_a_late_child_is_stopped(client, url, program, upstream, request):
    with MockClaude():
        child = start(program(client, f"input(); print(ask({url}))"))
    with next_test() as claude:
        said, _ = child.communicate("\n", timeout=120)
    [finding] = stragglers.take_late()
    assert request.node.nodeid in finding.message and "request-after-test" in said
    assert claude.requests == [] and upstream.seen == []


def test_a_late_async_child_is_stopped(program):
    with MockClaude():
        child = start(program(WITH_URLLIB, "import asyncio\nasync def main(): input(); ask()\nasyncio.run(main())"))
    with next_test() as claude:
        child.communicate("\n", timeout=120)
    assert len(stragglers.take_late()) == 1 and claude.requests == []


@pytest.mark.skipif(os.name != "posix", reason="there is no fork server here")
def test_a_late_child_of_a_fork_server_is_stopped(program):
    context = multiprocessing.get_context("forkserver")
    go = context.Event()
    child = context.Process(target=exec, args=(program(WITH_URLLIB, "go.wait(120); ask()"), {"go": go}))
    with MockClaude():
        child.start()
    with next_test() as claude:
        go.set()
        child.join(120)
    assert len(stragglers.take_late()) == 1 and claude.requests == []


WORKERS = {
    "tasks": """
import asyncio
async def job(): print(ask(url))
async def main(): input(); await asyncio.create_task(job())
if os.name == "posix": from uvloop import run
else: from asyncio import run
run(main())
""",
    "a loop": "for line in sys.stdin: print(ask(url))",
    "threads": "import threading\nfor line in sys.stdin: threading.Timer(0, lambda: print(ask(url))).start()",
}


@urls
@pytest.mark.parametrize("worker", WORKERS)
def test_a_worker_serves_the_next_test(worker, url, program):
    with MockClaude():
        child = start(program(WITH_URLLIB, f"url = {url}", WORKERS[worker]))
    with next_test() as claude:
        child.communicate("\n", timeout=120)
    assert len(claude.requests) == 1 and stragglers.take_late() == []


def test_a_spawned_pool_serves_the_next_test(program):
    with MockClaude():
        pool = multiprocessing.get_context("spawn").Pool(1)
    with pool, next_test() as claude:
        pool.apply(exec, (program(WITH_URLLIB, "ask()"), {}))
    assert len(claude.requests) == 1 and stragglers.take_late() == []
