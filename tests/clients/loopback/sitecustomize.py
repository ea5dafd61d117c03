"""Keeps a Python client on loopback. Python runs this at start-up, from PYTHONPATH."""

import atexit
import os
import sys
from ipaddress import ip_address

refused = []


def is_loopback(host):
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def check(host):
    if host is not None and not is_loopback(host.decode() if isinstance(host, bytes) else host):
        refused.append(host)
        raise OSError(f"tests stay on loopback: {host}")


def audit(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        check(arguments[0])
    elif event in ("socket.connect", "socket.sendto", "socket.sendmsg") and isinstance(arguments[1], tuple):
        check(arguments[1][0])


@atexit.register
def fail_if_any_was_refused():
    """Credential chains and telemetry swallow the error."""
    if refused:
        print(f"tests stay on loopback: {refused}", flush=True)
        os._exit(70)


sys.addaudithook(audit)
