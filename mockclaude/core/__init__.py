"""The one way from an operation to its result, and the interfaces that plug into it. It does no I/O."""
