"""The cassette format, which docs/reference/cassettes.md describes."""
