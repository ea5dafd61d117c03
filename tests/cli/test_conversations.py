"""Stored conversations: request bodies, lists of messages and transcripts."""

import json
from contextlib import suppress

import pytest
from anthropic import BadRequestError

from mockclaude import CheckFailed, MockClaude, files
from mockclaude.cassette.exchange import whole
from tests.cli.commands import invoke
from tests.support import MODEL, PARAMS, QUESTION, ask, assistant, result, run_agent, text_block, user

THINKING = {"type": "thinking", "thinking": "I need the forecast.", "signature": "RXhhbXBsZVNpZ25hdHVyZQ=="}
KEY = "sk-ant-api03-" + "aB3x" * 20
REFUSAL = "API Error: 400 messages.1: `tool_use` ids were found without `tool_result` blocks"


def call(id="toolu_1", location="Paris"):
    return {"type": "tool_use", "id": id, "name": "get_weather", "input": {"location": location}}


def history(output="31°C"):
    return [QUESTION, assistant(THINKING, call()), user(result("toolu_1", output)), assistant(text_block("Hot."))]


def line(uuid, parent, message, id=None, **more):
    if id:
        message = {"id": id, "model": MODEL, "stop_reason": None, **message}
    return {"type": message["role"], "uuid": uuid, "parentUuid": parent, "message": message, **more}


def error_line(parent, text=REFUSAL):
    return line("e", parent, assistant(text_block(text)) | {"model": "<synthetic>"}, isApiErrorMessage=True)


SESSION = [
    {"type": "summary", "summary": "Weather", "leafUuid": "x"},
    line("1", None, QUESTION),
    line("2", "1", assistant(THINKING), "msg_1"),
    line("3", "2", assistant(call()), "msg_1"),
    line("4", "3", user(result("toolu_1"))),
    line("5", "4", assistant(text_block("Hot.")), "msg_2"),
]
OUTPUT = [{"type": each["type"], "message": each["message"], "session_id": "s"} for each in SESSION[2:]]
FILES = {
    "list.json": history(),
    "list.jsonl": history(),
    "own.json": {"title": "Weather", "messages": [{**each, "at": 1} for each in history()]},
    "body.json": {**PARAMS, "messages": [*history(), user("Thanks.")]},
    "session.jsonl": SESSION,
    "output.jsonl": OUTPUT,
    "output.json": OUTPUT,
}


def save(path, document):
    text = json.dumps(document)
    if path.suffix == ".jsonl":
        text = "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in document)
    path.write_text(text, encoding="utf-8")
    return path


def run(*arguments):
    outcome = invoke(*arguments)
    return outcome.exit_code, outcome.output


@pytest.fixture(params=FILES)
def stored(request, tmp_path):
    return save(tmp_path / request.param, FILES[request.param])


def test_a_sound_file_passes_and_says_what_it_cannot_show(stored):
    status, output = run("check", stored)
    assert status == 0 and "findings: 0" in output and "cannot show" in output
    status, output = run("show", stored)
    assert status == 0 and output.count("31°C") == output.count("Hot.") == 1


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("converted", [None, "out.json", "out.yaml"])
def test_it_replays_as_a_cassette(stored, stream, converted):
    if converted:
        assert run("convert", stored, stored.with_name(converted))[0] == 0
        stored = stored.with_name(converted)
        assert run("check", stored)[0] == 0
    with MockClaude(cassette=stored) as claude:
        last = run_agent(claude.client(), stream=stream)[-1]
    assert (last.content[0].text, last.model) == ("Hot.", MODEL) and last.usage.input_tokens > 0
    with pytest.raises(BadRequestError, match="drift-refused"), MockClaude(cassette=stored) as claude:
        run_agent(claude.client(), output="broken")


