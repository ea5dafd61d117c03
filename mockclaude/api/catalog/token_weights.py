"""What things cost in tokens. docs/reference/replies.md says where each table comes from."""

from functools import lru_cache
from typing import NamedTuple, TypeVar

from ..blocks import Size
from .models import Model

T = TypeVar("T")


class Settings(NamedTuple):
    """What costs tokens at most once in a request."""

    request: float
    manual_thinking: float
    output_format: float
    citations: float


class Tokenizer(NamedTuple):
    """The tokens that one of each thing costs."""

    content: Size
    settings: Settings


class ToolPrompt(NamedTuple):
    """The instructions that come with any tool, by `tool_choice`."""

    auto: int
    forced: int
    auto_without_parallel: int | None = None


# A table that is keyed by number has the first generation that each row applies to.

# `python -m tests.corpus.tokens` fits and prints these.
# fmt: off
TOKENIZERS = {
    3.0: Tokenizer(
        Size(
            words=0.748, letters=0.051, long_runs=1.3, capitals=0.266, numbers=1.338, digits=0.325, symbols=0.85,
            schema_symbols=0.671, newlines=1.106, other_characters=1.02, messages=3.05, calls=41, arguments=15,
            thinking=1.0, images=3.392, unseen_images=136, documents=21, unread=1.1, earlier_tokens=1,
        ),
        Settings(request=3.975, manual_thinking=29, output_format=117, citations=546),
    ),
    4.7: Tokenizer(
        Size(
            words=1.012, letters=0.092, long_runs=1.5, capitals=0.326, numbers=1.055, digits=0.311, symbols=0.969,
            schema_symbols=0.824, newlines=1.03, other_characters=0.991, messages=2.295, calls=30, arguments=15,
            thinking=1.4, images=3.919, unseen_images=135, documents=20, unread=1.5, newer_tokens=1,
        ),
        Settings(request=4.198, manual_thinking=30, output_format=148, citations=778),
    ),
}
# fmt: on

_TOOL_PROMPTS = {
    3.0: ToolPrompt(313, 315),
    4.5: ToolPrompt(496, 588),
    4.6: ToolPrompt(497, 589),
    4.7: ToolPrompt(290, 410),
    5.0: ToolPrompt(286, 406),
}
_OWN_TOOL_PROMPTS = {
    "claude-sonnet-5": ToolPrompt(354, 474),
    "claude-opus-4-7": ToolPrompt(675, 804),
    "claude-haiku-4-5-20251001": ToolPrompt(496, 588, auto_without_parallel=287),
    "claude-3-5-haiku-20241022": ToolPrompt(264, 340),
    "claude-3-5-sonnet-20240620": ToolPrompt(294, 261),
    "claude-3-haiku-20240307": ToolPrompt(264, 340),
    "claude-3-opus-20240229": ToolPrompt(530, 281),
}

# The hidden definition of a built-in tool, before Opus 4.7 and from it on. Each tool's versions are oldest first.
_BUILT_IN_TOOLS = {
    "advisor_20260301": (570, 750),
    "bash_20250124": (244, 325),
    "browser_toolset_20260801": (4760, 6320),
    "code_execution_20250522": (440, 585),
    "code_execution_20250825": (1750, 2330),
    "code_execution_20260120": (1770, 2350),
    "computer_20241022": (1150, 1530),
    "computer_20250124": (1320, 1760),
    "computer_toolset_20260801": (3180, 4230),
    "memory_20250818": (1070, 1420),
    "text_editor_20250124": (700, 930),
    "text_editor_20250728": (745, 974),
    "tool_search_tool_bm25_20251119": (230, 350),
    "tool_search_tool_regex_20251119": (210, 320),
    "web_fetch_20250910": (540, 720),
    "web_search_20250305": (1710, 2425),
}

# Tokens for each of `text_units` in a reply. Where `max_tokens` cuts a script depends on these.
_REPLY_TEXT = {3.0: 1.094, 4.0: 1.155, 4.5: 1.103, 4.6: 0.912, 4.7: 1.552}


class Weights(NamedTuple):
    """All the costs of one model."""

    tokenizer: Tokenizer
    tool_prompt: ToolPrompt
    text: float  # of a reply


def row_for(table: dict[float, T], model: Model) -> T:
    reached = [start for start in table if start <= model.generation]
    return table[max(reached, default=min(table))]


@lru_cache(maxsize=64)
def weights(model: Model) -> Weights:
    tool_prompt = _OWN_TOOL_PROMPTS.get(model.id) or row_for(_TOOL_PROMPTS, model)
    return Weights(row_for(TOKENIZERS, model), tool_prompt, row_for(_REPLY_TEXT, model))


def built_in_size(kind: str) -> Size:
    """A version that is not listed costs as the one before it, or else as the first. An unknown tool costs nothing."""
    name = kind.rpartition("_")[0]
    versions = [each for each in _BUILT_IN_TOOLS if each.rpartition("_")[0] == name]
    if not versions:
        return Size()

    not_later = [each for each in versions if each <= kind]
    version = max(not_later, default=versions[0])
    earlier, newer = _BUILT_IN_TOOLS[version]
    return Size(earlier_tokens=earlier, newer_tokens=newer)
