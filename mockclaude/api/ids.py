"""Ids that look like the API's and depend only on what they are made from."""

from hashlib import blake2b

_BASE58 = b"123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
_TO_BASE58 = (_BASE58 * 5)[:256]
CALL_PREFIXES = {"tool_use": "toolu_01", "server_tool_use": "srvtoolu_01", "mcp_tool_use": "mcptoolu_01"}


def make_id(prefix: str, source: bytes) -> str:
    """`prefix` is the id's fixed opening, such as `msg_011C`. 24 characters follow the underscore; 22 if bare."""
    size = 22 if prefix.endswith("_") else 25 + prefix.rindex("_") - len(prefix)
    return prefix + blake2b(prefix.encode() + source, digest_size=size).digest().translate(_TO_BASE58).decode()