def test_a_broken_tool_fails_its_scenario(stored):
    scenario = stored.with_name("test.yaml")
    assert run("convert", stored, scenario, "--to", "scenario")[0] == 0
    assert THINKING["signature"] not in scenario.read_text(encoding="utf-8")
    with MockClaude(scenario=scenario) as claude:
        assert run_agent(claude.client())[-1].content[-1].text == "Hot."
    both = r"(?s)tool-result-changed.*'31°C'.*'32°C'.*put it in \S*test\.yaml\."
    with pytest.raises(CheckFailed, match=both), MockClaude(scenario=scenario) as claude, suppress(BadRequestError):
        run_agent(claude.client(), output="32°C")
    for leniency in ({"allow": "tool-result-changed"}, {"mask": r"\d+"}):
        with MockClaude(scenario=scenario, **leniency) as claude:
            assert len(run_agent(claude.client(), output="32°C")) == 2


def test_a_secret_in_a_result_is_left_out_and_another_fits(tmp_path):
    source = save(tmp_path / "a.json", history(f"key {KEY} works"))
    run("convert", source, tmp_path / "a.yaml", "--to", "scenario")
    assert "aB3x" not in (tmp_path / "a.yaml").read_text(encoding="utf-8")
    with MockClaude(scenario=tmp_path / "a.yaml") as claude:
        assert len(run_agent(claude.client(), output=f"key {KEY.replace('3', '4')} works")) == 2


def test_parallel_results_may_come_in_any_order():
    calls = [{"tool_use": "get_weather", "input": {"location": city}, "result": city} for city in ("Oslo", "Rome")]
    with MockClaude(scenario={"replies": [calls, "Done."]}) as claude:
        first = ask(claude.client())
        results = [result(block.id, block.input["location"]) for block in first.content if block.type == "tool_use"]
        last = ask(claude.client(), [QUESTION, assistant(*first.content), user(*reversed(results))])
    assert last.content[-1].text == "Done."


