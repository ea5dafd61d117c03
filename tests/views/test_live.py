"""What the live page is served, without a browser."""

import html
import json
import re
import shutil
import subprocess
import threading
from contextlib import suppress

import httpx
import pytest
import yaml

from mockclaude.views.live import LiveView
from tests.support import MODEL, WEATHER, assistant, result, text_block, user
from tests.views.browser import queue, say, serving

BROWSER = {"accept": "text/html,*/*"}


@pytest.fixture(scope="module")
def shared_server():
    with serving() as server:
        yield server


@pytest.fixture
def server(shared_server):
    shared_server.get("/_mockclaude/findings")
    shared_server.post("/_mockclaude/reset")
    return shared_server


def words(markup):
    return html.unescape(re.sub(r"<[^>]*>", "", markup))


def view(server, **query):
    return server.get("/_mockclaude/view", params=query).json()


def conversation(server, **query):
    return "".join(markup for _, _, markup in view(server, **query)["sections"])


def part(server, name, request=1):
    return server.get("/_mockclaude/part", params={"request": request, "name": name}).json()["html"]


@pytest.mark.parametrize(
    ("fault", "stream", "outcome"),
    [
        ("drop", False, "→ connection dropped, no response"),
        ("stall", False, "→ stalled, no response"),
        ("error", False, "→ 529 Overloaded"),
        ("drop", True, "→ 200 connection dropped after 2 events"),
        ("stall", True, "→ 200 stalled after 2 events"),
        ("end", True, "→ 200 stream ended early after 2 events"),
        ("error", True, "→ 200 stream error: Overloaded"),
    ],
)
def test_each_fault_is_named(server, fault, stream, outcome):
    queue(server, {"content": "Some words.", "fault": fault, "at": 2})
    with suppress(httpx.TransportError):
        body = {"model": MODEL, "max_tokens": 99, "messages": [user("Hi.")], "stream": stream}
        server.post("/v1/messages", json=body, timeout=httpx.Timeout(30, read=0.3))
    assert outcome in words(conversation(server)) and len(view(server, kind="errors")["rows"]) == 1


def test_the_filters_and_the_search(server):
    say(server, user("About Paris."), system="Be terse.")
    say(server, user("About Oslo."), model="claude-haiku-4-5", tools=[WEATHER])
    say(server, user("About Rome."), top_k=1)
    server.get(f"/v1/models/{MODEL}")
    for query, numbers in [
        ({}, "4321"),
        ({"kind": "failing"}, "3"),
        ({"rule": "sampling-deprecated"}, "3"),
        ({"model": "claude-haiku-4-5"}, "2"),
        ({"route": "GET /v1/models/{id}"}, "4"),
        ({"session": "other"}, ""),
        ({"search": "PARIS"}, "1"),
        ({"search": "terse"}, "1"),
        ({"search": "current weather"}, "2"),
        ({"search": "about", "model": MODEL}, "31"),
        ({"rows": "x", "request": "nonsense"}, "4321"),
    ]:
        assert "".join(key[1:] for key, _, _ in view(server, **query)["rows"]) == numbers, query


def test_updates_give_what_a_fresh_view_would(server):
    messages = [user("Start.")]
    for turn in range(4):
        messages += [assistant(*say(server, *messages).json()["content"]), user(f"Turn {turn}.")]
        say(server, user("Start."), top_k=turn)
        query = {"search": "turn 1", "request": "1"}
        fresh = LiveView()
        fresh.catch_up({name: double.journal() for name, double in server.sessions.doubles().items()})
        kept, new = view(server, **query), fresh.page("", query)
        assert all([x[::2] for x in kept[name]] == [x[::2] for x in new[name]] for name in ("rows", "sections"))
    assert view(server, version=kept["version"]) == {"version": kept["version"]}


