"""Serves the API with uvicorn."""

import asyncio
import gc
import socket
import sys
from contextlib import suppress
from typing import Any

import uvicorn

from ..contract.learners import DEFAULT_LEARNER
from ..store.stores import Stores
from .app import create_app
from .http.connections import bounded_connection
from .memory import give_back_memory
from .runtime import Runtime

SHUTDOWN_SECONDS = 8
# A frame gives up the interpreter lock at every call into C. By default it could wait 5 ms each time to get it back.
SWITCH_SECONDS = 0.0003


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, runtime: Runtime) -> None:
        super().__init__(config)
        self._runtime = runtime

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        # A full collection would otherwise walk the million objects of PyTorch's modules, while cameras wait.
        gc.collect()
        gc.freeze()
        self._chores = [asyncio.create_task(chore) for chore in (self._runtime.compile_ahead(), give_back_memory())]

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._runtime.streams.end_all()  # uvicorn waits for every response to end, and tells the app only afterwards
        for connection in list(self.server_state.connections):
            if _is_stalled_stream(connection):
                connection.transport.abort()  # its reader will resume from its last id
        await super().shutdown(sockets)


def _is_stalled_stream(connection: Any) -> bool:
    return bool(connection.transport.get_write_buffer_size()) and connection.scope["path"].endswith("/events")


def api_server(stores: Stores) -> uvicorn.Server:
    runtime = Runtime(stores)
    runtime.loader.load(DEFAULT_LEARNER)  # compiling a large backbone can take longer than a read from SQL may
    config = uvicorn.Config(
        create_app(runtime),
        host=stores.settings.host,
        port=stores.settings.port,
        http=bounded_connection(stores.settings.body_timeout),
        ws="none",
        log_config=None,
        access_log=False,
        timeout_keep_alive=75,  # longer than clients keep theirs, so that none sends into a closing connection
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )
    return _Server(config, runtime)


def serve(stores: Stores) -> bool:
    """Until a signal ends it. False if it could not start."""
    server = api_server(stores)
    settings = stores.settings
    sys.setswitchinterval(SWITCH_SECONDS)
    shared = [settings.listen(reuse_port=True)] if (settings.api_processes or 1) > 1 else None
    with suppress(KeyboardInterrupt):
        server.run(shared)
    return server.started
