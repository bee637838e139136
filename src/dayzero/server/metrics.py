"""Prometheus metrics: requests, the log, and how well the model is doing on live events."""

import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dayzero.server.service import Service

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
_DRIFT_HELP = "Over the latest events, each scored before it was learned."
_UNLISTED_HELP = "Events since the fit on items that are neither in the item table nor added."


class _ServiceCollector(Collector):
    """It takes no lock, so it answers whatever else is waiting."""

    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[Metric]:
        recommender = self._service.current
        status = recommender.status()
        yield GaugeMetricFamily("dayzero_store_up", "Whether the store takes writes.", int(status.store_up))
        yield GaugeMetricFamily("dayzero_log_position", "The last record that has been folded.", status.position)
        yield GaugeMetricFamily("dayzero_snapshot_position", "Where a restart begins.", status.snapshot_position)
        yield GaugeMetricFamily("dayzero_live_items", "Items that may be recommended.", status.live_items)
        yield CounterMetricFamily("dayzero_events", "Events folded under this model.", status.events)
        yield CounterMetricFamily("dayzero_unlisted_events", _UNLISTED_HELP, status.unlisted_events)
        for name, value in status.drift.items():
            yield GaugeMetricFamily(f"dayzero_live_{name}", _DRIFT_HELP, value)

        model = GaugeMetricFamily("dayzero_model_info", "The model in service.", labels=["version"])
        model.add_metric([recommender.version], 1)
        yield model

        swaps = CounterMetricFamily("dayzero_model_swaps", "New model files.", labels=["outcome"])
        for outcome, count in self._service.swaps.items():
            swaps.add_metric([outcome], count)
        yield swaps

        if retrainer := self._service.retrainer:
            runs = CounterMetricFamily("dayzero_retrainings", "Runs of --retrain-every.", labels=["outcome"])
            for outcome, count in retrainer.runs.items():
                runs.add_metric([outcome], count)
            yield runs


def new_registry(service: Service) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_ServiceCollector(service))
    ProcessCollector(registry=registry)
    return registry


class Timing:
    """Times each request, by route and status."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app = app
        self._seconds = Histogram(
            "dayzero_request_seconds", "Time to answer.", ["route", "status"], registry=registry, buckets=_BUCKETS
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()

        async def timed(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path", "other")  # a template: ids never become labels
                self._seconds.labels(route, message["status"]).observe(time.perf_counter() - started)
            await send(message)

        await self._app(scope, receive, timed)
