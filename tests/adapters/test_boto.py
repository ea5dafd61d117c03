"""What is particular to boto3 and aiobotocore: their errors, their retries, and all that is not Claude."""

import json
import os
import time
from itertools import product

import pytest
from botocore.config import Config
from botocore.exceptions import (
    ClientError,
    ConnectionClosedError,
    EventStreamError,
    NoCredentialsError,
    ReadTimeoutError,
)
from botocore.stub import Stubber

from mockclaude import MockClaude
from tests.adapters.clouds import ASKED, BEDROCK_MODEL, CONVERSE, INVOKE, Blocking, aws_client, converse, invoke
from tests.support import QUESTION

both_libraries = pytest.mark.parametrize("build", [aws_client, Blocking])
ONCE = Config(retries={"total_max_attempts": 1}, read_timeout=0.01)


def test_a_client_that_was_built_earlier_with_no_credentials(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")  # before any double, botocore runs its whole chain
    client = aws_client(region_name="eu-west-1")
    with MockClaude() as claude:
        claude.reply("Hello.")
        assert converse(client) == [{"text": "Hello."}]
        with pytest.raises(NoCredentialsError):
            client.invoke_model(modelId="amazon.titan-embed-text-v2:0", body="{}")


@both_libraries
def test_counting_tokens(build):
    body = json.dumps(INVOKE | {"messages": [QUESTION]})
    with MockClaude():
        for request in ({"invokeModel": {"body": body}}, {"converse": {"messages": ASKED}}):
            assert build().count_tokens(modelId=BEDROCK_MODEL.removeprefix("us."), input=request)["inputTokens"] > 0


@pytest.mark.parametrize(
    ("build", "mode"), [(aws_client, "legacy"), *product([aws_client, Blocking], ["standard", "adaptive"])]
)
def test_retries_do_not_wait(build, mode, monkeypatch):
    waits, sleep = [], time.sleep
    monkeypatch.setattr(time, "sleep", lambda seconds: waits.append(seconds) or sleep(0))
    with MockClaude() as claude:
        client = build(config=Config(retries={"mode": mode, "total_max_attempts": 3}))
        claude.error(429, times=5).reply("Hello.")
        with pytest.raises(ClientError) as raised:
            converse(client)
        assert converse(client) == [{"text": "Hello."}]
    assert type(raised.value).__name__ == "ThrottlingException" and not any(waits)


@both_libraries
@pytest.mark.parametrize(
    ("fault", "stream", "error"),
    [
        ({"fault": "drop"}, False, ConnectionClosedError),
        ({"fault": "stall"}, False, ReadTimeoutError),
        ({"delay": 60}, True, ReadTimeoutError),
        ({"fault": "error"}, True, EventStreamError),
    ],
)
def test_faults(build, fault, stream, error):
    with MockClaude() as claude, pytest.raises(error):
        claude.reply("A reply of several words.", **fault)
        converse(build(config=ONCE), stream=stream)


@both_libraries
@pytest.mark.parametrize("fault", ["drop", "stall"])
def test_a_broken_stream_raises_what_it_does_over_a_socket(build, fault):
    raised = []
    with MockClaude(serve=True) as claude:
        for options in ({}, {"endpoint_url": claude.url}):
            claude.reply("A reply of several words.", fault=fault)
            with pytest.raises(Exception) as caught:
                invoke(build(config=ONCE.merge(Config(read_timeout=0.3)), **options), stream=True)
            raised.append(caught.value)
    assert isinstance(raised[1], type(raised[0]))


def test_a_stream_that_is_stopped_early_may_be_echoed_in_part():
    with MockClaude() as claude:
        claude.reply("A long reply of many words. " * 20).reply("Done.")
        client = aws_client()
        stream = client.converse_stream(**CONVERSE, messages=ASKED)["stream"]
        part = next(x["contentBlockDelta"]["delta"] for x in stream if "contentBlockDelta" in x)
        stream.close()
        assert converse(client, [*ASKED, {"role": "assistant", "content": [part]}, *ASKED]) == [{"text": "Done."}]


def test_a_stubber_answers_first():
    with MockClaude() as claude, Stubber(client := aws_client()) as stubber:
        stubber.add_client_error("converse", "AccessDeniedException")
        with pytest.raises(client.exceptions.AccessDeniedException):
            converse(client)
    assert claude.requests == []


@both_libraries
@pytest.mark.parametrize("serve", [False, True])
def test_other_models_keep_their_endpoint_and_credentials(build, serve, upstream, monkeypatch):
    os.mkdir(folder := os.path.expanduser("~/.aws"))
    with open(f"{folder}/credentials", "w") as file:
        file.write("[default]\naws_access_key_id=USERSOWN\naws_secret_access_key=secret\n")
    monkeypatch.setenv("AWS_ENDPOINT_URL", upstream.url)
    upstream.answers += [(200, {}, [b"{}"])] * 2
    with MockClaude(serve=serve) as claude:
        client = build()
        claude.reply("Hello.")
        assert converse(client) == [{"text": "Hello."}]
        client.invoke_model(modelId="amazon.titan-embed-text-v2:0", body="{}")
        aws_client("sqs", region_name="eu-west-1").list_queues()
    assert ["Credential=USERSOWN/" in headers["authorization"] for _, headers, _ in upstream.seen] == [True, True]


def test_moto_keeps_its_other_services():
    with pytest.importorskip("moto").mock_aws(), MockClaude() as claude:
        claude.reply("Hello.")
        assert converse(aws_client()) == [{"text": "Hello."}]
        assert aws_client("sqs", region_name="eu-west-1").create_queue(QueueName="jobs")["QueueUrl"].endswith("/jobs")
