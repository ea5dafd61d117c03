"""Amazon Bedrock: what its operations share, and `invoke`, which wraps the API's own bodies and events."""

import re
from base64 import b64decode, b64encode
from functools import lru_cache
from hashlib import shake_128
from typing import NamedTuple
from uuid import UUID

from ..api import results, schema
from ..api.catalog import betas
from ..api.conversation.parsing import BodyParser
from ..api.conversation.request import Cloud, Request
from ..api.http import COUNT_TOKENS, MESSAGES, HttpRequest, Response, UpstreamResponse
from ..api.results import Result
from ..api.secrets.credentials import ANY_TEXT
from ..api.values import Json, as_dict, as_int, as_list, as_str, dumps, read_json, to_bytes, to_text
from ..checks.findings import MESSAGES_API, Vocabulary
from ..checks.rule import Hit, Hits, hit
from ..checks.rules.envelope import read_body
from . import eventstream
from .anthropic import read_json_or_events
from .bedrock_models import mistaken_model, refusal_to_count, refusal_to_invoke
from .eventstream import Frame
from .model_ids import FOR_AN_OPAQUE_NAME, from_bedrock, misnamed_on_bedrock
from .platform import SERVER_SIDE, Operation, Platform, respond, respond_whole

ID_PREFIXES = {"msg_011C": "msg_bdrk_01", "toolu_01": "toolu_bdrk_01"}
LATENCIES = ("standard", "optimized")
SERVICE_TIERS = ("priority", "default", "flex", "reserved")
ERROR_TYPE = "x-amzn-errortype"
RUNTIME_HOST = re.compile(r"([\w-]+\.)?bedrock-runtime(-fips)?\.[\w-]+\.(vpce\.)?(amazonaws\.com(\.cn)?|api\.aws)")
_PATH = re.compile(r"/model/(.+)/([a-z-]+)")
_ACCOUNT = re.compile(r"(?<![\w.-])\d{12}(?![\w-]|\.\d)")
_FOR_AN_INVALID_ID = Vocabulary(messages={"model-not-found": "The provided model identifier is invalid."})
_OWN_FIELDS = "amazon-bedrock-"  # how they start; the model never sees them
_METRICS = "amazon-bedrock-invocationMetrics"
_EXCEPTIONS = {
    400: "ValidationException",
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    408: "ModelTimeoutException",
    424: "ModelErrorException",
    429: "ThrottlingException",
    500: "InternalServerException",
    503: "ServiceUnavailableException",
}
_NEAREST_STATUS = {401: 403, 402: 403, 504: 408, 529: 503}
_STATUSES_IN_A_STREAM = (400, 429, 503, 529)  # any other is an internal error there
_INVOKE_ACTIONS = ("invoke", "invoke-with-response-stream", "count-tokens")
# Each of invoke's options that has a set of values: its header, and those values.
_OPTIONS = {
    "trace": ("x-amzn-bedrock-trace", ("ENABLED", "DISABLED", "ENABLED_FULL")),
    "performanceConfigLatency": ("x-amzn-bedrock-performanceconfig-latency", LATENCIES),
    "serviceTier": ("x-amzn-bedrock-service-tier", SERVICE_TIERS),
}
_COUNT_HEADERS = {
    "input": "input_tokens",
    "output": "output_tokens",
    "cache-read-input": "cache_read_input_tokens",
    "cache-write-input": "cache_creation_input_tokens",
}


def as_uuid(request_id: str) -> str:
    data = shake_128(to_bytes(request_id)).digest(16)
    return str(UUID(bytes=data, version=4))


def without_aws_account(text: str) -> str:
    return _ACCOUNT.sub(ANY_TEXT, text)


class ModelAction(NamedTuple):
    """What a path of the form /model/ID/ACTION asks for."""

    model_id: str
    model: str  # the API's name for it
    action: str


@lru_cache(maxsize=64)
def target_of(path: str) -> ModelAction | None:
    """None unless the model is, or may be, Claude."""
    match = _PATH.fullmatch(path)
    if match is None:
        return None
    model_id, action = match.groups()
    model = from_bedrock(model_id) or misnamed_on_bedrock(model_id)
    if not model:
        return None
    return ModelAction(model_id, model, action)


def _bedrock_status(status: int) -> int:
    """The nearest that Bedrock has an exception for."""
    status = _NEAREST_STATUS.get(status, status)
    if status in _EXCEPTIONS:
        return status
    if status >= 500:
        return 500
    return 400


def exception_frame(event: Json) -> Frame:
    """For a stream's `error` event."""
    error = as_dict(event.get("error"))
    status = _status_in_a_stream(error.get("type"))
    name = _EXCEPTIONS[_bedrock_status(status)]
    payload = {"message": as_str(error.get("message"))}
    return Frame(name[0].lower() + name[1:], payload, is_exception=True)


