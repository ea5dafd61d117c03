import os
import socket
from ipaddress import ip_address

import pytest
from hypothesis import HealthCheck, settings

from tests.support import Upstream

pytest_plugins = ["pytester"]

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("quick"), derandomize=False, max_examples=3000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def is_loopback(host):
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """No test may use a real key, or look up any host but this one."""
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "AWS_", "CLOUD_ML_", "GOOGLE_", "MOCKCLAUDE_TOKEN")) or name.lower() in (
            "http_proxy",
            "https_proxy",
            "all_proxy",
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    look_up, leaks = socket.getaddrinfo, []

    def guarded(host, *rest, **named):
        if not is_loopback(host.decode() if isinstance(host, bytes) else host):
            leaks.append(host)
            raise OSError(f"tests stay on loopback: {host}")
        return look_up(host, *rest, **named)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    yield
    assert not leaks


@pytest.fixture
def upstream():
    with Upstream() as server:
        yield server
