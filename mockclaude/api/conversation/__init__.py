"""What the model would see of a request: histories, threads, context edits, files, the prompt cache, token counts."""