def test_a_rewritten_history_stays_in_its_conversation(server):
    queue(server, *[[{"tool_use": "get_weather", "input": {"location": "Oslo"}}]] * 2)
    messages = [user("Weather?")]
    for _ in range(2):
        content = say(server, *messages, tools=[WEATHER]).json()["content"]
        messages += [assistant(*content), user(result(content[-1]["id"], "cold"))]
    messages[2]["content"][0]["content"] = "cleared"
    say(server, *messages, tools=[{**WEATHER, "description": "Forecasts."}])
    shown = conversation(server)
    assert "Changed since request 2: tools.get_weather, messages.2" in words(shown) and "<ins>cleared</ins>" in shown


def test_both_changed_keys_of_a_tool_input_are_marked(server):
    queue(server, [{"tool_use": "get_weather", "input": {"location": "Oslo", "unit": "C"}}])
    call = say(server, user("Weather?"), tools=[WEATHER]).json()["content"][-1]
    changed = {**call, "input": {"location": "Rome", "unit": "F"}}
    say(server, user("Weather?"), assistant(changed), user(result(call["id"])), tools=[WEATHER])
    assert re.findall(r"<ins>(\w+)", conversation(server)) == ["Rome", "F"]


def test_server_tools_citations_and_batches_are_named(server):
    queue(server, [{"web_search": "rain", "results": ["https://example.com/rain"]}, {"cite": "Wet."}])
    say(server, tools=[{"type": "web_search_20250305", "name": "web_search"}])
    shown = words(conversation(server))
    assert all(each in shown for each in ("server tool call: web_search", "web search result", "cites", "com/rain"))
    params = {"model": MODEL, "max_tokens": 9, "messages": [user("In a batch.")]}
    server.post("/v1/messages/batches", json={"requests": [{"custom_id": "first", "params": params}]})
    assert "entry first of msgbatch_" in view(server, route="batch entry")["details"][2]


