"""Who may do what. Every request passes here before any of its body is read."""

from __future__ import annotations

import hmac
import ipaddress
import re
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..errors import IlcocError

Role: TypeAlias = Literal["teach", "predict"]

SHORTEST_TOKEN = 16
MAKE_TOKEN = "Make one with: python -c 'import secrets; print(secrets.token_urlsafe())'"
PAGE = frozenset({"/", "/page.css", "/page.js", "/camera.js", "/service.js"})
PUBLIC = PAGE | {"/health", "/openapi.json"}
FOR_PREDICTING = frozenset({"/predict", "/classes", "/camera"})  # all else, new routes too, needs the full token
POLICY = "default-src 'self'; img-src 'self' blob: data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
HEADERS = [
    (b"content-security-policy", POLICY.encode()),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),  # a camera's frames must not reach the browser's disk either
]


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return host.lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


@dataclass(frozen=True)
class Tokens:
    teach: str | None = field(repr=False)
    predict: str | None = field(repr=False)

    def __post_init__(self) -> None:
        for token in (self.teach, self.predict):
            if token is not None and not re.fullmatch(f"[!-~]{{{SHORTEST_TOKEN},}}", token):
                raise IlcocError(f"A token is {SHORTEST_TOKEN} or more ASCII characters, with no space. {MAKE_TOKEN}")
        if self.teach and self.teach == self.predict:
            raise IlcocError(f"The two tokens are the same, so both could teach. {MAKE_TOKEN}")

    def __bool__(self) -> bool:
        return bool(self.teach or self.predict)

    def role(self, authorization: str) -> Role | None:
        scheme, _, given = authorization.partition(" ")

        def matches(token: str | None) -> bool:
            return scheme.lower() == "bearer" and bool(token and hmac.compare_digest(given.encode(), token.encode()))

        return "teach" if not self or matches(self.teach) else "predict" if matches(self.predict) else None


class Gate:
    """ASGI middleware. It leaves the caller's role in `request.state.role`."""

    def __init__(self, app: ASGIApp, tokens: Tokens) -> None:
        self.app, self.tokens = app, tokens

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *HEADERS]
            await send(message)

        app = self.app
        if scope["type"] == "http" and (refusal := self._refusal(scope)):
            status, reason = refusal
            app = JSONResponse({"error": reason}, status, {"www-authenticate": "Bearer"} if status == 401 else None)
        await app(scope, receive, send_guarded)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers, path = Headers(scope=scope), scope["path"].removeprefix(scope.get("root_path", ""))
        host = headers.get("host", "")
        # A site can point its own name at this machine, but then that name is the Host.
        local = is_loopback(re.sub(r":\d+$", "", host)) and is_loopback((scope.get("client") or ["localhost"])[0])
        if not (self.tokens or local):
            return 403, "Without a token this service answers only on localhost. Start it with --token."
        if path != "/" and _from_another_site(headers, host):
            return 403, "A page from another site may not use this service."
        role = scope.setdefault("state", {})["role"] = self.tokens.role(headers.get("authorization", ""))
        if role is None and path not in PUBLIC:
            return 401, "The token is missing or wrong. Send it in the header `Authorization: Bearer TOKEN`."
        if role == "predict" and path not in PUBLIC | FOR_PREDICTING:
            return 403, "This token can only predict. Use the one that was given as --token."
        return None


def _from_another_site(headers: Headers, host: str) -> bool:
    """Browsers say so in one of two headers, which a page cannot forge. Other programs send neither."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != host
