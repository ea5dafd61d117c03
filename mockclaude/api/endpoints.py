"""Where the API is, and how much it takes."""

from functools import lru_cache

API_URL = "https://api.anthropic.com"
MESSAGES = "/v1/messages"
COUNT_TOKENS = "/v1/messages/count_tokens"
BATCHES = "/v1/messages/batches"
MAX_BODY_BYTES = 128 * 1024 * 1024
_LARGER_BODIES = {BATCHES: 256 * 1024 * 1024, "/v1/files": 501 * 1024 * 1024}  # a file of 500 MB, and its wrapping


@lru_cache(maxsize=16)
def max_body_bytes(path: str) -> int:
    return next((limit for route, limit in _LARGER_BODIES.items() if path.endswith(route)), MAX_BODY_BYTES)
