"""The environment variables that point a client at the double."""

import os
from collections.abc import Collection, Mapping

from ...api.secrets.credentials import is_secret_header
from ...platforms import NAMES

FAKE_KEY = "sk-ant-mockclaude-not-a-real-key"
FAKE_AWS_KEY = "MOCKCLAUDENOTAREALKEY"
FAKE_NAME = "mockclaude-stand-in"  # of a project, a workspace or a resource
AWS_REGION, GOOGLE_REGION = "us-east-1", "global"
# A name that never resolves: code that escapes interception fails instead of going live.
NOWHERE_HOST = "mockclaude.invalid"
NOWHERE = f"https://{NOWHERE_HOST}"
BASE_URL_VARIABLES = ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE")
# Other makers' models are behind these too.
_SHARED_VARIABLES = ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_BEDROCK_RUNTIME_ENDPOINT", "AWS_ENDPOINT_URL")
RUNTIME_VARIABLES = ("ANTHROPIC_BEDROCK_BASE_URL", *_SHARED_VARIABLES)
_GOOGLE_CLOUD_PATH = "/v1/projects/{PROJECT}/locations/{LOCATION}/workspaces/{WORKSPACE_ID}/invoke"
# Each with its platform, and that platform's path on our server.
_CLOUD_URLS = {
    "ANTHROPIC_BEDROCK_BASE_URL": ("bedrock", ""),
    "ANTHROPIC_BEDROCK_MANTLE_BASE_URL": ("bedrock", "/mantle/anthropic"),
    "ANTHROPIC_VERTEX_BASE_URL": ("vertex", "/v1"),
    "ANTHROPIC_FOUNDRY_BASE_URL": ("foundry", "/anthropic"),
    "ANTHROPIC_AWS_BASE_URL": ("aws", ""),
    "ANTHROPIC_GOOGLE_CLOUD_BASE_URL": ("google-cloud", _GOOGLE_CLOUD_PATH),
}
PLATFORM_OF_VARIABLE = {
    **dict.fromkeys(BASE_URL_VARIABLES, "anthropic"),
    **{name: platform for name, (platform, _) in _CLOUD_URLS.items()},
    **dict.fromkeys(_SHARED_VARIABLES, "bedrock"),
}
# What a cloud client reads as it is built, and should not find changed if it is in this process.
CLOUD_VARIABLES = (*_CLOUD_URLS, *_SHARED_VARIABLES[:2], "ANTHROPIC_FOUNDRY_RESOURCE")

_CUSTOM_HEADERS = "ANTHROPIC_CUSTOM_HEADERS"
_CREDENTIALS = (
    *("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_PROFILE", "ANTHROPIC_FEDERATION_RULE_ID", "ANTHROPIC_ORGANIZATION_ID"),
    *("ANTHROPIC_IDENTITY_TOKEN", "ANTHROPIC_IDENTITY_TOKEN_FILE", "ANTHROPIC_SERVICE_ACCOUNT_ID"),
    *("ANTHROPIC_WORKSPACE_ID", "ANTHROPIC_SCOPE"),
)
_CLOUD_KEYS = {"ANTHROPIC_FOUNDRY_API_KEY": "foundry", "ANTHROPIC_AWS_API_KEY": "aws"}
_AWS_CREDENTIALS = (
    *("AWS_ACCESS_KEY_ID", "AWS_PROFILE", "AWS_DEFAULT_PROFILE", "AWS_WEB_IDENTITY_TOKEN_FILE"),
    *("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI"),
)
# What a client in another process cannot be built without.
_NEEDED = {
    "vertex": {"CLOUD_ML_REGION": GOOGLE_REGION, "ANTHROPIC_VERTEX_PROJECT_ID": FAKE_NAME},
    "foundry": {"ANTHROPIC_FOUNDRY_API_KEY": FAKE_KEY},
    "aws": {"ANTHROPIC_AWS_WORKSPACE_ID": FAKE_NAME},
    "google-cloud": {"ANTHROPIC_GOOGLE_CLOUD_WORKSPACE_ID": FAKE_NAME},
}

Changes = dict[str, str | None]  # None removes the variable


def _custom_headers(*, secret: bool) -> list[str]:
    lines = filter(str.strip, os.environ.get(_CUSTOM_HEADERS, "").split("\n"))
    return [line for line in lines if is_secret_header(line.partition(":")[0].strip().lower()) == secret]


def has_credentials() -> bool:
    return any(map(os.environ.get, ("ANTHROPIC_API_KEY", *_CREDENTIALS))) or bool(_custom_headers(secret=True))


def changes_for(url: str, *, recording: bool = False, platforms: Collection[str] = NAMES) -> Changes:
    """Recording keeps the real credentials, and invents a key only where there are none."""
    has_a_server = url != NOWHERE
    changes: Changes = {}
    if "anthropic" in platforms:
        changes |= _first_party(url, recording)
    if has_a_server or not recording:
        changes |= _cloud_urls(url, platforms)
    if not recording:
        for name, platform in _CLOUD_KEYS.items():
            if platform in platforms and name in os.environ:
                changes[name] = FAKE_KEY
    if has_a_server and not recording:
        changes |= _stand_ins(platforms)
    if has_a_server:
        changes |= proxy_exemption(os.environ)
    return changes


