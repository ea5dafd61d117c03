"""The rule on an advisor tool whose model does not exist."""

from ...api.values import as_str
from ..context import Context
from ..rule import Family, Hits, Rule, hit

FAMILY = Family(
    "The advisor's model",
    Rule(
        "advisor-not-found",
        "With `strict_models`, an advisor's model is unknown, such as one with a router's prefix.",
        "tools.{index}.model: {name}",
    ),
)


@FAMILY.check(".tools")
def advisor_exists(context: Context) -> Hits:
    request = context.request
    for index, tool in enumerate(request.tools.items if context.strict_models else ()):
        name = as_str(tool.get("model"))
        if as_str(tool.get("type")).startswith("advisor_") and request.models.get(name).lifecycle == "unknown":
            yield hit("advisor-not-found", f"tools.{index}.model", index=index, name=name)
