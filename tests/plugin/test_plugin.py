import pytest

from mockclaude import files
from pytest_mockclaude.shake import pass_hat_k
from tests.support import script_weather

AGENT = """
import anthropic

client = anthropic.Anthropic()  # built at import, with no key
TOOLS = [{"name": "get_weather", "input_schema": {"type": "object"}}]

def run(keep=lambda content: content):
    messages = [{"role": "user", "content": "Weather?"}]
    while True:
        try:
            reply = client.messages.create(
                model="claude-opus-4-8", max_tokens=2000, thinking={"type": "adaptive"}, tools=TOOLS, messages=messages)
        except anthropic.APIError:
            return "Sorry."
        calls = [block for block in reply.content if block.type == "tool_use"]
        if not calls:
            return reply.content[-1].text
        results = [{"type": "tool_result", "tool_use_id": call.id, "content": "31"} for call in calls]
        messages += [{"role": "assistant", "content": keep(reply.content)}, {"role": "user", "content": results}]

def no_thinking(content):
    return [block for block in content if block.type != "thinking"]

def known_types(content):
    return [block for block in content if block.type in ("thinking", "text", "tool_use")]
"""
# The same for xdist, where each worker would take seconds to import the SDK.
AGENT_WITH_NO_SDK = """
import httpx
from tests.plugin.project import HEADERS

TOOLS = [{"name": "get_weather", "input_schema": {"type": "object"}}]
PARAMS = {"model": "claude-opus-4-8", "max_tokens": 2000, "thinking": {"type": "adaptive"}, "tools": TOOLS}
client = httpx.Client(headers=HEADERS)

def run(keep=lambda content: content):
    messages = [{"role": "user", "content": "Weather?"}]
    while True:
        response = client.post(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", json={**PARAMS, "messages": messages})
        if response.is_error:
            return "Sorry."
        content = response.json()["content"]
        calls = [block for block in content if block["type"] == "tool_use"]
        if not calls:
            return content[-1]["text"]
        results = [{"type": "tool_result", "tool_use_id": call["id"], "content": "31"} for call in calls]
        messages += [{"role": "assistant", "content": keep(content)}, {"role": "user", "content": results}]

def known_types(content):
    return [block for block in content if block["type"] in ("thinking", "text", "tool_use")]
"""
HEAD = """
import pytest, agent
from mockclaude import thinking, tool_use

def script(claude):
    claude.reply(thinking("Hm."), tool_use("get_weather")).reply("Warm.")
"""


@pytest.fixture
def run(project, upstream):
    del upstream.answer  # the project's own, which calls no tool
    project.write("agent.py", AGENT)

    def run(tests, *options):
        project.write("test_it.py", HEAD + tests)
        return project.result(*options)

    return run


def test_failures_are_failed_tests_with_the_cause_first(pytester):
    """In a process of its own, with every installed plugin, as a user runs it."""
    tests = """
@pytest.mark.parametrize("fixture", ["claude", "claude_server"])
def test_good(fixture, request):
    script(request.getfixturevalue(fixture))
    assert agent.run() == "Warm."

def test_swallowed(claude):
    script(claude)
    agent.run(agent.no_thinking)

def test_consequence(claude):
    script(claude)
    assert agent.run(agent.no_thinking) == "Warm."

def test_unused(claude):
    script(claude)

def test_own_failure(claude):
    script(claude)
    assert 1 == 2

def test_skipped(claude):
    script(claude)
    pytest.skip()

def test_dealt_with(claude):
    agent.run()
    with pytest.raises(AssertionError):
        claude.verify()
"""
    pytester.makepyfile(agent=AGENT, test_it=HEAD + tests)
    result = pytester.runpytest_subprocess("-p", "no:hypothesispytest")
    result.assert_outcomes(passed=3, failed=4, skipped=1)
    result.stdout.fnmatch_lines(
        [
            "*_ test_swallowed _*",
            "request 2 changed what the assistant sent [[]echo-thinking-dropped[]]",
            "  messages.1.content.0: the thinking block was dropped",
            "    sent    [[]thinking, tool_use[]]",
            "    echoed  [[]tool_use[]]",
            "  The live API accepts this, and the model loses that reasoning.",
            "  Sent from agent.py:10, in run",
            '  If intended: @pytest.mark.mockclaude(allow=[[]"echo-thinking-dropped"[]])',
        ],
        consecutive=True,
    )
    result.stdout.fnmatch_lines(
        ["*_ test_consequence _*", "request 2 changed*", "The test then raised AssertionError*"]
    )
    result.stdout.fnmatch_lines(
        ["*_ test_unused _*", "reply 1 was never used*", "*_ test_own_failure _*", "E*assert 1 == 2"]
    )


def test_markers_options_and_ini_keys(run, project):
    project.write(
        "pytest.ini", "[pytest]\nmockclaude_allow = echo-text-dropped\nmockclaude_models = mine=claude-opus-5-6"
    )
    result = run(
        """
def test_option(claude):
    script(claude)
    assert agent.run(agent.no_thinking) == "Warm."
    assert claude.client().models.retrieve("mine")

@pytest.mark.mockclaude(check="strict", allow=["echo-thinking-dropped"])
def test_marker_adds_to_the_ini(claude):
    claude.reply(thinking("Hm."), "Hi.", tool_use("get_weather")).reply("Warm.")
    assert agent.run(lambda content: content[2:]) == "Warm."

@pytest.mark.mockclaude(scenario=["Warm."])
def test_marker_without_the_fixture():
    assert agent.run() == "Warm."

@pytest.mark.mockclaude(allow=["nothing"])
def test_bad_marker(claude):
    pass

def test_both_fixtures(claude, claude_server):
    assert claude is claude_server
""",
        "--mockclaude-check=api",
    )
    result.assert_outcomes(passed=4, errors=1, warnings=1)
    result.stdout.fnmatch_lines(["mockclaude: there is no rule 'nothing'.*"])


