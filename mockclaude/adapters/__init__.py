"""The ways in: in process, over a socket, through respx, and out to an upstream."""
