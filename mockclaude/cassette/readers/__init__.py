"""Reading other recorders' files."""
