"""Turns that go on in a later request: after a limit, with `resumption`, or after a refusal, on another model.

With resumption, a block that `max_tokens` cuts is left out of `content`. The next response holds it from its start, and
a stream marks the deltas that the client has had as `replayed`.
"""

from base64 import urlsafe_b64encode
from hashlib import blake2b
from typing import NamedTuple

from ..api.blocks import CALLS, text_of
from ..api.conversation.request import Request
from ..api.results import Result
from ..api.stream import DELTA_OF, TEXT_DELTAS
from ..api.values import Json, as_dict, as_str
from .compose import Draft
from .fitting import apply_limits
from .script import Bookmark

_RESUMABLE = ("max_tokens", "pause_turn", "server_timeout")


class Remainder(NamedTuple):
    """What `max_tokens` kept back of a reply."""

    draft: Draft
    content: list[Json]
    token: str = ""  # by which a request resumes it
    spent: int = 0  # tokens of the first block that were sent already
    sent: int = 0  # and its characters
    bookmark: Bookmark | None = None

    def next_draft(self, request: Request) -> Draft:
        limit = request.max_tokens and request.max_tokens + self.spent
        return self.draft._replace(limited=apply_limits(request.with_fields(max_tokens=limit), self.content), hits=[])


def resumes(request: Request) -> bool:
    return as_dict(request.fields.get("resumption")).get("type") == "enabled"


def is_part_of_a_turn(request: Request, message: Json) -> bool:
    return resumes(request) and (
        message["stop_reason"] in _RESUMABLE or bool(request.fields["resumption"].get("token"))
    )


def token_for(source: bytes) -> str:
    return urlsafe_b64encode(blake2b(source, digest_size=48, person=b"continuation").digest()).decode()


def stop_fields(request: Request, message: Json, source: bytes) -> Json:
    reason = message["stop_reason"]
    if resumes(request):
        details: Json = {"type": reason}
        if reason in (*_RESUMABLE, "refusal"):
            kind = "available_on_other_model" if reason == "refusal" else "available"
            details["resumption"] = {"type": kind, "token": token_for(source)}
        return {"stop_details": details, "incomplete_content": []}
    if reason == "refusal" and any(name.startswith("fallback-credit-") for name in request.betas):
        continuable = bool(text_of(message["content"]).strip()) and not (request.output_format or request.forces_tool)
        return {"stop_details": {"fallback_credit_token": token_for(source), "fallback_has_prefill_claim": continuable}}
    return {}


def credit_usage(request: Request) -> Json:
    return {"fallback_credit": {"status": {"type": "redeemed"}}} if request.fields.get("fallback_credit_token") else {}


def leave_incomplete(result: Result, text: str) -> Result:
    """Moves the last block, of which `text` was written, out of the content."""
    message = as_dict(result.body)
    *complete, block = message["content"]
    item = {key: value for key, value in block.items() if key not in ("signature", "id", "input")}
    item["type"] = f"incomplete_{block['type']}"
    if block["type"] in CALLS:
        item |= {"tool_use_id": block["id"], "partial_json": text}
    events = result.events and [
        {**event, "incomplete": True} if event == {"type": "content_block_stop", "index": len(complete)} else event
        for event in result.events
        if event.get("index") != len(complete) or "signature" not in event.get("delta", ())
    ]
    return result._replace(body={**message, "content": complete, "incomplete_content": [item]}, events=events)


def mark_replayed(events: list[Json], sent: int) -> list[Json]:
    """The first block's citations, and its first `sent` characters, have reached the client before."""
    marked = []
    for event in events:
        delta = as_dict(event.get("delta")) if event.get("index") == 0 else {}
        if delta.get("type") == "citations_delta":
            marked.append({**event, "replayed": True})
        elif sent and delta.get("type") in DELTA_OF.values():
            field = TEXT_DELTAS[delta["type"]][0]
            old, new = as_str(delta[field])[:sent], as_str(delta[field])[sent:]
            marked.append({**event, "delta": {**delta, field: old}, "replayed": True})
            marked += [{**event, "delta": {**delta, field: new}}] if new else []
            sent -= len(old)
        else:
            marked.append(event)
    return marked
