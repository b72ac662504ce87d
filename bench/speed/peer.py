"""The servers that a team would otherwise write: LitServe or Mosec around a plain classifier."""

import base64
import io
import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass
from typing import Any, Literal

import httpx
import litserve
import mosec
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ...models.encoder.devices import best_device
from ...models.encoder.fastest import fastest_engine
from ...models.encoder.network import pretrained_encoder
from ..served import family, free_port, signal_each, wait_for
from .load import request

Server = Literal["LitServe", "Mosec"]
CLASSES = 81
BATCH_WAIT_MS = 5
_CHOICES = "OWLSTREAM_BENCH_PEER"  # Mosec reads the command line itself


@dataclass(frozen=True)
class Peer:
    backbone: str
    input_size: int | None
    server: Server
    our_engine: bool
    workers: int
    batch: int

    @classmethod
    def of_this_process(cls) -> "Peer":
        return cls(*json.loads(os.environ[_CHOICES]))

    def requests(self, frames: Sequence[bytes]) -> list[bytes]:
        """LitServe reads JSON or a form, and not a bare file."""
        if self.server == "Mosec":
            return [request("/inference", {}, frame) for frame in frames]
        bodies = (json.dumps({"image": base64.b64encode(frame).decode()}).encode() for frame in frames)
        return [request("/predict", {"Content-Type": "application/json"}, body) for body in bodies]

    @contextmanager
    def running(self) -> Iterator[int]:
        """Gives its port."""
        port = free_port()
        choices = {_CHOICES: json.dumps(astuple(self)), "MOSEC_LOG_LEVEL": "error"}
        command = [sys.executable, "-P", "-m", __name__, "--address", "127.0.0.1", "--port", str(port)]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | choices)

        def ready() -> bool:
            if process.poll() is not None:
                raise RuntimeError(f"{self.server} ended while starting.")
            with suppress(httpx.TransportError):
                path = "" if self.server == "Mosec" else "health"
                return httpx.get(f"http://127.0.0.1:{port}/{path}", trust_env=False).is_success
            return False

        try:
            wait_for(ready, f"{self.server} to start", 600)
            yield port
        finally:
            signal_each(family(process.pid), "kill")
            process.wait()


class _Classifier:
    def __init__(self) -> None:
        self._peer, self._device = Peer.of_this_process(), best_device()
        torch.set_num_threads(max(torch.get_num_threads() // self._peer.workers, 1))
        self._encoder = pretrained_encoder(self._peer.backbone, self._peer.input_size).to(self._device)
        self._last_layer = torch.nn.Linear(self._encoder.blank_embedding().shape[1], CLASSES)
        self._engine = fastest_engine(self._encoder, self._device) if self._peer.our_engine else None
        if self._engine:
            self._engine.warm_up()

    def decode(self, file: bytes) -> Tensor:
        image, size = Image.open(io.BytesIO(file)), self._encoder.spec.input_size
        image.draft(None, (size, size))
        return torch.from_numpy(np.array(image.convert("RGB").resize((size, size), Image.Resampling.BILINEAR)))

    def predict(self, pictures: Tensor) -> Any:
        pixels = pictures.view(-1, *pictures.shape[-3:]).permute(0, 3, 1, 2)
        with torch.inference_mode():
            if self._engine:
                embeddings = self._engine.measure(pixels).embedding
            else:
                embeddings = self._encoder(pixels.to(self._device) / 255).cpu()
            answers = [{"class": best} for best in self._last_layer(embeddings).argmax(1).tolist()]
        return answers if self._peer.batch > 1 else answers[0]


class _ForLitServe(litserve.LitAPI):
    def setup(self, device: str) -> None:
        self._classifier = _Classifier()

    def decode_request(self, request: dict[str, str]) -> Tensor:
        return self._classifier.decode(base64.b64decode(request["image"]))

    def predict(self, pictures: Tensor) -> Any:
        return self._classifier.predict(pictures)


class _ForMosec(mosec.Worker):
    def __init__(self) -> None:
        super().__init__()
        self._classifier = _Classifier()

    def deserialize(self, data: bytes) -> Tensor:
        return self._classifier.decode(data)

    def forward(self, data: Tensor | list[Tensor]) -> Any:
        return self._classifier.predict(torch.stack(data) if isinstance(data, list) else data)


def _serve(peer: Peer, port: int) -> None:
    if peer.server == "Mosec":
        server = mosec.Server()
        server.append_worker(_ForMosec, peer.workers, peer.batch, BATCH_WAIT_MS)
        return server.run()
    api = _ForLitServe(max_batch_size=peer.batch, batch_timeout=BATCH_WAIT_MS / 1000 if peer.batch > 1 else 0)
    accelerator: Any = best_device().type
    other = litserve.LitServer(api, accelerator, devices=1, workers_per_device=peer.workers)
    return other.run("127.0.0.1", port, num_api_servers=1, log_level="error", generate_client_file=False)


if __name__ == "__main__":
    _serve(Peer.of_this_process(), int(sys.argv[-1]))
