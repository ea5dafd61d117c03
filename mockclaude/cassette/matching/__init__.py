"""Finding the recording for a request. `replay.py` has the account of it."""
