"""Servers on loopback, for the tests and the benchmarks: dayzero itself, and a throw-away PostgreSQL."""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path


def wait_for(condition, seconds=60.0):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Still false after {seconds} s.")
        time.sleep(0.02)
    return value


class Server:
    """`dayzero serve`, or another command that prints its address, in a process of its own."""

    def __init__(self, *arguments, command=("-m", "dayzero", "serve", "--port", "0"), env=None):
        self._log = tempfile.NamedTemporaryFile("w+")  # noqa: SIM115
        line = [sys.executable, *command, *map(str, arguments)]
        self.process = subprocess.Popen(line, stderr=self._log, stdout=self._log, env=os.environ | (env or {}))
        self.url = wait_for(self._address, 300)

    def _address(self):
        if self.process.poll() is not None:
            raise RuntimeError(self.log())
        found = re.search(r"http://[\d.]+:\d+", self.log())
        return found and found[0]

    def log(self):
        return Path(self._log.name).read_text()

    def memory(self, name):
        """In bytes, by Linux's names: VmRSS is resident now, VmHWM is its peak, and VmData is all that is mapped."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(re.search(rf"{name}:\s*(\d+) kB", status)[1])

    def reset_peak_memory(self):
        Path(f"/proc/{self.process.pid}/clear_refs").write_text("5")

    def __enter__(self):
        return self

    def __exit__(self, *problem):
        self.process.terminate()
        self.process.wait(60)


def postgres_folder():
    """Where PostgreSQL's server programs are, if it is installed."""
    on_path = shutil.which("pg_ctl")
    found = [Path(on_path)] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
    return found[-1].parent if found else None


class Postgres:
    PASSWORD = "not-for-the-logs"

    def __init__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="dayzero-postgres-"))
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        (self._folder / "password").write_text(self.PASSWORD)
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "-D", "data", "-U", "dayzero", "-A", "scram-sha-256", "-E", "UTF8", "--pwfile", "password")
        self.start()

    def _run(self, program, *arguments):
        command = [postgres_folder() / program, *arguments]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        self._run("pg_ctl", "-D", "data", "-l", "log", "-o", options, "--wait", "--timeout=300", "start")

    def stop(self):
        """As a crash would."""
        self._run("pg_ctl", "-D", "data", "-m", "immediate", "-w", "stop")

    def new_database(self):
        import psycopg

        server = f"postgresql://dayzero:{self.PASSWORD}@127.0.0.1:{self.port}"
        name = f"t{uuid.uuid4().hex}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def __enter__(self):
        return self

    def __exit__(self, *problem):
        self.stop()
        shutil.rmtree(self._folder)