STUCK = [*SESSION[:4], line("4", "3", user("Go on."))]
WENT_ON = [*STUCK, SESSION[5]]
BROKEN = {
    "list.json": ([*history()[:2], user("Go on.")], "tool-use-unanswered", "messages.1"),
    "body.json": ({**PARAMS, "messages": history()}, "prefill-unsupported", "messages.3"),
    "cut.json": (history("\ud83d"), "body-lone-surrogate", "messages.2"),
    "trimmed.jsonl": (history()[2:], "tool-result-orphan", "on line 1."),
    "stuck.jsonl": (STUCK, "tool-use-unanswered", "on line 4."),
    "resumed.jsonl": ([*WENT_ON, line("6", "5", user("And?")), error_line("6")], "tool-use-unanswered", "on line 4."),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_history_is_explained(tmp_path, name):
    document, rule, place = BROKEN[name]
    for command in ("check", "show"):
        status, output = run(command, save(tmp_path / name, document))
        assert status == 1 and f"[{rule}]" in output and place in output


def test_a_fault_that_the_api_answered_is_a_notice(tmp_path):
    status, output = run("check", save(tmp_path / "a.jsonl", WENT_ON))
    assert status == 0 and "tool-use-unanswered (notice)" in output


def test_a_refusal_that_no_rule_explains_is_quoted(tmp_path):
    status, output = run("check", save(tmp_path / "a.jsonl", [*SESSION[:5], error_line("4")]))
    assert status == 2 and f"line 6 has the API's refusal: {REFUSAL}" in output


def test_a_list_may_end_with_a_call(tmp_path):
    status, output = run("check", save(tmp_path / "a.json", history()[:2]))
    assert status == 0 and "The file ends with this call" in output


SECOND_CALL = line("3b", "3", assistant(call("toolu_2", "Rome")), "msg_1")
SECOND_RESULT = line("4b", "3b", user(result("toolu_2")))
AGAIN = [line("8", "7", user("Again.")), line("9", "8", assistant(text_block("Yes.")), "msg_9")]
BOUNDARY = {"type": "system", "subtype": "compact_boundary", "uuid": "7", "parentUuid": None}
# Each has the sizes, in blocks, of the messages of its last request.
LAYOUTS = {
    "parallel results": ([*SESSION[:4], SECOND_CALL, SECOND_RESULT, *SESSION[4:]], [1, 3, 2]),
    "a call after a result": (
        [*SESSION[:5], SECOND_CALL | {"parentUuid": "4"}, SECOND_RESULT, SESSION[5] | {"parentUuid": "4b"}],
        [1, 3, 2],
    ),
    "a tool still running": ([*SESSION[:4], SECOND_CALL, SESSION[4]], [1]),
    "a result ahead of its call": ([*SESSION[:3], SESSION[4], SESSION[3], SESSION[5]], [1, 2, 1]),
    "repeated lines": (SESSION + SESSION, [1, 2, 1]),
    "a rewind": ([*STUCK, AGAIN[0] | {"parentUuid": None}, AGAIN[1]], [1]),
    "a resumed call": ([*SESSION[:4], AGAIN[0] | {"parentUuid": "2"}, AGAIN[1]], [1, 1, 1]),
    "a compaction": ([*SESSION, BOUNDARY, *AGAIN], [1]),
    "a side chain": (
        [*SESSION[:4], line("s", None, user("Look."), isSidechain=True), *SESSION[4:]],
        [1, 2, 1],
    ),
    "an overload": (
        [*SESSION[:5], error_line("4", "API Error: 529"), SESSION[5] | {"parentUuid": "e"}],
        [1, 2, 1],
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_transcript_is_read_as_it_was_sent(tmp_path, name):
    events, sizes = LAYOUTS[name]
    path = save(tmp_path / "a.jsonl", events)
    contents = [each["content"] for each in whole(files.load(path).exchanges)[-1].request["messages"]]
    assert [1 if isinstance(each, str) else len(each) for each in contents] == sizes
    status, output = run("check", path)
    assert status == 0 and "findings: 0" in output


def test_only_the_last_line_may_be_cut(tmp_path):
    path = save(tmp_path / "a.jsonl", SESSION)
    data = path.read_bytes()
    path.write_bytes(data[: data.index("°".encode()) + 1])
    status, output = run("check", path)
    assert status == 0 and "Line 5, the last, is cut short" in output
    path.write_bytes(data.replace(b'"toolu_1", "name', b"", 1))
    status, output = run("check", path)
    assert status == 2 and "a.jsonl: line 4, column" in output


def test_a_transcript_may_be_saved_as_an_array(tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps(SESSION, indent=2), encoding="utf-8")
    assert len(files.load(tmp_path / "a.jsonl").exchanges) == 2


def test_a_long_conversation_holds_each_message_once(tmp_path):
    loaded = files.load(save(tmp_path / "a.json", history() * 50))
    assert sum(len(each.request["messages"]) for each in loaded.exchanges) == 199


def test_what_is_not_understood_is_named(tmp_path):
    save(tmp_path / "good.json", history())
    save(tmp_path / "log.jsonl", [{"level": "info"}] * 2)
    save(tmp_path / "other.json", {"model": "gpt-5", "max_tokens": 9, "messages": [{"role": "developer"}]})
    for command in (["check", tmp_path], ["convert", tmp_path, tmp_path / "out"]):
        status, output = run(*command)
        assert status == 0 and output.count("not read: ") >= 2
        assert "log.jsonl" in output and "other.json" in output and files.formats() in output


def test_recording_leaves_the_file_alone(tmp_path, upstream):
    path = save(tmp_path / "a.jsonl", SESSION)
    before = path.read_bytes()
    with MockClaude(cassette=path, record="changed", upstream=upstream.url) as claude:
        run_agent(claude.client())
    assert upstream.seen == [] and list(tmp_path.iterdir()) == [path]

    upstream.claude.reply("Cold.")
    with MockClaude(cassette=path, record="all", upstream=upstream.url) as claude:
        ask(claude.client())
    [recorded] = files.load(tmp_path / "a.mockclaude.json").exchanges
    assert recorded.message["content"][-1]["text"] == "Cold." and path.read_bytes() == before
