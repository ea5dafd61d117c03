"""The SDK's wait after a lost connection or a timeout is skipped, but only if a double caused it."""

import time

import anthropic
import anyio
import pytest

from mockclaude import MockClaude
from tests.support import ask, http_library

SHORTEST = 0.375  # the SDK's first back-off, with all its jitter


@pytest.fixture
def waits(monkeypatch):
    """Every sleep that is as long as a back-off. None takes place."""
    noted, sleep, sleep_async = [], time.sleep, anyio.sleep

    def shortened(seconds):
        if seconds < SHORTEST:
            return seconds
        noted.append(seconds)
        return 0

    monkeypatch.setattr(time, "sleep", lambda seconds: sleep(shortened(seconds)))
    monkeypatch.setattr(anyio, "sleep", lambda seconds: sleep_async(shortened(seconds)))
    return noted


CLIENTS = {
    "plain": lambda claude: anthropic.Anthropic(),
    "ready": lambda claude: claude.client(),
    "gateway": lambda claude: anthropic.Anthropic(base_url="https://gateway.invalid/claude"),
    "vertex": lambda claude: anthropic.AnthropicVertex(),
}


@pytest.mark.parametrize("fault", ["drop", "stall"])
@pytest.mark.parametrize("kind", CLIENTS)
def test_the_wait_shows_only_on_the_clock(claude, waits, kind, fault):
    claude.reply("Lost.", fault=fault, times=2).reply("Hello.")
    assert ask(CLIENTS[kind](claude), timeout=0.01).content[-1].text == "Hello."
    first, second, third = (request.arrived_at for request in claude.requests)
    assert second - first >= SHORTEST
    assert third - second >= 2 * SHORTEST
    assert not waits


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_an_async_client_does_not_wait(claude, waits, backend):
    claude.reply("Lost.", fault="drop").reply("Hello.")
    anyio.run(lambda: ask(anthropic.AsyncAnthropic()), backend=backend)
    assert claude.requests[1].arrived_at >= SHORTEST
    assert not waits


def test_a_client_of_the_doubles_server_does_not_wait(claude_server, waits):
    claude_server.reply("Lost.", fault="drop").reply("Hello.")
    ask(anthropic.Anthropic(base_url=claude_server.url))
    assert claude_server.requests[1].arrived_at >= SHORTEST
    assert not waits


def test_the_random_wait_changes_no_date(waits):
    def date(drops):
        with MockClaude() as claude:
            for _ in range(drops):
                claude.reply("Lost.", fault="drop")
            claude.reply("Hello.")
            ask(claude.client())
            return claude.client().beta.files.upload(file=("a.txt", b"a", "text/plain")).created_at

    assert date(drops=2) == date(drops=0)


def test_retry_after_is_a_real_wait(claude, waits):
    claude.error(429, retry_after=3).reply("Hello.")
    ask(anthropic.Anthropic())
    assert waits == [3]


def test_a_failure_of_the_users_own_mock_is_waited_for(claude, waits):
    def refuse(request):
        raise http_library.ConnectError("No.")

    own = http_library.Client(transport=http_library.MockTransport(refuse))
    with pytest.raises(anthropic.APIConnectionError):
        ask(anthropic.Anthropic(http_client=own))
    assert len(waits) == 2


def test_a_recording_waits_for_its_upstream(upstream, waits, tmp_path):
    upstream.answers.append((200, {"content-type": "application/json"}, [b"{", None]))
    upstream.claude.reply("Hello.")
    with MockClaude(cassette=tmp_path / "live.json", record="all", upstream=upstream.url):
        ask(anthropic.Anthropic(api_key="k"))
    assert len(waits) == 1
