"""Google's Vertex AI: the model is in the path, and Google's own errors have Google's form."""

import re

from ..api import results
from ..api.conversation.parsing import BodyParser
from ..api.conversation.request import Cloud
from ..api.http import COUNT_TOKENS, MESSAGES, HttpRequest, Response, UpstreamResponse
from ..api.results import Result
from ..api.secrets.credentials import ANY_TEXT
from ..api.values import as_dict, as_list, as_str
from .anthropic import Anthropic
from .bedrock import error_message, unwrap_version
from .model_ids import from_vertex
from .platform import Operation

_HOST = re.compile(r"([\w-]+-)?aiplatform(\.\w+\.rep)?\.googleapis\.com")
_PATH = re.compile(
    r"(?:/v1\w*)?/projects/[^/]+/locations/[^/]+/publishers/anthropic/models/([^/]+):(?:r|streamR)awPredict"
)
_PROJECT = re.compile(r"(?<=projects/)[^/\s'\"`]+|(?<=project_number:)\d+")
# The statuses that Google's front end gives before the model sees a request.
_GOOGLES = {401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED"}


def without_project(operation: Operation, text: str) -> str:
    for project in _PROJECT.findall(operation.sent.base_url + operation.sent.path):
        text = re.sub(rf"(?<![\w-]){re.escape(project)}(?![\w-])", ANY_TEXT, text)
    return _PROJECT.sub(ANY_TEXT, text)


class Vertex(Anthropic):
    """`rawPredict` and its stream, whose bodies and events are the API's."""

    name = "vertex"
    title = "Vertex"
    cloud = Cloud(name)
    max_body_bytes = 30 * 1024 * 1024
    id_prefixes = {"msg_011C": "msg_vrtx_01", "toolu_01": "toolu_vrtx_01"}  # noqa: RUF012
    lacks = ("URL sources", "file sources", "code execution", "web fetch", "MCP servers", "fallbacks")

    def claims(self, host: str, path: str) -> bool:
        return bool(_HOST.fullmatch(host) and _PATH.fullmatch(path))

    def decode(self, http: HttpRequest, parser: BodyParser) -> Operation | None:
        match = _PATH.fullmatch(http.path)
        if http.method != "POST" or match is None:
            return None
        model_id = match[1]
        path = MESSAGES
        if model_id == "count-tokens":
            path = COUNT_TOKENS
        operation = self.operation(http, path, parser)
        body = operation.json
        if body is None:
            return operation

        headers, hits = unwrap_version(http, body)
        if path == COUNT_TOKENS:  # it has its model in the body, and needs no version
            model_id = as_str(body.get("model"))
            hits = []
        betas = [as_str(name) for name in as_list(body.pop("anthropic_beta", None))]
        if betas:
            if in_the_header := headers.get("anthropic-beta"):
                betas.append(in_the_header)
            headers["anthropic-beta"] = ",".join(betas)
        body["model"] = from_vertex(model_id)
        return operation._replace(headers=headers, hits=hits, model_id=model_id)

    def headers(self, request_id: str, now: float | None) -> dict[str, str]:
        return {"request-id": request_id.replace("req_", "req_vrtx_")}

    def encode(self, operation: Operation, result: Result, request_id: str, now: float) -> Response:
        message = error_message(result)
        if result.status in _GOOGLES and message:
            error = {"code": result.status, "message": message, "status": _GOOGLES[result.status]}
            result = result._replace(body={"error": error})
        return super().encode(operation, result, request_id, now)

    def read(self, operation: Operation, response: UpstreamResponse) -> Result:
        result = super().read(operation, response)
        body = result.body
        if isinstance(body, list) and body:  # an error comes in an array at times
            body = body[0]
        error = as_dict(as_dict(body).get("error"))
        if result.status >= 400 and "code" in error:
            message = as_str(error.get("message"))
            return result._replace(body=results.envelope(result.status, message, None))
        return result

    def without_account(self, operation: Operation, text: str) -> str:
        return without_project(operation, text)
