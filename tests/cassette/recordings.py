"""Cassettes made without a socket."""

from mockclaude import MockClaude
from mockclaude.api.stream import Style, to_events
from mockclaude.cassette import files
from mockclaude.cassette.exchange import Exchange
from mockclaude.cassette.format.encoding import Encoder


def exchanges_of(claude):
    return [
        Exchange(request=request.body, events=to_events(request.response, Style()))
        if request.body.get("stream")
        else Exchange(request=request.body, response=request.response)
        for request in claude.requests
    ]


def save(path, claude):
    path.write_text(Encoder(exchanges_of(claude)).text(), encoding="utf-8")
    return path


def whole_text(path):
    """All that a cassette says. The file breaks long text into pieces, where a search would miss a secret."""
    return repr(files.load(path).exchanges)


def unchecked():
    return MockClaude(check="off", seed=7)