def _status_in_a_stream(error_type: object) -> int:
    for status, (kind, _) in results.STATUSES.items():
        if kind != error_type:
            continue
        if status in _STATUSES_IN_A_STREAM:
            return status
        break
    return 500


def error_event(frame: Frame) -> Json:
    """The reverse of `exception_frame`."""
    statuses = {name.lower(): status for status, name in _EXCEPTIONS.items()}
    status = statuses.get(frame.name.lower(), 500)
    if status == 503:
        status = 529
    kind, _ = results.describe(status)
    message = as_str(frame.payload.get("message"))
    return {"type": "error", "error": {"type": kind, "message": message}}


class BedrockRuntime(Platform):
    """What `invoke` and Converse share: the host, the model in the path, errors and frames."""

    name = "bedrock"
    title = "Bedrock"
    cloud = Cloud(name, betas_in_body=True)
    max_body_bytes = 25_000_000
    lacks: tuple[str, ...] = (*SERVER_SIDE, "URL sources")

    def claims(self, host: str, path: str) -> bool:
        return bool(RUNTIME_HOST.fullmatch(host) and target_of(path))

    def objections(self, operation: Operation, request: Request) -> list[Hit]:
        hits = super().objections(operation, request)
        if request.counting:
            refusal = refusal_to_count(operation.model_id)
        else:
            refusal = refusal_to_invoke(operation.model_id, operation.sent)
        if refusal:
            hits.insert(0, refusal)
        return hits

    def encode_error(self, operation: Operation, result: Result, request_id: str) -> Response:
        """`result` holds the API's error."""
        status = _bedrock_status(result.status)
        if result.rule == "model-not-found" and mistaken_model(operation.model_id):
            status = 400
        message = error_message(result)
        if message is not None:
            result = result._replace(body={"message": message})
        headers = {ERROR_TYPE: _EXCEPTIONS[status], **self.headers(request_id)}
        return respond_whole(result._replace(status=status), headers)

    def encode_frames(self, result: Result, request_id: str, frames: list[Frame]) -> Response:
        headers = {"content-type": eventstream.CONTENT_TYPE, **self.headers(request_id)}
        return respond(result, headers, [frame.encode() for frame in frames])

    def encode_count(self, result: Result, request_id: str) -> Response:
        body = {"inputTokens": as_dict(result.body).get("input_tokens")}
        return respond_whole(result._replace(body=body), self.headers(request_id))

    def headers(self, request_id: str) -> dict[str, str]:
        return {"x-amzn-requestid": as_uuid(request_id)}

    def read(self, operation: Operation, response: UpstreamResponse) -> Result:
        """Errors and counts are alike for every operation."""
        result = read_json_or_events(response)
        body = as_dict(result.body)
        message = body.get("message", body.get("Message"))
        if result.status >= 400 and isinstance(message, str):
            return result._replace(body=results.envelope(result.status, message, None))
        if "inputTokens" in body:
            return result._replace(body={"input_tokens": body["inputTokens"]})
        return result

    def vocabulary(self, operation: Operation) -> Vocabulary:
        if mistaken_model(operation.model_id):
            return _FOR_AN_INVALID_ID
        if from_bedrock(operation.model_id) == operation.model_id:
            return FOR_AN_OPAQUE_NAME
        return MESSAGES_API

    def without_account(self, operation: Operation, text: str) -> str:
        return without_aws_account(text)


def error_message(result: Result) -> object:
    """None unless the result holds an error in the API's form."""
    error = as_dict(as_dict(result.body).get("error"))
    return error.get("message")