def test_a_cassette_has_a_default_path_and_is_recorded_only_on_request(run, project, upstream):
    tests = """
@pytest.mark.mockclaude(cassette=True)
def test_weather(claude):
    assert agent.run() == "It is 31°C."

@pytest.mark.mockclaude(cassette="fails.json")
def test_fails(claude):
    assert agent.run() == "other"
"""
    script_weather(upstream.claude).reply("Hi.")
    missing = run(tests, f"--mockclaude-upstream={upstream.url}")
    missing.assert_outcomes(errors=2)
    missing.stdout.fnmatch_lines(["*no such cassette. Record it with --mockclaude-record=once*"])
    run(tests, "--mockclaude-record=once", f"--mockclaude-upstream={upstream.url}").assert_outcomes(passed=1, failed=1)
    upstream.stop()
    assert len(files.load(project.path / "cassettes/test_it/test_weather.json").exchanges) == 2
    run(tests).assert_outcomes(passed=1, errors=1)


def test_tests_that_share_a_cassette_add_to_it(run, upstream):
    tests = """
@pytest.mark.mockclaude(cassette="shared.json")
@pytest.mark.parametrize("question", "AB")
def test_it(claude, question):
    messages = [{"role": "user", "content": question}]
    reply = agent.client.messages.create(model="claude-opus-4-8", max_tokens=99, messages=messages)
    assert reply.content[0].text == question

@pytest.mark.mockclaude(alow=[])
def test_misspelt(claude):
    pass
"""
    upstream.claude.reply(lambda request: request.user_text, times=2)
    run(tests, "--mockclaude-record=all", f"--mockclaude-upstream={upstream.url}/v1").assert_outcomes(
        passed=2, errors=1
    )
    replayed = run(tests)
    replayed.assert_outcomes(passed=2, errors=1)
    replayed.stdout.fnmatch_lines(["*no argument 'alow'. Did you mean 'allow'?"])
    replayed.stdout.no_fnmatch_line("*never used*")  # each is another test's


def test_beside_pytest_recording_and_unittest(run, upstream):
    upstream.answers.append((200, {}, [b"31"]))
    tests = f"""
import httpx, unittest
from mockclaude import MockClaude

@pytest.mark.vcr
def test_both(claude):
    script(claude)
    assert (httpx.get("{upstream.url}").text, agent.run()) == ("31", "Warm.")

class Case(unittest.TestCase):
    def test_it(self):
        script(self.enterContext(MockClaude()))
        self.assertEqual(agent.run(), "Warm.")
"""
    run(tests, "-p", "recording", "--record-mode=once").assert_outcomes(passed=2)


SHAKEN = """
@pytest.mark.parametrize("fixture", ["only"])
def test_correct(claude_server, fixture):
    script(claude_server)
    assert agent.run() == "Warm."

def test_naive(claude):
    script(claude)
    assert agent.run(agent.known_types) == "Warm."

@pytest.mark.mockclaude(shake=False)
def test_opted_out(claude):
    script(claude)
    assert agent.run(agent.known_types) == "Warm."

def test_unrelated():
    assert agent.TOOLS
"""


@pytest.mark.parametrize(("agent", "options"), [(AGENT, []), (AGENT_WITH_NO_SDK, ["-n2"])], ids=["serial", "xdist"])
def test_shake_finds_a_naive_agent_and_gives_pass_k(run, project, agent, options):
    project.write("agent.py", agent)
    result = run(SHAKEN, "--mockclaude-shake=10", "-o", "pythonpath=.", *options)
    result.assert_outcomes(passed=19, failed=3)
    result.stdout.fnmatch_lines(["  pytest test_it.py::test_naive --mockclaude-shape=redacted-between"])
    result.stdout.fnmatch_lines(
        ["1. With the shape *", "1 of 2 tests passed every run", "pass^1 = 0.850", "pass^2 = 0.733", "pass^10 = 0.500"]
    )


def test_the_printed_option_repeats_the_failure(run):
    run(SHAKEN).assert_outcomes(passed=4)
    run(SHAKEN, "test_it.py::test_naive", "--mockclaude-shape=redacted-between").assert_outcomes(failed=1)


def test_pass_k():
    assert pass_hat_k([[True, True, True, False], [True] * 4], 2) == (3 / 6 + 1) / 2
    assert pass_hat_k([[True]], 2) is None


def test_a_run_that_never_uses_the_fixture_imports_none_of_our_dependencies(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makepyfile("""
import sys

def test_it():
    assert "pytest_mockclaude" in sys.modules
    ours = "mockclaude click httpx httpx2 httptools pydantic pydantic_core respx uvicorn uvloop vcr yaml".split()
    assert [name for name in ours if name in sys.modules] == []
""")
    pytester.runpytest_subprocess("-p", "pytest_mockclaude").assert_outcomes(passed=1)
