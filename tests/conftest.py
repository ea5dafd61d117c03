import compileall
import gc
import os
import socket
from ipaddress import ip_address

import pytest
from hypothesis import HealthCheck, settings

from mockclaude.double.double import Double
from tests.support import ROOT, Upstream

pytest_plugins = ["pytester"]

settings.register_profile(
    "quick", max_examples=30, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("quick"), derandomize=False, max_examples=3000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def pytest_sessionstart():
    """Where PYTHONDONTWRITEBYTECODE is set, each child process would otherwise compile the source again."""
    for folder in ("mockclaude", "plugin"):
        compileall.compile_dir(ROOT / folder, quiet=2)


def pytest_collection_finish():
    """What is imported by now stays to the end, so the garbage collector need not walk it again."""
    gc.freeze()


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


@pytest.fixture(autouse=True)
def own_faults_are_raised(monkeypatch):
    """Many tests of odd input ask only that nothing is raised."""

    def raise_again(double, error):
        raise error

    monkeypatch.setattr(Double, "_report_own_fault", raise_again)


@pytest.fixture
def upstream():
    with Upstream() as server:
        yield server
