"""The application: the routes, the checks, the console, and how errors become replies."""

import contextlib
import json
import logging
from collections.abc import AsyncIterator, Sequence
from importlib import metadata
from typing import Any

import anyio
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import ClientDisconnect

from dayzero.errors import InputError, StoreError
from dayzero.server.browsing import browsing_routes
from dayzero.server.console import add_console
from dayzero.server.dispatch import WRITERS
from dayzero.server.guard import Guard
from dayzero.server.live_results import report_routes
from dayzero.server.metrics import Timing, new_registry
from dayzero.server.routes import read_routes, write_routes
from dayzero.server.service import Service

logger = logging.getLogger(__name__)


def create_app(service: Service, api_key: str | None = None) -> FastAPI:
    @contextlib.asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        app.state.write_turns = anyio.Semaphore(WRITERS)
        yield
        service.close()

    app = FastAPI(
        title="dayzero", version=metadata.version("dayzero"), lifespan=lifespan, docs_url=None, redoc_url=None
    )
    registry = new_registry(service)
    app.include_router(read_routes(service))
    app.include_router(write_routes(service))
    app.include_router(report_routes(service.store))
    app.include_router(browsing_routes(service))
    app.add_middleware(Guard, api_key=api_key)
    app.add_middleware(Timing, registry=registry)
    add_console(app)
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
