"""The report on live results, at a cost that does not grow with the store or with the number of people asking."""

import time

import anyio
from fastapi import APIRouter
from starlette.concurrency import run_in_threadpool

from dayzero.base.files import PathLike
from dayzero.evaluation.live_report import LiveReport, live_report

MOST_RECORDS = 200_000
FRESH_SECONDS = 30


class _Reports:
    """One is made at a time, and those who wait for it hold no thread."""

    def __init__(self, store: PathLike) -> None:
        self._store = store
        self._turn = anyio.Lock()
        self._made: dict[str, tuple[float, LiveReport]] = {}

    async def since(self, period: str) -> LiveReport:
        async with self._turn:
            now = time.monotonic()
            self._made = {key: (at, report) for key, (at, report) in self._made.items() if now - at < FRESH_SECONDS}
            if period not in self._made:
                report = await run_in_threadpool(live_report, self._store, period, MOST_RECORDS)
                self._made[period] = time.monotonic(), report
            _, report = self._made[period]
            return report


def report_routes(store: PathLike) -> APIRouter:
    api = APIRouter(prefix="/v1")
    reports = _Reports(store)

    @api.get("/report")
    async def report(since: str = "7d") -> LiveReport:
        """Click-through for each model version and experiment, from the latest records. It may be 30 seconds old."""
        return await reports.since(since)

    return api
