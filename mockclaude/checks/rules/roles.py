"""Rules on which messages may stand where, system messages above all."""

from itertools import groupby

from ...api import betas
from ...api.blocks import is_blank_text, is_server_result
from ...api.conversation.history import History
from ...api.conversation.threads import continued_id
from ...api.values import Json, as_dict, as_str
from ..context import Context
from ..rule import DOCUMENTED, Family, Hits, Rule, hit, worded_by_us

_SUFFIX = "; the directive-only form (content: [] with output_config) is accepted at any position"
_TOOL_CHANGES = ("tool_addition", "tool_removal")

FAMILY = Family(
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


@FAMILY.check()
def roles(context: Context) -> Hits:
    request = context.request
    if not request.history.length and continued_id(request.fields) is None:
        yield hit("messages-empty", "messages")
    for link in context.sent:
        message = link.message
        if message.role not in ("user", "assistant", "system"):
            yield hit("role-unknown", link, role=message.role)
        elif message.role != "system" and message.raw.get("output_config") is not None:
            yield hit("output-config-wrong-role", link)


def _is_directive(link: History) -> bool:
    return link.message.role == "system" and not link.message.blocks and bool(link.message.raw.get("output_config"))


@FAMILY.check("role:system")
def system_messages(context: Context) -> Hits:
    links = [link for link in context.request.history.links() if not _is_directive(link)]
    groups = [list(group) for _, group in groupby(links, key=lambda link: link.message.role == "system")]
    for index, group in enumerate(groups):
        if group[0].message.role == "system":
            before = groups[index - 1][-1] if index else None
            after = groups[index + 1][0] if index + 1 < len(groups) else None
            # A beta that we do not know may allow other blocks here.
            hits, all_known = _system_group(group, before, after), context.request.betas <= betas.KNOWN
            yield from (found for found in hits if all_known or found.rule != "system-message-block-type")
    if not context.request.model.system_messages:
        yield from (hit("system-message-unsupported", link) for link in links if link.message.role == "system")


def _system_group(group: list[History], before: History | None, after: History | None) -> Hits:
    for link in group:
        if not link.message.blocks:
            yield hit("system-message-empty", link)
        if any(block["type"] not in ("text", *_TOOL_CHANGES) for block in link.message.blocks):
            yield hit("system-message-block-type", link)
    paused = before is not None and before.message.role == "assistant" and bool(before.message.blocks)
    if before is None:
        yield hit("system-message-first", group[0])
    elif paused and not is_server_result(before.message.blocks[-1]):
        yield hit("system-message-after", group[0])
    if after is not None and after.message.role == "user":
        yield hit("system-message-before", group[-1])
    for link in group:
        message = link.message
        changes_tools = not message.features.isdisjoint(_TOOL_CHANGES)
        if any(map(is_blank_text, message.blocks)):
            yield hit("system-message-blank", link)
        if paused and changes_tools:
            yield hit("tool-change-after-pause", link)
        lasting = changes_tools or "cache_control" in message.features or message.raw.get("output_config")
        if message.raw.get("clear_at") == "next_user_message" and lasting:
            yield hit("clear-at-conflict", link)


@FAMILY.check(*_TOOL_CHANGES)
def tool_changes(context: Context) -> Hits:
    if context.request.summary_may_hide_tools:
        return
    summarised = context.request.history.before_summary().length
    declared = context.request.declared_tools()
    for kind in _TOOL_CHANGES:
        for placed in context.placed_blocks(kind):
            tool: Json = as_dict(placed.block.get("tool")) if placed.link.length > summarised else {}
            if tool.get("type") == "tool_reference" and as_str(tool.get("name")) not in declared:
                yield hit("tool-change-unresolved", placed, name=tool.get("name"))
