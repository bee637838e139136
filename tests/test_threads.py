"""Queries run side by side, and never beside a change."""

import threading
from concurrent.futures import ThreadPoolExecutor

from dayzero.bundle.shared import SharedBundle

LONG = 60  # seconds


def test_two_queries_are_under_way_at_once():
    shared = SharedBundle(None)
    both = threading.Barrier(2)

    def query():
        with shared:
            return both.wait(LONG)

    with ThreadPoolExecutor(2) as pool:
        assert {future.result() for future in [pool.submit(query), pool.submit(query)]} == {0, 1}


def test_a_change_waits_for_a_query_and_keeps_new_ones_out():
    shared = SharedBundle(None)
    order = []

    def change():
        with shared.changing(), shared:
            order.append("change")

    def is_free():
        with shared.if_free() as free:
            return free

    with ThreadPoolExecutor(2) as pool:
        with shared:
            changing = pool.submit(change)
            while pool.submit(is_free).result(LONG) and not changing.done():
                pass
            with shared:  # a query within a query does not wait for the change
                order.append("query")
        changing.result(LONG)
        assert pool.submit(is_free).result(LONG)
    assert order == ["query", "change"]
