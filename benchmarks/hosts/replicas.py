"""Run two servers and PostgreSQL on three hosts, and cut one server's link under write load. Run it as root."""

import argparse
import contextlib
import itertools
import random
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import numpy as np
import psycopg

import dayzero as dz
from benchmarks.common import use_one_thread
from benchmarks.hosts.network import Host, Link, check
from dayzero.store.log import Store
from tests.live.servers import Postgres, Server, wait_for

WRITERS = 2  # for each server
BATCH = 20
LARGE_BATCH = 2000
WRITE_SECONDS = 30
"""Every write must be answered within this, with 200 or 503."""
RANK_SECONDS = 5
USERS = [f"u{number}" for number in range(20)]
ITEMS = [f"a{number}" for number in range(100)]
_AT = (datetime.now(UTC) + timedelta(days=1)).isoformat()

# A write from the server that will be cut stops at either gate while this program holds that gate's lock.
_INSERT_GATE = 1
_COMMIT_GATE = 2
_GATES = """
CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF inet_client_addr() = '{address}' THEN
        PERFORM pg_advisory_lock_shared(TG_ARGV[0]::int), pg_advisory_unlock_shared(TG_ARGV[0]::int);
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER at_insert AFTER INSERT ON dayzero_log EXECUTE FUNCTION gate({insert});
CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON dayzero_log INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION gate({commit})
"""
_AT_GATE = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND objid = %s AND NOT granted"
_HALF_RECEIVED = """
SELECT 1 FROM pg_stat_activity WHERE client_addr = %s AND state = 'active' AND wait_event = 'ClientRead'
    AND query LIKE 'INSERT INTO dayzero_log%%' AND clock_timestamp() - query_start > '0.3 s'
"""


class LinkedPostgres(Postgres):
    def start(self) -> None:
        with (self._folder / "data" / "pg_hba.conf").open("a") as rules:
            rules.write("host all all samenet scram-sha-256\n")
        options = f"-p {self.port} -c listen_addresses=0.0.0.0 -c unix_socket_directories=''"
        self._run("pg_ctl", "-D", "data", "-l", "log", "-o", options, "-w", "start")


class Replica:
    """A server and its clients. They share a host, so a cut parts them only from the database."""

    def __init__(self, host: Host, server: Server) -> None:
        self.batch = BATCH
        self.acknowledged: list[str] = []
        self.repeated = 0
        self.refused = 0
        self.ranked = 0
        self._host = host
        self._url = server.url
        self._numbers = itertools.count()

    @contextlib.contextmanager
    def under_load(self) -> Iterator[None]:
        stop = threading.Event()
        with ThreadPoolExecutor(WRITERS + 1) as pool:
            jobs = [self._rank, *[self._write] * WRITERS]
            self._clients = [pool.submit(self._host.call, lambda job=job: job(stop)) for job in jobs]
            try:
                yield
            finally:
                stop.set()
        self.check_clients()

    def check_clients(self) -> None:
        for client in self._clients:
            if client.done() and client.exception():
                sys.exit(f"FAILED: a client of {self._host.name} got {client.exception()!r}")

    def _write(self, stop: threading.Event) -> None:
        """A refused batch is sent again, as the docs advise. An acknowledged one never is."""
        with httpx.Client(base_url=self._url, timeout=WRITE_SECONDS, trust_env=False) as client:
            while not stop.wait(0.02):
                events = [self._event() for _ in range(self.batch)]
                while (reply := client.post("/v1/events", json={"events": events})).status_code == 503:
                    self.refused += 1
                    if stop.wait(0.1):
                        return
                self.repeated += reply.raise_for_status().json()["repeated"]
                self.acknowledged.extend(event["id"] for event in events)

    def _event(self) -> dict[str, object]:
        name = f"{self._host.name}-{next(self._numbers)}"
        draws = random.Random(name)
        return {"id": name, "user": draws.choice(USERS), "item": draws.choice(ITEMS), "label": draws.randrange(2)}

    def _rank(self, stop: threading.Event) -> None:
        with httpx.Client(base_url=self._url, timeout=RANK_SECONDS, trust_env=False) as client:
            while not stop.wait(0.1):
                client.post("/v1/rank", json={"user": USERS[0], "items": ITEMS}).raise_for_status()
                self.ranked += 1

    def _ask(self, method: str, path: str, body: object = None) -> dict:
        reply = self._host.call(lambda: httpx.request(method, self._url + path, json=body, trust_env=False))
        return reply.raise_for_status().json()

    def store_is(self, state: str) -> bool:
        return self._ask("GET", "/readyz")["store"] == state

    def scores(self) -> list[float]:
        replies = (self._ask("POST", "/v1/rank", {"user": user, "items": ITEMS, "at": _AT}) for user in USERS)
        return [row["score"] for reply in replies for row in sorted(reply["results"], key=lambda row: row["item"])]


