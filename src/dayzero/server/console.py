"""The files of the console and of the API's reference. They hold no data, and load nothing from another host."""

from collections.abc import Mapping
from importlib import resources
from pathlib import PurePath

from fastapi import FastAPI, Request, Response

ASSETS = "/page/"
PAGES = {"/": "index.html", "/docs": "docs.html"}

_FOLDER = resources.files("dayzero.server") / "page"
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def add_console(app: FastAPI) -> None:
    names = [file.name for file in _FOLDER.iterdir() if file.name.endswith((".css", ".js"))]
    assets = {ASSETS + name: name for name in names}
    for path, name in (PAGES | assets).items():
        _add_file(app, path, name)


def file_reply(name: str, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    media_type = _MEDIA_TYPES[PurePath(name).suffix]
    return Response((_FOLDER / name).read_bytes(), status, {**_HEADERS, **(headers or {})}, media_type)


def _add_file(app: FastAPI, path: str, name: str) -> None:
    def send(request: Request) -> Response:
        return file_reply(name)

    app.add_route(path, send, include_in_schema=False)