def base_urls_for(url: str, platforms: Collection[str], *, recording: bool) -> dict[str, str]:
    """The base URLs that only Claude's clients read, for a child that did not ask for a server."""
    changes: Changes = {}
    if "anthropic" in platforms:
        changes |= dict.fromkeys(BASE_URL_VARIABLES, url)
    if not recording:  # a cloud's client must sign for the cloud's own host
        changes |= _cloud_urls(url, platforms)
    return {name: value for name, value in changes.items() if value and name not in _SHARED_VARIABLES}


def proxy_exemption(variables: Mapping[str, str]) -> dict[str, str]:
    existing = variables.get("no_proxy") or variables.get("NO_PROXY")
    hosts = []
    if existing:
        hosts = existing.split(",")
    if existing != "*":
        hosts += [host for host in ("127.0.0.1", "localhost") if host not in hosts]
    return dict.fromkeys(("NO_PROXY", "no_proxy"), ",".join(hosts))


def _first_party(url: str, recording: bool) -> Changes:
    changes: Changes = dict.fromkeys(BASE_URL_VARIABLES, url)
    if not recording:
        changes["ANTHROPIC_API_KEY"] = FAKE_KEY
        for name in _CREDENTIALS:
            if name in os.environ:
                changes[name] = None
        if _CUSTOM_HEADERS in os.environ:
            changes[_CUSTOM_HEADERS] = "\n".join(_custom_headers(secret=False)) or None
    elif not has_credentials():
        changes["ANTHROPIC_API_KEY"] = FAKE_KEY
    return changes


def _cloud_urls(url: str, platforms: Collection[str]) -> Changes:
    defaults = {"PROJECT": os.environ.get("GOOGLE_CLOUD_PROJECT"), "LOCATION": GOOGLE_REGION, "WORKSPACE_ID": None}
    parts = {}
    for part, default in defaults.items():
        parts[part] = os.environ.get(f"ANTHROPIC_GOOGLE_CLOUD_{part}") or default or FAKE_NAME
    changes: Changes = {}
    for name, (platform, path) in _CLOUD_URLS.items():
        if platform in platforms:
            changes[name] = url + path.format_map(parts)
    if "foundry" in platforms and "ANTHROPIC_FOUNDRY_RESOURCE" in os.environ:  # the SDK refuses it beside a base URL
        changes["ANTHROPIC_FOUNDRY_RESOURCE"] = None
    if "bedrock" in platforms and url != NOWHERE:
        changes |= dict.fromkeys(_SHARED_VARIABLES[:2], url)  # the second is LiteLLM's
    return changes


def _stand_ins(platforms: Collection[str]) -> Changes:
    """For clients in other processes. AWS settings that exist are kept, since other services need them."""
    needed = {name: value for platform in platforms for name, value in _NEEDED.get(platform, {}).items()}
    if "bedrock" in platforms or "aws" in platforms:
        has_config = _aws_file_exists("AWS_CONFIG_FILE", "config")
        has_file = has_config or _aws_file_exists("AWS_SHARED_CREDENTIALS_FILE", "credentials")
        if not (has_file or any(map(os.environ.get, _AWS_CREDENTIALS))):
            needed |= dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), FAKE_AWS_KEY)
        if not has_config:
            region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or AWS_REGION
            needed |= dict.fromkeys(("AWS_REGION", "AWS_DEFAULT_REGION"), region)
    changes: Changes = {name: value for name, value in needed.items() if not os.environ.get(name)}
    if "anthropic" in platforms and ("vertex" in platforms or "google-cloud" in platforms):
        # Nothing else keeps Google's clients from asking for a token. Every client of the SDK sends it.
        changes[_CUSTOM_HEADERS] = "\n".join([*_custom_headers(secret=False), f"Authorization: Bearer {FAKE_KEY}"])
    return changes


def _aws_file_exists(variable: str, name: str) -> bool:
    return os.path.isfile(os.path.expanduser(os.environ.get(variable) or f"~/.aws/{name}"))


def apply(changes: Mapping[str, str | None]) -> None:
    for name, value in changes.items():
        if value is not None:
            os.environ[name] = value
        elif name in os.environ:
            del os.environ[name]


def swap(changes: Mapping[str, str | None]) -> Changes:
    """Applies these, and returns the changes that undo them."""
    previous: Changes = {name: os.environ.get(name) for name in changes}
    apply(changes)
    return previous


def for_command(url: str, *, recording: bool = False, platforms: Collection[str] = NAMES) -> dict[str, str]:
    merged = {**os.environ, **changes_for(url, recording=recording, platforms=platforms)}
    return {name: value for name, value in merged.items() if value is not None}
