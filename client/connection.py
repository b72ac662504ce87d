"""Requests to a service, repeated where that is safe."""

from typing import Any

import httpx

from ..contract.errors import InvalidInput
from . import retries
from .retries import TryLater
from .wire import AsyncWire, BlockingWire

CONNECT_TIMEOUT = 5.0


def is_loopback(url: str) -> bool:
    """A proxy from the environment has no business with this machine, nor with a key or password meant for it."""
    return httpx.URL(url).host in ("localhost", "127.0.0.1", "::1")


class Connection:
    def __init__(self, wire: type[AsyncWire | BlockingWire], url: str, key: str, timeout: float) -> None:
        if not url.startswith(("http://", "https://")):
            raise InvalidInput("The service's URL must start with http:// or https://.")
        if not (key.isascii() and key.strip().isprintable() and key.strip()):
            raise InvalidInput("The key is empty or has stray characters. Copy it again.")
        self.shown_url = str(httpx.URL(url).copy_with(userinfo=b""))
        self.wire = wire(
            base_url=self.shown_url,
            headers={"Authorization": f"Bearer {key.strip()}"},
            timeout=httpx.Timeout(timeout, connect=min(timeout, CONNECT_TIMEOUT)),
            trust_env=not is_loopback(url),
        )

    async def request(self, method: str, path: str, most_retries: int, **options: Any) -> httpx.Response:
        failures = 0
        while True:
            request = self.wire.http.build_request(method, path, **options)
            try:
                return await self.attempt(request)
            except TryLater as error:
                harmless = retries.is_repeatable(request) or not error.arrived
                if failures >= most_retries or not harmless or error.retry_after > retries.LONGEST_RETRY_AFTER:
                    raise
                await self.wire.sleep(max(error.retry_after, 0) + retries.pause(failures))
                failures += 1

    async def attempt(self, request: httpx.Request, stream: bool = False) -> httpx.Response:
        try:
            response = await self.wire.send(request, stream)
        except httpx.TransportError as error:
            raise TryLater(
                f"No answer from {self.shown_url} ({str(error) or type(error).__name__}). "
                "Start `owlstream serve`, or set OWLSTREAM_URL.",
                arrived=not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout),
            ) from error
        if not response.is_success:
            raise retries.error_for(response, self.shown_url)
        return response
