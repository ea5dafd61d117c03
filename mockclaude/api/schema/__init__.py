"""The shape of a request body.

description   its objects, generated from the SDK's types
departures    where the API differs from those
validators    checking a body against both
json_schema   the schemas that a request itself holds, for tools and for output
"""

from .departures import MOST_MESSAGES, SAMPLING
from .validators import (
    BLOCKS,
    HIDDEN_TAG,
    NOT_FOR_COUNTING,
    block_errors,
    field_errors,
    is_well_formed,
    request_fields,
    visible_path,
)

__all__ = [
    "BLOCKS",
    "HIDDEN_TAG",
    "MOST_MESSAGES",
    "NOT_FOR_COUNTING",
    "SAMPLING",
    "block_errors",
    "field_errors",
    "is_well_formed",
    "request_fields",
    "visible_path",
]
