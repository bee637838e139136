"""Run the application under uvicorn."""

import gc
import logging
import socket
import sys
from pathlib import Path
from typing import Any

import uvicorn
from threadpoolctl import threadpool_limits

from dayzero.base.files import PathLike
from dayzero.base.settings import checked
from dayzero.errors import InputError
from dayzero.server.app import create_app
from dayzero.server.guard import is_loopback
from dayzero.server.retrainer import RetrainSettings
from dayzero.server.service import Service

logger = logging.getLogger(__name__)
_SHUTDOWN_SECONDS = 30


def serve(
    model: Path,
    store: PathLike | None,
    host: str,
    port: int,
    api_key: str | None,
    settings: dict[str, Any],
    retrain_every: str | None = None,
) -> None:
    schedule = checked(RetrainSettings, {"retrain_every": retrain_every})
    if not api_key and not is_loopback(host):
        raise InputError(
            f"{host} can be reached from other machines, so it needs an API key. "
            "Set DAYZERO_API_KEY or give --api-key-file."
        )
    listener = _listen(host, port)
    service = Service(model, store, settings, schedule.retrain_every)
    _tune_for_latency()
    address = f"[{host}]" if listener.family == socket.AF_INET6 else host
    logger.info(
        f"Serving model {service.current.version} at http://{address}:{listener.getsockname()[1]}, "
        f"with the store {service.current.status().store_name}."
    )
    config = uvicorn.Config(
        create_app(service, api_key),
        log_level="warning",
        access_log=False,  # paths hold users' ids
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(f"Cannot listen on {host} port {port}: {error.strerror}.") from None
    # Accepted connections inherit this. Without it, a reply's headers and body wait on each other for 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _tune_for_latency() -> None:
    """A query should not wait long behind a thread that is writing, nor behind a collection of start-up objects."""
    sys.setswitchinterval(0.0002)
    gc.freeze()
    gc.set_threshold(50_000)  # a batch makes many short-lived objects, and no cycles
    threadpool_limits(1, "blas")
