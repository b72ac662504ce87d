"""A bad network in front of a real service."""

import threading
from contextlib import suppress

import httpx

from support.cameras import HttpHandler, Loopback


class Relay(Loopback):
    """Each of `faults` spoils one request: "stall", "lose the answer", or a status with its headers.

    `seen` lists them all.
    """

    def __init__(self, served):
        super().__init__(_Forward)
        self.url, self.upstream = f"http://127.0.0.1:{self.port}", httpx.Client(base_url=served.url, trust_env=False)
        self.faults, self.seen, self.down, self.open = [], [], False, threading.Event()
        self.open.set()


class _Forward(HttpHandler):
    def forward(self):
        relay, body = self.server, self.rfile.read(int(self.headers.get("content-length", 0)))
        is_down, fault = relay.down, relay.faults.pop(0) if relay.faults else None
        relay.seen.append(self.headers)
        if is_down:
            return
        if isinstance(fault, tuple):
            self.begin(*fault)
            return
        if fault == "stall":
            relay.open.clear()
        relay.open.wait()
        request = {"headers": dict(self.headers), "content": body, "timeout": 120}
        with suppress(httpx.TransportError), relay.upstream.stream(self.command, self.path, **request) as answer:
            if fault != "lose the answer":
                self.begin(answer.status_code, {"Content-Type": answer.headers.get("content-type", "")})
                for chunk in answer.iter_bytes():
                    self.wfile.write(chunk)

    do_GET = do_POST = forward
