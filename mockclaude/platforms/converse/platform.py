"""Converse as a platform: `converse`, `converse-stream`, and `count-tokens` with `input.converse`."""

from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from ...api import betas, results
from ...api.conversation.parsing import BodyParser
from ...api.http import COUNT_TOKENS, MESSAGES, HttpRequest, Response, UpstreamResponse
from ...api.models import ModelTable
from ...api.results import Result
from ...api.signatures import make_id
from ...api.values import Json, as_dict, as_str
from ...checks.findings import Finding
from ...checks.rule import Hit
from ...checks.rules.envelope import read_body
from ...checks.table import RULES
from .. import eventstream
from ..bedrock import ID_PREFIXES, BedrockRuntime, error_event, exception_frame, target_of
from ..chunking import respond_whole
from ..eventstream import Frame
from ..platform import Operation
from . import refusals, reply, stream
from .request import default_max_tokens, to_messages
from .shape import Malformed, broken_constraints
from .wording import in_converse_words

_FROM_THE_MODEL = "The model returned the following errors: "
_BEDROCKS_OWN_RULES = ("converse-", "platform-", "body-", "auth-")
_KNOWN_MODELS = ModelTable()
_PADDING = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"


class Converse(BedrockRuntime):
    passes_messages_through = False
    id_prefixes = ID_PREFIXES | {"toolu_01": "tooluse_"}

    def decode(self, http: HttpRequest, parser: BodyParser) -> Operation | None:
        model_id, model, action = target_of(http.path) or ("", "", "")
        if http.method != "POST" or action not in ("converse", "converse-stream", "count-tokens"):
            return None
        request: Any = read_body(http, parser)
        counting = action == "count-tokens"
        if counting and (request := as_dict(as_dict(request).get("input")).get("converse")) is None:
            return None
        headers = {**http.headers, "anthropic-version": betas.OLD_VERSION}
        operation = Operation(self, http, COUNT_TOKENS if counting else MESSAGES, headers, None, (), model_id)
        if isinstance(request, Hit):
            return operation._replace(body=request)
        try:
            hits = [*broken_constraints(request), *refusals.check(request, counting=counting)]
            body, names, _ = to_messages(request)
        except Malformed as error:
            return operation._replace(body=error.hit)
        if not counting:
            body.setdefault("max_tokens", default_max_tokens(body, _KNOWN_MODELS.get(model).max_output))
        if names:
            headers["anthropic-beta"] = ",".join(names)
        streamed = {"stream": True} if action == "converse-stream" else {}
        return operation._replace(body={"model": model, **body, **streamed}, hits=hits)

    def encode(self, operation: Operation, result: Result, request_id: str, now: float) -> Response:
        if result.status >= 400:
            return self.encode_error(_attributed(result), request_id)
        if result.events is not None:
            events = enumerate(stream.to_converse(result.events, _request(operation)))
            frames = [_frame(*event, result.delivery.padding, index) for index, event in events]
            return self.encode_frames(result, request_id, frames)
        body = as_dict(result.body)
        if operation.path == COUNT_TOKENS:
            result = result._replace(body={"inputTokens": body.get("input_tokens")})
        elif "content" in body:
            result = result._replace(body=reply.to_reply(body, _request(operation)))
        return respond_whole(result, self.headers(request_id))

    def read(self, operation: Operation, response: UpstreamResponse) -> Result:
        result = super().read(operation, response)
        if operation.path != MESSAGES or result.status != 200:
            return result
        id, model = make_id(ID_PREFIXES["msg_011C"], response.body), as_str(as_dict(operation.json).get("model"))
        start = reply.empty_message(id, model)
        if "output" in as_dict(result.body):
            return result._replace(body=reply.from_reply(result.body, start))
        frames = eventstream.decode(response.body)
        events = [("error", error_event(each)) if each.is_exception else (each.name, each.payload) for each in frames]
        return result._replace(body=None, events=stream.from_converse(events, start)) if events else result

    def as_seen(self, content: list[Json]) -> list[Json]:
        return reply.as_seen(content)

    def reword(self, finding: Finding, operation: Operation) -> Finding:
        finding = super().reword(finding, operation)
        if operation.json is None or finding.rule.startswith("converse-"):
            return finding
        return in_converse_words(finding, _request(operation))


def _request(operation: Operation) -> Json:
    """The Converse request, if it was well-formed."""
    with suppress(ValueError):
        sent = as_dict(from_json(operation.sent.body)) if operation.json is not None else {}
        return as_dict(as_dict(sent.get("input")).get("converse")) if operation.path == COUNT_TOKENS else sent
    return {}


def _attributed(result: Result) -> Result:
    """Converse says when a refusal is the model's."""
    rule = RULES.get(result.headers.get("x-mockclaude-rule", ""))
    if not rule or (rule.verdict, rule.status) != ("rejected", 400) or rule.id.startswith(_BEDROCKS_OWN_RULES):
        return result
    message = as_str(as_dict(as_dict(result.body).get("error")).get("message"))
    return result._replace(body=results.envelope(400, _FROM_THE_MODEL + message, None))


def _frame(name: str, payload: Json, seed: bytes, index: int) -> Frame:
    """Bedrock pads each event with a member `p` of varying length, which botocore drops."""
    if name == "error":
        return exception_frame(payload)
    padding = {"p": _PADDING[: 1 + (seed[index % len(seed)] + index) % len(_PADDING)]} if seed else {}
    return Frame(name, payload | padding)
