"""What is known about particular clients. `table.py` holds every fact, and no other file names a client."""
