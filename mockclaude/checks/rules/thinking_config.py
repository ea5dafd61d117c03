"""Rules on the thinking configuration and what goes with it: effort, budget and forced tools."""

from ...api import betas
from ...api.values import as_int
from ..context import Context
from ..rule import DOCUMENTED, Family, Hits, Rule, hit
from .sampling import THINKING_DOC

_USE_ADAPTIVE = 'Use "thinking.type.adaptive" and "output_config.effort" to control thinking behavior.'

FAMILY = Family(
    "Thinking configuration",
    Rule(
        "enabled-unsupported",
        "Manual thinking on a model from 4.7 on.",
        f'"thinking.type.enabled" is not supported for this model. {_USE_ADAPTIVE}',
    ),
    Rule(
        "adaptive-unsupported",
        "Adaptive thinking on a 4.5 or older model.",
        "adaptive thinking is not supported on this model",
    ),
    Rule(
        "disabled-unsupported",
        "Thinking disabled on a model that always thinks.",
        f'"thinking.type.disabled" is not supported for this model. {_USE_ADAPTIVE}',
        variants=(
            'To turn thinking off on this model, send "thinking": {{"type": "between_tools"}} instead of '
            '{{"type": "disabled"}}. The model does not think before responding. The short updates it writes '
            "between tool calls come back as thinking blocks.",
            '"thinking.type.disabled" is not supported for this model. Thinking defaults to adaptive mode when not '
            'specified; use "thinking.type.enabled" with "budget_tokens" for extended thinking.',
        ),
    ),
    Rule(
        "between-tools-unsupported",
        "`between_tools` on any model but Sonnet 5.5.",
        '"thinking.type.between_tools" is not supported for this model.',
    ),
    Rule(
        "budget-not-below-max-tokens",
        "`budget_tokens` is not below `max_tokens`, without the interleaved beta.",
        f"`max_tokens` must be greater than `thinking.budget_tokens`. {THINKING_DOC}"
        "#max-tokens-and-context-window-size-with-extended-thinking",
    ),
    Rule(
        "budget-exceeds-context",
        "`budget_tokens` is over the context window, with the interleaved beta.",
        "`thinking.budget_tokens` should not exceed maximum possible tokens in the context window.",
        DOCUMENTED,
    ),
    Rule(
        "effort-unsupported",
        "Any effort on a model without effort levels.",
        "This model does not support the effort parameter.",
    ),
    Rule(
        "effort-level-unsupported",
        "An effort level that the model lacks.",
        "This model does not support effort level '{level}'. Supported levels: {levels}.",
    ),
    Rule(
        "effort-needs-thinking",
        "Effort `xhigh` or `max` with thinking off, on Opus 5, Sonnet 5.5 or Haiku 5.5.",
        "output_config.effort '{level}' is not supported when thinking is disabled on this model. "
        "Use effort 'high' or below, or enable thinking.",
    ),
    Rule(
        "forced-tool-unsupported",
        "`tool_choice` is `any` or `tool` on a model that never allows it.",
        'tool_choice: type "tool" and "any" are not supported for this model.',
    ),
    Rule(
        "forced-tool-with-manual",
        "`tool_choice` is `any` or `tool` under manual thinking. Adaptive thinking allows it.",
        "Thinking may not be enabled when tool_choice forces tool use.",
    ),
    Rule(
        "clear-thinking-needs-thinking",
        "A `clear_thinking_20251015` edit with thinking off.",
        "`clear_thinking_20251015` strategy requires `thinking` to be enabled or adaptive",
    ),
)


@FAMILY.check(".thinking")
def type_and_budget(context: Context) -> Hits:
    request = context.request
    types = request.model.thinking_types
    if request.mode not in types:
        wording = 1 if "between_tools" in types else 2 if "enabled" in types else 0
        rule = f"{request.mode.replace('_', '-')}-unsupported"
        yield hit(rule, "thinking.type", variant=wording if request.mode == "disabled" else 0)
    budget = as_int(request.thinking.get("budget_tokens"))
    if budget is None or request.mode != "enabled":
        return
    # Whether the beta lifts the limit where it has no other effect is unknown, so it always does here.
    if betas.INTERLEAVED in request.betas:
        if budget > (request.context_window or budget):
            yield hit("budget-exceeds-context", "thinking.budget_tokens")
    elif request.max_tokens and budget >= request.max_tokens and not request.may_have_beta(betas.INTERLEAVED):
        yield hit("budget-not-below-max-tokens", "thinking.budget_tokens")


@FAMILY.check(".output_config")
def effort(context: Context) -> Hits:
    request = context.request
    model, level = request.model, request.output_config.get("effort")
    if level is None or model.lifecycle == "unknown":
        return
    if not model.efforts:
        yield hit("effort-unsupported", "output_config.effort")
    elif level not in model.efforts and level in ("xhigh", "max"):
        levels = ", ".join(sorted(model.efforts))
        yield hit("effort-level-unsupported", "output_config.effort", level=level, levels=levels)
    elif level in ("xhigh", "max") and model.high_effort_needs_thinking and not request.thinks:
        yield hit("effort-needs-thinking", "output_config.effort", level=level)


@FAMILY.check(".tool_choice")
def forced_tool(context: Context) -> Hits:
    request = context.request
    if request.forces_tool and not request.model.forced_tools:
        yield hit("forced-tool-unsupported", "tool_choice")
    elif request.forces_tool and request.mode == "enabled":
        yield hit("forced-tool-with-manual", "tool_choice")


@FAMILY.check(".context_management")
def clear_thinking(context: Context) -> Hits:
    request = context.request
    known_off = request.mode == "disabled" and (request.thinking or request.model.lifecycle != "unknown")
    for index, edit in enumerate(request.context_edits if known_off else ()):
        if edit.get("type") == "clear_thinking_20251015":
            yield hit("clear-thinking-needs-thinking", f"context_management.edits.{index}")
