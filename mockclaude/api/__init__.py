"""Facts about the Messages API. Nothing here imports from the rest of the package."""
