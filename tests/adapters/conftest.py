import socket

import pytest

from tests.conftest import is_loopback


@pytest.fixture(autouse=True)
def bare_machine(monkeypatch, tmp_path_factory):
    """No credentials in any file, and no connection off loopback, even to an address that needs no look-up."""
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    leaks = []

    def guarded(original):
        def connect(self, address):
            if self.family in (socket.AF_INET, socket.AF_INET6) and not is_loopback(address[0]):
                leaks.append(address)
                raise OSError(f"tests stay on loopback: {address}")
            return original(self, address)

        return connect

    for name in ("connect", "connect_ex"):
        monkeypatch.setattr(socket.socket, name, guarded(getattr(socket.socket, name)))
    yield
    assert not leaks
