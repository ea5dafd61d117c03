"""The environment variables that point a client at the double."""

import os
from collections.abc import Mapping

FAKE_KEY = "sk-ant-mockclaude-not-a-real-key"
# A name that never resolves: code that escapes interception, such as a subprocess, fails instead of going live.
NOWHERE = "https://mockclaude.invalid"
BASE_URL_VARIABLES = ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE")

_CREDENTIALS = (
    *("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_PROFILE", "ANTHROPIC_FEDERATION_RULE_ID", "ANTHROPIC_ORGANIZATION_ID"),
    *("ANTHROPIC_IDENTITY_TOKEN", "ANTHROPIC_IDENTITY_TOKEN_FILE", "ANTHROPIC_SERVICE_ACCOUNT_ID"),
    *("ANTHROPIC_WORKSPACE_ID", "ANTHROPIC_SCOPE", "ANTHROPIC_CUSTOM_HEADERS"),
)

Changes = dict[str, str | None]  # None removes the variable


def has_credentials() -> bool:
    return any(os.environ.get(name) for name in ("ANTHROPIC_API_KEY", *_CREDENTIALS))


def changes_for(url: str, *, recording: bool = False) -> Changes:
    """Recording keeps the real credentials, and invents a key only where there are none."""
    changes: Changes = dict.fromkeys(BASE_URL_VARIABLES, url)
    if not recording:
        changes |= {"ANTHROPIC_API_KEY": FAKE_KEY, **dict.fromkeys(name for name in _CREDENTIALS if name in os.environ)}
    elif not has_credentials():
        changes["ANTHROPIC_API_KEY"] = FAKE_KEY
    if url != NOWHERE:
        existing = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
        exempt = existing if existing == "*" else ",".join(filter(None, (existing, "127.0.0.1", "localhost")))
        changes |= dict.fromkeys(("NO_PROXY", "no_proxy"), exempt)
    return changes


def apply(changes: Mapping[str, str | None]) -> Changes:
    """Returns the changes that undo these."""
    previous: Changes = {name: os.environ.get(name) for name in changes}
    for name, value in changes.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    return previous


def for_command(url: str, *, recording: bool = False) -> dict[str, str]:
    merged = {**os.environ, **changes_for(url, recording=recording)}
    return {name: value for name, value in merged.items() if value is not None}
