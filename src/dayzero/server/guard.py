"""What every request must pass: the API key, the browser checks and the size limit."""

import base64
import binascii
import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dayzero.server import console
from dayzero.server.limits import BODY_BYTES

_OPEN_PATHS = ("/healthz", "/readyz")
_BASIC_CHALLENGE = {"WWW-Authenticate": 'Basic realm="dayzero"'}
_BEARER_CHALLENGE = {"WWW-Authenticate": 'Bearer realm="dayzero"'}
_TOO_LARGE = f"The body is over the limit of {BODY_BYTES:,} bytes. Send smaller batches."


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Guard:
    def __init__(self, app: ASGIApp, api_key: str | None) -> None:
        self._app = app
        self._key = api_key.encode() if api_key else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and not _is_open(scope) and (refusal := self._refusal(scope)):
            await _refusal_reply(scope, *refusal)(scope, receive, send)
            return
        received = 0

        async def limited() -> Message:
            """A chunked body states no length, so it is counted as it comes."""
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > BODY_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        await self._app(scope, limited, send)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        origin = headers.get("origin")
        media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
        if self._key and not hmac.compare_digest(_offered_key(headers), self._key):
            return 401, "Send the API key as `Authorization: Bearer KEY`."
        # With no key, a page could reach this server by pointing a name of its own at the loopback address.
        if not self._key and not is_loopback(_host_name(host)):
            return 403, "Without an API key, the Host header must be localhost or a loopback address."
        if origin is not None and origin.partition("://")[2] != host:
            return 403, "Requests from the pages of other sites are refused."
        if scope["method"] == "POST" and media_type != "application/json":
            return 415, "Send `Content-Type: application/json`."
        if int(headers.get("content-length", 0)) > BODY_BYTES:
            return 413, _TOO_LARGE
        return None


def _is_open(scope: Scope) -> bool:
    """The health checks, and the scripts and styles with which the console asks for the key."""
    path: str = scope["path"]
    return path in _OPEN_PATHS or path.startswith(console.ASSETS)


def _refusal_reply(scope: Scope, status: int, detail: str) -> Response:
    """A Basic challenge makes a browser ask for a password with no explanation, so the console never gets one."""
    if status != 401:
        return JSONResponse({"detail": detail}, status)
    if page := console.PAGES.get(scope["path"]):
        return console.file_reply(page, status, _BEARER_CHALLENGE)
    is_from_script = "x-requested-with" in Headers(scope=scope)
    return JSONResponse({"detail": detail}, status, _BEARER_CHALLENGE if is_from_script else _BASIC_CHALLENGE)


def _host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _offered_key(headers: Headers) -> bytes:
    """A bearer token, an X-API-Key header, or the password that a browser asks for."""
    scheme, _, value = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return (value or headers.get("x-api-key", "")).encode("latin-1")
    try:
        return base64.b64decode(value.encode("latin-1")).partition(b":")[2]
    except binascii.Error:
        return b""
