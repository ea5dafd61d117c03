"""Amazon Bedrock: what its operations share, and `invoke`, which wraps the API's own bodies and events."""

import re
from base64 import b64decode, b64encode
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from hashlib import shake_128
from uuid import UUID

from ..api import betas, results, schema
from ..api.conversation.parsing import BodyParser
from ..api.conversation.request import Request
from ..api.http import COUNT_TOKENS, MESSAGES, HttpRequest, Response, UpstreamResponse
from ..api.results import Result
from ..api.secrets.credentials import ANY_TEXT
from ..api.values import Json, as_dict, as_int, as_list, as_str, dumps, read_json, to_bytes, to_text
from ..checks.findings import Finding
from ..checks.rule import Hit, hit
from ..checks.rules.envelope import read_body
from . import eventstream
from .anthropic import read_json_or_events
from .chunking import respond, respond_whole
from .eventstream import Frame
from .features import SERVER_SIDE
from .model_ids import explain_opaque, from_bedrock, misnamed_on_bedrock, to_bedrock
from .platform import Operation, Platform

ID_PREFIXES = {"msg_011C": "msg_bdrk_01", "toolu_01": "toolu_bdrk_01"}
ERROR_TYPE = "x-amzn-errortype"
_HOST = re.compile(r"([\w-]+\.)?bedrock-runtime(-fips)?\.[\w-]+\.(vpce\.)?(amazonaws\.com(\.cn)?|api\.aws)")
_PATH = re.compile(r"/model/(.+)/([a-z-]+)")
_ACCOUNT = re.compile(r"(?<![\w.-])\d{12}(?![\w-]|\.\d)")
_INVALID_ID = "The provided model identifier is invalid."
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
_COUNT_HEADERS = {
    "input": "input_tokens",
    "output": "output_tokens",
    "cache-read-input": "cache_read_input_tokens",
    "cache-write-input": "cache_creation_input_tokens",
}


def as_uuid(request_id: str) -> str:
    return str(UUID(bytes=shake_128(to_bytes(request_id)).digest(16), version=4))


def without_aws_account(text: str) -> str:
    return _ACCOUNT.sub(ANY_TEXT, text)


@lru_cache(maxsize=64)
def target_of(path: str) -> tuple[str, str, str] | None:
    """The model's id, the API's name for it, and the action. None unless the model is, or may be, Claude."""
    match = _PATH.fullmatch(path)
    model = (from_bedrock(match[1]) or misnamed_on_bedrock(match[1])) if match else None
    return (match[1], model, match[2]) if match and model else None


def _exception(status: int) -> tuple[int, str]:
    status = _NEAREST_STATUS.get(status, status)
    status = status if status in _EXCEPTIONS else 500 if status >= 500 else 400
    return status, _EXCEPTIONS[status]


def exception_frame(event: Json) -> Frame:
    """For a stream's `error` event."""
    error = as_dict(event.get("error"))
    status = next((status for status, (kind, _) in results.STATUSES.items() if kind == error.get("type")), 500)
    name = _exception(status if status in (400, 429, 503, 529) else 500)[1]
    return Frame(name[0].lower() + name[1:], {"message": as_str(error.get("message"))}, True)


def error_event(frame: Frame) -> Json:
    status = next((status for status, name in _EXCEPTIONS.items() if name.lower() == frame.name.lower()), 500)
    kind = results.describe(529 if status == 503 else status)[0]
    return {"type": "error", "error": {"type": kind, "message": as_str(frame.payload.get("message"))}}


class BedrockRuntime(Platform):
    name, title, max_body_bytes = "bedrock", "Bedrock", 25_000_000
    lacks = (*SERVER_SIDE, "URL sources")

    def claims(self, host: str, path: str) -> bool:
        return bool(_HOST.fullmatch(host) and target_of(path))

    def objections(self, operation: Operation, request: Request) -> list[Hit]:
        hits = super().objections(operation, request)
        if misnamed_on_bedrock(operation.model_id):
            hits.insert(0, hit("model-not-found", "model", name=operation.model_id))
        return hits

    def encode_error(self, result: Result, request_id: str) -> Response:
        """`result` holds the API's error."""
        message = as_dict(as_dict(result.body).get("error")).get("message")
        status, name = _exception(400 if message == _INVALID_ID else result.status)
        body = result.body if message is None else {"message": message}
        return respond_whole(result._replace(status=status, body=body), {ERROR_TYPE: name, **self.headers(request_id)})

    def encode_frames(self, result: Result, request_id: str, frames: list[Frame]) -> Response:
        headers = {"content-type": eventstream.CONTENT_TYPE, **self.headers(request_id)}
        return respond(result, headers, [frame.encode() for frame in frames])

    def headers(self, request_id: str) -> dict[str, str]:
        return {"x-amzn-requestid": as_uuid(request_id)}

    def read(self, operation: Operation, response: UpstreamResponse) -> Result:
        """Errors and counts are alike for every operation."""
        result = read_json_or_events(response)
        body = as_dict(result.body)
        if result.status >= 400 and isinstance(message := body.get("message", body.get("Message")), str):
            return result._replace(body=results.envelope(result.status, message, None))
        return result._replace(body={"input_tokens": body["inputTokens"]}) if "inputTokens" in body else result

    def reword(self, finding: Finding, operation: Operation) -> Finding:
        if finding.rule == "model-not-found" and (name := misnamed_on_bedrock(operation.model_id)):
            text = f"{_INVALID_ID}\nBedrock has ids of its own. Did you mean {to_bedrock(name)!r}?"
            return replace(finding, message=text, summary=_INVALID_ID, account=text)
        return explain_opaque(finding) if from_bedrock(operation.model_id) == operation.model_id else finding

    def without_account(self, operation: Operation, text: str) -> str:
        return without_aws_account(text)


