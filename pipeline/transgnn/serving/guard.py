"""Turn a request away before it is parsed: by its token, its host or its size."""

import hmac
import ipaddress
import os
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from transgnn.errors import InputError
from transgnn.serving.forms import MAX_BYTES

TOKEN = "TRANSGNN_TOKEN"


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


def require_safe(host: str) -> None:
    if not (os.environ.get(TOKEN) or is_loopback(host)):
        raise InputError(
            f'the host "{host}" can be reached from other machines, and {TOKEN} is not set.\n'
            "Set it to a long secret, which clients then send as `Authorization: Bearer`."
        )


def problem(status: int, text: str, **headers: str) -> JSONResponse:
    shown = " ".join(text.split("\n")).encode(errors="backslashreplace").decode()
    return JSONResponse(
        {"error": shown}, status, {x.replace("_", "-"): y for x, y in headers.items()}
    )


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self.app, self.token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        refusal, body = self._refusal(scope, Headers(scope=scope)), bytearray()
        more = scope["method"] == "POST"
        while more and not refusal:
            message = await receive()
            body += message.get("body", b"")
            more, refusal = message.get("more_body", False), _too_large(len(body))
        if refusal:
            return await refusal(scope, receive, send)
        read: list[Message] = [{"type": "http.request", "body": bytes(body)}] * (
            scope["method"] == "POST"
        )

        async def again() -> Message:
            return read.pop() if read else await receive()

        return await self.app(scope, again, send)

    def _refusal(self, scope: Scope, headers: Headers) -> JSONResponse | None:
        if self.token and scope["path"] != "/health":
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(
                given.strip().encode("latin-1"), self.token.encode()
            ):
                return problem(
                    401, "send the header `Authorization: Bearer TOKEN`.", www_authenticate="Bearer"
                )
        if not self.token and not _is_local(scope, headers):
            return problem(403, f"without {TOKEN}, only a loopback host is served.")
        length = headers.get("content-length", "0")
        return _too_large(int(length) if length.isdecimal() and len(length) < 20 else 0)


def _is_local(scope: Scope, headers: Headers) -> bool:
    """A web page can point its own name at loopback, so the name counts too."""
    with suppress(ValueError):
        host = urlsplit(f"//{headers.get('host', 'localhost')}").hostname or ""
        return is_loopback(host) and is_loopback((scope.get("client") or ["localhost"])[0])
    return False


def _too_large(size: int) -> JSONResponse | None:
    text = f"a request may have {MAX_BYTES:,} bytes. Send fewer rows, or use `transgnn update`."
    return problem(413, text) if size > MAX_BYTES else None
