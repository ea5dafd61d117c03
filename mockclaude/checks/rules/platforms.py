"""Rules that only a cloud platform has. It applies them before the model sees a request: see `mockclaude/platforms`."""

from ..rule import DOCUMENTED, Family, Rule, notice, worded_by_us

CLOUDS = Family(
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
    Rule(
        "platform-profile-required",
        "Invoke or Converse is given the base id of a model that Bedrock serves only through an inference profile.",
        "Invocation of model ID {id} with on-demand throughput isn't supported. "
        "Retry your request with the ID or ARN of an inference profile that contains this model.",
        DOCUMENTED,
    ),
    Rule(
        "platform-count-unsupported",
        "Bedrock's CountTokens is given an application profile, or the inference profile of a 4.5 or older model.",
        "The provided model doesn't support counting tokens.",
        "recorded for Sonnet 4; reported: pydantic/pydantic-ai issue 4001, and others",
    ),
    worded_by_us(
        "platform-option-invalid",
        "Invoke's `trace`, `performanceConfigLatency` or `serviceTier` is outside its set.",
        "1 validation error detected: Value at '{path}' failed to satisfy constraint: it must be one of {choices}",
    ),
    notice(
        "platform-feature-missing",
        "The request uses something that its platform is documented to lack.",
        "{path}: {platform} is documented not to take {feature}",
    ),
)

CONVERSE = Family(
    "Bedrock Converse",
    worded_by_us("converse-malformed", "The body does not have the shape of a Converse request.", "{path}: {reason}"),
    worded_by_us(
        "converse-constraint",
        "A value is outside Converse's limits, such as a tool name of over 64 characters or an unknown `format`.",
        "1 validation error detected: Value at '{path}' failed to satisfy constraint: {reason}",
    ),
    Rule(
        "converse-tool-config-missing",
        "The messages hold a `toolUse` or `toolResult`, and there is no `toolConfig`.",
        "The toolConfig field must be defined when using toolUse and toolResult content blocks.",
    ),
    Rule(
        "converse-content-empty",
        "A user or assistant message has no content.",
        "The content field in the Message object at {path} is empty. "
        "Add a ContentBlock object to the content field and try again.",
    ),
    Rule(
        "converse-text-blank",
        "A message holds an empty `text`, or nothing but whitespace.",
        "The text field in the ContentBlock object at {path} is blank. Add text to the text field, and try again.",
    ),
    Rule(
        "converse-tool-input-not-object",
        "The `input` of a `toolUse` is not an object.",
        "The format of the value at {path} is invalid. Provide a json object for the field and try again.",
    ),
    Rule(
        "converse-result-not-object",
        "The `json` of a `toolResult` is not an object.",
        "The format of the value at {path} is invalid. Provide a json object for the field and try again.",
        "reported: sigoden/aichat issue 1542, aws/aws-sdk-js-v3 issue 7330",
    ),
    Rule(
        "converse-error-result-empty",
        "A `toolResult` has the status `error` and no content.",
        "The content field at {path} cannot be empty when status value is error.",
    ),
    Rule(
        "converse-nothing-to-cache",
        "A `cachePoint` is the first item of its list.",
        "There is nothing available to cache. Please remove the invalid cache point and try again.",
    ),
    Rule(
        "converse-video",
        "A message or tool result holds a `video`.",
        "This model doesn't support the video content block that you provided. Update the content block and try again.",
    ),
    Rule(
        "converse-s3-source",
        "An image, or a PDF outside a tool result, comes from an `s3Location`.",
        "This model doesn't support the s3Uri field. Remove s3Uri and try again.",
        variants=("The model returned the following errors: {block}.document.source.type: Field required",),
    ),
    Rule(
        "converse-document-name",
        "A document's name holds a dot, or two spaces in a row.",
        "The document file name can only contain alphanumeric characters, whitespace characters, hyphens, parentheses, "
        "and square brackets. The name can't contain more than one consecutive whitespace character.",
        DOCUMENTED,
    ),
    Rule(
        "converse-document-name-repeated",
        "Two documents in the messages have the same name.",
        "Messages can't contain duplicate document names. Rename the document and retry your request.",
    ),
    Rule(
        "converse-document-without-text",
        "A turn holds a `document`, outside a tool result, and no `text`.",
        "A text block must be included when using documents. Add a text block and retry your request.",
        "documented; reported: BerriAI/litellm issue 36499, maximhq/bifrost issue 5817",
    ),
    notice(
        "converse-many-documents",
        "The messages hold over 5 documents, which is refused for some models.",
        '{path}: Bedrock may answer "You can\'t include more than 5 documents in a request".',
    ),
    notice(
        "converse-not-simulated",
        "A Converse request holds what mockclaude does not act on, such as a guardrail or an unknown field.",
        "{path} is accepted, but mockclaude does not act on it.",
    ),
)
