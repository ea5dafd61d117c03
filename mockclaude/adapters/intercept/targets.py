"""Which URLs are Claude's: each platform's hosts, and the base URLs that the user has configured."""

import os
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from ...platforms import NAMES, PLATFORMS
from ...platforms.bedrock import target_of
from . import claims
from .environment import NOWHERE, PLATFORM_OF_VARIABLE, RUNTIME_VARIABLES

_DEFAULT_PORTS = {"http": 80, "https": 443}


class Url(NamedTuple):
    """The parts of an httpx URL that matter here."""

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


class Target(NamedTuple):
    platform: str
    base_path: str  # the part of the URL's path that belongs to its base URL


@lru_cache(maxsize=64)
def _base(base_url: str) -> tuple[tuple[str, int | None], str]:
    url = Url.parse(base_url)
    return _address(url), url.path.rstrip("/").removesuffix("/v1/messages").removesuffix("/v1")


def _address(url: Url) -> tuple[str, int | None]:
    return url.host, url.port or _DEFAULT_PORTS.get(url.scheme)


@lru_cache(maxsize=64)
def claimant(host: str, path: str) -> str | None:
    """The name of the platform whose own URL this is."""
    return next((platform.name for platform in PLATFORMS if platform.claims(host, path)), None)


def find(claim: claims.Claim | None, url: Url) -> Target | None:
    """None if the request is not for Claude, or is for a platform that the double leaves alone."""
    wanted = claim.platforms if claim else NAMES
    if f"https://{(host := url.host)}" == NOWHERE:
        return Target("anthropic", "")
    if name := claimant(host, url.path):
        return Target(name, "") if name in wanted else None
    configured = [(name, value) for name in PLATFORM_OF_VARIABLE if (value := os.environ.get(name))]
    for variable, base_url in claims.base_urls(claim, configured):
        (address, path), name = _base(base_url), PLATFORM_OF_VARIABLE[variable]
        is_under = name in wanted and _address(url) == address and url.path.startswith(f"{path}/")
        if is_under and (variable not in RUNTIME_VARIABLES or target_of(url.path.removeprefix(path))):
            return Target(name, path)
    return None


def by_path(path: str) -> str | None:
    """The base path, if this path names Claude as Bedrock or Vertex does. A mock or a gateway may be at any host."""
    base, start, rest = path.partition("/model/")
    if target_of(start + rest):
        return base
    is_vertex = "/publishers/anthropic/models/" in path and path.endswith(("rawPredict", "RawPredict"))
    return path.partition("/projects/")[0] if is_vertex else None


def find_for_botocore(claim: claims.Claim | None, url: str) -> Target | None:
    """A gateway that is Claude's for one client may serve botocore with other models and services."""
    parsed = Url.parse(url)
    base_path = by_path(parsed.path)
    return Target("bedrock", base_path) if base_path is not None and find(claim, parsed) else None
