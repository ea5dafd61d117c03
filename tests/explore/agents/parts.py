"""What every style of agent needs: clients, a retry policy, and the reading and writing of messages."""

import json

import anthropic
from anthropic.types import Message

from tests.explore.agents import shop

SYSTEM = "You answer the customers of a small shop."
APOLOGY = "Sorry, something went wrong. Please try again."
LONGEST_WAIT = 300


class GaveUp(Exception):
    """The app's own way of saying that this turn has no answer."""


class Refused(GaveUp):
    pass


class WindowFull(GaveUp):
    pass


class Incomplete(GaveUp):
    """The stream ended before `message_stop`, for which the SDK raises nothing."""


FAILURES = (anthropic.APIError, GaveUp)


# Clients and retries


def refuse_long_waits(response):
    """The SDK sleeps for as long as `retry-after` says, even for hours, unless it is told not to retry."""
    if float(response.headers.get("retry-after", 0)) > LONGEST_WAIT:
        response.headers["x-should-retry"] = "false"


def client(**options):
    http_client = anthropic.DefaultHttpxClient(event_hooks={"response": [refuse_long_waits]})
    return anthropic.Anthropic(http_client=http_client, **options)


def async_client(**options):
    async def hook(response):
        refuse_long_waits(response)

    http_client = anthropic.DefaultAsyncHttpxClient(event_hooks={"response": [hook]})
    return anthropic.AsyncAnthropic(http_client=http_client, **options)


def is_transient(error):
    if isinstance(error, anthropic.APIStatusError):
        # An error event arrives in a stream whose status is 200.
        return error.status_code in (200, 429) or error.status_code >= 500
    return isinstance(error, anthropic.APIConnectionError | Incomplete)


def backoff(error, attempt, attempts=3, longest=60):
    """The seconds to wait after this attempt, counted from 0. Raises the error if it is time to give up."""
    headers = error.response.headers if isinstance(error, anthropic.APIStatusError) else {}
    seconds = float(headers.get("retry-after", 2**attempt))
    if not is_transient(error) or attempt + 1 >= attempts or seconds > longest:
        raise error
    return seconds


# Messages


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


def text_block(text):
    return {"type": "text", "text": text}


def text_of(reply):
    return "".join(block.text for block in reply.content if block.type == "text")


def calls_of(reply):
    return [block for block in reply.content if block.type == "tool_use"]


def echo(reply):
    """The reply's blocks, to be sent back. The API can send a blank text block, but does not take one."""
    return [
        block.model_copy(update={"text": "..."}) if block.type == "text" and not block.text.strip() else block
        for block in reply.content
    ]


def as_dicts(blocks):
    return [block.model_dump(mode="json", exclude_none=True) for block in blocks]


def is_question(message):
    return message["role"] == "user" and isinstance(message["content"], str)


def require_finished(reply):
    if reply.stop_reason == "refusal":
        raise Refused("Claude declined to answer.")
    if reply.stop_reason == "model_context_window_exceeded":
        raise WindowFull("This chat is too long.")
    if reply.stop_reason not in ("end_turn", "tool_use"):
        raise GaveUp(f"The reply stopped with {reply.stop_reason}.")


def result(call, content):
    return {"type": "tool_result", "tool_use_id": call.id, "content": content}


def failure(call, content):
    return {**result(call, content), "is_error": True}


def run_call(call):
    try:
        return result(call, shop.FUNCTIONS[call.name](**call.input))
    except Exception as error:
        return failure(call, repr(error))


# Raw events


def parse_input(text):
    try:
        value = json.loads(text or "{}")
    except ValueError:
        return {"INVALID_JSON": text}  # no tool takes this argument
    if not isinstance(value, dict):
        raise Incomplete("A call's input is not an object.")
    return value


class Draft:
    """A reply that is put together from a stream's events, given as dicts."""

    def __init__(self, parse=parse_input):
        self.parse = parse
        self.blocks = []
        self.inputs = {}  # the JSON so far, by the block's index
        self.stop_reason = None
        self.complete = False

    def add(self, event):
        match event["type"]:
            case "content_block_start":
                self.blocks.append(dict(event["content_block"]))
            case "content_block_delta":
                self.extend(event["index"], event["delta"])
            case "message_delta":
                self.stop_reason = event["delta"]["stop_reason"]
            case "message_stop":
                self.complete = True
            case "error":
                raise Incomplete(event["error"]["message"])

    def extend(self, index, delta):
        block = self.blocks[index]
        match delta["type"]:
            case "text_delta":
                block["text"] += delta["text"]
            case "thinking_delta":
                block["thinking"] += delta["thinking"]
            case "signature_delta":
                block["signature"] = delta["signature"]
            case "input_json_delta":
                self.inputs[index] = self.inputs.get(index, "") + delta["partial_json"]

    def so_far(self):
        for index, text in self.inputs.items():
            self.blocks[index]["input"] = self.parse(text)
        return Message.construct(role="assistant", content=self.blocks, stop_reason=self.stop_reason)

    def finished(self):
        if not self.complete:
            raise Incomplete("The stream ended early.")
        return self.so_far()
