"""`--mockclaude-shake=all` and pinned situations, on suites that were written with no thought of either."""

import json
import shlex

import pytest

from tests.plugin.project import Project

AGENT = """
import anthropic

SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
PARAMS = {"model": "claude-opus-4-8", "max_tokens": 999, "tools": [{"name": "refund", "input_schema": SCHEMA}]}
client = anthropic.Anthropic(api_key="k", base_url=os.environ.get("URL"))

def refund(order=None, **others):
    return "Done."

def answer_in(reply, messages):
    calls = [block for block in reply.content if block.type == "tool_use"]
    if not calls or (reply.stop_reason != "tool_use" and not os.environ.get("FAULTY")):
        return "".join(block.text for block in reply.content if block.type == "text")
    results = [{"type": "tool_result", "tool_use_id": call.id, "content": refund(**call.input)} for call in calls]
    messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]

def ask(client=client):
    messages = [{"role": "user", "content": "Refund A1."}]
    for _ in range(4):
        if (answer := answer_in(client.messages.create(**PARAMS, messages=messages), messages)) is not None:
            return answer

async def ask_async():
    messages = [{"role": "user", "content": "Refund A1."}]
    async with anthropic.AsyncAnthropic(api_key="k") as client:
        for _ in range(4):
            if (answer := answer_in(await client.messages.create(**PARAMS, messages=messages), messages)) is not None:
                return answer
"""
HEAD = """
import json, unittest, anthropic, agent
from mockclaude import tool_use
from tests.plugin.test_shaking import reply_to
from tests.support import http_library

def script(claude):
    return claude.reply(tool_use("refund", {"order": "A1"})).reply("Refunded.")
"""
SCRIPTED = """
def test_script(claude):
    script(claude)
    assert agent.ask() == "Refunded."
    assert len(claude.requests) == 2
"""
MOCKED = """
def test_transport():
    seen = []
    def answer(request):
        seen.append(request)
        return http_library.Response(200, json=reply_to(request.content))
    http = http_library.Client(transport=http_library.MockTransport(answer))
    assert agent.ask(agent.client.with_options(http_client=http)) == "Refunded."
    assert len(seen) == 2
"""
WIDE = """
@pytest.fixture(scope="module")
def wide():
    with MockClaude() as claude:
        yield claude

def test_wide(wide):
    script(wide)
    assert agent.ask() == "Refunded."

def test_wide_again(wide):
    script(wide)
    assert agent.ask() == "Refunded."
"""
OTHERS = """
@pytest.mark.mockclaude(scenario="refund.yaml")
def test_scenario(claude):
    assert agent.ask() == "Refunded."

def test_server(claude_server):
    assert agent.ask(script(claude_server).client()) == "Refunded."

@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_async(claude, anyio_backend):
    script(claude)
    assert await agent.ask_async() == "Refunded."

class TestPlain:
    def test_block(self):
        assert not vars(self)
        with script(MockClaude()) as self.claude:
            assert agent.ask() == "Refunded."

class TestUnit(unittest.TestCase):
    def setUp(self):
        self.enterContext(script(MockClaude()))

    def test_unit(self):
        self.assertEqual(agent.ask(), "Refunded.")
"""
# For xdist, where each worker would take seconds to import the SDK.
WITH_NO_SDK = """
import httpx
from mockclaude import tool_use
from tests.plugin.project import HEADERS
from tests.plugin.test_shaking import reply_to

SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
PARAMS = {"model": "claude-opus-4-8", "max_tokens": 999, "tools": [{"name": "refund", "input_schema": SCHEMA}]}

def refund(order=None, **others):
    return "Done."

def run_agent(transport):
    messages = [{"role": "user", "content": "Refund A1."}]
    with httpx.Client(transport=transport, base_url="http://localhost", headers=HEADERS) as client:
        while calls := calls_in(content := answer_to(client, messages)):
            results = [{"type": "tool_result", "tool_use_id": c["id"], "content": refund(**c["input"])} for c in calls]
            messages += [{"role": "assistant", "content": content}, {"role": "user", "content": results}]
    return content[-1]["text"]

def answer_to(client, messages):
    return client.post("/v1/messages", json={**PARAMS, "messages": messages}).json()["content"]

def calls_in(content):
    return [block for block in content if block["type"] == "tool_use"]

def test_script(claude):
    claude.reply(tool_use("refund", {"order": "A1"})).reply("Refunded.")
    assert run_agent(claude.transport()) == "Refunded."

def test_transport():
    transport = httpx.MockTransport(lambda request: httpx.Response(200, json=reply_to(request.content)))
    assert run_agent(transport) == "Refunded."
"""
ALL = "--mockclaude-shake=all"
CUT = "--mockclaude-situation=cut-call@1"
RETRIED = "--mockclaude-situation=overloaded@2"
FAULT = "Request 1 was cut by max_tokens inside the call of `refund`. agent.py:19 ran it anyway."


