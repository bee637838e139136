"""URLs, against a server on the loopback address that answers as a web site, S3 and Cloud Storage would."""

import base64
import http.server
import json
import threading
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

import dayzero as dz
from dayzero.data.locations import without_secrets
from dayzero.data.options import DataOptions
from dayzero.data.tables import read_parts, read_table

FILES = {
    "log/day=1/a.csv": b"user,item\nana,007\n",
    "log/day=2/a.csv": b"user,item\nbo,8\n",
    "log/_SUCCESS": b"done",
    "escape/../../../a.csv": b"user,item\n",
}


class Storage(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        query = {name: value for name, (value,) in parse_qs(url.query).items()}
        path = unquote(url.path)
        listed = [name for name in FILES if name.startswith(query.get("prefix", ""))]
        if path.startswith("/web/"):
            self.web(path.removeprefix("/web/"), query)
        elif path == "/storage/v1/b/bucket/o":
            self.reply(json.dumps({"items": [self.described(name) for name in listed]}).encode())
        elif "/storage/v1/b/bucket/o/" in path:
            name = path.partition("/o/")[2]
            is_described = name in FILES and query.get("alt") != "media"
            self.reply(json.dumps(self.described(name)).encode() if is_described else FILES.get(name))
        elif "list-type" in query:
            entries = (f"<Contents><Key>{name}</Key><Size>{len(FILES[name])}</Size></Contents>" for name in listed)
            self.reply(f"<ListBucketResult>{''.join(entries)}</ListBucketResult>".encode())
        else:
            self.reply(FILES.get(path.removeprefix("/bucket/")))

    do_HEAD = do_GET

    def web(self, name, query):
        login = "Basic " + base64.b64encode(b"me:s3cret").decode()
        if query.get("signature") != "s3cret" and self.headers["Authorization"] != login:
            self.send_error(403)
        else:
            self.reply(self.server.pages.get(name), missing_bytes=int(query.get("cut", 0)))

    def described(self, name):
        return {"bucket": "bucket", "name": name, "size": str(len(FILES[name])), "generation": "1"}

    def reply(self, body, missing_bytes=0):
        self.send_response(404 if body is None else 200)
        self.send_header("Content-Length", str(len(body or b"") + missing_bytes))
        self.end_headers()
        if body and self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def server():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Storage) as running:
        running.pages = {"a.csv": FILES["log/day=1/a.csv"]}
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture
def host(server, monkeypatch):
    """With nothing left that would send a client to a proxy or a cloud's metadata service."""
    address = f"127.0.0.1:{server.server_port}"
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
    monkeypatch.setenv("GCE_METADATA_ROOT", address)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return address


@pytest.fixture(params=["s3://dummy:s3cret@bucket", "gs://anonymous@bucket"])
def in_bucket(request, host):
    return lambda key: f"{request.param}/{key}?scheme=http&endpoint_override={host}"


def read(url):
    return read_table(url, "events", DataOptions())


def test_a_file_a_folder_and_a_glob_in_a_bucket(in_bucket):
    assert read(in_bucket("log/day=1/a.csv")).frame.rows() == [("ana", "007")]
    assert read(in_bucket("log")).frame.rows() == [("ana", "007", "1"), ("bo", "8", "2")]
    assert read(in_bucket("log/*2/*.csv")).frame.rows() == [("bo", "8", "2")]
    with pytest.raises(dz.InputError, match=r"^(s3|gs)://bucket/nothing cannot be read: there is no such file"):
        read(in_bucket("nothing"))


def test_an_objects_name_cannot_lead_out_of_the_temporary_folder(in_bucket, tmp_path):
    with pytest.raises(dz.InputError, match="not a usable file name"):
        list(read_parts(in_bucket("escape"), "events", DataOptions(), tmp_path))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("url", ["http://me:s3cret@{}/web/a.csv", "http://{}/web/a.csv?signature=s3cret"])
def test_a_web_address(url, host):
    table = read(url.format(host))
    assert table.frame.rows() == [("ana", "007")]
    assert table.name == f"http://{host}/web/a.csv"


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("http://{}/web/a.csv?signature=s3cret&cut=5", "stopped 5 bytes short"),
        ("http://me:s3cret@{}/web/b.csv", "404"),
        ("http://{}/web/a.csv?other=s3cret", "403"),
        ("http://{}/web/a b.csv?signature=s3cret", "control characters"),
        ("https://me:s3cret@{}/web/a.csv", "SSL"),
        ("s3://me:s3cret@bucket/a b.csv?endpoint_override={}&bad=%", "URI"),
    ],
)
def test_a_failure_shows_no_secret(url, cause, host):
    with pytest.raises(dz.InputError, match=cause) as caught:
        read(url.format(host))
    assert "s3cret" not in str(caught.value)


def test_a_model_file_holds_no_secret(feed, server, host, tmp_path):
    server.pages["events.csv"] = feed.past.write_csv().encode()
    rec = dz.fit(f"http://me:s3cret@{host}/web/events.csv?signature=s3cret", model="popular", output=tmp_path / "m.dz")
    assert rec.describe()["events"] == len(feed.past)
    assert b"s3cret" not in (tmp_path / "m.dz").read_bytes()


@pytest.mark.parametrize("login", ["me:s3/cret@", "me:s3#cret@", "me:s3?cret@", "me:s3@cret@", "token@"])
def test_a_password_that_was_not_escaped_is_still_hidden(login):
    assert without_secrets(f"https://{login}host/a.csv?key=1") == "https://host/a.csv"
    assert without_secrets("https://host/@ana/a.csv") == "https://host/@ana/a.csv"
