"""Prometheus metrics: requests, the log, and how well the model is doing on live events."""

import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dayzero.server.service import Service

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class _Live(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[Metric]:
        recommender = self._service.current
        follower, drift = recommender.follower, recommender.follower.drift
        gauges = {
            "store_up": ("Whether the store answered the last poll.", recommender.store_is_up),
            "log_position": ("The last record that has been folded.", follower.bundle.position),
            "live_items": ("Items that may be recommended.", follower.bundle.catalogue.item_metadata.live.sum()),
        }
        for name, value in drift.figures().items() if drift else ():
            gauges[f"live_{name}"] = "Over about the last 10,000 events, each scored before it was learned.", value
        for name, (text, value) in gauges.items():
            yield GaugeMetricFamily(f"dayzero_{name}", text, float(value))
        yield CounterMetricFamily("dayzero_events", "Events folded under this model.", drift.events if drift else 0)
        model = GaugeMetricFamily("dayzero_model_info", "The model in service.", labels=["version"])
        model.add_metric([recommender.version], 1)
        swaps = CounterMetricFamily("dayzero_model_swaps", "New model files.", labels=["outcome"])
        for outcome, count in self._service.swaps.items():
            swaps.add_metric([outcome], count)
        yield from (model, swaps)


def new_registry(service: Service) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_Live(service))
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
