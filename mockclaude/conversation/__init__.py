"""What the model would see: histories, threads, the prompt cache, and their size in tokens."""
