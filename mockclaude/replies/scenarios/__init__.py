"""Scenarios, and the files that they are written in."""
