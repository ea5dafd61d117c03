"""Rules on the model and on single parameters."""

import re

from ...api import betas
from ...api.conversation import tokens
from ...api.values import as_dict, as_list, as_str
from ..context import Context
from ..rule import Family, Hits, Rule, hit, notice, worded_by_us

_EMAIL = re.compile(r"[\w.+-]+@[\w-]+(\.[\w-]+)+")
_FAR_OVER = 1.5  # the count is an estimate, so only a prompt this far over the window is certain to be refused

FAMILY = Family(
    "Model and parameters",
    Rule(
        "model-not-found",
        "An unknown or retired model, with `strict_models` on. On Bedrock, a name that is not in Bedrock's form, which "
        "gets a 400 `ValidationException`.",
        "model: {name}",
        status=404,
    ),
    notice(
        "model-unknown",
        "A model that is not in the table. No rule that depends on the model applies.",
        "mockclaude does not know the model {name!r}; the live API answers 404 unless it is new.{suggestion}",
    ),
    notice(
        "model-retired",
        "A retired model.",
        "the model {name!r} is retired, and the live API answers 404.{suggestion}",
    ),
    Rule(
        "max-tokens-too-large",
        "`max_tokens` is above the model's limit.",
        "max_tokens: {asked} > {limit}, which is the maximum allowed number of output tokens for {model}",
    ),
    worded_by_us(
        "max-tokens-zero-conflict",
        "`max_tokens: 0` with streaming, manual thinking, an output format or a forced tool.",
        "max_tokens: 0 cannot be combined with {other}",
    ),
    Rule(
        "prompt-too-long",
        "The estimated prompt is over 1.5 times the context window, and no context management applies.",
        "prompt is too long: {count} tokens > {limit} maximum",
    ),
    Rule(
        "stop-sequence-blank",
        "A stop sequence is empty or whitespace.",
        "stop_sequences: each stop sequence must contain non-whitespace",
        variants=("stop_sequences: each stop sequence must be non-empty",),
    ),
    Rule("stop-sequences-too-long", "Over 2,500 characters in all.", "stop_sequences: total length: 0..2,500"),
    Rule(
        "user-id-email",
        "`metadata.user_id` holds an email address.",
        "metadata.user_id: user_id appears to contain an email address. Please send a uuid or hash value instead.",
    ),
    worded_by_us("user-id-too-long", "`metadata.user_id` is over 512 characters.", "{path}: over 512 characters"),
    Rule(
        "inference-geo-invalid",
        "An unknown `inference_geo`, or any on a 4.5 or older model.",
        "inference_geo: must be one of ['global', 'us']",
        variants=("'{model}' does not support inference_geo.",),
    ),
    Rule(
        "output-format-unsupported",
        "An output format on Claude 4.0 or older.",
        "'{model}' does not support output format.",
    ),
    Rule(
        "format-conflict",
        "An output format with citations enabled, or with a prefill.",
        "Citations cannot be enabled when output format is set. Please disable citations on uploaded document blocks.",
        "documented: structured outputs; reported: agno-agi/agno pull 7513",
        variants=(
            "Your API request included an `assistant` message in the final position, which would pre-fill the "
            "`assistant` response. When using output format, pre-filling the `assistant` response is not supported.",
        ),
    ),
    Rule("citations-unsupported", "Citations on Claude 3 Haiku.", "'{model}' does not support citations."),
)


@FAMILY.check()
def model_and_limits(context: Context) -> Hits:
    request = context.request
    model, name, asked = request.model, request.model_name, request.max_tokens
    if model.lifecycle in ("unknown", "retired") and name:
        rule = "model-not-found" if context.strict_models else f"model-{model.lifecycle}"
        yield hit(rule, "model", name=name, suggestion=request.models.suggestion(name))
    raised_by_beta = model.generation < 4 and request.may_have_beta(betas.LONG_OUTPUT)
    raised_by_beta |= request.batched and (asked or 0) <= 300_000 and request.may_have_beta(betas.LONG_BATCH_OUTPUT)
    if asked and model.max_output and asked > model.max_output and not raised_by_beta:
        yield hit("max-tokens-too-large", "max_tokens", asked=asked, limit=model.max_output, model=model.id)
    if asked == 0:
        others = {
            "stream": request.stream,
            "manual thinking": request.mode == "enabled",
            "output_config.format": request.output_format,
            "a forced tool_choice": request.forces_tool,
        }
        yield from (hit("max-tokens-zero-conflict", "max_tokens", other=name) for name, on in others.items() if on)

    window = request.context_window
    if window and request.history.size.text + request.system.size.text + request.tools.length > window / 2:
        count = tokens.input_tokens(request)
        if count > _FAR_OVER * window and not (request.counting or request.context_edits):
            yield hit("prompt-too-long", "messages", count=count, limit=window)


@FAMILY.check(".stop_sequences")
def stop_sequences(context: Context) -> Hits:
    sequences = [as_str(sequence) for sequence in as_list(context.request.fields["stop_sequences"])]
    for index, sequence in enumerate(sequences):
        if not sequence.strip():
            yield hit("stop-sequence-blank", f"stop_sequences.{index}", variant=int(not sequence))
    if sum(map(len, sequences)) > 2500:
        yield hit("stop-sequences-too-long", "stop_sequences")


@FAMILY.check(".metadata")
def user_id(context: Context) -> Hits:
    user = as_str(as_dict(context.request.fields["metadata"]).get("user_id"))
    if len(user) > 512:
        yield hit("user-id-too-long", "metadata.user_id")
    elif _EMAIL.search(user):
        yield hit("user-id-email", "metadata.user_id")


@FAMILY.check(".inference_geo")
def inference_geo(context: Context) -> Hits:
    request = context.request
    geo = request.fields["inference_geo"]
    if geo not in (None, "global", "us"):
        yield hit("inference-geo-invalid", "inference_geo")
    elif geo and not request.model.inference_geo:
        yield hit("inference-geo-invalid", "inference_geo", variant=1, model=request.model.id)


@FAMILY.check(".output_config", ".output_format", "document")
def format_and_citations(context: Context) -> Hits:
    request = context.request
    model = request.model
    documents = (
        context.with_nested("document", request.history.links()) if "document" in request.history.features else []
    )
    cited = [path for path, block in documents if as_dict(block.get("citations")).get("enabled")]
    if cited and not model.citations:
        yield hit("citations-unsupported", cited[0], model=model.id)
    if request.output_format:
        if not model.structured_output:
            yield hit("output-format-unsupported", "output_config.format", model=model.id)
        if cited:
            yield hit("format-conflict", cited[0])
        if model.prefill and context.is_prefill:
            yield hit("format-conflict", request.history, variant=1)
