"""What every request passes before its route: the key is checked, then the body is held to its limits."""

import asyncio
import re
import time
from typing import NamedTuple

from fastapi.security.utils import get_authorization_scheme_param
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..contract.errors import Forbidden, OwlstreamError, TooLarge, TooSlow, Unauthenticated
from ..store import keys
from ..store.keys import Caller
from ..store.settings import MAX_JSON_BYTES, MIB, SLOWEST_BODY, Settings
from .problems import problem_for
from .runtime import Runtime

PUBLIC_PATHS = {"/", "/docs", "/health/live", "/health/ready", "/openapi.json"}
PUBLIC_FOLDER = "/console/"
_WITHOUT_SQL = re.compile(r"POST /v1/learners/[^/]+/frames|GET (/v1/learners/[^/]+/events|/metrics|/v1/status)")
"""The only calls that a remembered key opens while the database is away."""


class Door:
    def __init__(self, app: ASGIApp, runtime: Runtime) -> None:
        self._app, self._runtime = app, runtime

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in PUBLIC_PATHS or scope["path"].startswith(PUBLIC_FOLDER):
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        try:
            if scope["method"] not in ("GET", "HEAD", "OPTIONS") and _is_cross_site(headers):
                raise Forbidden("A page on another site cannot change anything here. Call the API from a server.")
            scope.setdefault("state", {})["caller"] = caller = await self._identify(scope, headers)
        except OwlstreamError as error:
            return await problem_for(error)(scope, receive, send)
        limit = _size_limit(self._runtime.settings, scope, caller)
        declared = int(headers.get("content-length", 0))
        return await self._app(scope, _limited(receive, declared, limit, self._runtime.settings.body_timeout), send)

    async def _identify(self, scope: Scope, headers: Headers) -> Caller:
        scheme, secret = get_authorization_scheme_param(headers.get("authorization"))
        if scheme.lower() != "bearer" or not secret:
            raise Unauthenticated("Send a key in the header `Authorization: Bearer KEY`.")
        if not _WITHOUT_SQL.fullmatch(f"{scope['method']} {scope['path']}"):
            # Waits for a hung database here, where it holds no thread.
            return await self._runtime.callers.fresh(keys.digest(secret))
        caller, _ = await self._runtime.callers.fresh_or_last(keys.digest(secret))
        return caller


class _SizeLimit(NamedTuple):
    most: int
    advice: str

    def check(self, size: int) -> None:
        if size > self.most:
            raise TooLarge(f"The request is over {self.most / MIB:g} MiB. {self.advice}.")


def _size_limit(settings: Settings, scope: Scope, caller: Caller) -> _SizeLimit:
    upload = scope["method"] == "POST" and scope["path"].rpartition("/")[2]
    if upload in ("frames", "examples"):
        return _SizeLimit(settings.max_request_bytes, "Send smaller images, or fewer at a time")
    if upload == "models" and caller.role == "admin":
        return _SizeLimit(settings.max_model_bytes, "Raise OWLSTREAM_MAX_MODEL_BYTES")
    return _SizeLimit(MAX_JSON_BYTES, "Send less JSON at a time, and pictures to /frames or /examples")


def _limited(receive: Receive, declared: int, limit: _SizeLimit, longest_pause: float) -> Receive:
    """Starlette's own limit answers in plain text, and uvicorn waits for a stalled body for ever."""
    received, ended, patience = 0, False, longest_pause

    async def limited() -> Message:
        nonlocal received, ended, patience
        if ended:  # a stream of events waits here for its reader to leave
            return await receive()
        limit.check(declared)
        started = time.monotonic()
        try:
            async with asyncio.timeout(patience):
                message = await receive()
        except TimeoutError as error:
            raise TooSlow(
                f"The body stalled for {longest_pause:g} s, or came at under {SLOWEST_BODY // 1024} KiB a second. "
                "Send the request again."
            ) from error
        size, ended = len(message.get("body", b"")), not message.get("more_body")
        patience = min(patience - (time.monotonic() - started) + size / SLOWEST_BODY, longest_pause)
        received += size
        limit.check(received)
        return message

    return limited


def _is_cross_site(headers: Headers) -> bool:
    """Browsers send `Sec-Fetch-Site` only to HTTPS and loopback, and other clients send neither header."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")
