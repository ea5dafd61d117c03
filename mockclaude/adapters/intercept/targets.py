"""Whether a request is for Claude: by its host, by a configured base URL, or else by what it says."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from ipaddress import ip_address
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from ...api.catalog.models import ModelTable
from ...platforms import PLATFORMS
from ...platforms.bedrock import target_of
from ...platforms.model_ids import from_bedrock
from .environment import NOWHERE_HOST, PLATFORM_OF_VARIABLE, RUNTIME_VARIABLES

_DEFAULT_PORTS = {"http": 80, "https": 443}
_BEDROCK_RUNTIME = re.compile(r"([\w-]+\.)?bedrock-runtime(-fips)?\.[\w-]+\.(vpce\.)?(amazonaws\.com(\.cn)?|api\.aws)")
# The API's routes, at the end of a path. Some gateways leave out the version.
_MESSAGES_ROUTE = re.compile(r"(/v1)?/messages(/count_tokens|/batches(/[^/]+){0,2})?/?$")
_OTHER_ROUTE = re.compile(r"/v1/(complete|(models|files|skills)(/[^/]+){0,3})/?$")
_OPENAI_ROUTE = re.compile(r"(/v1)?/(chat/completions|responses)/?$")
_GOOGLE_CLOUD = re.compile(r"/v1\w*/projects/[^/]+/locations/[^/]+/workspaces/[^/]+/invoke$")
_VERTEX_ROUTE = re.compile(r"/publishers/anthropic/models/[^/]+:(r|streamR)awPredict$")
_BEDROCK_ACTIONS = ("invoke", "invoke-with-response-stream", "converse", "converse-stream", "count-tokens")
_BEDROCK_CREDENTIALS = re.compile(r"/bedrock/aws4_request|^Bearer (ABSK|bedrock-api-key-)")
_NAMES_CLAUDE = re.compile(rb'"model"\s*:\s*"[^"]*claude|"anthropic_version"\s*:')
_NAMES_CLAUDE_ON_BEDROCK = re.compile(rb'"model"\s*:\s*"([a-z-]+\.)?anthropic\.claude')


class Url(NamedTuple):
    """The parts of a URL that matter here. An httpx URL has the same."""

    scheme: str
    host: str
    port: int | None
    path: str

    @classmethod
    def parse(cls, text: str) -> "Url":
        try:
            url = urlsplit(text.strip())
            return cls(url.scheme, url.hostname or "", url.port, unquote(url.path))
        except ValueError:
            return cls("", "", None, "")


class Outgoing(NamedTuple):
    """A request of any library, as far as is needed to tell what it is."""

    url: Url
    headers: Mapping[str, str]  # found by their lower-case names
    body: Any = None  # it is looked at only if it is bytes or text


class Target(NamedTuple):
    """Which of Claude's platforms a request is for."""

    platform: str
    base_path: str  # the part of the URL's path that belongs to its base URL
    is_gateway: bool = False  # only the code names this base URL


@lru_cache(maxsize=256)
def at_home(host: str, path: str) -> Target | None:
    """For a URL that is one of the platforms' own. With an empty path: if all of the host's are."""
    if host == NOWHERE_HOST:
        return Target("anthropic", "")
    for platform in PLATFORMS:
        if platform.claims(host, path):
            return Target(platform.name, "")
    if _BEDROCK_RUNTIME.fullmatch(host) and path.startswith("/anthropic/v1/"):
        return Target("bedrock", "")
    return None


def under_base_url(
    request: Outgoing, base_urls: Iterable[tuple[str, str]], is_wanted: Callable[[str], bool]
) -> Target | None:
    """`base_urls` are variables and their values."""
    url = request.url
    for variable, base_url in base_urls:
        platform = PLATFORM_OF_VARIABLE[variable]
        base = Url.parse(base_url)
        base_path = base.path.rstrip("/").removesuffix("/v1/messages").removesuffix("/v1")
        if not is_wanted(platform) or address(url) != address(base) or not url.path.startswith(f"{base_path}/"):
            continue
        route = url.path.removeprefix(base_path)
        if variable in RUNTIME_VARIABLES and not target_of(route):
            continue
        if platform == "anthropic" and _is_for_another_api(request, route):
            continue
        return Target(platform, base_path)
    return None


