"""Cloud clients in this process, on a machine that has no credentials."""

from contextlib import suppress

import anthropic
import pytest
from botocore.exceptions import ClientError

from mockclaude import CheckFailed, MockClaude
from tests.adapters.clouds import (
    SDK_CLIENTS,
    Blocking,
    aws_client,
    converse_loop,
    invoke_loop,
    script,
    sdk_class,
    sdk_loop,
    without_redacted,
)

streamed_or_not = pytest.mark.parametrize("stream", [False, True])


@streamed_or_not
@pytest.mark.parametrize("prefix", ["", "Async"])
@pytest.mark.parametrize("name", SDK_CLIENTS)
def test_an_sdk_client_that_was_built_earlier(name, prefix, stream):
    platform, model, options = SDK_CLIENTS[name]
    client = sdk_class(prefix + name)(**options)
    with MockClaude() as claude:
        script(claude)
        assert sdk_loop(client, model, stream) == "It is 31°C."
    assert [request.platform for request in claude.requests] == [platform] * 2
    with pytest.raises(CheckFailed, match="redacted"), MockClaude() as claude, suppress(anthropic.BadRequestError):
        script(claude)
        sdk_loop(client, model, stream, without_redacted)


@pytest.mark.parametrize("serve", [False, True])
@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize("name", SDK_CLIENTS)
def test_an_sdk_client_that_is_built_in_the_test(name, given, serve):
    platform, model, options = SDK_CLIENTS[name]
    with MockClaude(serve=serve) as claude:
        script(claude)
        assert sdk_loop(sdk_class(name)(**options if given else {}), model) == "It is 31°C."
    assert claude.requests[0].platform == platform


@streamed_or_not
@pytest.mark.parametrize("loop", [invoke_loop, converse_loop])
@pytest.mark.parametrize("build", [aws_client, Blocking])
def test_boto3_and_aiobotocore(build, loop, stream):
    with MockClaude() as claude:
        script(claude)
        client = build()
        assert loop(client, stream) == "It is 31°C."
    assert [request.platform for request in claude.requests] == ["bedrock"] * 2
    with pytest.raises(CheckFailed, match="redacted"), MockClaude() as claude, suppress(ClientError):
        script(claude)
        loop(client, stream, without_redacted)
