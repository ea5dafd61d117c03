"""The cassette format, which docs/cassette-format.md describes."""
