"""The body of one request, or the arguments that an SDK was given for it. Its assistant turns are earlier replies."""

from collections.abc import Sequence
from typing import Any

from ...api.values import as_dict
from .message_list import refuse_other_apis, turns_of
from .stored import End, Stored, Turn

# An SDK's own arguments, and what a cloud takes in place of headers.
_NOT_FIELDS = ("betas", "extra_headers", "extra_query", "extra_body", "timeout", "anthropic_version", "anthropic_beta")
_NOTE = (
    "A request body cannot show whether a reply was changed before it was sent back, whether a signature is genuine, "
    "or a fault in the headers."
)


def read(document: Any, lines: Sequence[int]) -> Stored | None:
    body = as_dict(document)
    messages = body.get("messages")
    if not (isinstance(messages, list) and "max_tokens" in body):
        return None
    refuse_other_apis(messages, body)

    fields = {name: value for name, value in body.items() if name not in _NOT_FIELDS}
    fields.update(as_dict(body.get("extra_body")))
    turns = turns_of(messages)
    if not turns:
        return None
    last: Turn = turns[-1]
    last.reply = None  # it was sent, so an assistant's message there is a prefill
    return Stored("request", fields, turns, [End(last)], [_NOTE])
