"""Facts about the Messages API, its values, and what the model would see of a request."""
