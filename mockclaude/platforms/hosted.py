"""Clouds that speak the API's own format, under a host and a path of theirs."""

import re
from abc import abstractmethod

from ..api.conversation.parsing import BodyParser
from ..api.http import HttpRequest
from ..api.values import as_str
from ..checks.findings import Finding
from .anthropic import Anthropic
from .bedrock import ID_PREFIXES, as_uuid, without_aws_account
from .features import SERVER_SIDE
from .model_ids import explain_opaque, from_bedrock
from .platform import Operation
from .vertex import without_project


class Hosted(Anthropic):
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
        prefix = self.prefix.match(http.path)
        operation = self.operation(http, http.path[prefix.end() if prefix else 0 :], parser)
        return operation._replace(model_id=as_str((operation.json or {}).get("model")))


class Mantle(Hosted):
    name, title, id_prefixes = "bedrock", "Bedrock Mantle", ID_PREFIXES
    lacks = (*SERVER_SIDE, "structured outputs", "URL sources", "fallbacks")
    hosts, prefix = re.compile(r"bedrock-mantle\.[\w-]+\.api\.aws"), re.compile("(/mantle)?/anthropic(?=/v1/)")
    _MODEL = re.compile(rb'"model": ?"([a-z-]+\.)?anthropic\.claude')

    def recognises(self, http: HttpRequest) -> bool:
        if "/bedrock-mantle/" in http.headers.get("authorization", ""):
            return True
        prefix = self.prefix.match(http.path)
        return bool(prefix and (prefix[1] or self.hosts.fullmatch(http.host) or self._MODEL.search(http.body)))

    def decode(self, http: HttpRequest, parser: BodyParser) -> Operation | None:
        operation = super().decode(http, parser)
        if operation and operation.json and operation.model_id:
            operation.json["model"] = from_bedrock(operation.model_id) or operation.model_id
            operation.json.pop("user_profile_id", None)
        return operation

    def without_account(self, operation: Operation, text: str) -> str:
        return without_aws_account(text)


class Foundry(Hosted):
    name, title = "foundry", "Foundry, where Azure hosts the deployment,"
    lacks = (*SERVER_SIDE, "structured outputs")
    hosts, prefix = (
        re.compile(r"[\w.-]+\.(services\.ai|openai|cognitiveservices)\.azure\.com"),
        re.compile("/anthropic(?=/v1/)"),
    )

    def recognises(self, http: HttpRequest) -> bool:
        key = http.headers.get("api-key")
        return bool(self.prefix.match(http.path) or (key and key == http.headers.get("x-api-key")))

    def headers(self, request_id: str, now: float | None) -> dict[str, str]:
        return {"request-id": request_id, "apim-request-id": as_uuid(request_id)}

    def reword(self, finding: Finding, operation: Operation) -> Finding:
        return finding if operation.model_id.startswith("claude-") else explain_opaque(finding)


class ClaudeOnAws(Hosted):
    name, title = "aws", "Claude Platform on AWS"
    hosts, prefix = re.compile(r"aws-external-anthropic\.[\w-]+\.api\.aws"), re.compile("")

    def recognises(self, http: HttpRequest) -> bool:
        return bool(self.hosts.fullmatch(http.host)) or "/aws-external-anthropic/" in http.headers.get(
            "authorization", ""
        )

    def without_account(self, operation: Operation, text: str) -> str:
        return without_aws_account(text)


class GoogleCloud(Hosted):
    name, title = "google-cloud", "Claude Platform on Google Cloud"
    hosts = re.compile(r"claude\.googleapis\.com")
    prefix = re.compile("/v1\\w*/projects/[^/]+/locations/[^/]+/workspaces/[^/]+/invoke")

    def claims(self, host: str, path: str) -> bool:
        return bool(self.hosts.fullmatch(host))

    def recognises(self, http: HttpRequest) -> bool:
        return bool(self.prefix.match(http.path))

    def without_account(self, operation: Operation, text: str) -> str:
        return without_project(operation, text)
