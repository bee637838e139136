"""PostgreSQL as sites run it: with a pooler, with narrow roles, and with replicas that freeze."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest

import dayzero as dz
from dayzero.store import postgres as postgres_module
from dayzero.store.database import WAIT_SECONDS
from dayzero.store.log import Store
from tests.live.servers import wait_for
from tests.live.store.support import like, log_of, postgres_only, sql

pytestmark = postgres_only

_POOLER = """
[databases]
* = host=127.0.0.1 port={upstream}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
pool_mode = transaction
default_pool_size = 1
"""


@pytest.fixture
def pooled(store, needs):
    """The store's URL through a PgBouncer in transaction mode, whose clients all share one connection."""
    program = needs(shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer"), "PgBouncer")
    url = urlsplit(store)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "pooler.ini").write_text(_POOLER.format(upstream=url.port, port=port))
        Path(folder, "users").write_text(f'"{url.username}" "{url.password}"\n')
        if user:
            shutil.chown(folder, user)
        with subprocess.Popen([program, "-q", "pooler.ini"], cwd=folder, user=user) as process:
            try:
                wait_for(lambda: is_listening(port))
                yield store.replace(f":{url.port}/", f":{port}/")
            finally:
                process.kill()


def is_listening(port):
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def as_role(store, rights):
    role = f"r{uuid.uuid4().hex}"
    sql(store, f"CREATE ROLE {role} LOGIN PASSWORD 'pw'")
    sql(store, "REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    sql(store, f"GRANT {rights} ON ALL TABLES IN SCHEMA public TO {role}")
    return f"postgresql://{role}:pw@{store.partition('@')[2]}"


def test_replicas_work_through_a_pooler_and_leave_no_setting_behind(pooled, model):
    def settings():
        with psycopg.connect(pooled, autocommit=True, prepare_threshold=None) as other_client:
            return other_client.execute("SHOW ALL").fetchall()

    before = settings()
    with dz.load(model, store=pooled) as first, dz.load(model, store=pooled) as second:
        for number in range(1, 9):  # past the count at which psycopg would prepare a statement
            for rec in (first, second):
                rec.record(like("x", f"a{number}", id=number))
        first.forget("u3")
        assert len(first.history("x")) == 8
        assert settings() == before


def test_a_frozen_replica_loses_the_write_lock(replica, store, monkeypatch):
    rec = replica()
    with Store(store) as frozen, contextlib.ExitStack() as transaction:
        with monkeypatch.context() as patch:
            patch.setattr(postgres_module, "IDLE_SECONDS", 0.2)
            transaction.enter_context(frozen.writing())
        assert rec.observe(like("x", "a1")) == 1
        with pytest.raises(dz.StoreError):
            transaction.close()


def test_both_ends_of_a_write_give_up_on_a_dead_link_in_seconds(replica, store):
    """Cutting a link needs root, so `benchmarks.hosts.replicas` does that. Here the sockets are asked."""
    replica()
    with Store(store) as opened, opened.writing() as database:
        server = dict(database.query("SELECT name, current_setting(name)::int FROM pg_settings WHERE name ~ '^tcp_'"))
        with socket.socket(fileno=os.dup(database._connection.fileno())) as client:
            options = (socket.TCP_USER_TIMEOUT, socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL)
            timeout, idle, interval = (client.getsockopt(socket.IPPROTO_TCP, option) for option in options)
    assert idle + interval <= timeout / 1000 <= WAIT_SECONDS
    first_verdict = server["tcp_keepalives_idle"] + server["tcp_keepalives_interval"]
    assert first_verdict <= server["tcp_user_timeout"] / 1000 < WAIT_SECONDS  # so other writers outwait it


def test_a_server_needs_no_right_to_create_and_a_fit_only_reads(store, feed, model, refit):
    dz.import_log(feed.past, store=store)
    with dz.load(model, store=as_role(store, "SELECT, INSERT, UPDATE, DELETE")) as rec:
        rec.observe(like("x", "a1"))
        rec.forget("u3")
    read_only = as_role(store, "SELECT")
    assert dz.load(refit(store=read_only)).knows("x")
    with dz.load(model, store=read_only) as rec:
        assert rec.knows("x")
        assert not rec.status().store_up
        with pytest.raises(dz.StoreError, match="permission denied"):
            rec.observe(like("y", "a1"))


def test_any_text_is_stored_whatever_the_clients_encoding(replica, store, monkeypatch):
    monkeypatch.setenv("PGCLIENTENCODING", "LATIN1")
    name = "猫 '\\\" $1 %s\t"
    replica().observe(like(name, "a1"))
    assert [record.who for record in log_of(store)] == [name]
