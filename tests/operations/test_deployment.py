"""The files in examples/deploy: the proxy is run, and the others are checked against the product."""

import contextlib
import json
import re
import shlex
import shutil
import socket
import ssl
import subprocess
from pathlib import Path
from urllib.parse import urljoin

import httpx
import pytest
import typer

from dayzero import cli
from dayzero.store.hit_rate import HitRate
from tests.live.clients import RANK, client_of
from tests.live.servers import Server, wait_for

DEPLOY = Path(__file__).parents[2] / "examples" / "deploy"
KEY = "a-key-for-this-test-only"
MAIN_CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    include site.conf;
}
"""


@contextlib.contextmanager
def proxy_before(server, folder, needs):
    """The example's configuration with other ports and a certificate of its own. Gives a client."""
    nginx = needs(shutil.which("nginx") or shutil.which("/usr/sbin/nginx"), "nginx")
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out certificate.pem"
    names = "-subj /CN=dayzero -addext subjectAltName=IP:127.0.0.1"
    openssl = needs(shutil.which("openssl"), "openssl")
    subprocess.run([openssl, *request.split(), *names.split()], cwd=folder, check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    site = (DEPLOY / "nginx.conf").read_text()
    site = site.replace("listen 443", f"listen {address}").replace("/etc/ssl/dayzero", str(folder))
    (folder / "site.conf").write_text(site.replace("127.0.0.1:8000", server.url.removeprefix("http://")))
    (folder / "nginx.conf").write_text(MAIN_CONFIG)

    trust = ssl.create_default_context(cafile=folder / "certificate.pem")
    with subprocess.Popen([nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            wait_for(lambda: (folder / "nginx.pid").exists() or process.poll() is not None)
            assert process.poll() is None
            with httpx.Client(base_url=f"https://{address}/recs/", verify=trust, trust_env=False, timeout=60) as client:
                yield client
        finally:
            process.terminate()


def test_it_works_behind_nginx_with_tls_under_a_prefix(model, tmp_path, needs):
    with Server(model, env={"DAYZERO_API_KEY": KEY}) as server, proxy_before(server, tmp_path, needs) as client:
        assert client.get("readyz").json() == {"status": "ready", "store": "up"}
        assert client.post("v1/rank", json=RANK).status_code == 401
        client.headers["Authorization"] = f"Bearer {KEY}"
        client.headers["Origin"] = str(client.base_url).removesuffix("/recs/")
        assert len(client.post("v1/rank", json=RANK).json()["results"]) == 2

        like = {"user": "ana maria/7", "item": "a1", "label": 1}
        large = json.dumps({"events": [like]}) + " " * 2**21  # past nginx's own limit
        assert client.post("v1/events", content=large, headers={"Content-Type": "application/json"}).is_success
        assert len(client.get("v1/users/ana%20maria%2F7").json()["history"]) == 1

        page = client.get("")
        links = [urljoin(str(page.url), link) for link in re.findall(r'(?:src|href)="([^"#:]+)"', page.text)]
        assert links
        assert [link for link in links if not link.startswith(str(client.base_url))] == []
        assert [link for link in links if not client.get(link).is_success] == []


def test_the_alerts_name_metrics_that_exist(model):
    with client_of(model) as client:
        client.post("/v1/rank", json=RANK)
        exported = set(re.findall(r"^dayzero_\w+", client.get("/metrics").text, re.MULTILINE))
    exported |= {f"dayzero_live_{name}" for name in HitRate().figures()}
    assert set(re.findall(r"dayzero_\w+", (DEPLOY / "alerts.yml").read_text())) <= exported


@pytest.mark.parametrize(
    ("file", "pattern", "parse"),
    [("dayzero.service", r"^ExecStart=(.*)", shlex.split), ("Dockerfile", r"^CMD (.*)", json.loads)],
)
def test_the_start_commands_parse(file, pattern, parse):
    _, verb, *arguments = parse(re.search(pattern, (DEPLOY / file).read_text(), re.MULTILINE)[1])
    command = typer.main.get_command(cli.app).commands[verb]
    assert str(command.make_context(verb, arguments).params["model"]) == "feed.dz"
