"""What is checked about a request, and how it is reported. `table.py` explains how the parts fit."""
