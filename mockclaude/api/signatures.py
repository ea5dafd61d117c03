"""Signatures and ids that look like the API's.

A signature describes its own block, so that it verifies after a restart. It is the base64 of:

    header    opens as a real one of that model's generation does
    MAC       of the facts and the model's name
    facts     the `Seal`, packed and whitened
    model     its name
    filler    as much as the reasoning is long
    MAC       of all of the above
    ending

Users store signatures, so this layout must stay readable.
"""

import hmac
import struct
from base64 import b64decode, b64encode
from hashlib import blake2b, shake_128
from typing import NamedTuple

from .blocks import SIGNATURE_OVERHEAD, SIGNATURE_PER_UNIT
from .values import to_bytes

_SIGNER = hmac.new(b"mockclaude signs test data; this key protects nothing", digestmod="sha256")
_LAYOUT = struct.Struct(">12sHH13s8s8s8s8s?B")
_HEADER_BYTES = 6
_MAC_BYTES = 12
_ENDING = b"\x18\x01"
FIRST = bytes(13)  # `previous` of a block that no other came before

_BASE58 = b"123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
_TO_BASE58 = (_BASE58 * 5)[:256]
CALL_PREFIXES = {"tool_use": "toolu_01", "server_tool_use": "srvtoolu_01", "mcp_tool_use": "mcptoolu_01"}


class Prefix(NamedTuple):
    """Digests of what came before a thinking block."""

    system: bytes
    tools: bytes
    messages: bytes


_NO_PREFIX = Prefix(bytes(8), bytes(8), bytes(8))


class Seal(NamedTuple):
    """What the API knows about a thinking block from its signature alone."""

    model: str
    run: bytes  # 12 bytes, shared by blocks that were produced side by side
    position: int
    length: int
    previous: bytes = FIRST
    prefix: Prefix | None = None
    text: bytes = bytes(8)  # a digest of the visible text; zeros if unknown

    @property
    def identity(self) -> bytes:
        return self.run + bytes([self.position % 256])


def sign(seal: Seal, generation: float, reasoning_units: float, *, key_like: bool = False) -> str:
    model = to_bytes(seal.model)[:255]
    prefix = seal.prefix or _NO_PREFIX
    is_bound = seal.prefix is not None
    facts = _LAYOUT.pack(seal.run, seal.position, seal.length, seal.previous, *prefix, seal.text, is_bound, len(model))

    characters = SIGNATURE_OVERHEAD + int(reasoning_units * SIGNATURE_PER_UNIT)
    taken = _HEADER_BYTES + len(facts) + len(model) + _MAC_BYTES + len(_ENDING)
    filler_size = max(48, characters * 3 // 4 - taken)
    filler = shake_128(facts + model).digest(filler_size)

    mac = _mac(facts + model)
    body = _header(generation, filler_size) + mac + _whiten(facts, mac) + model
    if key_like:
        # Real signatures are random enough to hold, by chance, what a secret scanner takes for a Google API key.
        lure = b64encode(filler, b"xy")[:36]
        body += filler[: -len(body) % 3]  # so that base64 spells what follows as it is written
        body += b64decode(b"+++/AIza" + lure + b"/+++")
    body += filler
    return b64encode(body + _mac(body) + _ENDING).decode()


def verify(token: str) -> Seal | None:
    """None unless it is one of our signatures, unchanged."""
    try:
        raw = b64decode(token, validate=True)
    except ValueError:
        return None
    body = raw[: -_MAC_BYTES - len(_ENDING)]
    # Decoding ignores the spare bits of the last character, so the text itself is compared.
    if b64encode(body + _mac(body) + _ENDING).decode() != token:
        return None

    start = _HEADER_BYTES + _MAC_BYTES
    end = start + _LAYOUT.size
    mac = body[_HEADER_BYTES:start]
    facts = _whiten(body[start:end], mac)
    run, position, length, previous, *digests, text, is_bound, model_size = _LAYOUT.unpack(facts)
    model = body[end : end + model_size].decode("utf-8", "replace")
    prefix = Prefix(*digests) if is_bound else None
    return Seal(model, run, position, length, previous, prefix, text)


def _header(generation: float, size: int) -> bytes:
    length = bytes([0x80 | size & 0x7F, size >> 7 & 0x7F])
    if generation < 4.7:
        return b"\x12" + length + b"\x0a\x46\x08"  # "E", a length, "CkYI"
    if generation <= 5:
        return b"\x08\x02\x12" + length + b"\x0a"  # "CAIS"
    return b"\x08\x04\x12" + length + b"\x0a"  # "CAQS"


def _mac(data: bytes) -> bytes:
    signer = _SIGNER.copy()
    signer.update(data)
    return signer.digest()[:_MAC_BYTES]


def _whiten(data: bytes, nonce: bytes) -> bytes:
    """Hides the runs of zeros, which no real signature has. Doing it twice undoes it."""
    noise = shake_128(nonce).digest(len(data))
    return (int.from_bytes(data) ^ int.from_bytes(noise)).to_bytes(len(data))


def make_id(prefix: str, source: bytes) -> str:
    """An id that depends only on what it is made from.

    `prefix` is its fixed opening, such as `msg_011C`. 24 characters follow the underscore, or 22 if the prefix is bare.
    """
    fixed = prefix.rpartition("_")[2]
    size = 24 - len(fixed) if fixed else 22
    noise = blake2b(prefix.encode() + source, digest_size=size).digest()
    return prefix + noise.translate(_TO_BASE58).decode()
