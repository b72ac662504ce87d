"""Serves the API with uvicorn."""

import socket
from contextlib import suppress

import uvicorn

from ..store.stores import Stores
from .app import create_app
from .runtime import Runtime

SHUTDOWN_SECONDS = 8


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, runtime: Runtime) -> None:
        super().__init__(config)
        self._runtime = runtime

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._runtime.streams.end_all()  # uvicorn waits for every response to end, and tells the app only afterwards
        await super().shutdown(sockets)


def serve(stores: Stores) -> bool:
    """Until a signal ends it. False if it could not start."""
    runtime = Runtime(stores)
    config = uvicorn.Config(
        create_app(runtime),
        host=stores.settings.host,
        port=stores.settings.port,
        log_config=None,
        access_log=False,
        timeout_keep_alive=75,  # longer than clients keep theirs, so that none sends into a closing connection
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )
    server = _Server(config, runtime)
    with suppress(KeyboardInterrupt):
        server.run()
    return server.started
