"""Putting a client through awkward replies, to find what it gets wrong."""
