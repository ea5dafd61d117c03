import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest
import yaml

from mockclaude import MockClaude, MockClaudeWarning, thinking
from mockclaude.replies.scenarios.format import json_schema
from tests.support import PARAMS, QUESTION, ROOT, ask, assistant, blocks, post, result, run_agent, user, weather_call

WEATHER = ROOT / "cassettes/weather.yaml"


def texts(responses):
    return [response.content[-1].text for response in responses]


def test_every_conversation_starts_at_the_top_however_many_run():
    with MockClaude(scenario={"replies": [{"error": 529}, [thinking("Hm."), weather_call()], "Warm."]}) as claude:
        client = claude.client()
        with ThreadPoolExecutor(8) as pool:
            assert texts(pool.map(lambda _: run_agent(client)[-1], range(40))) == ["Warm."] * 40


def test_conversations_are_chosen_by_when_and_replies_can_branch():
    branching = [[weather_call()], {"content": "Sorry.", "when": {"tool_result": "failed"}}, "Warm."]
    scenario = {"replies": ["Pardon?"], "conversations": [{"when": "weather", "replies": branching}]}
    client = MockClaude(scenario=scenario).client()
    finals = [run_agent(client, "Hello.")[-1], run_agent(client)[-1], run_agent(client, output="failed")[-1]]
    assert texts(finals) == ["Pardon?", "Warm.", "Sorry."]


def test_examples_in_the_history_and_repeated_texts_do_not_shift_the_position():
    client = MockClaude(scenario=["OK", "OK", {"content": lambda request: "Done."}]).client()
    messages, said = [user("2 + 2?"), assistant("4"), user("Go.")], []
    for _ in range(3):
        said += texts([ask(client, messages)])
        messages += [assistant(said[-1]), user("Go.")]
    assert said == ["OK", "OK", "Done."]


def test_a_conversation_goes_on_after_a_restart():
    first = blocks(ask(MockClaude(scenario=WEATHER).client()))
    messages = [QUESTION, assistant(*first), user(result(first[2]["id"]))]
    assert "31°C" in ask(MockClaude(scenario=WEATHER).client(), messages).content[0].text


def test_a_conversation_that_outruns_the_scenario_is_told_so():
    claude = MockClaude(scenario=["Only this."])
    post(claude)
    response = post(claude, messages=[QUESTION, assistant("Only this."), user("More.")])
    assert "has no reply left for this conversation" in response.json()["error"]["message"]


def test_an_unused_reply_is_a_warning():
    with pytest.warns(MockClaudeWarning, match="reply 2 of .* was never used"), MockClaude(scenario=WEATHER) as claude:
        ask(claude.client())


def first_reply(path):
    return post(MockClaude(scenario=path), **PARAMS).json()["content"]