def _is_for_another_api(request: Outgoing, route: str) -> bool:
    """A company's gateway may serve other vendors' models under the same base URL."""
    if "anthropic-version" in request.headers or _MESSAGES_ROUTE.match(route) or _OTHER_ROUTE.match(route):
        return False
    return not (_on_a_cloud(request) or _NAMES_CLAUDE.search(_content(request)))


def is_a_route(path: str) -> bool:
    """Whether any of the platforms has a path that ends as this one does."""
    return bool(
        _MESSAGES_ROUTE.search(path) or _OTHER_ROUTE.search(path) or _OPENAI_ROUTE.search(path) or by_path(path)
    )


def by_content(request: Outgoing) -> Target | None:
    """For a request to any host. Other APIs have the same paths, so a path alone counts only if it names Claude."""
    path = request.url.path
    named = _on_a_cloud(request)
    if named:
        return named
    route = _MESSAGES_ROUTE.search(path) or _OTHER_ROUTE.search(path)
    if route is None:
        return None
    if "anthropic-version" not in request.headers:
        has_a_conversation = route[0].startswith("/v1/messages") and b'"messages"' in _content(request)
        if not (has_a_conversation and _NAMES_CLAUDE.search(_content(request))):
            return None
    return _behind_a_gateway(request, path[: route.start()])


def in_another_format(request: Outgoing) -> Target | None:
    """For a gateway's OpenAI-style route that is asked for Claude. The double cannot answer it, but can stop it."""
    path = request.url.path
    route = _OPENAI_ROUTE.search(path)
    if route and _NAMES_CLAUDE.search(_content(request)):
        return Target("anthropic", path[: route.start()], is_gateway=True)
    return None


def by_path(path: str) -> Target | None:
    """For a path that has the form of Bedrock's or Vertex's for Claude. Another service may have the first too."""
    for start in re.finditer("/model/", path):
        if target_of(path[start.start() :]):
            return Target("bedrock", path[: start.start()], is_gateway=True)
    if _VERTEX_ROUTE.search(path):
        return Target("vertex", path.rpartition("/projects/")[0], is_gateway=True)
    return None


def _on_a_cloud(request: Outgoing) -> Target | None:
    """Vertex's path names Anthropic. Bedrock's may only have "claude" in a name, so it takes more than that."""
    path = request.url.path
    target = by_path(path)
    if target is None or target.platform != "bedrock":
        return target
    if _is_a_call_of_claude(path.removeprefix(target.base_path)):
        return target
    if _BEDROCK_CREDENTIALS.search(request.headers.get("authorization", "")):
        return target
    if b'"anthropic_version"' in _content(request):
        return target
    return None


def _is_a_call_of_claude(route: str) -> bool:
    """Whether it is an action of Bedrock's, on an id or an ARN of Bedrock's, or on a model that we know."""
    call = target_of(route)
    if call is None or call.action not in _BEDROCK_ACTIONS:
        return False
    return bool(from_bedrock(call.model_id)) or call.model in ModelTable()


def _behind_a_gateway(request: Outgoing, base_path: str) -> Target:
    """Several clouds have the API's own routes. The part of the path that tells them apart is not the base URL's."""
    authorization = request.headers.get("authorization", "")
    google_cloud = _GOOGLE_CLOUD.search(base_path)
    platform = "anthropic"
    if google_cloud:
        platform = "google-cloud"
        base_path = base_path[: google_cloud.start()]
    elif "/aws-external-anthropic/" in authorization:
        platform = "aws"
    elif "/bedrock-mantle/" in authorization:
        platform = "bedrock"
    elif base_path.endswith("/anthropic") and _NAMES_CLAUDE_ON_BEDROCK.search(_content(request)):
        platform = "bedrock"
        base_path = base_path.removesuffix("/anthropic")
    elif "api-key" in request.headers and request.headers["api-key"] == request.headers.get("x-api-key"):
        platform = "foundry"
    return Target(platform, base_path, is_gateway=True)


def _content(request: Outgoing) -> bytes:
    if isinstance(request.body, str):
        return request.body.encode(errors="replace")
    if isinstance(request.body, bytes | bytearray):
        return bytes(request.body)
    return b""


def address(url: Url) -> tuple[str, int | None]:
    return url.host, url.port or _DEFAULT_PORTS.get(url.scheme)


def is_loopback(host: str) -> bool:
    """By its name alone: nothing is looked up."""
    try:
        number = ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    return number.is_loopback or number.is_unspecified
