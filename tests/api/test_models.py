import anthropic
import pytest

from mockclaude import MockClaude
from tests.support import MANUAL, MODEL, QUESTION, needs_threads, post, rules, user


def test_the_list_pages_and_parses_strictly():
    client = MockClaude().client(_strict_response_validation=True)
    ids = [model.id for model in client.models.list(limit=4)]
    assert ids[0] == "claude-opus-5-6" and len(ids) == len(set(ids)) == 20
    assert [model.id for model in client.models.list(before_id=ids[3], limit=2).data] == ids[1:3]


def test_an_alias_resolves_and_a_retired_model_is_gone():
    client = MockClaude().client()
    model = client.models.retrieve("claude-haiku-4-5")
    assert (model.id, model.display_name, model.max_tokens) == ("claude-haiku-4-5-20251001", "Claude Haiku 4.5", 64_000)
    with pytest.raises(anthropic.NotFoundError, match="model: claude-opus-4-1"):
        client.models.retrieve("claude-opus-4-1")


def test_an_unknown_model_is_served_with_a_suggestion():
    claude = MockClaude(auto=True)
    assert post(claude, model="claude-sonet-4-6", thinking=MANUAL).status_code == 200
    assert "Did you mean 'claude-sonnet-4-6'?" in claude.findings[0].message


def test_a_user_can_add_and_override_models():
    models = {"claude-opus-6": "claude-opus-5-6", "small": {"like": MODEL, "max_output": 10}, MODEL: {"prefill": True}}
    claude = MockClaude(auto=True, models=models, strict_models=True)
    post(claude, model="claude-opus-6", thinking=MANUAL)
    post(claude, model="small")
    post(claude, messages=[QUESTION, {"role": "assistant", "content": "{"}])
    assert rules(claude) == ["enabled-unsupported", "max-tokens-too-large"]
    assert claude.client().models.retrieve("small").max_tokens == 10
    with pytest.raises(ValueError, match="unknown fact 'max_outputs'"):
        MockClaude(models={"x": {"max_outputs": 1}})


def test_count_tokens_agrees_with_usage():
    client, params = MockClaude(auto=True).client(), {"model": MODEL, "messages": [QUESTION]}
    assert (
        client.messages.count_tokens(**params).input_tokens
        == client.messages.create(max_tokens=99, **params).usage.input_tokens
    )


def test_other_routes_say_that_they_are_not_served():
    with pytest.raises(anthropic.NotFoundError, match="mockclaude: GET /v1/skills is not served"):
        MockClaude().client().beta.skills.list()


@needs_threads
def test_the_sdk_recovers_from_an_expired_thread_with_no_finding():
    with MockClaude(auto=["get_weather"]) as claude:

        @anthropic.beta_tool
        def get_weather() -> str:
            """A slow tool."""
            claude.advance(600)
            return "Warm."

        claude.client().beta.messages.tool_runner(
            model=MODEL, max_tokens=999, tools=[get_weather], messages=[user("Hi.")]
        ).until_done()
    assert [request.status for request in claude.requests] == [200, 404, 200]
