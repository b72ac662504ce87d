"""The two ways to wait. Every call is written once, as a coroutine over one of these."""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any, TypeVar

import httpx

Result = TypeVar("Result")


class AsyncWire:
    def __init__(self, **options: Any) -> None:
        self.http = httpx.AsyncClient(**options)

    async def send(self, request: httpx.Request, stream: bool) -> httpx.Response:
        response = await self.http.send(request, stream=stream)
        if not response.is_success:
            await response.aread()
        return response

    async def chunks(self, response: httpx.Response) -> AsyncGenerator[bytes]:
        async for chunk in response.aiter_bytes():
            yield chunk

    async def hang_up(self, response: httpx.Response) -> None:
        await response.aclose()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def work(self, job: Callable[[], Result]) -> Result:
        """Encoding and disk access, which must not hold up the event loop."""
        return await asyncio.to_thread(job)

    async def close(self) -> None:
        await self.http.aclose()


class BlockingWire:
    """Blocks where `AsyncWire` would suspend, so that `finish` can run a call with no event loop."""

    def __init__(self, **options: Any) -> None:
        self.http = httpx.Client(**options)

    async def send(self, request: httpx.Request, stream: bool) -> httpx.Response:
        response = self.http.send(request, stream=stream)
        if not response.is_success:
            response.read()
        return response

    async def chunks(self, response: httpx.Response) -> AsyncGenerator[bytes]:
        for chunk in response.iter_bytes():
            yield chunk

    async def hang_up(self, response: httpx.Response) -> None:
        response.close()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def work(self, job: Callable[[], Result]) -> Result:
        return job()

    async def close(self) -> None:
        self.http.close()


Wire = AsyncWire | BlockingWire


def finish(call: Awaitable[Result]) -> Result:
    try:
        next(call.__await__())
    except StopIteration as done:
        return done.value
    raise RuntimeError("A blocking call awaited something other than its wire.")
