"""What every request passes before its route: the key is checked, then the body is held to its limits."""

import asyncio

from fastapi.security.utils import get_authorization_scheme_param
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..contract.errors import Forbidden, OwlstreamError, TooLarge, TooSlow, Unauthenticated
from ..store import keys
from ..store.keys import Caller
from ..store.settings import MIB
from .problems import problem_for
from .runtime import Runtime

PUBLIC_PATHS = {"/", "/docs", "/health/live", "/health/ready", "/openapi.json"}
PUBLIC_FOLDER = "/console/"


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
            scope.setdefault("state", {})["caller"] = caller = await self._identify(headers)
        except OwlstreamError as error:
            return await problem_for(error)(scope, receive, send)
        is_model = caller.role == "admin" and scope["path"].endswith("/models")
        return await self._app(scope, self._limited(receive, int(headers.get("content-length", 0)), is_model), send)

    async def _identify(self, headers: Headers) -> Caller:
        scheme, secret = get_authorization_scheme_param(headers.get("authorization"))
        if scheme.lower() != "bearer" or not secret:
            raise Unauthenticated("Send a key in the header `Authorization: Bearer KEY`.")
        caller, _ = await self._runtime.callers.fresh_or_last(keys.digest(secret))
        return caller

    def _limited(self, receive: Receive, declared: int, is_model: bool) -> Receive:
        """Starlette's own limit answers in plain text, and uvicorn waits for a stalled body for ever."""
        settings, received, ended = self._runtime.settings, 0, False

        def check(size: int) -> None:
            most = settings.max_model_bytes if is_model else settings.max_request_bytes
            if size > most:
                advice = "Raise OWLSTREAM_MAX_MODEL_BYTES" if is_model else "Send smaller images, or fewer at a time"
                raise TooLarge(f"The request is over {most / MIB:g} MiB. {advice}.")

        async def limited() -> Message:
            nonlocal received, ended
            if ended:  # a stream of events waits here for its reader to leave
                return await receive()
            check(declared)
            try:
                async with asyncio.timeout(settings.body_timeout):
                    message = await receive()
            except TimeoutError as error:
                raise TooSlow(f"The body stalled for {settings.body_timeout:g} s. Send the request again.") from error
            received += len(message.get("body", b""))
            ended = not message.get("more_body")
            check(received)
            return message

        return limited


def _is_cross_site(headers: Headers) -> bool:
    """Browsers send `Sec-Fetch-Site` only to HTTPS and loopback, and other clients send neither header."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")
