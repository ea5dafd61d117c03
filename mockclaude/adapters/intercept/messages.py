"""What a spawned Python child and its parent say to each other, as JSON.

A response crosses as data, with its pauses and its lost connection, so that the child's own library acts them out.
"""

import json
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

from ...api.http import Chunk, Drop, HttpRequest, Pause, Response

VARIABLE = "MOCKCLAUDE_PARENT"  # it holds an `Invitation`


class Invitation(NamedTuple):
    """What a child is told of the double, or the guard, under which it starts."""

    url: str  # of the server that its base URL variables name
    port: int  # on which its parent listens
    ticket: str  # stands for the test that started it
    platforms: list[str]
    has_a_double: bool
    recording: bool


def send(connection: Any, message: object) -> None:
    connection.send_bytes(json.dumps(message).encode())


def receive(connection: Any) -> Any:
    return json.loads(connection.recv_bytes())


def dump_request(http: HttpRequest) -> dict[str, Any]:
    return http._asdict() | {"headers": dict(http.headers), "body": http.body.decode("latin-1"), "locate": None}


def load_request(fields: dict[str, Any], origin: str | None) -> HttpRequest:
    http = HttpRequest(**fields)._replace(body=fields["body"].encode("latin-1"))
    if origin:
        return http._replace(locate=partial(str, origin))
    return http


def dump_response(response: Response) -> dict[str, Any]:
    return {
        "status": response.status,
        "headers": response.headers,
        "chunks": _dump_chunks(response.chunks),
        "before": _dump_chunks(response.before),
        "awaits_progress": response.on_progress is not None,
    }


def load_response(fields: dict[str, Any]) -> Response:
    headers = [(name, value) for name, value in fields["headers"]]
    return Response(fields["status"], headers, _load_chunks(fields["chunks"]), _load_chunks(fields["before"]))


def _dump_chunks(chunks: Iterable[Chunk]) -> list[str | float | None]:
    dumped: list[str | float | None] = []
    for chunk in chunks:
        if isinstance(chunk, Pause):
            dumped.append(chunk.seconds)
        elif isinstance(chunk, Drop):
            dumped.append(None)
        else:
            dumped.append(chunk.decode("latin-1"))
    return dumped


def _load_chunks(dumped: Iterable[str | float | None]) -> list[Any]:
    chunks: list[Chunk] = []
    for each in dumped:
        if each is None:
            chunks.append(Drop())
        elif isinstance(each, str):
            chunks.append(each.encode("latin-1"))
        else:
            chunks.append(Pause(each))
    return chunks