class Invoke(BedrockRuntime):
    """`invoke`, its stream, and `count-tokens` with `input.invokeModel`."""

    id_prefixes = ID_PREFIXES

    def decode(self, http: HttpRequest, parser: BodyParser) -> Operation | None:
        target = target_of(http.path)
        if http.method != "POST" or target is None or target.action not in _INVOKE_ACTIONS:
            return None

        path = MESSAGES
        body = read_body(http, parser)
        if target.action == "count-tokens":
            path = COUNT_TOKENS
            if not isinstance(body, Hit):
                body = _body_to_count(http, body, parser)
        operation = Operation(self, http, path, http.headers, body, model_id=target.model_id)
        if isinstance(body, Hit):
            return operation
        if "prompt" in body and "messages" not in body:  # the legacy Text Completions, which only a cassette answers
            body = {**body, "model": target.model, "action": target.action}
            return operation._replace(path="/v1/complete", body=body)
        return self._unwrapped(operation, body, target)

    def _unwrapped(self, operation: Operation, body: Json, target: ModelAction) -> Operation:
        """Bedrock has the API's headers in the body, and the API's `model` and `stream` in the path."""
        version = body.get("anthropic_version")
        headers, hits = unwrap_version(operation.sent, body)
        if version is not None and not re.fullmatch(r"(bedrock-)?\d{4}-\d\d-\d\d", str(version)):
            hits.append(hit("platform-version-invalid", "anthropic_version", version=version))
        if names := as_list(body.pop("anthropic_beta", None)):
            headers["anthropic-beta"] = ",".join(map(as_str, names))
        for name in ("model", "stream"):
            if body.pop(name, None) is not None:
                hits.append(self.missing(f"`{name}` in the body", name))
        body.pop("user_profile_id", None)
        hits += _invalid_options(operation.sent)

        body = {name: value for name, value in body.items() if not name.startswith(_OWN_FIELDS)}
        body["model"] = target.model
        if target.action.endswith("stream"):
            body["stream"] = True
        return operation._replace(headers=headers, body=body, hits=hits)

    def encode(self, operation: Operation, result: Result, request_id: str, now: float) -> Response:
        if result.status >= 400:
            return self.encode_error(operation, result, request_id)
        counts = _token_counts(result)
        if result.events is not None:
            frames = _frames(result.events, counts)
            headers = {"x-amzn-bedrock-content-type": "application/json", **result.headers}
            return self.encode_frames(result._replace(headers=headers), request_id, frames)
        if operation.path == COUNT_TOKENS:
            return self.encode_count(result, request_id)

        headers = self.headers(request_id)
        for name, count in counts.items():
            headers[f"x-amzn-bedrock-{name}-token-count"] = str(count)
        headers["x-amzn-bedrock-invocation-latency"] = "1"
        return respond_whole(result, headers)

    def read(self, operation: Operation, response: UpstreamResponse) -> Result:
        result = super().read(operation, response)
        if operation.path != MESSAGES or result.status != 200:
            return result
        frames = list(eventstream.decode(response.body))
        if not frames:
            return result

        events = []
        for frame in frames:
            if event := _event(frame):
                events.append(event)
        return result._replace(body=None, events=events)


def _invalid_options(http: HttpRequest) -> Hits:
    for name, (header, choices) in _OPTIONS.items():
        value = http.headers.get(header)
        if value and value not in choices:
            yield hit("platform-option-invalid", name, choices=", ".join(choices))


def unwrap_version(http: HttpRequest, body: Json) -> tuple[dict[str, str], list[Hit]]:
    """Moves `anthropic_version` to the header. The clouds' own, such as `bedrock-2023-05-31`, are the API's first."""
    version = body.pop("anthropic_version", None)
    headers = {**http.headers, "anthropic-version": betas.OLD_VERSION}
    if version == betas.NEW_VERSION:
        headers["anthropic-version"] = betas.NEW_VERSION
    hits = []
    if version is None:
        hits.append(hit("platform-version-missing", "anthropic_version"))
    return headers, hits


def _body_to_count(http: HttpRequest, wrapper: Json, parser: BodyParser) -> Json | Hit:
    invocation = as_dict(as_dict(wrapper.get("input")).get("invokeModel"))
    data = _from_base64(invocation.get("body"))
    body = read_body(http._replace(body=data), parser)
    if isinstance(body, Hit):
        return body
    # It takes a whole request, with the fields that the API's own route refuses.
    return {name: value for name, value in body.items() if name not in schema.NOT_FOR_COUNTING}


def _from_base64(blob: object) -> bytes:
    try:
        return b64decode(as_str(blob))
    except ValueError:
        return b""


def _token_counts(result: Result) -> dict[str, int]:
    usage = as_dict(as_dict(result.body).get("usage"))
    return {name: as_int(usage.get(key)) or 0 for name, key in _COUNT_HEADERS.items()}


def _frames(events: list[Json], counts: dict[str, int]) -> list[Frame]:
    metrics = {
        "inputTokenCount": counts["input"],
        "outputTokenCount": counts["output"],
        "invocationLatency": 1,
        "firstByteLatency": 1,
    }
    frames = []
    for event in events:
        kind = event.get("type", "ping")
        if kind == "error":
            frames.append(exception_frame(event))
        elif kind == "message_stop":
            frames.append(_chunk({**event, _METRICS: metrics}))
        elif kind != "ping":
            frames.append(_chunk(event))
    return frames


def _chunk(event: Json) -> Frame:
    blob = b64encode(to_bytes(dumps(event)))
    return Frame("chunk", {"bytes": blob.decode()})


def _event(frame: Frame) -> Json | None:
    if frame.is_exception:
        return error_event(frame)
    data = _from_base64(frame.payload.get("bytes"))
    event = as_dict(read_json(to_text(data)))
    if not isinstance(event.get("type"), str):
        return None
    event.pop(_METRICS, None)
    return event
