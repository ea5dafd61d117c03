"""The tools that the API runs itself, whose calls and results come in one reply."""