def test_a_request_with_no_reply_says_why():
    with serving(automatic=None, history=2) as server:
        queue(server, {"content": "Later.", "when": "Oslo"})
        say(server)
        assert "No queued reply is for this request" in view(server)["details"][2]
        server.get("/v1/models"), server.get("/v1/models")
        assert view(server)["orphans"][0] == 1 and "no-reply" in view(server)["orphans"][1]
        assert server.get("/_mockclaude/part?request=1&name=curl").status_code == 404


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("sh")), reason="needs curl and sh")
@pytest.mark.parametrize("padding", [0, 200_000])
def test_the_curl_command_sends_the_same_request_and_runs_nothing_else(server, tmp_path, padding):
    awkward = "it's $(touch ran) `touch ran` \\ \"; touch ran; ' !! %s {a,b}"
    messages = [user(text_block(f"{awkward}\n\x1b\u202e é{' ' * padding}."))]
    body = {"model": MODEL, "max_tokens": 99, "messages": messages}
    server.post("/v1/messages", json=body, headers={"x-note": awkward, "x-api-key": "zq7-private-key"})
    command = words(part(server, "curl")).removeprefix("Copy")
    run = subprocess.run(["sh"], input=command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    again = server.get("/_mockclaude/requests").json()[1]
    assert (again["body"], again["headers"]["x-note"], json.loads(run.stdout)["type"]) == (body, awkward, "message")
    assert list(tmp_path.iterdir()) == [] and "zq7" not in command


def test_a_stream_lists_its_events(server):
    say(server, stream=True)
    assert '{"type":"message_stop"}' in words(part(server, "events"))
    assert '"stop_reason": "end_turn"' in words(part(server, "response"))


def test_a_downloaded_scenario_keeps_errors_and_faults_and_loads(server):
    queue(server, {"error": 429, "message": "Slow down."}, {"content": "Lost.", "fault": "drop"}, "Here.")
    for fields in ({}, {"top_k": 1}, {}, {}):
        with suppress(httpx.TransportError):
            say(server, **fields)
    scenario = yaml.safe_load(server.get("/_mockclaude/scenario?request=1").text)
    lost = {"content": [], "fault": "drop"}
    assert scenario["replies"] == [{"error": 429, "message": "Slow down."}, lost, "Here."]
    assert server.post("/_mockclaude/replies", json=scenario).json() == {"queued": 3}


def test_looking_creates_no_session_and_queueing_does(server):
    for path in ("", "/", "/_mockclaude", "/_mockclaude/view", "/mockclaude", "/_mockclaude/requests"):
        server.get(f"/_session/typo{path}", headers=BROWSER, follow_redirects=True)
    assert server.get("/_session/typo/_mockclaude/findings").json() == []
    assert "typo" not in view(server)["sessions"] and view(server)["total"] == 0
    server.post("/_session/new/_mockclaude/replies", json={"replies": ["Hi."]})
    assert view(server)["counts"]["new"]["queued"] == 1
    assert server.get("/").status_code == 404


def waiting(server):
    return server.get("/_mockclaude/queue").json()["replies"]


def unqueue(server, reply):
    return server.post("/_mockclaude/unqueue", json={"id": reply["id"]})


def test_a_removed_reply_is_neither_given_nor_missed(server):
    queue(server, {"content": "Gone.", "when": "Hello"}, "Kept.")
    first = waiting(server)[0]
    assert (first["number"], first["summary"], first["uses_left"]) == (1, "['Gone.'] when 'Hello'", 1)
    assert unqueue(server, first).json() == {"queued": 1}
    assert say(server).json()["content"][-1]["text"] == "Kept."
    assert server.post("/_mockclaude/verify").json()["ok"]
    assert server.post("/_mockclaude/unqueue", json={}).status_code == 400


def test_an_id_from_before_a_reset_removes_nothing(server):
    queue(server, "Old.")
    [old] = waiting(server)
    server.post("/_mockclaude/reset")
    queue(server, "New.")
    assert "is not waiting" in unqueue(server, old).json()["error"]["message"]
    assert len(waiting(server)) == 1


def test_a_batch_does_not_bring_a_removed_reply_back(server):
    queue(server, {"content": "Twice.", "times": 2})
    server.post("/_mockclaude/batch", json={"polls": 1})
    params = {"model": MODEL, "max_tokens": 99, "messages": [user("In a batch.")]}
    batch = server.post("/v1/messages/batches", json={"requests": [{"custom_id": "a", "params": params}]}).json()
    [reply] = waiting(server)
    assert reply["uses_left"] == 1
    unqueue(server, reply)
    states = [server.get(f"/v1/messages/batches/{batch['id']}").json()["processing_status"] for _ in range(2)]
    assert states[-1] == "ended" and waiting(server) == []


def test_a_long_queue_is_counted_whole_and_listed_in_part(server):
    queue(server, *["Hi."] * 150)
    shown = view(server, session="")
    assert (shown["queued"], len(shown["waiting"])) == (150, 100)
    assert view(server, version=shown["version"]) == {"version": shown["version"]}


def test_a_waiting_reply_hides_what_later_proves_to_be_a_key(server):
    key = "zq9" + "k7" * 100
    queue(server, {"content": f"It is {key}.", "when": "never"})
    assert "zq9" in str(view(server)["waiting"])
    server.get("/v1/models", headers={"x-api-key": key})
    assert "zq9" not in str(view(server)["waiting"]) + str(waiting(server))


def test_the_api_answers_while_a_page_is_being_rendered(server, monkeypatch):
    started, release = threading.Event(), threading.Event()
    monkeypatch.setattr(LiveView, "page", lambda *_: started.set() or {"released": release.wait(30)})
    rendered = []
    thread = threading.Thread(target=lambda: rendered.append(view(server)))
    thread.start()
    assert started.wait(30) and say(server).status_code == 200
    release.set()
    thread.join()
    assert rendered == [{"released": True}]
