"""A Ray cluster: the user's own, or a local one that talks to no other host."""

import contextlib
import logging
import os
import socket
from collections.abc import Iterator
from typing import Any

from dayzero.errors import ClusterError, InputError, import_extra
from dayzero.runtime.temporary import TempFolder

RESTARTS = 3
"""How often work is started again after a worker dies."""
_MOST_WORKERS = 4096
_CONNECT_SECONDS = 10
_LONGEST_FOLDER = 40  # Ray puts sockets under it, and their paths are limited to 107 bytes
_LOCAL_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Without this, Ray swaps a loopback address for the machine's own, and listens on every interface.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Even with reporting off, Ray asks the clouds' metadata addresses where it runs. No request passes this proxy.
    "http_proxy": "off://",
    "no_proxy": "127.0.0.1,localhost",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    # Ray lowers its workers' priority by 15, which all but stops them on a busy machine.
    "RAY_worker_niceness": "0",
}


def check_cluster(workers: int | None, address: str | None) -> int:
    """Refuse now what would fail after the work. Ray itself tries a wrong address for many minutes."""
    if not isinstance(workers, int) or not 0 < workers <= _MOST_WORKERS:
        raise InputError(f"Give --workers a number from 1 to {_MOST_WORKERS:,}.")
    ray = import_extra("ray", "ray")
    port = _open_port(address) if address and address != "auto" else None
    if address and not ray.is_initialized():
        _check_own_node(ray, address, port)
    return workers


def _open_port(address: str) -> int:
    """The address's port, if something listens there."""
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 2**16) or "/" in host:
        raise InputError(f'--ray-address "{address}" is not HOST:PORT or auto.')
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
    except OSError as error:
        raise ClusterError(
            f"Ray cannot be reached at {address}: {error.strerror or error}. "
            "Give the address that `ray start --head` printed."
        ) from None
    return int(port)


def _check_own_node(ray: Any, address: str, port: int | None) -> None:
    """A program joins through a node on its own machine. A head has many names, so only ports are compared."""
    find_heads = ray._private.services.find_gcs_addresses
    find_heads.cache_clear()
    heads = sorted(find_heads())
    if not heads:
        head = address if port else "HOST:PORT"
        raise ClusterError(
            f"--ray-address {address} needs a Ray node on this machine, and none is running. "
            f"Run this on one of the cluster's machines, or join it first: ray start --address {head} --num-cpus 0"
        )
    if port and not any(head.endswith(f":{port}") for head in heads):
        raise ClusterError(
            f"This machine's Ray node belongs to the cluster at {' or '.join(heads)}, not to one at {address}. "
            "Give that as --ray-address, or join the other with `ray start --address`."
        )


@contextlib.contextmanager
def cluster(workers: int, address: str | None, temp: TempFolder) -> Iterator[Any]:
    """The `ray` module, connected. A connection that the program has already made is used as it is."""
    ray = import_extra("ray", "ray")
    with contextlib.ExitStack() as stack:
        if not ray.is_initialized():
            options: dict[str, Any] = {}
            if not address:
                folder = temp.new_path()
                if len(os.fsencode(folder)) > _LONGEST_FOLDER:
                    folder = stack.enter_context(TempFolder("/tmp")).new_path()
                options = {
                    "num_cpus": workers,
                    "include_dashboard": False,
                    "_temp_dir": str(folder),
                    "_node_ip_address": "127.0.0.1",
                }
            stack.enter_context(_notices_on_stderr(ray))
            stack.callback(ray.shutdown)
            _connect(ray, address, options)
        yield ray


def _connect(ray: Any, address: str | None, options: dict[str, Any]) -> None:
    is_local = not address or address.startswith(("127.", "localhost:"))
    constants = ray._private.ray_constants
    was_enabled = constants.ENABLE_RAY_CLUSTER  # read from the environment once, at import
    if is_local:
        constants.ENABLE_RAY_CLUSTER = False
    try:
        with _environment(_LOCAL_SETTINGS if is_local else {}):
            ray.init(address or "local", logging_level=logging.ERROR, log_to_driver=False, **options)
    except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
        attempt = f"reached at {address}" if address else "started"
        raise ClusterError(f"Ray cannot be {attempt}: {error}") from None
    finally:
        constants.ENABLE_RAY_CLUSTER = was_enabled


@contextlib.contextmanager
def _notices_on_stderr(ray: Any) -> Iterator[None]:
    """Ray reports a dead node or worker on standard output, where a table may be being written, and has no setting."""
    worker = ray._private.worker
    original = worker.print_to_stdstream
    worker.print_to_stdstream = lambda notice, ignore_prefix: original(notice | {"is_err": True}, ignore_prefix)
    try:
        yield
    finally:
        worker.print_to_stdstream = original


def use_node_interface() -> None:
    """In a worker, point Gloo at the network that Ray uses, unless the user has named one.

    Gloo would listen where the host's name resolves, and on Debian and Ubuntu that is loopback.
    """
    ray = import_extra("ray", "ray")
    psutil = import_extra("psutil", "ray")  # Ray brings its own copy
    node = ray.util.get_node_ip_address()
    for interface, addresses in psutil.net_if_addrs().items():
        if any(each.address == node for each in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)


@contextlib.contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)
