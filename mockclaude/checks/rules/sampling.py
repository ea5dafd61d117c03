"""Rules on `temperature`, `top_p` and `top_k`, which depend on the API version and the model."""

from ...api.schema import SAMPLING
from ..context import Context
from ..rule import Family, Hits, Rule, hit
from .fields import field_shape

THINKING_DOC = (
    "Please consult our documentation at https://platform.claude.com/docs/en/build-with-claude/extended-thinking"
)
_UNSET = -1  # the API's own default for top_k and top_p


def _with_thinking(id: str, trigger: str, demand: str) -> Rule:
    return Rule(
        id,
        f"Version 2023-06-01, `thinking` says adaptive or enabled, and {trigger}.",
        f"{demand} when thinking is enabled or in adaptive mode. {THINKING_DOC}",
        variants=(f"{demand} when thinking is enabled. {THINKING_DOC}",),
    )


FAMILY = Family(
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


@FAMILY.check(".temperature", ".top_p", ".top_k")
def sampling(context: Context) -> Hits:
    request = context.request
    if request.new_version:
        yield from (hit("sampling-removed", name) for name in request.fields if name in SAMPLING)
        return
    values: dict[str, float] = {}
    for name in filter(request.fields.__contains__, SAMPLING):
        yield from field_shape(context, name, request.fields[name])
        value = request.fields[name]
        if isinstance(value, int | float) and (value != _UNSET or name == "temperature"):
            values[name] = value
            if name != "top_k" and not 0 <= value <= 1:
                yield hit("sampling-range", name, variant=int(value == _UNSET))

    if request.thinking.get("type") in ("adaptive", "enabled"):
        variant = int("adaptive" not in request.model.thinking_types)
        if values.get("temperature", 1) != 1:
            yield hit("temperature-with-thinking", "temperature", variant=variant)
        if "top_k" in values:
            yield hit("top-k-with-thinking", "top_k", variant=variant)
        if values.get("top_p", 1) < 0.95:
            yield hit("top-p-with-thinking", "top_p", variant=variant)

    if request.model.sampling == "fixed":
        for name, value in values.items():
            if not ((name == "temperature" and value == 1) or (name == "top_p" and 0.99 <= value < 1)):
                yield hit("sampling-deprecated", name)
    elif request.model.sampling == "one" and {"temperature", "top_p"} <= values.keys():
        yield hit("temperature-and-top-p", "top_p")
