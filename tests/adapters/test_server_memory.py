"""The server's cap on memory: what it frees, and what it must not lose."""

import gc
import tracemalloc

import httpx
import pytest

from mockclaude.adapters.server.asgi import App
from mockclaude.adapters.server.listener import Listener, Server
from mockclaude.adapters.server.sessions import Sessions
from mockclaude.api.catalog.betas import THREADS
from mockclaude.api.conversation.history import Message
from mockclaude.api.secrets.hiding import _by_form
from mockclaude.double.settings import Settings
from mockclaude.replies.automatic import automatic_reply
from tests.support import HEADERS, MODEL, QUESTION, assistant, running, user

CAP = 4 << 20
LONG = "a " * 150_000  # 300 KB, which is too long for the process to keep for the next test
BATCHES = "/v1/messages/batches"


@pytest.fixture(scope="module")
def shared_server():
    sessions = Sessions(Settings(automatic=automatic_reply, history=5000, memory=CAP, real_time=True), ())
    url = Server(App(sessions.get, sessions=sessions), Listener()).url
    with httpx.Client(base_url=url, headers=HEADERS, timeout=30) as http:
        yield http


@pytest.fixture
def http(shared_server):
    shared_server.post("/_mockclaude/verify")
    shared_server.post("/_mockclaude/reset")
    return shared_server


def body(*messages, **fields):
    return {"model": MODEL, "max_tokens": 99, "messages": list(messages), **fields}


def post(http, *messages, prefix="", **fields):
    return http.post(f"{prefix}/v1/messages", json=body(*messages, **fields))


def prompt(http, text):
    assert post(http, user(text)).is_success


def fill(http):
    for number in range(12):
        prompt(http, f"{number} {LONG}")


def cached_system(http, text):
    assert post(http, QUESTION, system=text, cache_control={"type": "ephemeral"}).is_success


def tool(http, text):
    tools = [{"name": "look", "description": text, "input_schema": {"type": "object"}}]
    assert post(http, QUESTION, tools=tools).is_success


def thread(http, text):
    fields = body(user(text), thread={"type": "create"})
    response = http.post("/v1/messages", json=fields, headers={"anthropic-beta": THREADS})
    assert response.is_success, response.text
    return response.json()["id"]


def changed_echo(http, text):
    question = user(text[:20])
    post(http, question)
    assert post(http, question, assistant(text), user("More.")).status_code == 400


def upload(http, text):
    assert http.post("/v1/files", files={"file": ("a.txt", text)}).is_success


def start_batch(http, text):
    return http.post(BATCHES, json={"requests": [{"custom_id": "a", "params": body(user(text))}]}).json()["id"]


def finish_batch(http, id):
    http.get(f"{BATCHES}/{id}")
    assert http.get(f"{BATCHES}/{id}/results").json()["result"]["type"] == "succeeded"


def batch(http, text):
    finish_batch(http, start_batch(http, text))


def other_session(http, text):
    assert post(http, user(text), prefix=f"/_session/{int(text[:2]) % 2}").is_success


@pytest.mark.parametrize("send", [prompt, cached_system, tool, thread, changed_echo, upload, batch, other_session])
def test_memory_levels_off(http, send):
    send(http, f"99 {LONG}")  # what it imports is not counted
    tracemalloc.start()
    try:
        for number in range(20):
            send(http, f"{number} {LONG}")
        _by_form.cache_clear()  # the last few texts that were searched for secrets are the process's own
        gc.collect()
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < CAP * 1.25  # with the last request, which the client and the socket hold too


def test_a_page_that_was_closed_holds_nothing(http):
    prompt(http, f"Looked at. {LONG}")
    assert http.get("/_mockclaude/view").is_success
    fill(http)
    gc.collect()
    assert not [each for each in gc.get_objects() if type(each) is Message and b"Looked at. a a" in each.key]


def test_forgetting_loses_no_failure_and_adds_none(http):
    changed_echo(http, "Something else.")
    [failure] = http.get("/_mockclaude/requests").json()[-1]["findings"]
    content = post(http, QUESTION).json()["content"]
    thread_id = thread(http, "Hello.")
    batch_id = start_batch(http, "Later.")
    fill(http)
    assert http.get("/_mockclaude/requests").json()[0]["number"] > 6

    assert post(http, QUESTION, {"role": "assistant", "content": content}, user("More.")).is_success
    continued = body(user("More."), thread={"type": "continue", "previous_message_id": thread_id})
    assert http.post("/v1/messages", json=continued, headers={"anthropic-beta": THREADS}).status_code == 404
    finish_batch(http, batch_id)
    assert http.get("/_mockclaude/view").is_success
    assert http.post("/_mockclaude/verify").json()["findings"] == [failure]


def test_a_failure_that_was_read_and_then_forgotten_does_not_outlast_a_reset(http):
    changed_echo(http, "Something else.")
    assert http.get("/_mockclaude/findings").json()
    fill(http)
    http.post("/_mockclaude/reset")
    assert http.post("/_mockclaude/verify").json()["ok"]


def test_what_a_conversation_repeats_is_counted_once(http):
    messages = [user(LONG)]
    for _ in range(12):
        messages += [{"role": "assistant", "content": post(http, *messages).json()["content"]}, user("More.")]
    assert len(http.get("/_mockclaude/requests").json()) == 12


def test_a_busy_session_costs_a_quiet_one_nothing():
    with running("serve", "--memory", "4", "--quiet") as process:
        post(process.http, QUESTION, prefix="/_session/quiet")
        post(process.http, user("Another."), prefix="/_session/quiet")
        fill(process.http)
        assert len(process.http.get("/_mockclaude/requests").json()) < 12
        assert post(process.http, QUESTION, assistant("No."), user("More."), prefix="/_session/quiet").is_error
