"""Rules on the model and on single parameters. Those on sampling depend on the API version as well as the model."""

import re

from ...api.catalog import betas
from ...api.catalog.models import Model
from ...api.conversation import tokens
from ...api.conversation.request import Request
from ...api.schema import SAMPLING as SAMPLING_FIELDS
from ...api.values import as_dict, as_list, as_str
from ..context import Context
from ..rule import Family, Hit, Hits, Rule, hit, notice, worded_by_us
from .fields import field_shape
from .thinking import THINKING_DOC

_UNSET = -1  # the API's own default for top_k and top_p


def _with_thinking(id: str, trigger: str, demand: str) -> Rule:
    return Rule(
        id,
        f"Version 2023-06-01, `thinking` says adaptive or enabled, and {trigger}.",
        f"{demand} when thinking is enabled or in adaptive mode. {THINKING_DOC}",
        variants=(f"{demand} when thinking is enabled. {THINKING_DOC}",),
    )


SAMPLING = Family(
    "Sampling",
    Rule(
        "sampling-removed",
        "Version 2026-10-21 and any of the three, at any value.",
        "{path}: Extra inputs are not permitted",
    ),
    Rule(
        "sampling-range",
        "Version 2023-06-01, and `temperature` or `top_p` outside 0 to 1.",
        "{path}: range: 0..1",
        variants=("`temperature` cannot be set to -1 for this model.",),
    ),
    _with_thinking("temperature-with-thinking", "`temperature` is not 1", "`temperature` may only be set to 1"),
    _with_thinking("top-k-with-thinking", "`top_k` is set", "`top_k` must be unset"),
    _with_thinking(
        "top-p-with-thinking", "`top_p` is below 0.95", "`top_p` must be greater than or equal to 0.95 or unset"
    ),
    Rule(
        "sampling-deprecated",
        "Version 2023-06-01, a model from 4.7 on, and a value other than the model's own.",
        "`{path}` is deprecated for this model.",
    ),
    Rule(
        "temperature-and-top-p",
        "Version 2023-06-01, a 4.5 or 4.6 model, and both are set.",
        "`temperature` and `top_p` cannot both be specified for this model. Please use only one.",
    ),
)


@SAMPLING.check(".temperature", ".top_p", ".top_k")
def sampling(context: Context) -> Hits:
    request = context.request
    if request.new_version:
        for name in request.fields:
            if name in SAMPLING_FIELDS:
                yield hit("sampling-removed", name)
        return

    numbers: dict[str, float] = {}
    for name in SAMPLING_FIELDS:
        if name not in request.fields:
            continue
        value = request.fields[name]
        yield from field_shape(context, name, value)
        if not isinstance(value, int | float):
            continue
        if value == _UNSET and name != "temperature":
            continue
        numbers[name] = value
        yield from _sampling_range(name, value)

    if request.thinking.get("type") in ("adaptive", "enabled"):
        yield from _sampling_with_thinking(request.model, numbers)
    yield from _sampling_on_this_model(request.model, numbers)


def _sampling_range(name: str, value: float) -> Hits:
    if name == "top_k":
        return
    if value == _UNSET:
        yield hit("sampling-range", name, variant=1)
    elif not 0 <= value <= 1:
        yield hit("sampling-range", name)


def _sampling_with_thinking(model: Model, numbers: dict[str, float]) -> Hits:
    # The API speaks of adaptive mode only where the model has one.
    variant = 0 if "adaptive" in model.thinking_types else 1
    if numbers.get("temperature", 1) != 1:
        yield hit("temperature-with-thinking", "temperature", variant=variant)
    if "top_k" in numbers:
        yield hit("top-k-with-thinking", "top_k", variant=variant)
    if numbers.get("top_p", 1) < 0.95:
        yield hit("top-p-with-thinking", "top_p", variant=variant)


def _sampling_on_this_model(model: Model, numbers: dict[str, float]) -> Hits:
    if model.sampling == "fixed":
        for name, value in numbers.items():
            if not _is_the_fixed_value(name, value):
                yield hit("sampling-deprecated", name)
    elif model.sampling == "one" and "temperature" in numbers and "top_p" in numbers:
        yield hit("temperature-and-top-p", "top_p")


def _is_the_fixed_value(name: str, value: float) -> bool:
    if name == "temperature":
        return value == 1
    if name == "top_p":
        return 0.99 <= value < 1
    return False


_EMAIL = re.compile(r"[\w.+-]+@[\w-]+(\.[\w-]+)+")
_LONGEST_USER_ID = 512
_MOST_STOP_CHARACTERS = 2500
_MOST_BATCH_OUTPUT = 300_000
_FAR_OVER = 1.5  # the count is an estimate, so only a prompt this far over the window is certain to be refused

