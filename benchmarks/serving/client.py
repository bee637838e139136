"""A client that costs little, so that the figures are the server's."""

import http.client
import json

from tests.live.servers import Server


class Client:
    """One connection, for one thread."""

    def __init__(self, server: Server) -> None:
        self._connection = http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=300)

    def send(self, method: str, path: str, body: bytes | None = None) -> bytes:
        self._connection.request(method, path, body, {"Content-Type": "application/json"})
        reply = self._connection.getresponse()
        content = reply.read()
        assert reply.status < 300, content
        return content

    def post(self, route: str, body: bytes) -> bytes:
        return self.send("POST", f"/v1/{route}", body)


def encoded(**body: object) -> bytes:
    return json.dumps(body, default=str).encode()
