"""The application: the routes, the checks, the page, and how errors become replies."""

import contextlib
import json
import logging
from collections.abc import AsyncIterator, Sequence
from importlib import metadata, resources
from typing import Any

import anyio
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import ClientDisconnect

from dayzero.errors import InputError, StoreError
from dayzero.server.dispatch import WRITERS
from dayzero.server.guard import Guard
from dayzero.server.live_results import report_routes
from dayzero.server.metrics import Timing, new_registry
from dayzero.server.routes import read_routes, write_routes
from dayzero.server.service import Service

logger = logging.getLogger(__name__)
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}


def create_app(service: Service, api_key: str | None = None) -> FastAPI:
    @contextlib.asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        app.state.write_turns = anyio.Semaphore(WRITERS)
        yield
        service.close()

    app = FastAPI(title="dayzero", version=metadata.version("dayzero"), lifespan=lifespan, redoc_url=None)
    registry = new_registry(service)
    app.include_router(read_routes(service))
    app.include_router(write_routes(service))
    app.include_router(report_routes(service.store))
    app.add_middleware(Guard, api_key=api_key)
    app.add_middleware(Timing, registry=registry)
    _add_page_file(app, "/", "index.html", "text/html")
    _add_page_file(app, "/page.js", "page.js", "text/javascript")
    _add_page_file(app, "/page.css", "page.css", "text/css")
    _add_error_replies(app)

    # These three take no lock and no thread, so they answer however many requests are waiting.
    @app.get("/healthz")
    async def healthz() -> dict[str, str]:
        """The process answers."""
        return {"status": "ok"}

    @app.get("/readyz")
    async def readyz() -> dict[str, str]:
        """A model is serving. `store` says whether writes get through: while they do not, ranking goes on."""
        return {"status": "ready", "store": "up" if service.current.status().store_up else "down"}

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """For Prometheus."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    return app


def _add_page_file(app: FastAPI, path: str, name: str, media_type: str) -> None:
    content = (resources.files("dayzero.server") / "page" / name).read_bytes()

    async def send(request: Request) -> Response:
        return Response(content, headers=_PAGE_HEADERS, media_type=media_type)

    app.add_route(path, send, include_in_schema=False)


def _add_error_replies(app: FastAPI) -> None:
    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        return _unprocessable(error.errors())

    @app.exception_handler(InputError)
    async def refused(request: Request, error: InputError) -> Response:
        return _unprocessable([{"loc": ["body"], "msg": str(error), "type": "value_error"}])

    @app.exception_handler(ClientDisconnect)
    async def abandoned(request: Request, error: ClientDisconnect) -> Response:
        return Response(status_code=400)

    @app.exception_handler(StoreError)
    async def unavailable(request: Request, error: StoreError) -> Response:
        logger.warning(error)
        detail = "The store is unavailable. Send this again, with the same ids."
        return JSONResponse({"detail": detail}, 503, {"Retry-After": "1"})


def _unprocessable(problems: Sequence[Any]) -> Response:
    """In ASCII, as a client's text may not be valid Unicode."""
    return Response(json.dumps({"detail": problems}), 422, media_type="application/json")
