"""The console in a browser, served from this process under a path prefix, as a proxy would."""

import contextlib
import socket
import threading
from pathlib import Path

import uvicorn
from starlette.responses import Response

from dayzero.server.app import create_app
from dayzero.server.service import Service
from tests.live.servers import wait_for

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
PREFIX = "/recs"


@contextlib.contextmanager
def console_of(model, key=None):
    """Gives the service, with the console's `url`."""
    service = Service(Path(model), None, {})
    app = create_app(service, key)

    async def proxy(scope, receive, send):
        if scope["type"] != "http":
            await app(scope, receive, send)
        elif scope["path"].startswith(f"{PREFIX}/"):
            await app(scope | {"path": scope["path"].removeprefix(PREFIX)}, receive, send)
        else:
            await Response(status_code=502)(scope, receive, send)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = uvicorn.Server(uvicorn.Config(proxy, log_config=None, access_log=False))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        service.url = f"http://127.0.0.1:{listener.getsockname()[1]}{PREFIX}/"
        try:
            wait_for(lambda: server.started)
            yield service
        finally:
            server.should_exit = True
            thread.join()
