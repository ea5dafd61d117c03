"""What the model saw of a request, and what a reply reports about that."""

from ..checks.review import Review
from ..common.values import Json, as_dict
from ..conversation.diagnostics import cache_miss_reason
from ..conversation.edits import Seen, seen_by_model
from ..journal.journal import Journal


def seen_in(review: Review) -> Seen:
    dropped = [each.spot.block for each in review.transformations if each.type == "thinking_dropped"]
    return seen_by_model(review.request, dropped)


def token_count(review: Review) -> Json:
    """The answer to `count_tokens`, which clears but never compacts."""
    seen = seen_in(review)
    if review.request.fields.get("context_management") is None:
        return {"input_tokens": seen.tokens}
    return {"input_tokens": seen.tokens, "context_management": {"original_input_tokens": seen.original_tokens}}


def context_fields(seen: Seen, journal: Journal) -> Json:
    fields: Json = {}
    if seen.applied_edits:
        fields["context_management"] = {"applied_edits": list(seen.applied_edits)}
    if previous_id := as_dict(seen.request.fields.get("diagnostics")).get("previous_message_id"):
        answered = (each for each in reversed(journal.records()) if as_dict(each.response).get("id") == previous_id)
        reason: Json | None = {"type": "previous_message_not_found"}
        if previous := next(answered, None):
            reason = cache_miss_reason(seen_by_model(previous.request).request, seen.request)
        if reason:
            fields["diagnostics"] = {"cache_miss_reason": reason}
    return fields
