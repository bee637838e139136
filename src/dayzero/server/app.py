"""The application, and running it under uvicorn."""

import contextlib
import gc
import json
import logging
import socket
import sys
from collections.abc import AsyncIterator
from importlib import metadata, resources
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from threadpoolctl import threadpool_limits

from dayzero.base.files import PathLike
from dayzero.errors import InputError, StoreError
from dayzero.server.guard import Guard, is_loopback
from dayzero.server.metrics import Timing, new_registry
from dayzero.server.routes import routes
from dayzero.server.service import Service

logger = logging.getLogger(__name__)
_PAGE = {
    "/": ("index.html", "text/html"),
    "/page.js": ("page.js", "text/javascript"),
    "/page.css": ("page.css", "text/css"),
}
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}
_SHOWN_PROBLEMS = 5


def create_app(service: Service, api_key: str | None = None) -> FastAPI:
    @contextlib.asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        service.close()

    app = FastAPI(title="dayzero", version=metadata.version("dayzero"), lifespan=lifespan, redoc_url=None)
    registry = new_registry(service)
    app.include_router(routes(service))
    app.add_middleware(Guard, api_key=api_key)
    app.add_middleware(Timing, registry=registry)

    @app.get("/healthz")
    async def healthz() -> dict[str, str]:
        """The process answers."""
        return {"status": "ok"}

    @app.get("/readyz")
    async def readyz() -> dict[str, str]:
        """A model is serving. It stays ready while the store is down, as ranking goes on."""
        return {"status": "ready", "store": "up" if service.current.store_is_up else "down"}

    @app.get("/metrics", response_class=Response)
    def metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    async def page(request: Request) -> Response:
        name, kind = _PAGE[request.scope["path"]]
        return Response((resources.files("dayzero.server") / "page" / name).read_bytes(), 200, _PAGE_HEADERS, kind)

    for path in _PAGE:
        app.add_route(path, page, include_in_schema=False)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        """Without the input, which may be huge or not fit for JSON."""
        problems = error.errors()[:_SHOWN_PROBLEMS]
        return _unprocessable([{key: each[key] for key in ("loc", "msg", "type")} for each in problems])

    @app.exception_handler(InputError)
    async def refused(request: Request, error: InputError) -> Response:
        return _unprocessable([{"loc": ["body"], "msg": str(error), "type": "value_error"}])

    @app.exception_handler(StoreError)
    async def unavailable(request: Request, error: StoreError) -> Response:
        logger.warning(error)
        return JSONResponse(
            {"detail": "The store is unavailable. Send this again, with the same ids."}, 503, {"Retry-After": "1"}
        )

    return app


def _unprocessable(problems: list[dict[str, Any]]) -> Response:
    return Response(json.dumps({"detail": problems}), 422, media_type="application/json")


def serve(model: Path, store: PathLike, host: str, port: int, api_key: str | None, settings: dict[str, Any]) -> None:
    if not api_key and not is_loopback(host):
        raise InputError(
            f"{host} can be reached from other machines, so it needs an API key. "
            "Set DAYZERO_API_KEY or give --api-key-file."
        )
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"Cannot listen on {host} port {port}: {error.strerror}.") from None
    # Accepted connections inherit this. Without it, a reply's headers and body wait on each other for 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    service = Service(model, store, settings)
    # A query should not wait long behind a thread that is writing, nor behind a collection of start-up objects.
    sys.setswitchinterval(0.0002)
    gc.freeze()
    gc.set_threshold(50_000)  # a batch makes many short-lived objects, and no cycles
    threadpool_limits(1, "blas")
    address = f"[{host}]" if ":" in host else host
    logger.info(
        f"Serving model {service.current.version} at http://{address}:{listener.getsockname()[1]}, "
        f"with the store {service.current.store.name}."
    )
    # No access log: paths hold users' ids.
    config = uvicorn.Config(
        create_app(service, api_key), log_level="warning", access_log=False, timeout_graceful_shutdown=30
    )
    uvicorn.Server(config).run([listener])
