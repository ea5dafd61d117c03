"""Catching the requests of clients in this process."""
