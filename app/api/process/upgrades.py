"""Serves clients that offer to switch protocols, as Java's HttpClient and curl --http2 do.

uvicorn's parser stops at such an offer, and the request's body is lost (Kludex/uvicorn#2722). So the request is
parsed again without the offer. The class is changed in place, as `uvicorn app.main:app` chooses it before the app
is loaded.
"""

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_parse = HttpToolsProtocol.data_received


def decline_upgrades() -> None:
    """Make uvicorn answer a request that offers another protocol as if it had not."""
    # uvicorn holds back a request that it means to upgrade, and then calls its handler for WebSockets.
    HttpToolsProtocol._should_upgrade = lambda self: True  # type: ignore[method-assign]
    HttpToolsProtocol.handle_websocket_upgrade = _raise_again  # type: ignore[method-assign]
    HttpToolsProtocol.data_received = _parse_without_offers  # type: ignore[method-assign]


def _raise_again(self: HttpToolsProtocol) -> None:
    raise  # The parser's own exception says where in the data it stopped.


def _parse_without_offers(self: HttpToolsProtocol, data: bytes) -> None:
    while True:
        try:
            return _parse(self, data)
        except httptools.HttpParserUpgrade as stop:
            headers = [b"%s: %s\r\n" % pair for pair in self.headers if pair[0] != b"upgrade"]
            if len(headers) == len(self.headers):  # CONNECT stops the parser too.
                return self.send_400_response("Tunnels are not served.")
            method = self.parser.get_method()
            version = self.parser.get_http_version().encode()
            first_line = b"%s %s HTTP/%s\r\n" % (method, self.url, version)
            rest = data[stop.args[0] :]
            data = b"".join([first_line, *headers, b"\r\n", rest])
            self.parser = httptools.HttpRequestParser(self)
