"""Converse as a platform: `converse`, `converse-stream`, and `count-tokens` with `input.converse`."""

from dataclasses import replace
from functools import partial
from typing import Any

from pydantic_core import from_json

from ...api import results
from ...api.catalog import betas
from ...api.catalog.models import ModelTable
from ...api.conversation.parsing import BodyParser
from ...api.conversation.request import Cloud
from ...api.http import COUNT_TOKENS, MESSAGES, HttpRequest, Response, UpstreamResponse
from ...api.results import Result
from ...api.signatures import make_id
from ...api.values import Json, as_dict, as_str
from ...checks.findings import Vocabulary
from ...checks.rule import Hit
from ...checks.rules.envelope import read_body
from ...checks.table import RULES
from .. import eventstream
from ..bedrock import ID_PREFIXES, BedrockRuntime, ModelAction, error_event, error_message, exception_frame, target_of
from ..eventstream import Frame
from ..platform import Operation, respond_whole
from . import refusals, reply, stream
from .paths import BLOCK_TYPES, converse_path
from .request import default_max_tokens, to_messages
from .shape import Malformed, broken_constraints

_FROM_THE_MODEL = "The model returned the following errors: "
# The API's rules that Converse applies first, in words of its own.
_REWORDED = {"tool-use-unanswered": "Expected toolResult blocks at {expected_at}.content for the following Ids: {ids}"}
_BEDROCKS_OWN_RULES = ("converse-", "platform-", "body-", "auth-", *_REWORDED)
_CONVERSE_RULES = frozenset(id for id in RULES if id.startswith("converse-"))
_ACTIONS = ("converse", "converse-stream", "count-tokens")
_KNOWN_MODELS = ModelTable()
_PADDING = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"


class Converse(BedrockRuntime):
    """The one platform whose bodies are not the Messages API's, and are translated both ways."""

    cloud = Cloud(BedrockRuntime.name, betas_in_body=True, takes_other_fields=True)
    passes_messages_through = False
    id_prefixes = ID_PREFIXES | {"toolu_01": "tooluse_"}

    def decode(self, http: HttpRequest, parser: BodyParser) -> Operation | None:
        target = target_of(http.path)
        if http.method != "POST" or target is None or target.action not in _ACTIONS:
            return None

        path = MESSAGES
        request: Any = read_body(http, parser)
        if target.action == "count-tokens":
            path = COUNT_TOKENS
            request = _to_count(request)
            if request is None:  # it is for `invoke`
                return None

        headers = {**http.headers, "anthropic-version": betas.OLD_VERSION}
        operation = Operation(self, http, path, headers, None, model_id=target.model_id)
        if isinstance(request, Hit):
            return operation._replace(body=request)
        try:
            return _translated(operation, request, target)
        except Malformed as error:
            return operation._replace(body=error.hit)

    def encode(self, operation: Operation, result: Result, request_id: str, now: float) -> Response:
        if result.status >= 400:
            return self.encode_error(operation, _attributed(result), request_id)
        if result.events is not None:
            frames = []
            events = stream.to_converse(result.events, _request(operation))
            for index, (name, payload) in enumerate(events):
                frames.append(_frame(name, payload, result.delivery.padding, index))
            return self.encode_frames(result, request_id, frames)
        if operation.path == COUNT_TOKENS:
            return self.encode_count(result, request_id)

        message = as_dict(result.body)
        if "content" in message:
            result = result._replace(body=reply.to_reply(message, _request(operation)))
        return respond_whole(result, self.headers(request_id))

    def read(self, operation: Operation, response: UpstreamResponse) -> Result:
        result = super().read(operation, response)
        if operation.path != MESSAGES or result.status != 200:
            return result
        id = make_id(ID_PREFIXES["msg_011C"], response.body)
        model = as_str(as_dict(operation.json).get("model"))
        start = reply.empty_message(id, model)
        if "output" in as_dict(result.body):
            return result._replace(body=reply.from_reply(result.body, start))

        events = []
        for frame in eventstream.decode(response.body):
            if frame.is_exception:
                events.append(("error", error_event(frame)))
            else:
                events.append((frame.name, frame.payload))
        if not events:
            return result
        return result._replace(body=None, events=stream.from_converse(events, start))

    def as_seen(self, content: list[Json]) -> list[Json]:
        return reply.as_seen(content)

    def vocabulary(self, operation: Operation) -> Vocabulary:
        vocabulary = super().vocabulary(operation)
        if operation.json is None:
            return vocabulary
        return replace(
            vocabulary,
            spell_path=partial(converse_path, request=_request(operation)),
            block_types=BLOCK_TYPES,
            place_note="In the Converse request, that is {path}.",
            messages={**vocabulary.messages, **_REWORDED},
            own_rules=_CONVERSE_RULES,
        )


def _to_count(wrapper: object) -> Any:
    return as_dict(as_dict(wrapper).get("input")).get("converse")


def _translated(operation: Operation, request: Json, target: ModelAction) -> Operation:
    """Raises Malformed where there is no request to translate."""
    counting = operation.path == COUNT_TOKENS
    hits = broken_constraints(request)
    hits += refusals.check(request, counting=counting)
    translation = to_messages(request)

    body = {"model": target.model, **translation.body}
    if not counting:
        model_limit = _KNOWN_MODELS.get(target.model).max_output
        body.setdefault("max_tokens", default_max_tokens(body, model_limit))
    if target.action == "converse-stream":
        body["stream"] = True
    headers = dict(operation.headers)
    if translation.betas:
        headers["anthropic-beta"] = ",".join(translation.betas)
    return operation._replace(headers=headers, body=body, hits=hits)


def _request(operation: Operation) -> Json:
    """The Converse request, if it was well-formed."""
    if operation.json is None:
        return {}
    try:
        sent = from_json(operation.sent.body)
    except ValueError:
        return {}
    if operation.path == COUNT_TOKENS:
        sent = _to_count(sent)
    return as_dict(sent)


def _attributed(result: Result) -> Result:
    """Converse says when a refusal is the model's."""
    if not result.rule or result.rule.startswith(_BEDROCKS_OWN_RULES):
        return result
    rule = RULES[result.rule]
    if rule.verdict != "rejected" or rule.status != 400:
        return result
    message = _FROM_THE_MODEL + as_str(error_message(result))
    return result._replace(body=results.envelope(400, message, None))


def _frame(name: str, payload: Json, seed: bytes, index: int) -> Frame:
    """Bedrock pads each event with a member `p` of varying length, which botocore drops."""
    if name == "error":
        return exception_frame(payload)
    if not seed:
        return Frame(name, payload)
    length = 1 + (seed[index % len(seed)] + index) % len(_PADDING)
    return Frame(name, {**payload, "p": _PADDING[:length]})
