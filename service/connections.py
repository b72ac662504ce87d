"""Limits on a request's line and headers, which uvicorn reads for as long and as far as the client likes."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from ..store.settings import MAX_HEAD_BYTES


def bounded_connection(patience: float) -> type[asyncio.Protocol]:
    """One that is closed when it takes over `patience` seconds to state a request, or to finish a refused one."""

    class Connection(HttpToolsProtocol):
        _closing: asyncio.TimerHandle | None = None
        _head_bytes: int | None = None

        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            self._start_waiting()

        def connection_lost(self, exc: Exception | None) -> None:
            self._stop_waiting()
            super().connection_lost(exc)

        def data_received(self, data: bytes) -> None:
            super().data_received(data)
            if self.cycle is None or self.cycle.response_complete:
                self._start_waiting()
            if self._head_bytes is not None and not self.transport.is_closing():
                self._head_bytes += len(data)
                if self._head_bytes > MAX_HEAD_BYTES:
                    self.send_400_response(f"The URL and headers are over {MAX_HEAD_BYTES // 1024} KiB. Shorten them.")

        def on_message_begin(self) -> None:
            self._head_bytes = 0
            super().on_message_begin()

        def on_headers_complete(self) -> None:
            self._head_bytes = None
            self._stop_waiting()
            super().on_headers_complete()

        def _start_waiting(self) -> None:
            self._closing = self._closing or self.loop.call_later(patience, self.transport.close)

        def _stop_waiting(self) -> None:
            if self._closing:
                self._closing.cancel()
                self._closing = None

    return Connection
