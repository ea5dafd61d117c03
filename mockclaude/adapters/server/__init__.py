"""The double as an HTTP server, with its control routes and inspector."""