PARAMETERS = Family(
    "Model and parameters",
    Rule(
        "model-not-found",
        "An unknown or retired model, with `strict_models` on. On Bedrock, an id that is not one of Bedrock's, which "
        "gets a 400 `ValidationException` from invoke and Converse.",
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
        "A retired model. Bedrock and Vertex have their own dates.",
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
        "diagnostics-id-invalid",
        "`diagnostics.previous_message_id` is not a message's id.",
        "{path}: must be the `id` from a prior /v1/messages response (starts with `msg_`)",
        "reported: paperclipai/paperclip 5972, and several others",
    ),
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


@PARAMETERS.check()
def model_and_limits(context: Context) -> Hits:
    request = context.request
    model = request.model
    is_served = model.lifecycle in ("active", "deprecated") or request.cloud.name in model.still_on
    if request.model_name and not is_served:
        yield _unavailable_model(context)
    yield from _max_tokens(request)
    yield from _prompt_length(request)


def _unavailable_model(context: Context) -> Hit:
    request = context.request
    if context.strict_models:
        rule = "model-not-found"
    elif request.model.lifecycle == "retired":
        rule = "model-retired"
    else:
        rule = "model-unknown"
    name = request.model_name
    return hit(rule, "model", name=name, suggestion=request.models.suggestion(name))


def _max_tokens(request: Request) -> Hits:
    asked = request.max_tokens
    if asked is None:
        return
    if asked == 0:
        yield from _no_output(request)
        return
    limit = request.model.max_output
    if limit and asked > limit and not _beta_allows_output(request, asked):
        yield hit("max-tokens-too-large", "max_tokens", asked=asked, limit=limit, model=request.model.id)


def _no_output(request: Request) -> Hits:
    conflicts = {
        "stream": request.stream,
        "manual thinking": request.mode == "enabled",
        "output_config.format": request.output_format,
        "a forced tool_choice": request.forces_tool,
    }
    for name, is_used in conflicts.items():
        if is_used:
            yield hit("max-tokens-zero-conflict", "max_tokens", other=name)


def _beta_allows_output(request: Request, asked: int) -> bool:
    if request.model.generation < 4 and request.may_have_beta(betas.LONG_OUTPUT):
        return True
    if request.batched and asked <= _MOST_BATCH_OUTPUT:
        return request.may_have_beta(betas.LONG_BATCH_OUTPUT)
    return False


def _prompt_length(request: Request) -> Hits:
    window = request.context_window
    if not window:
        return
    length = request.history.size.text + request.system.size.text + request.tools.length
    if length <= window / 2:
        return  # too short to be worth counting
    if request.counting or request.context_edits:
        return
    count = tokens.input_tokens(request)
    if count > _FAR_OVER * window:
        yield hit("prompt-too-long", "messages", count=count, limit=window)


@PARAMETERS.check(".stop_sequences")
def stop_sequences(context: Context) -> Hits:
    given = as_list(context.request.fields["stop_sequences"])
    sequences = [as_str(sequence) for sequence in given]
    for index, sequence in enumerate(sequences):
        path = f"stop_sequences.{index}"
        if not sequence:
            yield hit("stop-sequence-blank", path, variant=1)
        elif not sequence.strip():
            yield hit("stop-sequence-blank", path)
    if sum(map(len, sequences)) > _MOST_STOP_CHARACTERS:
        yield hit("stop-sequences-too-long", "stop_sequences")


@PARAMETERS.check(".metadata")
def user_id(context: Context) -> Hits:
    metadata = as_dict(context.request.fields["metadata"])
    user = as_str(metadata.get("user_id"))
    if len(user) > _LONGEST_USER_ID:
        yield hit("user-id-too-long", "metadata.user_id")
    elif _EMAIL.search(user):
        yield hit("user-id-email", "metadata.user_id")


@PARAMETERS.check(".diagnostics")
def diagnostics(context: Context) -> Hits:
    previous_id = as_dict(context.request.fields["diagnostics"]).get("previous_message_id")
    if isinstance(previous_id, str) and not previous_id.startswith("msg_"):
        yield hit("diagnostics-id-invalid", "diagnostics.previous_message_id")


@PARAMETERS.check(".inference_geo")
def inference_geo(context: Context) -> Hits:
    model = context.request.model
    geo = context.request.fields["inference_geo"]
    if geo is None:
        return
    if geo not in ("global", "us"):
        yield hit("inference-geo-invalid", "inference_geo")
    elif not model.inference_geo:
        yield hit("inference-geo-invalid", "inference_geo", variant=1, model=model.id)


@PARAMETERS.check(".output_config", ".output_format", "document")
def format_and_citations(context: Context) -> Hits:
    request = context.request
    model = request.model
    citable = _first_citable_document(context)
    if citable and not model.citations:
        yield hit("citations-unsupported", citable, model=model.id)

    if not request.output_format:
        return
    if not model.structured_output:
        yield hit("output-format-unsupported", "output_config.format", model=model.id)
    if citable:
        yield hit("format-conflict", citable)
    if model.prefill and context.is_prefill:
        yield hit("format-conflict", request.history, variant=1)


def _first_citable_document(context: Context) -> str | None:
    """The path of the first document that has citations enabled."""
    history = context.request.history
    if "document" not in history.features:
        return None
    for path, block in context.with_nested("document", history.links()):
        if as_dict(block.get("citations")).get("enabled"):
            return path
    return None