def reply_to(body):
    content, stop_reason = {"type": "text", "text": "Refunded."}, "end_turn"
    if len(json.loads(body)["messages"]) == 1:
        content, stop_reason = (
            {"type": "tool_use", "id": "toolu_1", "name": "refund", "input": {"order": "A1"}},
            "tool_use",
        )
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-opus-4-8", "content": [content]}
    return message | {"stop_reason": stop_reason, "usage": {"input_tokens": 9, "output_tokens": 3}}


class Shop(Project):
    def _answer(self, method, path, headers, body):
        self.paid += 1
        return 200, {"content-type": "application/json"}, [json.dumps(reply_to(body)).encode()]

    def tests(self, *parts):
        self.write("test_it.py", HEAD + "".join(parts))

    def fails(self, *options, **variables):
        assert self.run(*options, **variables) == 1, self.output

    def says(self, *texts):
        for text in texts:
            assert text in self.output, self.output


@pytest.fixture
def shop(tmp_path, upstream, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    shop = Shop(tmp_path, upstream)
    shop.write("agent.py", AGENT)
    shop.write("refund.yaml", "replies:\n- content: [{tool_use: refund, input: {order: A1}}]\n- Refunded.\n")
    return shop


def test_a_fault_is_found_explained_repeated_saved_and_pinned(shop):
    shop.tests(SCRIPTED)
    shop.passes(FAULTY="1")
    shop.fails(ALL, "--mockclaude-save=found", "--mockclaude-seed=3", FAULTY="1")
    saved = "found/test_it-test_script-cut-call-1.json"
    shop.says(f"1. {FAULT}", f"Saved as {saved}", "Tried: ", "Not tried, since ", "1 failed in")
    _, *command = shlex.split(shop.output.partition("To repeat: ")[2].splitlines()[0])
    assert command == ["test_it.py::test_script", "--mockclaude-seed=3", CUT]

    for options in (command, [f"--mockclaude-situation={saved}"]):
        shop.fails(*options, FAULTY="1")
        shop.says(FAULT)
        shop.passes(*options)
    for situation in ("cut-call@1", saved):
        shop.tests(f"@pytest.mark.mockclaude(situation={situation!r})", SCRIPTED)
        shop.fails(FAULTY="1")
        shop.says(FAULT)
        shop.passes()


def test_a_correct_app_passes_and_a_seed_gives_one_result(shop):
    shop.tests("@pytest.mark.mockclaude(auto=True)\ndef test_automatic(claude):\n    assert agent.ask()\n")
    outputs = []
    for _ in range(2):
        shop.passes(ALL, "--mockclaude-seed=5")
        outputs.append(shop.output.rpartition("1 passed")[0])
    assert "Shook 1 test" in outputs[0] and outputs[0] == outputs[1]


def test_each_kind_of_test_is_shaken(shop):
    shop.tests(SCRIPTED, MOCKED, OTHERS, WIDE)
    shop.fails(CUT, "-p", "anyio", FAULTY="1")
    shop.says("9 failed in", "The same cause as in test_it.py::test_script")
    shop.passes(RETRIED, "-p", "anyio")
    shop.says("Shook 9 tests")


def test_added_attempts_are_not_counted(shop):
    """The marker lets the test's own assertions fail it."""
    marker = "\n@pytest.mark.mockclaude(situation='overloaded-thrice@2')"
    shop.tests(marker, SCRIPTED, marker, MOCKED)
    shop.edit("agent.py", 'api_key="k", base', 'api_key="k", max_retries=3, base')
    shop.passes("-W", "error")
    shop.edit("test_it.py", "== 2", "== 5")
    shop.fails()
    shop.says("2 failed in")


def test_the_waiver_that_is_shown_works(shop):
    shop.tests(MOCKED, WIDE)
    shop.fails(CUT, "-k", "transport", FAULTY="1")
    shop.says("If intended: --mockclaude-allow=side-effect-unfinished")
    shop.passes(CUT, "-k", "transport", "--mockclaude-allow=side-effect-unfinished", FAULTY="1")
    shop.fails(CUT, "-k", "wide", FAULTY="1")
    shop.says('If intended: MockClaude(allow=["side-effect-unfinished"])')
    shop.edit("test_it.py", "MockClaude()", 'MockClaude(allow=["side-effect-unfinished"])')
    shop.passes(CUT, "-k", "wide", FAULTY="1")


def test_under_xdist(shop):
    shop.write("test_it.py", WITH_NO_SDK)
    shop.fails(CUT, "-n2")
    shop.says(f"1. {FAULT.replace('agent.py:19', 'test_it.py:21')}", "(and 1 more)", "Shook 2 tests", "2 failed in")


def test_a_pinned_test_leaves_a_wider_double_plain(shop):
    shop.tests(WIDE.replace("def test_wide(", "@pytest.mark.mockclaude(situation='cut-call@1')\ndef test_wide("))
    shop.fails(FAULTY="1")
    shop.says(FAULT, "1 failed, 1 passed")


def test_tests_that_share_one_script_still_pass(shop):
    shop.tests("""
@pytest.fixture(scope="module")
def wide():
    with MockClaude().reply("0").reply("1").reply("2") as claude:
        yield claude

@pytest.mark.parametrize("expected", "012")
def test_in_order(wide, expected):
    assert agent.ask() == expected
""")
    shop.run("--mockclaude-situation=overloaded@1")
    shop.says("Not shaken, since it does not pass when it is run again", "3 passed")


def test_a_wider_double_leaves_no_profiler_on(shop):
    shop.tests(
        WIDE,
        """
@pytest.mark.mockclaude(shake=False)
def test_later(wide):
    wide.reply(tool_use("refund", {"order": "A1"}))
    wide.client().messages.create(**agent.PARAMS, messages=[{"role": "user", "content": "Refund A1."}])
    assert sys.getprofile() is None
""",
    )
    shop.passes(RETRIED)


def test_only_the_first_run_records(shop):
    shop.tests("@shared\ndef test_cassette(claude):\n    assert agent.ask() == 'Refunded.'\n")
    shop.fails(CUT, "--mockclaude-record=all", FAULTY="1")
    shop.says(FAULT)
    recorded = (shop.path / "shared.json").read_bytes()
    shop.passes(RETRIED, "--mockclaude-record=new_episodes")
    assert shop.paid == 2 and (shop.path / "shared.json").read_bytes() == recorded


def test_a_wider_double_that_records_is_left_alone(shop):
    shop.tests(WIDE.replace("MockClaude()", "MockClaude(cassette='c.json', record='all', upstream=os.environ['UP'])"))
    shop.edit("test_it.py", "    script(wide)\n", "")
    shop.run(RETRIED, UP=shop.upstream.url)
    shop.says("Not shaken, since a fixture that outlives it may record: test_it.py::test_wide", "2 passed")
    assert shop.paid == 4


@pytest.mark.parametrize("mode", ["once", "new_episodes"])
def test_vcrpy_neither_goes_live_nor_records_again(shop, mode):
    shop.tests("""
@pytest.mark.vcr(match_on=["uri", "body"], drop_unused_requests=True)
def test_vcr(vcr):
    assert agent.ask() == "Refunded."
""")
    options = ["-p", "recording", f"--record-mode={mode}"]
    shop.fails(CUT, *options, URL=shop.upstream.url, FAULTY="1")
    shop.says(FAULT)
    [cassette] = shop.path.rglob("test_vcr.yaml")
    assert shop.paid == 2 and cassette.read_text().count("- request:") == 2


def test_a_server_on_loopback_gets_only_the_first_run(shop):
    shop.tests("def test_proxy():\n    assert agent.ask() == 'Refunded.'\n")
    shop.passes(RETRIED, URL=shop.upstream.url)
    assert shop.paid == 2


def test_respx_keeps_its_counts(shop):
    shop.tests("""
import httpx

@pytest.mark.mockclaude(situation="overloaded@1")
def test_respx(respx_mock):
    route = respx_mock.post("https://api.anthropic.com/v1/messages")
    route.side_effect = lambda request: httpx.Response(200, json=reply_to(request.content))
    body = {**agent.PARAMS, "messages": [{"role": "user", "content": "Refund A1."}]}
    headers = {"x-api-key": "k", "anthropic-version": "2023-06-01"}
    responses = [httpx.post("https://api.anthropic.com/v1/messages", json=body, headers=headers)]
    if responses[0].is_error:
        responses.append(httpx.post("https://api.anthropic.com/v1/messages", json=body, headers=headers))
    assert ([response.status_code for response in responses], route.call_count) == ([529, 200], 1)
""")
    shop.passes("-p", "respx", "-W", "error::mockclaude.MockClaudeWarning")


def test_shaking_nothing_fails(shop):
    shop.tests("def test_sum():\n    assert 1 + 1 == 2\n@pytest.mark.mockclaude(shake=False)", SCRIPTED)
    shop.fails(ALL)
    shop.says("Nothing was shaken", "2 passed")


@pytest.mark.parametrize(("situation", "words"), [("cut-cal@1", "Did you mean"), ("drop@9", "never came about")])
def test_a_pinned_situation_that_cannot_happen_fails(shop, situation, words):
    shop.tests(f"@pytest.mark.mockclaude(situation={situation!r})", SCRIPTED)
    shop.fails()
    shop.says(words, "1 failed in")