class Invoke(BedrockRuntime):
    id_prefixes = ID_PREFIXES

    def decode(self, http: HttpRequest, parser: BodyParser) -> Operation | None:
        model_id, model, action = target_of(http.path) or ("", "", "")
        if http.method != "POST" or action not in ("invoke", "invoke-with-response-stream", "count-tokens"):
            return None
        body, path = read_body(http, parser), COUNT_TOKENS if action == "count-tokens" else MESSAGES
        if path == COUNT_TOKENS and not isinstance(body, Hit):
            body = _body_to_count(http, body, parser)
        if isinstance(body, Hit):
            return Operation(self, http, path, http.headers, body, (), model_id)
        if "prompt" in body and "messages" not in body:  # the legacy Text Completions, which only a cassette answers
            return Operation(
                self, http, "/v1/complete", http.headers, {**body, "model": model, "action": action}, (), model_id
            )
        version = body.get("anthropic_version")
        headers, hits = unwrap_version(http, body)
        if version is not None and not re.fullmatch(r"(bedrock-)?\d{4}-\d\d-\d\d", str(version)):
            hits.append(hit("platform-version-invalid", "anthropic_version", version=version))
        if names := as_list(body.pop("anthropic_beta", None)):
            headers["anthropic-beta"] = ",".join(map(as_str, names))
        extra = [name for name in ("model", "stream") if body.pop(name, None) is not None]
        hits += [hit("platform-feature-missing", x, feature=f"`{x}` in the body", platform=self.title) for x in extra]
        body.pop("user_profile_id", None)
        stream = {"stream": True} if action.endswith("stream") else {}
        return Operation(self, http, path, headers, {**body, "model": model, **stream}, hits, model_id)

    def encode(self, operation: Operation, result: Result, request_id: str, now: float) -> Response:
        if result.status >= 400:
            return self.encode_error(result, request_id)
        body, headers = as_dict(result.body), self.headers(request_id)
        counts = {name: as_int(as_dict(body.get("usage")).get(key)) or 0 for name, key in _COUNT_HEADERS.items()}
        if result.events is not None:
            metrics = {"inputTokenCount": counts["input"], "outputTokenCount": counts["output"]}
            metrics |= {"invocationLatency": 1, "firstByteLatency": 1}
            frames = [_frame(event, metrics) for event in result.events if event.get("type", "ping") != "ping"]
            result = result._replace(headers={"x-amzn-bedrock-content-type": "application/json", **result.headers})
            return self.encode_frames(result, request_id, frames)
        if operation.path == COUNT_TOKENS:
            return respond_whole(result._replace(body={"inputTokens": body.get("input_tokens")}), headers)
        headers |= {f"x-amzn-bedrock-{name}-token-count": str(count) for name, count in counts.items()}
        return respond_whole(result, {**headers, "x-amzn-bedrock-invocation-latency": "1"})

    def read(self, operation: Operation, response: UpstreamResponse) -> Result:
        result = super().read(operation, response)
        frames = list(eventstream.decode(response.body)) if operation.path == MESSAGES and result.status == 200 else []
        return result._replace(body=None, events=list(filter(None, map(_event, frames)))) if frames else result


def unwrap_version(http: HttpRequest, body: Json) -> tuple[dict[str, str], list[Hit]]:
    """Moves `anthropic_version` to the header. The clouds' own, such as `bedrock-2023-05-31`, are the API's first."""
    version = body.pop("anthropic_version", None)
    known = betas.NEW_VERSION if version == betas.NEW_VERSION else betas.OLD_VERSION
    hits = [hit("platform-version-missing", "anthropic_version")] if version is None else []
    return {**http.headers, "anthropic-version": known}, hits


def _body_to_count(http: HttpRequest, wrapper: Json, parser: BodyParser) -> Json | Hit:
    data = b""
    with suppress(ValueError):
        data = b64decode(as_str(as_dict(as_dict(wrapper.get("input")).get("invokeModel")).get("body")))
    body = read_body(http._replace(body=data), parser)
    # It takes a whole request, with the fields that the API's own route refuses.
    ignored = schema.NOT_FOR_COUNTING
    return body if isinstance(body, Hit) else {name: value for name, value in body.items() if name not in ignored}


def _frame(event: Json, metrics: Json) -> Frame:
    if event["type"] == "error":
        return exception_frame(event)
    event = {**event, _METRICS: metrics} if event["type"] == "message_stop" else event
    return Frame("chunk", {"bytes": b64encode(to_bytes(dumps(event))).decode()})


def _event(frame: Frame) -> Json | None:
    if frame.is_exception:
        return error_event(frame)
    with suppress(ValueError):
        event = as_dict(read_json(to_text(b64decode(as_str(frame.payload.get("bytes"))))))
        event.pop(_METRICS, None)
        return event if isinstance(event.get("type"), str) else None
    return None
