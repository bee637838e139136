"""Fit and recommend on a Ray cluster of two hosts, and kill one of them during each. Run it as root."""

import io
import itertools
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl

import dayzero as dz
from benchmarks.common import use_one_thread
from benchmarks.hosts.network import Host, Link, check
from tests.live.servers import wait_for

EVENTS = 30_000
USERS = 1000
LIST_LENGTH = 100
PATIENCE = 300  # seconds
_TRAINER = "ray::RayTrainWorker"
_RECOMMENDER = "ray::_BatchWorker.recommend"
# The command itself, but with checkpoints frequent enough for so short a fit.
_DAYZERO = """
from dayzero.cli import main
from dayzero.runtime import checkpoints
checkpoints.SECONDS_BETWEEN = 0.5
main()
"""


class Cluster:
    """Each host has one core, so two workers must use both."""

    def __init__(self, head: Host, worker: Host) -> None:
        self.head = head
        self.worker = worker
        self.link = Link(head, worker, 0)
        self.address = f"{self.link.near_address}:6379"
        self._settings = (
            "RAY_USAGE_STATS_ENABLED=0",
            "http_proxy=off://",  # which stops Ray's requests to cloud metadata addresses
            f"no_proxy=127.0.0.1,localhost,{self.link.near_address},{self.link.far_address}",
            "RAY_worker_niceness=0",
        )

    def start_head(self) -> None:
        self._start_node(self.head, self.link.near_address, "--head", "--include-dashboard=false")

    def start_worker(self) -> None:
        self._start_node(self.worker, self.link.far_address, "--address", self.address)

    def _start_node(self, host: Host, address: str, *options: str) -> None:
        ray = Path(sys.executable).with_name("ray")
        sizes = ("--num-cpus", 1, "--object-store-memory", 2**28)
        host.run(*self._settings, ray, "start", "--node-ip-address", address, *sizes, *options)

    def replace_worker(self) -> None:
        """As in a power cut, the head hears nothing, until Ray gives the node up for dead."""
        self.link.cut()
        self.worker.kill()
        wait_for(self._has_lost_worker, PATIENCE)
        self.link.mend()
        self.worker.boot()
        self.start_worker()

    def _has_lost_worker(self) -> bool:
        count = "print(sum(node['Alive'] for node in ray.nodes()))"
        program = f"import ray; ray.init('{self.address}', logging_level='ERROR', log_to_driver=False); {count}"
        return self.head.run(*self._settings, sys.executable, "-c", program).strip() == "1"

    def dayzero(self, host: Host, address: str, *arguments: object, **options: object) -> subprocess.Popen:
        on_ray = ("--workers", 2, "--ray-address", address)
        return host.start(*self._settings, sys.executable, "-c", _DAYZERO, *arguments, *on_ray, **options)

    def trainers_are_connected(self) -> bool:
        """Whether the two ends of one connection over the link both belong to training workers."""
        near = _connections(self.head, self.link.far_address)
        far = _connections(self.worker, self.link.near_address)
        return any((peer, own) in far for own, peer in near)


def _connections(host: Host, peer: str) -> set[tuple[str, ...]]:
    lines = host.run("ss", "-Htnp", "state", "established", "dst", peer).splitlines()
    return {tuple(line.split()[2:4]) for line in lines if _TRAINER[:15] in line}  # Linux cuts names short


def refusal(cluster: Cluster, host: Host, address: str) -> str:
    process = cluster.dayzero(host, address, "fit", "never-read.csv", "-o", "never.dz", stderr=subprocess.PIPE)
    return process.communicate(timeout=PATIENCE)[1]


def compile_kernels(host: Host, folder: Path) -> None:
    """The run that compiles a kernel may round otherwise than those that load it, and results are compared exactly."""
    model = folder / "first.dz"
    host.run(sys.executable, "-m", "dayzero", *_fit_arguments(folder, model), "--set", "epochs=0.1")
    host.run(sys.executable, "-m", "dayzero", "recommend", model, "-k", LIST_LENGTH, "--user", "u1")


