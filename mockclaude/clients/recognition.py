"""Which client sent a request, and what for."""

from collections.abc import Mapping

from ..common.values import Json, as_str
from .table import CLIENTS, Client, SideRequest

_SIDE_REQUESTS = [side for client in CLIENTS for side in client.side_requests]
_SIDE_OPENINGS = tuple(side.system or side.opening for side in _SIDE_REQUESTS)
_SUB_AGENT_HEADERS = [client.sub_agent_header for client in CLIENTS]


def client_of(headers: Mapping[str, str], system: list[Json]) -> Client | None:
    opening, user_agent = as_str(system[0].get("text")) if system else "", headers.get("user-agent", "")
    for client in CLIENTS:
        by_header = user_agent.startswith(client.user_agent) or client.session_header in headers
        if by_header or opening.startswith(client.system_openings):
            return client
    return None


def sub_agent_id(headers: Mapping[str, str]) -> str:
    """Empty for the main agent."""
    return next(filter(None, map(headers.get, _SUB_AGENT_HEADERS)), "")


def side_request(system: list[Json], last_message: list[Json]) -> SideRequest | None:
    for block in (*system, *last_message):
        if as_str(block.get("text")).startswith(_SIDE_OPENINGS):
            break
    else:
        return None
    for side in _SIDE_REQUESTS:
        blocks, opening = (system, side.system) if side.system else (last_message, side.opening)
        if any(as_str(block.get("text")).startswith(opening) for block in blocks):
            return side
    return None
