"""Cassettes made without a socket."""

from mockclaude import MockClaude, files
from mockclaude.api.stream import Style, to_events
from mockclaude.cassette.exchange import Exchange
from mockclaude.cassette.format.encoding import Encoder
from mockclaude.cassette.readers import vcrpy
from mockclaude.double.exchanges import claude_traffic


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


def from_vcrpy(document):
    return claude_traffic(vcrpy.interactions(document)).exchanges
