"""The corpus of other projects' recorded traffic. It is read in place, from the folder in MOCKCLAUDE_CORPUS."""

import gzip
import json
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from mockclaude.api import sse
from mockclaude.cassette.exchange import REQUEST_HEADERS, RESPONSE_HEADERS, Exchange, allowed
from tests.support import LONG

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


def traits(value, place=""):
    """The kinds of thing in a JSON value: each key with the type of its holder and of its value."""
    if isinstance(value, list):
        return set().union(*(traits(item, place) for item in value))
    if not isinstance(value, dict):
        return {(place, type(value), bool(value))}
    found = {(place, dict, bool(value))}
    for key, item in value.items():
        users_own = key in ("input", "input_schema", "schema")
        found |= {(place, key)} if users_own else traits(item, f"{value.get('type')}.{key}")
    return found


def traits_of(cassette):
    found = {cassette.project, cassette.usable, len(cassette.exchanges)}
    for each in cassette.exchanges:
        found |= {(each.method, each.route, each.status, bool(each.events))}
        found |= traits(each.request, "request") | traits(each.message or each.response, "response")
    return found


@cache
def varied():
    """Each cassette that shows something that the smaller ones do not. The long profile takes them all."""
    if LONG:
        return cassettes()
    seen, chosen = set(), []
    for cassette in sorted(cassettes(), key=lambda each: (not each.usable, len(each.exchanges))):
        if new := traits_of(cassette) - seen:
            seen |= new
            chosen.append(cassette)
    return chosen