def _fit_arguments(folder: Path, output: Path) -> tuple[object, ...]:
    return "fit", folder / "events.parquet", "--items", folder / "items.parquet", "-o", output


def check_fit(cluster: Cluster, folder: Path) -> Path:
    def fit(output: Path, address: str) -> subprocess.Popen:
        process = cluster.dayzero(cluster.head, address, *_fit_arguments(folder, output))
        wait_for(lambda: cluster.trainers_are_connected() or process.poll() is not None, PATIENCE)
        check(process.poll() is None, f"with --ray-address {address}, the two hosts' workers are connected")
        return process

    whole = folder / "whole.dz"
    check(fit(whole, "localhost:6379").wait(PATIENCE) == 0, "the fit ends")

    killed = folder / "killed.dz"
    process = fit(killed, cluster.address)
    wait_for(lambda: list(folder.glob("killed.dz.checkpoint/*/training")), PATIENCE)
    cluster.replace_worker()
    check(process.poll() is None, "the worker host died in training, after a checkpoint")
    wait_for(lambda: cluster.worker.runs(_TRAINER), PATIENCE)
    check(process.wait(PATIENCE) == 0, "the fit ends on its replacement")
    check(dz.load(killed).version == dz.load(whole).version, "the two models are equal, bit for bit")
    return whole


def check_recommend(cluster: Cluster, model: Path) -> None:
    arguments = ("recommend", model, "-k", LIST_LENGTH)
    alone = cluster.head.run(sys.executable, "-m", "dayzero", *arguments)
    rows = len(pl.read_csv(io.StringIO(alone)))

    def recommend() -> subprocess.Popen:
        process = cluster.dayzero(cluster.head, "auto", *arguments, stdout=subprocess.PIPE)
        with ThreadPoolExecutor() as pool:
            hosts = (cluster.head, cluster.worker)
            list(pool.map(lambda host: wait_for(lambda: host.runs(_RECOMMENDER), PATIENCE), hosts))
        return process

    check(recommend().communicate(timeout=PATIENCE)[0] == alone, f"both hosts make one process's {rows:,} rows")

    process = recommend()
    start = process.stdout.read(len(alone) // 4)  # the command now waits for its reader
    cluster.replace_worker()
    with ThreadPoolExecutor(1) as pool:
        rest = pool.submit(process.stdout.read)
        try:
            wait_for(lambda: cluster.worker.runs(_RECOMMENDER), PATIENCE)
            check(process.wait(PATIENCE) == 0, "the worker host died in recommending, and its replacement took blocks")
        finally:
            cluster.head.kill()  # or after a failure the reader would wait for ever
    pairs = itertools.zip_longest((start + rest.result()).splitlines(), alone.splitlines())
    differences = [pair for pair in pairs if pair[0] != pair[1]]
    for found, expected in differences[:3]:
        print(f"found {found}, expected {expected}")
    check(not differences, f"the {rows:,} rows are the same, in the same order ({len(differences)} differ)")


def main(folder: Path) -> None:
    feed = dz.simulate(EVENTS, users=USERS)
    feed.events.write_parquet(folder / "events.parquet")
    feed.items.write_parquet(folder / "items.parquet")
    with Host("head", folder / "own") as head, Host("worker", folder / "own") as worker:
        compile_kernels(head, folder)
        cluster = Cluster(head, worker)
        check("cannot be reached" in refusal(cluster, head, cluster.address), "an address with no Ray is refused")
        cluster.start_head()
        check("needs a Ray node" in refusal(cluster, worker, cluster.address), "a host with no node is refused")
        cluster.start_worker()
        check_recommend(cluster, check_fit(cluster, folder))


if __name__ == "__main__":
    use_one_thread()
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:  # Ray's sockets need a short path
        main(Path(scratch))
