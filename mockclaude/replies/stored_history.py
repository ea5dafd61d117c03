"""A conversation that seems to have taken place already, for a test that starts in the middle of one."""

import json
from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any

from ..api import signatures
from ..api.blocks import THINKING, text_units, token_field
from ..api.catalog.models import ModelOverrides, ModelTable
from ..api.conversation.history import History
from ..api.conversation.request import Request
from ..api.exceptions import InvalidType, InvalidValue
from ..api.values import Json, as_str, digest, stable_bytes
from ..checks.echo.ledger import Ledger
from ..checks.review import Review
from .builders import is_sdk_message, to_blocks
from .compose import REDACTED_UNITS, filled_in
from .server_tools.declared import as_declared


def signed_history(
    messages: Iterable[Any],
    *,
    model: str,
    system: str | Iterable[Any] | None = None,
    tools: Iterable[Any] | None = None,
    models: ModelOverrides | None = None,
) -> list[Any]:
    """A copy of `messages` whose thinking any double accepts, with the missing ids of calls and results filled in.

    >>> history = signed_history(
    ...     [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": [thinking("A greeting."), "Hello."]}],
    ...     model="claude-opus-5-5",
    ... )

    Args:
        messages: Dicts with a `role` and `content`, or the SDK's messages. Content may hold whatever a reply may. All
            thinking is signed afresh, and a `tool_result` with no `tool_use_id` answers the first call still open.
        model: The model that is to seem to have written the assistant's turns.
        system: The system prompt that the next request will send. Recent models bind their thinking to it.
        tools: The tools that the next request will send. Recent models bind their thinking to these too.
        models: Descriptions of models that mockclaude does not know, as for `MockClaude`.
    """
    body = _request_body(model, system, tools)
    table = ModelTable(models)
    ledger = Ledger(None)
    history = History()
    signed: list[Json] = []
    unanswered: list[str] = []
    for index, given in enumerate(messages):
        message = _copy(given, index)
        content = message["content"]
        if message["role"] == "assistant":
            if history.message.role != "assistant":
                unanswered = []
            if isinstance(content, list):
                review = Review(Request(body, {}, table, history), ledger)
                content = _sign(review, content)
                message["content"] = content
                unanswered += [block["id"] for block in content if block["type"] == "tool_use"]
        elif isinstance(content, list):
            unanswered = _pair_results(content, unanswered, index)
        signed.append(message)
        history = history.extend([deepcopy(message)])  # the caller may edit what is returned
    return signed


def _request_body(model: str, system: str | Iterable[Any] | None, tools: Iterable[Any] | None) -> Json:
    body: Json = {"model": model}
    if isinstance(system, str):
        body["system"] = system
    elif system is not None:
        body["system"] = to_blocks(list(system))
    if tools is not None:
        definitions = [_definition(tool) for tool in tools]
        body["tools"] = json.loads(json.dumps(definitions))
    return body


def _definition(tool: Any) -> Any:
    if hasattr(tool, "to_dict"):  # the SDK's
        return tool.to_dict()
    return tool


def _copy(message: Any, index: int) -> Json:
    if is_sdk_message(message):
        message = {"role": "assistant", "content": message.content}
    has_role = isinstance(message, Mapping) and isinstance(message.get("role"), str)
    if not has_role or "content" not in message:
        raise InvalidType(f"messages.{index} must be a dict with a role and content; got {message!r:.80}")
    copy = dict(message)
    if not isinstance(copy["content"], str):
        copy["content"] = to_blocks(copy["content"])
    return copy


def _sign(review: Review, blocks: list[Json]) -> list[Json]:
    request = review.request
    unsigned = []
    for block in as_declared(request, blocks):
        if block["type"] in THINKING:
            block = {**block, token_field(block): ""}
        unsigned.append(block)

    id_seed = digest(request.history.digest, stable_bytes(["stored", request.model_name, unsigned]))
    content: list[Json] = []
    for index, block in enumerate(unsigned):
        content.append(filled_in(request, block, content, id_seed + b"%d" % index))
    for index, seal in review.seal(content, id_seed).items():
        block = content[index]
        units = text_units(as_str(block.get("thinking"))) or REDACTED_UNITS
        block[token_field(block)] = signatures.sign(seal, request.model.generation, units)
    return content


def _pair_results(content: list[Json], unanswered: list[str], index: int) -> list[str]:
    """Results that name no call answer the open ones in order. Returns the ids of those that are left."""
    results = [block for block in content if block["type"] == "tool_result"]
    named = [result.get("tool_use_id") for result in results]
    left = [call_id for call_id in unanswered if call_id not in named]
    for result in results:
        if result.get("tool_use_id"):
            continue
        if not left:
            raise InvalidValue(f"messages.{index} has a tool_result with no tool_use_id, and no call is left for it")
        result["tool_use_id"] = left.pop(0)
    return left
