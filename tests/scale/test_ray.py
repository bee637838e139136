"""Training and recommending on a real Ray cluster on this machine."""

import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import polars as pl
import psutil
import pytest
import requests
from polars.testing import assert_frame_equal

import dayzero as dz
from dayzero.errors import GpuError
from dayzero.runtime import checkpoints, cluster
from dayzero.runtime.temporary import TempFolder
from tests.live.servers import wait_for


@pytest.fixture(scope="module")
def ray():
    with TempFolder() as temp, cluster.cluster(2, None, temp) as connected:
        yield connected


def ours():
    return psutil.Process().children(recursive=True)


def kill_one(title):
    """Kill one of this test's own workers, which Ray names after their class."""
    victim = max((each for each in ours() if title in "".join(each.cmdline()[:1])), key=psutil.Process.create_time)
    os.kill(victim.pid, signal.SIGKILL)
    return victim


def test_the_local_cluster_keeps_to_this_machine(ray, monkeypatch):
    assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
    listening = {each.laddr.ip for process in ours() for each in process.net_connections() if each.status == "LISTEN"}
    assert listening
    assert listening <= {"127.0.0.1", "::ffff:127.0.0.1"}
    (reporter,) = (each for each in ours() if "--modules-to-load=UsageStatsHead" in each.cmdline())
    monkeypatch.setattr(os, "environ", reporter.environ())
    monkeypatch.setattr("socket.getaddrinfo", lambda *_: pytest.fail("a request got past the proxy"))
    assert os.environ["RAY_USAGE_STATS_ENABLED"] == "0"
    with pytest.raises(requests.exceptions.InvalidProxyURL):
        requests.get("http://metadata.invalid/")


def test_local_workers_have_the_priority_of_the_program(ray):
    assert ray.get(ray.remote(lambda: os.nice(0)).remote()) == os.nice(0)


def test_rays_notices_stay_out_of_a_table_on_standard_output(ray, capsys):
    def printed():
        ray._private.utils.publish_error_to_driver("test", "A node died.", ray._private.worker.global_worker.gcs_client)
        captured = capsys.readouterr()
        return captured if "A node died." in captured.out + captured.err else None

    assert not wait_for(printed).out


