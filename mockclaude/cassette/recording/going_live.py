"""A request that goes to the upstream after replayed turns, without what only a cassette could have given it.

The API refuses a stand-in, and a placeholder would mislead the model. What the app sent is checked and recorded as it
is, and the upstream gets this in its place:

    a thinking block with a stand-in       nothing: the API takes a history that lacks its thinking
    a server tool's encrypted result       a text that has the call and the readable part of the result
    a signed or encrypted summary          its text
    a citation of such a result            nothing
    a placeholder that no request bound    a made-up value
    a stand-in that a text quotes          the same
    a thread that was only replayed        the whole conversation, as a new thread
"""

from collections.abc import Callable
from typing import Any

from ...api.blocks import SERVER_CALLS, THINKING, blocks_of, is_server_result
from ...api.conversation.request import Request
from ...api.stand_ins import BASE64_RUN, is_stand_in, map_sealed, sealed_in
from ...api.values import Json, as_dict, as_list, as_str, dumps, map_strings
from ..placeholders import PLACEHOLDER

IsFalse = Callable[[str], bool]  # whether the upstream would refuse a signed or encrypted value


def whole_thread(body: Json, request: Request) -> Json:
    """A continuation, as the request that starts a thread with all of its conversation."""
    whole = {**body, "thread": {"type": "create"}}
    whole["messages"] = [link.message.raw for link in request.history.links()]
    if request.system.blocks:
        whole["system"] = request.system.raw["content"]
    if request.tools.items:
        whole["tools"] = request.tools.raw
    return whole


def for_upstream(body: Json, is_false: IsFalse) -> Json:
    body = dict(body)
    if isinstance(body.get("messages"), list):
        body["messages"] = _messages(body["messages"], is_false)
    if isinstance(body.get("requests"), list):  # a batch
        body["requests"] = [_batch_entry(each, is_false) for each in body["requests"]]
    if is_false(as_str(body.get("fallback_credit_token"))):
        del body["fallback_credit_token"]
    if PLACEHOLDER.fullmatch(as_str(as_dict(body.get("resumption")).get("token"))):
        body["resumption"] = {name: value for name, value in body["resumption"].items() if name != "token"}
    made_up: Json = map_strings(body, _made_up)
    return made_up


def _made_up(text: str) -> str:
    text = BASE64_RUN.sub(lambda run: "withheld" if is_stand_in(run[0]) else run[0], text)
    return PLACEHOLDER.sub(r"withheld-\2", text)


def _batch_entry(entry: Any, is_false: IsFalse) -> Any:
    if not isinstance(as_dict(entry).get("params"), dict):
        return entry
    return {**entry, "params": for_upstream(entry["params"], is_false)}


def _holds(value: Any, is_false: IsFalse) -> bool:
    return any(map(is_false, sealed_in(value)))


def _messages(messages: list[Any], is_false: IsFalse) -> list[Any]:
    retold_calls = _calls_with_false_results(messages, is_false)
    kept = []
    for message in messages:
        content = as_dict(message).get("content")
        if not isinstance(content, list) or not content:
            kept.append(message)
            continue
        blocks = []
        for block in content:
            blocks += _in_place_of(block, retold_calls, is_false)
        if blocks:
            kept.append({**message, "content": blocks})
    return kept


def _calls_with_false_results(messages: list[Any], is_false: IsFalse) -> dict[str, Json]:
    """The calls of server tools that are to be retold as text, by their ids."""
    calls = {}
    with_false_results = set()
    for message in messages:
        for block in blocks_of(as_dict(message).get("content")):
            if block["type"] in SERVER_CALLS:
                calls[as_str(block.get("id"))] = block
            elif is_server_result(block) and _holds(block, is_false):
                with_false_results.add(as_str(block.get("tool_use_id")))
    return {id: call for id, call in calls.items() if id in with_false_results}


def _in_place_of(block: Any, retold_calls: dict[str, Json], is_false: IsFalse) -> list[Any]:
    kind = as_str(as_dict(block).get("type"))
    if kind in SERVER_CALLS and as_str(block.get("id")) in retold_calls:
        return []
    if not _holds(block, is_false):
        return [block]
    if kind in THINKING:
        return []

    if kind == "text":
        text = {name: value for name, value in block.items() if name != "citations"}
        citations = [each for each in as_list(block.get("citations")) if not _holds(each, is_false)]
        if citations:
            text["citations"] = citations
        return [text]

    if kind == "compaction":
        summary = as_str(block.get("content"))
        if not summary:
            return []
        return [{"type": "text", "text": summary}]

    call = retold_calls.get(as_str(block.get("tool_use_id")), {})
    name = call.get("name", kind)
    result = map_sealed(block.get("content"), lambda sealed: "")
    return [{"type": "text", "text": f"{name} {dumps(call.get('input', {}))} gave: {dumps(result)}"}]
