"""The double itself, with no I/O of its own but saving a recording: requests in, responses out."""
