"""A recorded reply as the API could give it to the request that is sent now.

A request that has drifted is still replayed under `drift="notice"` and `match="order"`. Its reply is then cut at the
new limits, and loses what the new settings rule out. Cache markers are no drift, but the usage depends on them.
"""

from dataclasses import replace

from ...api.blocks import CALLS, RAW_INPUT
from ...api.conversation.prompt_cache import CacheUse, PromptCache
from ...api.conversation.request import Request
from ...api.conversation.tokens import input_tokens, seen_by_model
from ...api.stream import Style, to_events
from ...api.values import Json, as_dict, as_int, as_list
from ...cassette.exchange import Exchange
from ...cassette.matching.differences import length_change, output_tokens
from ...cassette.placeholders import Values, restored, restored_json
from ...checks.rule import Hit, hit
from ...replies.compose import build_usage, within_window
from ...replies.fitting import Limited, apply_limits, involves_server_tools, leave_out, shown_thinking
from ...replies.realism import INPUT_COUNTS

_SAME_SHARE = 0.05  # masked and scrubbed text makes two requests differ a little in size


def with_values(exchange: Exchange, values: Values) -> Exchange:
    if not values:
        return exchange
    text = exchange.text and restored_json(exchange.text, values)
    response = restored(exchange.response, values)
    events = restored(exchange.events, values)
    return replace(exchange, response=response, events=events, text=text)


def obstacles(reply: Json, recorded: Request, live: Request, remedy: str) -> list[Hit]:
    """Why the reply cannot answer the live request in any form. What was so when it was recorded does not count."""
    hits = []
    for block in reply["content"]:
        if not _undeclared_tools(recorded, block):
            for found in _undeclared_tools(live, block):
                hits.append(found.with_remedy(remedy))

    if _lacks_the_forced_call(live, reply) and not _lacks_the_forced_call(recorded, reply):
        text = "tool_choice forces a call that the recording lacks"
        hits.append(hit("drift-refused", "tool_choice", text=text, remedy=remedy))
    if live.output_format and not recorded.output_format:
        text = "the recorded reply was not written to a schema"
        hits.append(hit("drift-refused", "output_config", text=text, remedy=remedy))
    return hits


def _undeclared_tools(request: Request, block: Json) -> list[Hit]:
    _, hits = leave_out(request, [block])
    return [each for each in hits if each.rule == "tool-not-declared"]


def _lacks_the_forced_call(request: Request, reply: Json) -> bool:
    _, hits = leave_out(request, reply["content"])
    return any(each.where == "tool_choice" for each in hits)


def refitted(exchange: Exchange, recorded: Request, live: Request) -> Exchange:
    reply = exchange.message
    if reply is None or not reply.get("stop_reason"):
        return exchange
    allowed = _allowed(reply["content"], recorded, live)
    limited = _limited(allowed, reply, recorded, live)

    content = []
    raw_inputs = {}  # of the calls that were cut, which only a stream can show
    for index, block in enumerate(limited.content):
        block = dict(block)
        if RAW_INPUT in block:
            raw_inputs[index] = block.pop(RAW_INPUT)
        content.append(block)

    message = {**reply, "content": content, **_ending(limited, reply, live)}
    if recorded.model.id != live.model.id:
        message["model"] = live.model.id
    if message["stop_reason"] == "max_tokens" and recorded.max_tokens != live.max_tokens:
        message["usage"] = {**as_dict(reply.get("usage")), "output_tokens": live.max_tokens}
    has_another_window = recorded.context_window != live.context_window
    if has_another_window and "usage" in message and not involves_server_tools(content):
        message["usage"] = within_window(as_dict(message["usage"]), live.context_window)

    if message == reply:
        return exchange
    if live.stream:
        return replace(exchange, response=None, events=to_events(message, Style(), raw_inputs))
    return replace(exchange, response=message, events=None)


def _allowed(content: list[Json], recorded: Request, live: Request) -> list[Json]:
    # Where our rules would not allow the recording itself, the recording knows better.
    allowed_then, _ = leave_out(recorded, content)
    if allowed_then == content:
        content, _ = leave_out(live, content)
    if live.display == recorded.display:
        return content

    shown = []
    for index, block in enumerate(content):
        if block["type"] == "thinking":
            block = {**block, "thinking": shown_thinking(live, content, index)}
        shown.append(block)
    return shown


