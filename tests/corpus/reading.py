"""The corpus of other projects' recorded traffic. It is read in place, from the folder in MOCKCLAUDE_CORPUS."""

import gzip
import json
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from mockclaude.api import sse
from mockclaude.cassette.exchange import REQUEST_HEADERS, RESPONSE_HEADERS, Exchange, allowed

VARIABLE = "MOCKCLAUDE_CORPUS"


def folder():
    return Path(os.environ[VARIABLE]) if os.environ.get(VARIABLE) else None


@dataclass
class Cassette:
    project: str
    path: str
    usable: bool  # false where the request on file is not the one that the API answered
    exchanges: list
    raw: list


def to_exchange(raw):
    return Exchange(
        method=raw["method"],
        path=raw["path"],
        request_headers=allowed(raw["request_headers"], REQUEST_HEADERS),
        request=raw["request"],
        status=raw["status"],
        response_headers=allowed(raw["response_headers"], RESPONSE_HEADERS),
        response=raw.get("response"),
        events=sse.parse(raw["sse"]) if "sse" in raw else None,
    )


@cache
def cassettes():
    found = []
    for path in sorted((folder() / "exchanges").glob("*.jsonl.gz")):
        with gzip.open(path, "rt", encoding="utf-8") as lines:
            for entry in map(json.loads, lines):
                usable = not any(
                    word in entry.get("altered", "") for word in ("edited", "content-length", "text replaced")
                )
                exchanges = list(map(to_exchange, entry["exchanges"]))
                found.append(Cassette(entry["source"], entry["path"], usable, exchanges, entry["exchanges"]))
    return found
