"""Rules that only a cloud platform has. `platforms/` applies them."""

from ..rule import Family, Rule, notice, worded_by_us

FAMILY = Family(
    "Cloud platforms",
    Rule(
        "platform-version-missing",
        "A body for Bedrock's invoke or for Vertex has no `anthropic_version`.",
        "anthropic_version: Field required",
    ),
    Rule(
        "platform-version-invalid",
        "Bedrock's `anthropic_version` is no version at all.",
        "Invalid API version: {version}",
    ),
    worded_by_us(
        "platform-body-too-large",
        "The body is over 25 MB on Bedrock, or 30 MB on Vertex.",
        "the request is over {platform}'s limit of {limit:,} bytes",
    ),
    notice(
        "platform-feature-missing",
        "The request uses something that its platform is documented to lack.",
        "{path}: {platform} is documented not to take {feature}",
    ),
)