def _limited(content: list[Json], reply: Json, recorded: Request, live: Request) -> Limited:
    stops = [each for each in _stops(live) if each not in _stops(recorded)]
    whole = apply_limits(live.with_fields(max_tokens=None, stop_sequences=stops), content)
    needed = output_tokens(reply)
    if live.max_tokens is None or live.max_tokens >= needed or not length_change(recorded, live, reply):
        return whole

    # Our token counts are estimates, so the cut is at the same share of them as the limit is of the real count.
    limit = 0
    if live.max_tokens:
        limit = max(1, sum(whole.tokens) * live.max_tokens // needed)
    cut = apply_limits(live.with_fields(max_tokens=limit, stop_sequences=stops), content)
    return cut._replace(stop_reason=cut.stop_reason or "max_tokens")


def _stops(request: Request) -> list[str]:
    return as_list(request.fields.get("stop_sequences"))


def _ending(limited: Limited, reply: Json, live: Request) -> Json:
    if limited.stop_reason:
        return {"stop_reason": limited.stop_reason, "stop_sequence": limited.stop_sequence}
    lost_its_call = reply["stop_reason"] == "tool_use" and not any(each["type"] in CALLS for each in limited.content)
    lost_its_stop = reply["stop_reason"] == "stop_sequence" and reply.get("stop_sequence") not in _stops(live)
    if lost_its_call or lost_its_stop:
        return {"stop_reason": "end_turn", "stop_sequence": None}
    return {}


class CacheModel:
    """What the prompt cache does now, beside what it did for the recorded requests.

    The recorded usage is the truth for as long as the two agree: the real cache may have been warm, and its counts are
    exact. Where they part, the usage is worked out from the live request.
    """

    def __init__(self) -> None:
        self._then = PromptCache()
        self._now = PromptCache()

    def apply(self, exchange: Exchange, recorded: Request, live: Request, now: float) -> tuple[Exchange, CacheUse]:
        if exchange.message is None or not (recorded.uses_cache or live.uses_cache):
            return exchange, CacheUse()
        usage = as_dict(exchange.message.get("usage"))
        plain, written, read = (as_int(usage.get(name)) or 0 for name in INPUT_COUNTS)

        # That the API cached it outranks our estimate of whether it is long enough.
        minimum = None
        if (written or read) and recorded.model.id == live.model.id:
            minimum = 0

        old_total = max(1, input_tokens(recorded))
        total = max(1, input_tokens(live))
        then = self._then.use(recorded, old_total, 0, minimum)
        use = self._now.use(live, total, now, minimum)
        pairs = zip(then[:3], use[:3], strict=True)
        if all(bool(old) == bool(new) and abs(old / old_total - new / total) < _SAME_SHARE for old, new in pairs):
            return exchange, use
        real_total = plain + written + read
        return _with_usage(exchange, _usage(use, real_total / total, real_total)), use


def _usage(use: CacheUse, scale: float, total: int) -> Json:
    read, written_5m, written_1h = (int(tokens * scale) for tokens in use[:3])
    return {
        "input_tokens": total - read - written_5m - written_1h,
        "cache_creation_input_tokens": written_5m + written_1h,
        "cache_read_input_tokens": read,
        "cache_creation": {"ephemeral_5m_input_tokens": written_5m, "ephemeral_1h_input_tokens": written_1h},
    }


def _with_usage(exchange: Exchange, usage: Json) -> Exchange:
    def updated(holder: Json) -> Json:
        return {**holder, "usage": {**as_dict(holder.get("usage")), **usage}}

    if exchange.events is None:
        return replace(exchange, response=updated(exchange.response))
    events = []
    for event in exchange.events:
        if event.get("type") == "message_start":
            event = {**event, "message": updated(as_dict(event.get("message")))}
        elif event.get("type") == "message_delta":
            late = {name: usage.get(name, value) for name, value in as_dict(event.get("usage")).items()}
            event = {**event, "usage": late}
        events.append(event)
    return replace(exchange, events=events)


def completed(exchange: Exchange, live: Request) -> Exchange:
    """With the model and the usage that a stored conversation did not keep. The usage is an estimate."""
    message = exchange.message
    if message is None:
        return exchange
    limited = apply_limits(live.with_fields(max_tokens=None), message["content"])
    estimate = build_usage(live, limited, seen_by_model(live).tokens, CacheUse())
    usage = {**estimate, **as_dict(message.get("usage"))}
    return replace(exchange, response={"model": live.model.id, **message, "usage": usage})
