"""The double itself: HTTP in, HTTP out, and no I/O. `double.py` has the account of how a request passes through."""
