"""A conversation that seems to have taken place already, for a test that starts in the middle of one."""

import json
from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any

from ..api import signatures
from ..api.blocks import THINKING, token_field
from ..api.conversation.history import History
from ..api.conversation.request import Request
from ..api.exceptions import InvalidType, InvalidValue
from ..api.models import ModelOverrides, ModelTable
from ..api.size import text_units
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

    Recent models bind thinking to `system` and `tools`, so give those that the next request will send.
    """
    body: Json = {"model": model}
    if system is not None:
        body["system"] = system if isinstance(system, str) else to_blocks(list(system))
    if tools is not None:
        body["tools"] = json.loads(json.dumps([tool.to_dict() if hasattr(tool, "to_dict") else tool for tool in tools]))
    table, ledger, history = ModelTable(models), Ledger(None), History()
    signed: list[Json] = []
    unanswered: list[str] = []
    for index, given in enumerate(messages):
        message = _copy(given, index)
        if message["role"] == "assistant" and history.message.role != "assistant":
            unanswered = []
        if isinstance(content := message["content"], list):
            if message["role"] == "assistant":
                message["content"] = content = _sign(Review(Request(body, {}, table, history), ledger), content)
                unanswered += [block["id"] for block in content if block["type"] == "tool_use"]
            else:
                _pair_results(content, unanswered, index)
        signed.append(message)
        history = history.extend([deepcopy(message)])  # the caller may edit what is returned
    return signed


def _copy(message: Any, index: int) -> Json:
    if is_sdk_message(message):
        message = {"role": "assistant", "content": message.content}
    if not (isinstance(message, Mapping) and isinstance(message.get("role"), str) and "content" in message):
        raise InvalidType(f"messages.{index} must be a dict with a role and content; got {message!r:.80}")
    content = message["content"]
    return {**message, "content": content if isinstance(content, str) else to_blocks(content)}


def _sign(review: Review, blocks: list[Json]) -> list[Json]:
    request = review.request
    blocks = as_declared(request, blocks)
    unsigned = [{**block, token_field(block): ""} if block["type"] in THINKING else block for block in blocks]
    source = digest(request.history.digest, stable_bytes(["stored", request.model_name, unsigned]))
    content: list[Json] = []
    for index, block in enumerate(unsigned):
        content.append(filled_in(request, block, content, source + b"%d" % index))
    for index, seal in review.seal(content, source).items():
        block = content[index]
        units = text_units(as_str(block.get("thinking"))) or REDACTED_UNITS
        block[token_field(block)] = signatures.sign(seal, request.model.generation, units)
    return content


def _pair_results(content: list[Json], unanswered: list[str], index: int) -> None:
    """Results that name no call answer the open ones in order."""
    results = [block for block in content if block["type"] == "tool_result"]
    named = [result.get("tool_use_id") for result in results]
    unanswered[:] = [call for call in unanswered if call not in named]
    for result in results:
        if not result.get("tool_use_id"):
            if not unanswered:
                raise InvalidValue(
                    f"messages.{index} has a tool_result with no tool_use_id, and no call is left for it"
                )
            result["tool_use_id"] = unanswered.pop(0)
