"""Rules on message threads."""

from collections.abc import Mapping

from ...api.conversation.request import Request
from ...api.conversation.threads import continued_id, differing_fields
from ...api.values import as_dict
from ..context import Context
from ..rule import DOCUMENTED, Family, Hit, Hits, Rule, hit, worded_by_us

FAMILY = Family(
    "Message threads",
    Rule(
        "thread-not-found",
        "`previous_message_id` is unknown, or over 5 minutes old.",
        "No thread state was found for the requested `previous_message_id`. "
        'Replay the full conversation with `thread: {{"type": "create"}}` to start a new Thread.',
        status=404,
        code="thread_not_found",
    ),
    worded_by_us(
        "thread-already-continued",
        "A reply is continued a second time.",
        "thread: this previous_message_id was already continued",
        "thread_already_continued",
    ),
    Rule(
        "thread-fingerprint-mismatch",
        "A field that a thread fixes, such as `model` or `thinking`, differs.",
        "thread: the request does not match the stored Thread for the requested `previous_message_id`; "
        "differing field(s): {fields}.",
        code="thread_fingerprint_mismatch",
    ),
    worded_by_us(
        "thread-create-only-field",
        "A continuation has `system` or `tools`.",
        "{path}: not allowed when a thread is continued",
    ),
    Rule(
        "thread-unsupported",
        "A thread with compaction, or any context edit but keeping all thinking.",
        "thread: not supported together with {path}",
        DOCUMENTED,
        code="thread_unsupported_request",
        own_words=True,
    ),
    worded_by_us("thread-in-count-tokens", "`thread` on `count_tokens`.", "thread: not supported when counting tokens"),
)

_SDK_RECOVERS_FROM = ("thread-not-found", "thread-already-continued", "thread-unsupported", "thread-cache-too-many")


def is_recovered_from(rule: str, headers: Mapping[str, str]) -> bool:
    """The SDK's thread helpers expect these errors and resend the conversation, so they are no fault of the caller."""
    return rule in _SDK_RECOVERS_FROM and "message-thread" in headers.get("x-stainless-helper", "")


def check_found(request: Request) -> Hit | None:
    """Without the thread there is no conversation to check or to answer."""
    if request.thread is not None or continued_id(request.fields) is None:
        return None
    if not continued_id(request.fields):
        return hit("field-required", "thread.previous_message_id", location="thread.continue.previous_message_id")
    return hit("thread-not-found", "thread.previous_message_id")


@FAMILY.check(".thread")
def thread_fields(context: Context) -> Hits:
    request, thread = context.request, context.request.thread
    if not request.fields["thread"]:
        return
    if request.counting:
        yield hit("thread-in-count-tokens", "thread")
    if thread is not None:
        yield from (hit("thread-create-only-field", name) for name in ("system", "tools") if name in request.fields)
        if thread.continued:
            yield hit("thread-already-continued", "thread.previous_message_id")
        if differing := differing_fields(thread, request):
            yield hit("thread-fingerprint-mismatch", differing[0], fields=", ".join(differing))
    if request.fields.get("compaction"):
        yield hit("thread-unsupported", "compaction", details={"unsupported": ["compaction"]})
    for edit in request.context_edits:
        keeps_all = edit.get("keep") == "all" or as_dict(edit.get("keep")).get("type") == "all"
        if edit.get("type") != "clear_thinking_20251015" or not keeps_all:
            yield hit("thread-unsupported", "context_management", details={"unsupported": ["context_management"]})
