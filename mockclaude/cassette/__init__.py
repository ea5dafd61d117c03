"""Recordings: their formats, and how they are scrubbed, replayed and audited."""
