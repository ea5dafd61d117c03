"""Where replies come from, and how one is fitted to its request."""
