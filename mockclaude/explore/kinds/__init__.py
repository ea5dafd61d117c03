"""Every kind of variation, in the order in which they are tried. A new one is a row in one of these modules."""

from . import calls, errors, length, mishaps, replies, shapes, stops, streams
from .kind import Kind

KINDS: dict[str, Kind] = {}
for _module in (replies, shapes, stops, errors, streams, calls, mishaps, length):
    KINDS |= {kind.name: kind for kind in _module.KINDS}
