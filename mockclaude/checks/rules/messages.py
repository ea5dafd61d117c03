"""Rules on messages: the thread that may store them, which role may stand where, and what each role may hold."""

from collections.abc import Mapping
from itertools import groupby

from ...api.blocks import THINKING, blocks_of, is_blank_text, is_server_result
from ...api.conversation.history import History, PlacedBlock, Turn
from ...api.conversation.request import Request
from ...api.conversation.threads import continued_id, differing_fields
from ...api.values import Json, as_dict, as_list, as_str
from ..context import Context
from ..rule import DOCUMENTED, Family, Hit, Hits, Rule, hit, worded_by_us
from .envelope import has_unknown_beta
from .fields import ROLE_NAMES

THREADS = Family(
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

_SDK_RECOVERS_FROM = (
    "thread-not-found",
    "thread-already-continued",
    "thread-unsupported",
    "thread-cache-too-many",
)


def is_recovered_from(rule: str, headers: Mapping[str, str]) -> bool:
    """Whether the client expects this error and goes on, so that it is no fault of the caller.

    The SDK's thread helpers resend the conversation. Strands estimates the tokens that Bedrock will not count.
    """
    if rule == "platform-count-unsupported":
        return "strands-agents" in headers.get("user-agent", "")
    helper = headers.get("x-stainless-helper", "")
    return rule in _SDK_RECOVERS_FROM and "message-thread" in helper


def check_found(request: Request) -> Hit | None:
    """Without the thread there is no conversation to check or to answer."""
    previous_id = continued_id(request.fields)
    if previous_id is None or request.thread is not None:
        return None
    path = "thread.previous_message_id"
    if not previous_id:
        return hit("field-required", path, location="thread.continue.previous_message_id")
    return hit("thread-not-found", path)


@THREADS.check(".thread")
def thread_fields(context: Context) -> Hits:
    request = context.request
    if not request.fields["thread"]:
        return
    if request.counting:
        yield hit("thread-in-count-tokens", "thread")

    thread = request.thread
    if thread is not None:
        for name in ("system", "tools"):
            if name in request.fields:
                yield hit("thread-create-only-field", name)
        if thread.continued:
            yield hit("thread-already-continued", "thread.previous_message_id")
        differing = differing_fields(thread, request)
        if differing:
            yield hit("thread-fingerprint-mismatch", differing[0], fields=", ".join(differing))

    if request.fields.get("compaction"):
        yield _not_in_a_thread("compaction")
    for edit in request.context_edits:
        if not _keeps_all_thinking(edit):
            yield _not_in_a_thread("context_management")


def _not_in_a_thread(name: str) -> Hit:
    return hit("thread-unsupported", name, details={"unsupported": [name]})


def _keeps_all_thinking(edit: Json) -> bool:
    if edit.get("type") != "clear_thinking_20251015":
        return False
    keep = edit.get("keep")
    return keep == "all" or as_dict(keep).get("type") == "all"


_SUFFIX = "; the directive-only form (content: [] with output_config) is accepted at any position"
_TOOL_CHANGES = ("tool_addition", "tool_removal")
_SYSTEM_BLOCKS = ("text", *_TOOL_CHANGES)

ROLES = Family(
    "Roles and system messages",
    Rule("messages-empty", "No messages, outside a thread.", "messages: at least one message is required"),
    Rule(
        "role-unknown",
        "A role such as `tool` or `developer`.",
        'messages: Unexpected role "{role}". Allowed roles are "user", "assistant" or "system"',
    ),
    Rule(
        "output-config-wrong-role",
        "`output_config` on a message that is not a system message.",
        "{path}.output_config: output_config is only permitted on role 'system' messages",
    ),
    Rule(
        "system-message-empty",
        "A system message has neither content nor `output_config`.",
        "{path}: system content must contain at least one block",
    ),
    Rule(
        "system-message-block-type",
        "A system message holds anything but text and tool changes.",
        "{path}: role 'system' supports text, tool_addition, and tool_removal blocks only",
    ),
    Rule(
        "system-message-first",
        "A system message opens the array.",
        "{path}: use the top-level 'system' parameter for the initial system prompt" + _SUFFIX,
    ),
    Rule(
        "system-message-after",
        "A system message follows an assistant turn that does not end in a server tool result.",
        "{path}: role 'system' must follow a 'user' message or an 'assistant' message ending in a server tool result"
        + _SUFFIX,
    ),
    Rule(
        "system-message-before",
        "A user message follows a system message.",
        "{path}: role 'system' must precede an 'assistant' message or end the array" + _SUFFIX,
    ),
    Rule(
        "system-message-blank",
        "A system message's text is whitespace.",
        "{path}: system text blocks must contain non-whitespace text",
    ),
    Rule(
        "system-message-unsupported",
        "A system message on Opus 4.7, or a 4.6 or older model.",
        "role 'system' is not supported on this model",
    ),
    worded_by_us(
        "tool-change-unresolved",
        "A tool change names a tool that nothing declares.",
        "{path}: the tool change names '{name}', which is not declared",
        "tool_reference_unresolved",
    ),
    worded_by_us(
        "tool-change-after-pause",
        "A tool change directly follows a paused assistant turn.",
        "{path}: tools cannot change directly after a paused assistant turn",
    ),
    Rule(
        "clear-at-conflict",
        '`clear_at: "next_user_message"` with a tool change, `output_config` or `cache_control`.',
        "{path}: a message with clear_at cannot hold a tool change, output_config or cache_control",
        DOCUMENTED,
        own_words=True,
    ),
)


@ROLES.check()
def roles(context: Context) -> Hits:
    request = context.request
    if not request.history.length and continued_id(request.fields) is None:
        yield hit("messages-empty", "messages")
    for link in context.sent:
        message = link.message
        if message.role not in ROLE_NAMES:
            yield hit("role-unknown", link, role=message.role)
        elif message.role != "system" and message.raw.get("output_config") is not None:
            yield hit("output-config-wrong-role", link)


@ROLES.check("role:system")
def system_messages(context: Context) -> Hits:
    """Adjacent system messages are judged as a group, by the messages on either side."""
    request = context.request
    links = [link for link in request.history.links() if not _is_directive(link)]
    groups = [list(group) for _, group in groupby(links, key=_is_system)]
    for index, group in enumerate(groups):
        if not _is_system(group[0]):
            continue
        before = groups[index - 1][-1] if index > 0 else None
        after = groups[index + 1][0] if index + 1 < len(groups) else None
        for link in group:
            yield from _system_blocks(request, link)
        yield from _system_position(group, before, after)
        for link in group:
            yield from _system_content(link, before)

    if not request.model.system_messages:
        for link in filter(_is_system, links):
            yield hit("system-message-unsupported", link)


def _is_system(link: History) -> bool:
    return link.message.role == "system"


def _is_directive(link: History) -> bool:
    """A system message that holds only an `output_config` may stand anywhere."""
    if not _is_system(link) or link.message.blocks:
        return False
    return bool(link.message.raw.get("output_config"))


def _is_assistant_content(link: History) -> bool:
    return link.message.role == "assistant" and bool(link.message.blocks)


def _system_blocks(request: Request, link: History) -> Hits:
    blocks = link.message.blocks
    if not blocks:
        yield hit("system-message-empty", link)
    if has_unknown_beta(request):
        return
    if any(block["type"] not in _SYSTEM_BLOCKS for block in blocks):
        yield hit("system-message-block-type", link)


def _system_position(group: list[History], before: History | None, after: History | None) -> Hits:
    if before is None:
        yield hit("system-message-first", group[0])
    elif _is_assistant_content(before) and not is_server_result(before.message.blocks[-1]):
        yield hit("system-message-after", group[0])
    if after is not None and after.message.role == "user":
        yield hit("system-message-before", group[-1])


def _system_content(link: History, before: History | None) -> Hits:
    message = link.message
    if any(map(is_blank_text, message.blocks)):
        yield hit("system-message-blank", link)

    changes_tools = not message.features.isdisjoint(_TOOL_CHANGES)
    follows_a_pause = before is not None and _is_assistant_content(before)
    if changes_tools and follows_a_pause:
        yield hit("tool-change-after-pause", link)

    if message.raw.get("clear_at") != "next_user_message":
        return
    if changes_tools or "cache_control" in message.features or message.raw.get("output_config"):
        yield hit("clear-at-conflict", link)


@ROLES.check(*_TOOL_CHANGES)
def tool_changes(context: Context) -> Hits:
    request = context.request
    if request.summary_may_hide_tools:
        return
    summarised = request.history.before_summary().length
    declared = request.declared_tools()
    for kind in _TOOL_CHANGES:
        for placed in context.placed_blocks(kind):
            if placed.link.length <= summarised:
                continue
            tool = as_dict(placed.block.get("tool"))
            name = tool.get("name")
            if tool.get("type") == "tool_reference" and as_str(name) not in declared:
                yield hit("tool-change-unresolved", placed, name=name)


# The one role that may hold each of these blocks.
_ONLY_IN = {
    "tool_result": "user",
    "search_result": "user",
    "tool_use": "assistant",
    "tool_addition": "system",
    "tool_removal": "system",
}

CONTENT = Family(
    "Content",
    Rule("user-content-empty", "A user turn has no content.", "{at}: user messages must have non-empty content"),
    Rule("text-empty", "A text block is empty.", "messages: text content blocks must be non-empty"),
    Rule(
        "text-whitespace",
        "A turn holds nothing but whitespace.",
        "messages: text content blocks must contain non-whitespace text",
    ),
    Rule("system-text-empty", "A block of `system` is empty.", "system: text content blocks must be non-empty"),
    Rule(
        "system-text-whitespace",
        "A block of `system` holds nothing but whitespace.",
        "system: text content blocks must contain non-whitespace text",
    ),
    Rule(
        "cache-empty-text",
        "A cache marker is on an empty text block.",
        "{path}.text: cache_control cannot be set for empty text blocks",
    ),
    Rule(
        "block-wrong-role",
        "A tool call, tool result, search result or tool change is in the wrong role's message.",
        "{message}: `{kind}` blocks can only be in `{role}` messages",
    ),
    Rule(
        "thinking-in-user-message",
        "A thinking block is in a user message.",
        "{message}.content: thinking blocks may only be in `assistant` messages",
    ),
    Rule(
        "image-in-assistant",
        "An image is in an assistant turn.",
        "{message}.content: 'image' blocks are not permitted within assistant turns.",
    ),
    worded_by_us(
        "document-in-assistant",
        "Version 2026-10-21, and a document is in an assistant turn.",
        "{path}: 'document' blocks are not permitted within assistant turns",
    ),
    worded_by_us(
        "citations-in-user",
        "Version 2026-10-21, and user text has citations.",
        "{path}: citations are not permitted on user text",
    ),
    Rule(
        "thinking-block-last",
        "The request ends on an assistant message that ends in a thinking block.",
        "{message}: The final block in an assistant message cannot be `thinking`.",
    ),
    Rule(
        "prefill-unsupported",
        "The request ends on an assistant turn, on a model from 4.6 on. Continuing a paused turn is exempt.",
        "This model does not support assistant message prefill. The conversation must end with a user message.",
    ),
    Rule(
        "prefill-trailing-whitespace",
        "A prefill ends in whitespace.",
        "messages: final assistant content cannot end with trailing whitespace",
    ),
)


@CONTENT.check()
def turns(context: Context) -> Hits:
    request = context.request
    for turn in context.turns:
        is_stored_in_thread = turn.links[-1].length <= request.first_sent
        if not is_stored_in_thread:
            yield from _turn(request, turn)
    if context.is_prefill:
        yield from _prefill(request, context.turns[-1])


def _turn(request: Request, turn: Turn) -> Hits:
    if not turn.placed_blocks:
        yield hit("user-content-empty", turn.links[0])

    has_whitespace = False
    has_content = False
    for placed in turn.placed_blocks:
        block = placed.block
        if block["type"] != "text" or block.get("citations"):
            yield from _placement(request, placed, turn.role)
        if not is_blank_text(block):
            has_content = True
        elif block.get("text"):
            has_whitespace = True
        elif block.get("text") == "":
            yield _empty_text(placed)

    if has_whitespace and not has_content:
        yield hit("text-whitespace", turn.placed_blocks[0])


def _empty_text(placed: PlacedBlock) -> Hit:
    if placed.block.get("cache_control"):
        return hit("cache-empty-text", placed)
    return hit("text-empty", placed)


def _placement(request: Request, placed: PlacedBlock, role: str) -> Hits:
    """Whether a turn of this role may hold the block."""
    kind = placed.block["type"]
    if kind in _ONLY_IN and _ONLY_IN[kind] != role:
        yield hit("block-wrong-role", placed, kind=kind, role=_ONLY_IN[kind])
    elif role == "assistant":
        if kind == "image":
            yield hit("image-in-assistant", placed)
        elif kind == "document" and request.new_version:
            yield hit("document-in-assistant", placed)
    elif kind in THINKING:
        yield hit("thinking-in-user-message", placed)
    elif request.new_version and _has_cited_text(placed.block):
        yield hit("citations-in-user", placed)


def _has_cited_text(block: Json) -> bool:
    if block["type"] == "text":
        return bool(as_list(block.get("citations")))
    if block["type"] == "search_result":
        texts = blocks_of(block.get("content"))
        return any(as_list(text.get("citations")) for text in texts)
    return False


def _prefill(request: Request, turn: Turn) -> Hits:
    last = turn.placed_blocks[-1]
    text = as_str(last.block.get("text"))
    if last.block["type"] == "thinking":
        yield hit("thinking-block-last", last)
    elif not request.model.prefill:
        if not request.counting:
            yield hit("prefill-unsupported", last.link)
    elif text != text.rstrip():
        yield hit("prefill-trailing-whitespace", last)


@CONTENT.check(".system")
def system_text(context: Context) -> Hits:
    blocks = context.request.system.blocks
    for index, block in enumerate(blocks):
        if block.get("text") == "":
            yield hit("system-text-empty", f"system.{index}")
        elif is_blank_text(block):
            path = f"system.{index}" if len(blocks) > 1 else "system"
            yield hit("system-text-whitespace", path)
