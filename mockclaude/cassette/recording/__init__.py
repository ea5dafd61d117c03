"""Making a recording, and saving it without loss. `recorder.py` has the account of it."""
