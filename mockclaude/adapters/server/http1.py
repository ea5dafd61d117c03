"""uvicorn's HTTP/1.1, with a word for a client that expects HTTP/2."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_PREFACE = b"PRI * HTTP/2.0\r\n"
_ADVICE = (
    "mockclaude: a client opened with HTTP/2, and this server speaks HTTP/1.1. "
    "With AWS's JavaScript SDK, pass requestHandler: new NodeHttpHandler()"
)


class Http1(HttpToolsProtocol):
    def data_received(self, data: bytes) -> None:
        if not self.cycle and data.startswith(_PREFACE):
            self.logger.warning(_ADVICE)
            self.send_400_response(_ADVICE)
        else:
            super().data_received(data)
