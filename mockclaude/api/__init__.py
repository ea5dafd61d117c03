"""Facts about the Messages API, with no state."""
