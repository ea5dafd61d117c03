"""Where the API is, and how much it takes."""

API_URL = "https://api.anthropic.com"
MESSAGES = "/v1/messages"
COUNT_TOKENS = "/v1/messages/count_tokens"
MAX_BODY_BYTES = 128 * 1024 * 1024
