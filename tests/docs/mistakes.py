"""The faulty tests whose output the pages show. `test_output.py` runs them as test_chat.py."""

import my_app
import pytest

from mockclaude import thinking, tool_use

REQUEST = {"model": "claude-opus-4-8", "max_tokens": 1024, "messages": [{"role": "user", "content": "Hi"}]}


def saying(content):
    return {**REQUEST, "messages": [{"role": "user", "content": content}]}


def test_chat(claude):
    claude.client().messages.create(**saying(""))


def test_no_reply(claude):
    my_app.my_agent("Hi")


def test_a_clock_in_the_prompt(claude):
    claude.reply(thinking("Hm."), "Hello.")
    request = {**REQUEST, "model": "claude-opus-5-5"}
    reply = claude.client().messages.create(system="It is 09:00.", **request)
    turns = [{"role": "assistant", "content": reply.content}, {"role": "user", "content": "Go on."}]
    claude.client().messages.create(system="It is 09:01.", **{**request, "messages": request["messages"] + turns})


@pytest.mark.mockclaude(cassette="cassettes/weather.json")
def test_drift(claude, monkeypatch):
    monkeypatch.setitem(my_app.WEATHER, "description", "The weather now.")
    my_app.my_agent("What is the weather in Paris?")


def test_a_deleted_file(claude):
    client = claude.client()
    file = client.files.upload(file=("report.txt", b"Sales: up 4%", "text/plain"))
    client.files.delete(file.id)
    client.messages.create(**saying([{"type": "document", "source": {"type": "file", "file_id": file.id}}]))


def test_weather(claude):
    claude.reply(thinking("I need the forecast."), tool_use("get_weather", {"location": "Paris"})).reply("It is 31°C.")
    my_app.my_agent("What is the weather in Paris?")


def test_an_unrealistic_script(claude):
    claude.reply(tool_use("get_weather", {"city": "Paris"})).reply("It is 31°C.")
    my_app.my_agent("What is the weather in Paris?")


def test_a_block_that_is_left_out(claude):
    claude.reply(thinking("Hm."), "Hello.")
    claude.client().messages.create(**REQUEST)


def test_a_trimmed_text(claude):
    claude.reply("Paris.\n")
    reply = claude.client().messages.create(**REQUEST)
    turns = [{"role": "assistant", "content": reply.content[0].text.strip()}, {"role": "user", "content": "Go on."}]
    claude.client().messages.create(**{**REQUEST, "messages": REQUEST["messages"] + turns})


@pytest.mark.mockclaude(forbid=["echo-loop-trimmed"])
def test_a_trimmed_loop(claude):
    claude.reply(tool_use("get_weather", {"location": "Paris"})).reply(tool_use("get_weather", {"location": "Oslo"}))
    last_round = []
    for _ in range(3):
        messages = REQUEST["messages"] + last_round
        reply = claude.client().messages.create(**{**REQUEST, "messages": messages}, tools=[my_app.WEATHER])
        result = {"type": "tool_result", "tool_use_id": reply.content[-1].id, "content": "31°C"}
        last_round = [{"role": "assistant", "content": reply.content}, {"role": "user", "content": [result]}]


def test_a_bad_entry(claude):
    entries = [{"custom_id": "a", "params": REQUEST}, {"custom_id": "b", "params": saying("")}]
    claude.client().messages.batches.create(requests=entries)