class Outages:
    """Each way to cut the link is a method, which returns once it is cut."""

    def __init__(self, cut_off: Replica, other: Replica, link: Link, database: psycopg.Connection) -> None:
        self._cut_off = cut_off
        self._other = other
        self._link = link
        self._database = database
        database.execute(_GATES.format(address=link.far_address, insert=_INSERT_GATE, commit=_COMMIT_GATE))

    def anywhere(self) -> None:
        self._link.cut()

    def after_insert(self) -> None:
        self._cut_at(_INSERT_GATE)

    def during_commit(self) -> None:
        self._cut_at(_COMMIT_GATE)

    def during_message(self) -> None:
        self._link.slow()
        self._cut_off.batch = LARGE_BATCH
        self._until(lambda: self._database.execute(_HALF_RECEIVED, [self._link.far_address]).fetchone(), "a batch")
        self._link.cut()
        self._cut_off.batch = BATCH

    def _cut_at(self, gate: int) -> None:
        self._database.execute("SELECT pg_advisory_lock(%s)", [gate])
        self._until(lambda: self._database.execute(_AT_GATE, [gate]).fetchone(), "a write at the gate")
        time.sleep(0.5)  # until TCP has acknowledged all that was sent, so that no retransmission times out
        self._link.cut()
        self._database.execute("SELECT pg_advisory_unlock(%s)", [gate])

    def survive(self, name: str) -> None:
        cut_off = self._cut_off
        other = self._other
        self._until_it_writes(cut_off)
        getattr(self, name)()
        refused = cut_off.refused
        ranked = cut_off.ranked
        others_refused = other.refused
        repeated = cut_off.repeated

        self._until(lambda: cut_off.refused >= refused + 2 * WRITERS, "the cut server to refuse writes")
        self._until_it_writes(other)
        check(cut_off.store_is("down"), f"{name}: the cut server refuses writes, and says that its store is down")
        check(cut_off.ranked > ranked, f"{name}: it ranked {cut_off.ranked - ranked} times meanwhile")
        check(other.refused == others_refused, f"{name}: the other server took every write")

        self._link.mend()
        self._until_it_writes(cut_off)
        self._until(lambda: cut_off.store_is("up"), "the store to be up again")
        if name == "during_commit":
            self._until(lambda: cut_off.repeated > repeated, "the batch whose reply was lost to count as repeated")

    def _until_it_writes(self, replica: Replica) -> None:
        enough = len(replica.acknowledged) + 10 * BATCH
        self._until(lambda: len(replica.acknowledged) >= enough, "writes to be acknowledged")

    def _until(self, condition: Callable[[], object], awaited: str) -> None:
        def holds() -> object:
            self._cut_off.check_clients()
            self._other.check_clients()
            return condition()

        try:
            wait_for(holds, 2 * WRITE_SECONDS)
        except TimeoutError:
            sys.exit(f"FAILED: waited in vain for {awaited}")


CUTS = ("anywhere", "after_insert", "during_commit", "during_message")


def stored_ids(url: str) -> list[str]:
    with Store(url) as store:
        return [record.id for page in store.pages(0) for record in page]


def replayed_scores(model: Path, url: str) -> list[float]:
    with dz.load(model, store=url) as fresh:
        return [score for user in USERS for score in fresh.rank(user, ITEMS, at=_AT).sort("item")["score"]]


def check_outcome(replicas: list[Replica], database_host: Host, model: Path, url: str) -> None:
    acknowledged = [name for replica in replicas for name in replica.acknowledged]
    stored = database_host.call(lambda: stored_ids(url))
    check(sorted(stored) == sorted(acknowledged), f"the log holds the {len(acknowledged):,} acknowledged events, once")
    expected = database_host.call(lambda: replayed_scores(model, url))
    for replica in replicas:
        with contextlib.suppress(TimeoutError):
            wait_for(lambda replica=replica: np.allclose(replica.scores(), expected, rtol=0, atol=1e-6), 10)
        gap = np.abs(np.subtract(replica.scores(), expected)).max()
        counts = f"{replica.refused} writes refused, {replica.repeated} events repeated"
        check(gap <= 1e-6, f"{len(expected):,} scores are within {gap:.0e} of a replay of the log ({counts})")


def main(folder: Path, cuts: list[str]) -> None:
    feed = dz.simulate(3000, users=len(USERS), items=len(ITEMS))
    model = folder / "feed.dz"
    dz.fit(feed.events, items=feed.items, epochs=1, output=model)
    with contextlib.ExitStack() as stack:
        names = ("database", "cut-off", "other")
        database_host, *hosts = (stack.enter_context(Host(name, folder / "own")) for name in names)
        links = [Link(database_host, host, number) for number, host in enumerate(hosts)]
        postgres = stack.enter_context(database_host.call(LinkedPostgres))
        url = database_host.call(postgres.new_database)

        replicas = []
        for host, link in zip(hosts, links, strict=True):
            store = url.replace("127.0.0.1", link.near_address)
            server = host.call(lambda store=store: Server(model, "--store", store))
            stack.callback(server.process.wait)
            stack.callback(server.process.kill)  # after a failure it may be stuck on the link
            replicas.append(Replica(host, server))

        database = stack.enter_context(database_host.call(lambda: psycopg.connect(url, autocommit=True)))
        cut_off, other = replicas
        outages = Outages(cut_off, other, links[0], database)
        with cut_off.under_load(), other.under_load():
            for name in cuts:
                outages.survive(name)
        check_outcome(replicas, database_host, model, url)


if __name__ == "__main__":
    use_one_thread()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cut", choices=CUTS, action="append", help="When to cut. Default: each in turn.")
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), parser.parse_args().cut or CUTS)