def test_two_workers_learn_as_one_process_does_though_one_dies(ray, planted, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN", 0.5)
    killed = []

    def kill_after_a_checkpoint():
        deadline = time.monotonic() + 120
        while not list(tmp_path.glob("*/training")) and time.monotonic() < deadline:
            time.sleep(0.01)
        killed.append(kill_one("RayTrainWorker"))

    threading.Thread(target=kill_after_a_checkpoint, daemon=True).start()
    model = dz.fit(planted.past, items=planted.items, workers=2, checkpoint=tmp_path, device="cpu")
    assert killed
    assert planted.auroc(model) == pytest.approx(planted.usual, abs=0.004)


def test_two_workers_learn_from_actions_as_one_process_does(ray, feed):
    actions = feed.events.drop("label")
    alone, together = (dz.fit(actions, items=feed.items, negatives=8, workers=workers) for workers in (None, 2))
    best = min(alone.describe()["validation_loss"])
    assert min(together.describe()["validation_loss"]) == pytest.approx(best, rel=0.05)


def test_recommend_gives_the_same_rows_though_a_worker_dies(ray, fitted, feed):
    model, users = fitted(), feed.events["user"][:300].to_list()
    blocks = model.recommend_all(users, 150, workers=2, max_age="30d")
    first = next(blocks)
    kill_one("_BatchWorker")
    assert_frame_equal(pl.concat([first, *blocks]), pl.concat(model.recommend_all(users, 150, max_age="30d")))


def test_the_command_joins_a_cluster_by_its_address(ray, fitted, tmp_path):
    fitted().save(model := tmp_path / "model.dz")
    options = "--user", "u1", "--workers", "1", "--ray-address", ray.get_runtime_context().gcs_address
    printed = subprocess.check_output([sys.executable, "-m", "dayzero", "recommend", model, *options])
    assert pl.read_csv(printed)["item"].equals(fitted().recommend("u1")["item"])


def test_what_workers_cannot_do_is_refused(feed, ratings, fitted):
    for options, message in (
        ({"workers": 0}, "a number from 1"),
        ({"ray_address": "127.0.0.1:1"}, "Give --workers"),
        ({"workers": 2, "ray_address": "head"}, "not HOST:PORT"),
        ({"workers": 2, "model": "trees"}, "for the engagement networks"),
    ):
        with pytest.raises(dz.InputError, match=message):
            dz.fit(feed.events, **options)
    with socket.socket() as deaf, pytest.raises(dz.ClusterError, match="cannot be reached"):  # noqa: PT012
        deaf.bind(("127.0.0.1", 0))
        dz.fit("never read", workers=2, ray_address=f"127.0.0.1:{deaf.getsockname()[1]}")
    with pytest.raises(dz.InputError, match="not a category"):
        next(fitted().recommend_all(workers=2, where={"colour": "red"}))


def test_an_address_that_is_not_this_machines_cluster_is_refused_at_once(ray, monkeypatch):
    head = ray.get_runtime_context().gcs_address
    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    with socket.create_server(("127.0.0.1", 0)) as not_ray, pytest.raises(dz.ClusterError, match=head):
        dz.fit("never read", workers=2, ray_address=f"127.0.0.1:{not_ray.getsockname()[1]}")

    monkeypatch.setattr(ray._private.services, "_find_address_from_flag", lambda flag: set())
    for address in (head, "auto"):
        with pytest.raises(dz.ClusterError, match="needs a Ray node on this machine"):
            dz.fit("never read", workers=2, ray_address=address)


def test_a_cluster_at_localhost_may_know_its_node_by_another_address(ray, monkeypatch):
    asked = {}
    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    monkeypatch.setattr(ray, "init", lambda address, **options: asked.update(options, address=address))
    monkeypatch.setattr(ray, "shutdown", lambda: None)
    with TempFolder() as temp, cluster.cluster(2, "localhost:6379", temp):
        assert asked["address"] == "localhost:6379"
        assert "_node_ip_address" not in asked


@pytest.mark.parametrize(("named", "used"), [({}, "eth1"), ({"GLOO_SOCKET_IFNAME": "ib0"}, "ib0")])
def test_gloo_uses_the_nodes_interface_unless_one_is_named(ray, monkeypatch, named, used):
    addresses = {"lo": "127.0.0.1", "eth0": "192.0.2.1", "eth1": "198.51.100.1"}
    interfaces = {name: [SimpleNamespace(address=address)] for name, address in addresses.items()}
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: interfaces)
    monkeypatch.setattr(ray.util, "get_node_ip_address", lambda: addresses["eth1"])
    monkeypatch.setattr(os, "environ", dict(named))
    cluster.use_node_interface()
    assert os.environ["GLOO_SOCKET_IFNAME"] == used


def test_workers_leave_failing_gpus_together_unless_cuda_is_insisted_on(ray, feed, monkeypatch, caplog):
    from ray.train import WorkerGroupError
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    class OnCpusError(Exception):
        pass

    def fit(trainer):
        if not trainer.scaling_config.use_gpu:
            raise OnCpusError(trainer.train_loop_config["device"])
        failure = pickle.loads(pickle.dumps(GpuError("CUDA out of memory")))
        raise WorkerGroupError("", {0: RuntimeError("a peer has gone"), 1: failure})

    monkeypatch.setattr(ray, "cluster_resources", lambda: {"GPU": 2})
    monkeypatch.setattr(DataParallelTrainer, "fit", fit)
    with pytest.raises(OnCpusError, match="cpu"):
        dz.fit(feed.events, workers=2)
    assert "CUDA out of memory. Training goes on with the CPUs." in caplog.text
    with pytest.raises(dz.InputError, match=r"^--device cuda: CUDA out of memory\. Use"):
        dz.fit(feed.events, workers=2, device="cuda")
