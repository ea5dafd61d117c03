"""Turns that go on in a later request: after a limit, with `resumption`, or after a refusal, on another model.

With resumption, a block that `max_tokens` cuts is left out of `content`. The next response holds it from its start, and
a stream marks the deltas that the client has had as `replayed`.
"""

from base64 import urlsafe_b64encode
from hashlib import blake2b
from typing import NamedTuple

from ..api.blocks import CALLS, streamed_text, text_of
from ..api.conversation.request import Request
from ..api.results import Result
from ..api.stream import DELTA_OF, TEXT_DELTAS
from ..api.values import Json, as_dict, as_str
from .compose import Draft
from .fitting import apply_limits
from .script import Bookmark

_RESUMABLE = ("max_tokens", "pause_turn", "server_timeout")


class Remainder(NamedTuple):
    """All of a reply that is still to be sent. `draft` holds as much of it as fits in one response."""

    draft: Draft
    content: list[Json]
    token: str = ""  # by which a request resumes it
    tokens_sent: int = 0  # of the first block, in earlier responses
    characters_sent: int = 0  # likewise
    bookmark: Bookmark | None = None

    def fitted_to(self, request: Request) -> "Remainder":
        """With the draft for a request that resumes it. What is sent again does not count against `max_tokens`."""
        limit = request.max_tokens
        if limit:
            limit += self.tokens_sent
        limited = apply_limits(request.with_fields(max_tokens=limit), self.content)
        return self._replace(draft=self.draft._replace(limited=limited, hits=[]))

    def is_cut_inside_a_block(self) -> bool:
        drafted = self.draft.limited.content
        if not drafted or drafted[-1]["type"] not in DELTA_OF:
            return False
        return drafted[-1] != self.content[len(drafted) - 1]

    def text_so_far(self, sent: list[Json]) -> str:
        """Of the block that was cut. Only the draft has a call's unfinished JSON."""
        drafted = self.draft.limited.content[-1]
        if drafted["type"] in CALLS:
            return streamed_text(drafted)
        return streamed_text(sent[-1])

    def after(self, sent: list[Json], token: str) -> "Remainder":
        """What is left once the draft has been sent, as these blocks."""
        if not self.is_cut_inside_a_block():
            return Remainder(self.draft, self.content[len(sent) :], token)
        cut, *later = self.content[len(sent) - 1 :]
        if "id" in sent[-1]:
            cut = {**cut, "id": sent[-1]["id"]}
        return Remainder(
            self.draft,
            [cut, *later],
            token,
            tokens_sent=self.draft.limited.tokens[-1],
            characters_sent=len(self.text_so_far(sent)),
        )


def resumes(request: Request) -> bool:
    """Whether the request turns resumption on."""
    return as_dict(request.fields.get("resumption")).get("type") == "enabled"


def is_part_of_a_turn(request: Request, message: Json) -> bool:
    """For a request that `resumes`: whether its turn has an earlier response, or may have a later one."""
    if message["stop_reason"] in _RESUMABLE:
        return True
    return bool(request.fields["resumption"].get("token"))


def token_for(id_seed: bytes) -> str:
    hashed = blake2b(id_seed, digest_size=48, person=b"continuation")
    return urlsafe_b64encode(hashed.digest()).decode()


def stop_fields(request: Request, message: Json, id_seed: bytes) -> Json:
    """The fields that tell the client how its turn can go on."""
    reason = message["stop_reason"]
    if resumes(request):
        details: Json = {"type": reason}
        if reason == "refusal":
            details["resumption"] = {"type": "available_on_other_model", "token": token_for(id_seed)}
        elif reason in _RESUMABLE:
            details["resumption"] = {"type": "available", "token": token_for(id_seed)}
        return {"stop_details": details, "incomplete_content": []}

    if reason == "refusal" and any(name.startswith("fallback-credit-") for name in request.betas):
        has_text = bool(text_of(message["content"]).strip())
        allows_prefill = not (request.output_format or request.forces_tool)
        details = {
            "fallback_credit_token": token_for(id_seed),
            "fallback_has_prefill_claim": has_text and allows_prefill,
        }
        return {"stop_details": details}
    return {}


def credit_usage(request: Request) -> Json:
    if request.fields.get("fallback_credit_token"):
        return {"fallback_credit": {"status": {"type": "redeemed"}}}
    return {}


def leave_incomplete(result: Result, text: str) -> Result:
    """Moves the last block, of which `text` was written, out of the content."""
    message = as_dict(result.body)
    *complete, block = message["content"]
    incomplete = {key: value for key, value in block.items() if key not in ("signature", "id", "input")}
    incomplete["type"] = f"incomplete_{block['type']}"
    if block["type"] in CALLS:
        incomplete["tool_use_id"] = block["id"]
        incomplete["partial_json"] = text
    body = {**message, "content": complete, "incomplete_content": [incomplete]}
    events = result.events
    if events:
        events = _mark_incomplete(events, len(complete))
    return result._replace(body=body, events=events)


def _mark_incomplete(events: list[Json], index: int) -> list[Json]:
    """The block at this index gets no signature, and its stop says why."""
    marked = []
    for event in events:
        if event.get("index") == index:
            if "signature" in event.get("delta", ()):
                continue
            if event["type"] == "content_block_stop":
                event = {**event, "incomplete": True}
        marked.append(event)
    return marked


def mark_replayed(events: list[Json], characters: int) -> list[Json]:
    """The first block's citations, and this many of its characters, have reached the client before."""
    marked = []
    for event in events:
        delta = {}
        if event.get("index") == 0:
            delta = as_dict(event.get("delta"))
        if delta.get("type") == "citations_delta":
            marked.append({**event, "replayed": True})
        elif characters and delta.get("type") in DELTA_OF.values():
            field = TEXT_DELTAS[delta["type"]][0]
            text = as_str(delta[field])
            old, new = text[:characters], text[characters:]
            marked.append({**event, "delta": {**delta, field: old}, "replayed": True})
            if new:
                marked.append({**event, "delta": {**delta, field: new}})
            characters -= len(old)
        else:
            marked.append(event)
    return marked
