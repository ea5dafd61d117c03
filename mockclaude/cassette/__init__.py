"""Recordings: their formats, and how they are scrubbed, replayed and saved.

exchange       one request and its answer, which all the rest works on
files          where a cassette is, what it holds, and reading our own
format/        our file format
readers/       other recorders' file formats
scrub          taking secrets out, with `placeholders` in their place
matching/      which recording answers a request, or why none does
recording/     what a run adds to a cassette, and what it replaces
"""
