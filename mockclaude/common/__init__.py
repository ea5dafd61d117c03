"""Plumbing that knows nothing of the API: JSON values, HTTP as data, and hiding secrets."""
