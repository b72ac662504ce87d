"""A network cable that can be pulled out."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress


class Link:
    """Passes TCP from its own `port` to another on loopback."""

    def __init__(self, to_port: int) -> None:
        self._listener, self._to_port = socket.create_server(("127.0.0.1", 0)), to_port
        self.port = self._listener.getsockname()[1]
        self._ends: set[socket.socket] = set()
        self._is_cut = False
        threading.Thread(target=self._accept, daemon=True).start()

    @contextmanager
    def cut(self) -> Iterator[None]:
        """Neither side hears anything, not even that the other has closed. Afterwards both find the connection dead."""
        self._is_cut = True
        try:
            yield
        finally:
            self._hang_up(*self._ends)
            self._is_cut = False

    def close(self) -> None:
        self._hang_up(self._listener, *self._ends)

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                try:
                    far = socket.create_connection(("127.0.0.1", self._to_port))
                except OSError:
                    near.close()
                    continue
                self._ends |= {near, far}
                for source, sink in ((near, far), (far, near)):
                    threading.Thread(target=self._pass_on, args=(source, sink), daemon=True).start()

    def _pass_on(self, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(2**18):
                if self._is_cut:
                    return
                sink.sendall(data)
        if not self._is_cut:
            self._hang_up(source, sink)

    def _hang_up(self, *ends: socket.socket) -> None:
        for end in ends:
            self._ends.discard(end)
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()
