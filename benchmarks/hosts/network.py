"""Hosts on this machine, joined by veth pairs and with no other route. They share its files, as over NFS."""

import contextlib
import ctypes
import os
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self, TypeVar

import psutil

_Result = TypeVar("_Result")
_CLONE_NEWNET = 0x40000000
# The host's name resolves to loopback, as on Debian and Ubuntu.
_BOOT = """
set -e
hostname "$1"
mount -t tmpfs tmpfs "$2"
printf '127.0.0.1 localhost\n127.0.1.1 %s\n' "$1" > "$2/hosts"
mount --bind "$2/hosts" /etc/hosts
echo up
exec sleep infinity
"""


def check(holds: object, claim: str) -> None:
    if not holds:
        sys.exit(f"FAILED: {claim}")
    print(f"ok: {claim}", flush=True)


class Host:
    """It has its own network, name and processes, and its own files under `local`."""

    def __init__(self, name: str, local: Path) -> None:
        if os.geteuid() != 0:
            sys.exit("Making namespaces needs root.")
        self.name = name
        self.namespace = f"dayzero-{os.getpid()}-{name}"
        self._local = local
        self._started: list[subprocess.Popen] = []
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> Self:
        self._local.mkdir(exist_ok=True)
        with contextlib.ExitStack() as stack:
            subprocess.run(["ip", "netns", "add", self.namespace], check=True)
            stack.callback(subprocess.run, ["ip", "netns", "delete", self.namespace], check=True)
            self.ip("link set lo up")
            self.boot()
            stack.callback(self.kill)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *problem: object) -> None:
        self._stack.close()

    def boot(self) -> None:
        isolated = ["unshare", "--pid", "--uts", "--fork", "--kill-child", "--mount-proc"]
        command = ["ip", "netns", "exec", self.namespace, *isolated, "sh", "-c", _BOOT, "sh", self.name, self._local]
        self._parent = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        with self._parent.stdout as output:
            if not output.readline():
                sys.exit(f"The host {self.name} did not start.")
        (self._init,) = psutil.Process(self._parent.pid).children()

    def kill(self) -> None:
        """Every process ends with the first."""
        with contextlib.suppress(psutil.NoSuchProcess):
            self._init.kill()
        for process in (*self._started, self._parent):
            process.wait()

    def ip(self, arguments: str) -> None:
        subprocess.run(["ip", "-n", self.namespace, *arguments.split()], check=True)

    def start(self, *command: object, **options: Any) -> subprocess.Popen:
        enter = ["nsenter", f"--target={self._init.pid}", "--net", "--pid", "--mount", "--uts", "--wd"]
        own_files = [f"{name}={self._local}" for name in ("TMPDIR", "RAY_TMPDIR")]
        process = subprocess.Popen([*enter, "env", *own_files, *map(str, command)], text=True, **options)
        self._started.append(process)
        return process

    def run(self, *command: object) -> str:
        process = self.start(*command, stdout=subprocess.PIPE)
        output, _ = process.communicate()
        if process.returncode:
            sys.exit(f"FAILED on {self.name}: {' '.join(map(str, command))}\n{output}")
        return output

    def runs(self, title: str) -> bool:
        """Whether a process's command line starts with this."""
        for path in Path(f"/proc/{self._init.pid}/root/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):  # it has just ended
                if (path / "cmdline").read_bytes().startswith(title.encode()):
                    return True
        return False

    def call(self, function: Callable[[], _Result]) -> _Result:
        """Call it on a thread in this host's network. The sockets that it opens stay there."""

        def inside() -> _Result:
            with Path("/run/netns", self.namespace).open() as namespace:
                if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
                    raise OSError(ctypes.get_errno(), "setns failed")
            return function()

        with ThreadPoolExecutor(1) as pool:
            return pool.submit(inside).result()


class Link:
    """A veth pair, on the subnet 10.77.`number`.0/24."""

    def __init__(self, near: Host, far: Host, number: int) -> None:
        self.near_address = f"10.77.{number}.1"
        self.far_address = f"10.77.{number}.2"
        self._hosts = (near, far)
        self._device = f"veth{number}"
        near.ip(f"link add name {self._device} type veth peer name {self._device} netns {far.namespace}")
        for host, address in zip(self._hosts, (self.near_address, self.far_address), strict=True):
            host.ip(f"address add {address}/24 dev {self._device}")
            host.ip(f"link set {self._device} up")

    def cut(self) -> None:
        """Packets vanish both ways. An interface that went down would tell its host at once, which is easier."""
        self._queue("replace", "blackhole")

    def slow(self) -> None:
        self._queue("replace", "tbf", "rate", "1mbit", "burst", "16kb", "latency", "1s")

    def mend(self) -> None:
        self._queue("delete")

    def _queue(self, verb: str, *kind: str) -> None:
        for host in self._hosts:
            subprocess.run(["tc", "-n", host.namespace, "qdisc", verb, "dev", self._device, "root", *kind], check=True)
