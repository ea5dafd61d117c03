"""Google's Vertex AI: the model is in the path, and Google's own errors have Google's form."""

import re

from ..api import results
from ..api.conversation.parsing import BodyParser
from ..api.http import COUNT_TOKENS, MESSAGES, HttpRequest, Response, UpstreamResponse
from ..api.results import Result
from ..api.secrets.credentials import ANY_TEXT
from ..api.values import as_dict, as_list, as_str
from .anthropic import Anthropic
from .bedrock import unwrap_version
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
    name, title, max_body_bytes = "vertex", "Vertex", 30 * 1024 * 1024
    id_prefixes = {"msg_011C": "msg_vrtx_01", "toolu_01": "toolu_vrtx_01"}  # noqa: RUF012
    lacks = ("URL sources", "file sources", "code execution", "web fetch", "MCP servers", "fallbacks")

    def claims(self, host: str, path: str) -> bool:
        return bool(_HOST.fullmatch(host) and _PATH.fullmatch(path))

    def decode(self, http: HttpRequest, parser: BodyParser) -> Operation | None:
        if http.method != "POST" or not (match := _PATH.fullmatch(http.path)):
            return None
        counting = match[1] == "count-tokens"
        operation = self.operation(http, COUNT_TOKENS if counting else MESSAGES, parser)
        if (body := operation.json) is None:
            return operation
        model_id = as_str(body.get("model")) if counting else match[1]
        headers, hits = unwrap_version(http, body)
        if names := as_list(body.pop("anthropic_beta", None)):
            headers["anthropic-beta"] = ",".join([*map(as_str, names), *filter(None, [headers.get("anthropic-beta")])])
        body["model"] = from_vertex(model_id)
        return operation._replace(headers=headers, hits=[] if counting else hits, model_id=model_id)

    def headers(self, request_id: str, now: float | None) -> dict[str, str]:
        return {"request-id": request_id.replace("req_", "req_vrtx_")}

    def encode(self, operation: Operation, result: Result, request_id: str, now: float) -> Response:
        message = as_dict(as_dict(result.body).get("error")).get("message")
        if result.status in _GOOGLES and message:
            error = {"code": result.status, "message": message, "status": _GOOGLES[result.status]}
            result = result._replace(body={"error": error})
        return super().encode(operation, result, request_id, now)

    def read(self, operation: Operation, response: UpstreamResponse) -> Result:
        result = super().read(operation, response)
        error = as_dict(as_dict(next(iter(as_list(result.body)), result.body)).get("error"))  # at times in an array
        if result.status >= 400 and "code" in error:
            return result._replace(body=results.envelope(result.status, as_str(error.get("message")), None))
        return result

    def without_account(self, operation: Operation, text: str) -> str:
        return without_project(operation, text)
