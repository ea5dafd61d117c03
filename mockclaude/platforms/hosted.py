"""Clouds that speak the API's own format, under a host and a path of theirs."""

import re
from abc import abstractmethod

from ..api.conversation.parsing import BodyParser
from ..api.conversation.request import Cloud, Request
from ..api.http import HttpRequest
from ..api.values import as_dict, as_str
from ..checks.findings import MESSAGES_API, Vocabulary
from ..checks.rule import Hit
from .anthropic import Anthropic
from .bedrock import ID_PREFIXES, RUNTIME_HOST, BedrockRuntime, as_uuid, without_aws_account
from .bedrock_models import not_found
from .model_ids import FOR_AN_OPAQUE_NAME, from_bedrock, misnamed_on_bedrock, to_mantle
from .platform import SERVER_SIDE, Operation
from .vertex import without_project

_BEDROCK_MODEL = re.compile(rb'"model": ?"([a-z-]+\.)?anthropic\.claude')


class Hosted(Anthropic):
    """The Messages API at another address."""

    hosts: re.Pattern[str]
    prefix: re.Pattern[str]  # of its paths, ahead of /v1/

    withdraws_tools = False

    def claims(self, host: str, path: str) -> bool:
        return bool(self.hosts.fullmatch(host) and self.prefix.match(path))

    @abstractmethod
    def recognises(self, http: HttpRequest) -> bool:
        """On our own server, or behind a gateway, the host says nothing."""

    def decode(self, http: HttpRequest, parser: BodyParser) -> Operation | None:
        if not self.recognises(http):
            return None
        path = http.path
        if prefix := self.prefix.match(path):
            path = path[prefix.end() :]
        operation = self.operation(http, path, parser)
        model_id = as_str(as_dict(operation.json).get("model"))
        return operation._replace(model_id=model_id)


def _is_signed_for(service: str, http: HttpRequest) -> bool:
    """An AWS signature names its service."""
    return f"/{service}/" in http.headers.get("authorization", "")


class Mantle(Hosted):
    """Bedrock's own endpoint for the Messages API."""

    name = "bedrock"
    title = "Bedrock Mantle"
    cloud = Cloud(name)
    refuses_the_apis_names = True
    id_prefixes = ID_PREFIXES
    lacks: tuple[str, ...] = (*SERVER_SIDE, "structured outputs", "URL sources", "fallbacks")
    hosts = re.compile(r"bedrock-mantle\.[\w-]+\.api\.aws")
    prefix = re.compile("(/mantle)?/anthropic(?=/v1/)")

    def recognises(self, http: HttpRequest) -> bool:
        if _is_signed_for("bedrock-mantle", http):
            return True
        if not self.prefix.match(http.path):
            return False
        # Foundry has the same path.
        if http.path.startswith("/mantle/") or self.hosts.fullmatch(http.host):
            return True
        return bool(_BEDROCK_MODEL.search(http.body))

    def decode(self, http: HttpRequest, parser: BodyParser) -> Operation | None:
        operation = super().decode(http, parser)
        if operation and operation.json and operation.model_id:
            operation.json["model"] = from_bedrock(operation.model_id) or operation.model_id
            operation.json.pop("user_profile_id", None)
        return operation

    def objections(self, operation: Operation, request: Request) -> list[Hit]:
        hits = super().objections(operation, request)
        name = misnamed_on_bedrock(operation.model_id)
        if name and self.refuses_the_apis_names:
            hits.insert(0, not_found(operation.model_id, to_mantle(name)))
        return hits

    def without_account(self, operation: Operation, text: str) -> str:
        return without_aws_account(text)


class BedrockMessages(Mantle):
    """Mantle's format, on the host of `invoke` and Converse. Only what all of Bedrock lacks is known to be missing."""

    title = BedrockRuntime.title
    lacks = BedrockRuntime.lacks
    refuses_the_apis_names = False  # it is not known to
    hosts = RUNTIME_HOST
    prefix = re.compile("/anthropic(?=/v1/)")

    def recognises(self, http: HttpRequest) -> bool:
        if not self.prefix.match(http.path):
            return False
        return bool(self.hosts.fullmatch(http.host)) or _is_signed_for("bedrock", http)


class Foundry(Hosted):
    """Microsoft Foundry, where `model` names a deployment."""

    name = "foundry"
    title = "Foundry, where Azure hosts the deployment,"
    lacks = (*SERVER_SIDE, "structured outputs")
    hosts = re.compile(r"[\w.-]+\.(services\.ai|openai|cognitiveservices)\.azure\.com")
    prefix = re.compile("/anthropic(?=/v1/)")

    def recognises(self, http: HttpRequest) -> bool:
        if self.prefix.match(http.path):
            return True
        # Its client sends the key twice.
        key = http.headers.get("api-key")
        return bool(key) and key == http.headers.get("x-api-key")

    def headers(self, request_id: str, now: float | None) -> dict[str, str]:
        return {"request-id": request_id, "apim-request-id": as_uuid(request_id)}

    def vocabulary(self, operation: Operation) -> Vocabulary:
        if operation.model_id.startswith("claude-"):
            return MESSAGES_API
        return FOR_AN_OPAQUE_NAME


class ClaudeOnAws(Hosted):
    name = "aws"
    title = "Claude Platform on AWS"
    hosts = re.compile(r"aws-external-anthropic\.[\w-]+\.api\.aws")
    prefix = re.compile("")

    def recognises(self, http: HttpRequest) -> bool:
        if self.hosts.fullmatch(http.host):
            return True
        return _is_signed_for("aws-external-anthropic", http)

    def without_account(self, operation: Operation, text: str) -> str:
        return without_aws_account(text)


class GoogleCloud(Hosted):
    name = "google-cloud"
    title = "Claude Platform on Google Cloud"
    hosts = re.compile(r"claude\.googleapis\.com")
    prefix = re.compile(r"/v1\w*/projects/[^/]+/locations/[^/]+/workspaces/[^/]+/invoke")

    def claims(self, host: str, path: str) -> bool:
        return bool(self.hosts.fullmatch(host))

    def recognises(self, http: HttpRequest) -> bool:
        return bool(self.prefix.match(http.path))

    def without_account(self, operation: Operation, text: str) -> str:
        return without_project(operation, text)