@pytest.mark.parametrize("name", ["a.yaml", "A.YML", "a.json", "A.JSON", "a.yaml.gz"])
@pytest.mark.parametrize(
    "save", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")], ids=["clean", "windows"]
)
def test_files_as_people_save_them(tmp_path, name, save):
    text = WEATHER.read_text(encoding="utf-8")
    data = save(json.dumps(yaml.safe_load(text), indent=2) if "json" in name.lower() else text)
    (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    assert first_reply(tmp_path / name) == first_reply(WEATHER)


def test_yaml_keeps_words_times_and_dates_as_text(tmp_path):
    path = tmp_path / "a.yaml"
    path.write_text(
        "replies:\n- - no\n  - 12:30\n  - 2026-01-02\n  - tool_use: get_weather\n"
        "    input: {country: NO, on: yes, at: 12:30, day: 2026-01-02, zip: 01234, "
        "n: 3, x: 1e3, ok: true, none: null}\n"
    )
    *said, call = first_reply(path)
    assert [block["text"] for block in said] == ["no", "12:30", "2026-01-02"]
    assert call["input"] == {"country": "NO", "on": "yes", "at": "12:30", "day": "2026-01-02", "zip": "01234"} | {
        "n": 3,
        "x": 1000.0,
        "ok": True,
        "none": None,
    }


BOMB = "a0: &a0 [x, x, x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.yaml",
            "replies:\n- Hi.\n- contnet: Hi.\n",
            "line 3: replies.1.contnet: unknown key; did you mean 'content'?",
        ),
        (
            "a.yaml",
            "replies:\n- content: null\n",
            "line 2: replies.0.content: expected text or a list of blocks; got None. If",
        ),
        (
            "a.yaml",
            "replies:\n- The answer is: yes\n",
            "line 2: replies.0.The answer is: unknown key. Text with a colon",
        ),
        ("a.yaml", "replies:\n- Note: three.\n", "did you mean 'quote'? Text with a colon in it needs quotes"),
        ("a.yaml", "replies:\n- Answer: 3\n", "unknown key. Text with a colon in it needs quotes"),
        ("a.yaml", "replies:\n- thinking: Hm.\n", "line 2: replies.0.thinking: blocks go in a list under content"),
        ("a.yaml", "replies:\n- - {type: tool_use}\n", "line 2: replies.0.0: the 'name' of a tool_use block must be"),
        ("a.yaml", "replies:\n- {content: a, fault: boom}\n", "line 2: replies.0.fault: Input should be 'drop'"),
        ("a.yaml", "replies:\n- {content: a, shape: odd}\n", "line 2: replies.0.shape: there is no shape 'odd'"),
        ("a.yaml", "replies:\n- error: 200\n", "line 2: replies.0.error: Input should be greater than or equal to 400"),
        ("a.yaml", "replies:\n- content: a\n  content: b\n", "line 3: the key 'content' appears twice"),
        ("a.yaml", "replies:\n\t- a\n", "Indent with spaces"),
        ("a.yaml", "replies: [a]\n~odd: 1\n", "line 2: ~odd: unknown key"),
        ("a.yaml", "replies:\n- - thinking:\u00a0Hm.\n", "line 2: a no-break space follows the colon"),
        ("a.yaml", "```yaml\nreplies: [a]\n```\n", "It reads '```yaml'"),
        ("a.json", '// note\n{"replies": ["a"]}', "It reads '// note'"),
        ("a.yaml", "replies: []\n", "at least one entry"),
        (
            "a.yaml",
            "replys: [a]\n",
            "not a scenario, which has replies or conversations, nor a cassette: its keys are replys",
        ),
        ("a.yaml", "version: 2\nreplies: [a]\n", "Upgrade mockclaude"),
        ("a.yaml", "replies: !!python/object/apply:os.getcwd []\n", "It names Python code, which is never run"),
        ("a.yaml", "replies: &a [*a]\n", "line 1: *a refers to nothing complete"),
        ("a.yaml", BOMB, "with its aliases expanded, it is over the limit"),
        ("a.yaml", "replies:\n" + "- " * 100_000, "nested more than 220 levels"),
        ("a.yaml", "", "the file is empty"),
        ("a.yaml", "replies: [é]".encode("cp1252"), "line 1: not UTF-8"),
        ("a.json", '{"replies": [\n"a",\n]}', "not valid JSON"),
        ("a.json", '{"replies": [\n{"content": 1}]}', "line 2: replies.0.content"),
        ("a.json", '{"replies": ["a"], "replies": ["b"]}', "the key 'replies' appears twice"),
        ("a.json", "[" * 100_000, "nested more than 220 levels"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_a_bad_file_gets_its_name_the_place_and_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(ValueError) as error:
        MockClaude(scenario=tmp_path / name)
    assert str(error.value).startswith(f"{tmp_path / name}: ") and message in str(error.value)


@pytest.mark.parametrize("path", sorted((ROOT / "cassettes").glob("*.yaml")), ids=lambda path: path.name)
def test_the_schema_accepts_the_examples(path):
    jsonschema.validate(yaml.safe_load(path.read_text(encoding="utf-8")), json_schema())


def test_the_schema_refuses_a_misspelt_key():
    assert not jsonschema.Draft202012Validator(json_schema()).is_valid({"replies": [{"contnet": "Hi."}]})


def test_an_example_that_says_what_a_reply_does_uses_up_nothing():
    client = MockClaude(scenario=["positive", "negative"]).client()
    examples = [user("Great film"), assistant("positive")]
    assert texts(ask(client, [*examples, user(review)]) for review in ("Loved it", "Superb")) == ["positive"] * 2


def test_conversations_that_open_alike_stay_apart():
    models = ["claude-opus-4-8", "claude-sonnet-5"]
    branches = [{"when": {"model": model}, "replies": ["Hi.", model]} for model in models]
    client = MockClaude(scenario={"conversations": branches}).client()
    assert texts(ask(client, model=model) for model in models) == ["Hi."] * 2
    assert texts(ask(client, [QUESTION, assistant("Hi."), user("Who?")], model=model) for model in models) == models


@pytest.mark.parametrize("echo", [[], [assistant("")]])
def test_a_conversation_gets_past_an_empty_reply(echo):
    client = MockClaude(scenario=[[], "Done."]).client()
    assert ask(client).content == []
    assert texts([ask(client, [QUESTION, *echo, user("Please continue.")])]) == ["Done."]
