"""Rules on text, on which role may hold which block, and on a final assistant turn."""

from ...api.blocks import THINKING, blocks_of, is_blank_text
from ...api.conversation.history import PlacedBlock
from ...api.values import as_list, as_str
from ..context import Context
from ..rule import Family, Hits, Rule, hit, worded_by_us

_ONLY_IN = {
    "tool_result": "user",
    "search_result": "user",
    "tool_use": "assistant",
    "tool_addition": "system",
    "tool_removal": "system",
}

FAMILY = Family(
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


@FAMILY.check()
def turns(context: Context) -> Hits:
    request = context.request
    for turn in context.turns:
        if turn.links[-1].length <= request.first_sent:
            continue
        if not turn.placed_blocks:
            yield hit("user-content-empty", turn.links[0])
        blank = 0
        for placed in turn.placed_blocks:
            if placed.block["type"] != "text" or placed.block.get("citations"):
                yield from _placement(placed, turn.role, request.new_version)
            if is_blank_text(placed.block):
                blank += 1
                if placed.block.get("text") == "":
                    yield hit("cache-empty-text" if placed.block.get("cache_control") else "text-empty", placed)
        if (
            blank
            and blank == len(turn.placed_blocks)
            and any(placed.block.get("text") for placed in turn.placed_blocks)
        ):
            yield hit("text-whitespace", turn.placed_blocks[0])

    if context.is_prefill:
        last = context.turns[-1].placed_blocks[-1]
        text = as_str(last.block.get("text"))
        if last.block["type"] == "thinking":
            yield hit("thinking-block-last", last)
        elif not request.model.prefill and not request.counting:
            yield hit("prefill-unsupported", last.link)
        elif request.model.prefill and text != text.rstrip():
            yield hit("prefill-trailing-whitespace", last)


def _placement(placed: PlacedBlock, role: str, new_version: bool) -> Hits:
    kind = placed.block["type"]
    if _ONLY_IN.get(kind, role) != role:
        yield hit("block-wrong-role", placed, kind=kind, role=_ONLY_IN[kind])
    elif role == "assistant":
        if kind == "image" or (kind == "document" and new_version):
            yield hit(f"{kind}-in-assistant", placed)
    elif kind in THINKING:
        yield hit("thinking-in-user-message", placed)
    elif new_version and kind in ("text", "search_result"):
        texts = [placed.block] if kind == "text" else blocks_of(placed.block.get("content"))
        if any(as_list(text.get("citations")) for text in texts):
            yield hit("citations-in-user", placed)


@FAMILY.check(".system")
def system_text(context: Context) -> Hits:
    blocks = context.request.system.blocks
    for index, block in enumerate(blocks):
        if block.get("text") == "":
            yield hit("system-text-empty", f"system.{index}")
        elif is_blank_text(block):
            yield hit("system-text-whitespace", f"system.{index}" if len(blocks) > 1 else "system")
