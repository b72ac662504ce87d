"""The fast engine for x86 processors: the same pass, compiled by OpenVINO.

Each frame runs alone on one core. That keeps it in that core's cache, and its answer free of its batch.
"""

import copy
import importlib.util
import logging
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from queue import SimpleQueue
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .encoder import Encoder
from .engine import Engine
from .features import Features
from .measuring import Measuring

logger = logging.getLogger(__name__)
LEAST_AGREEMENT = 0.98
"""The cosine to the reference's embedding of a test picture, below which a compiled network is not used."""


def fastest_engine(encoder: Encoder, device: torch.device) -> Engine:
    compiles = device.type == "cpu" and importlib.util.find_spec("openvino") is not None
    return (CompiledEngine if compiles else Engine)(encoder, device)


class CompiledEngine(Engine):
    """Compiles at its first frame, so the weights must not change after that."""

    def __init__(self, encoder: Encoder, device: torch.device) -> None:
        super().__init__(encoder, device)
        self._compiling, self._tried = threading.Lock(), False
        self._idle: SimpleQueue[Any] | None = None

    def _measure(self, pixels: Tensor, all_layers: bool) -> Features:
        idle = None if all_layers else self._requests()
        if idle is None:
            return super()._measure(pixels, all_layers)
        if len(pixels) == 1:
            return _run(idle, pixels)
        return Features.join(list(_cores().map(lambda frame: _run(idle, frame), pixels.split(1))))

    def _requests(self) -> SimpleQueue[Any] | None:
        with self._compiling:
            if not self._tried:
                self._idle, self._tried = self._compiled_if_sound(), True
        return self._idle

    def _compiled_if_sound(self) -> SimpleQueue[Any] | None:
        """Users choose among a thousand architectures, and the compiler does not know them all."""
        cells = torch.rand(1, 3, 12, 12, generator=torch.Generator().manual_seed(0))
        picture = functional.interpolate(255 * cells, self.input_size, mode="bilinear").byte()
        try:
            with self._one_pass:
                encoder = copy.deepcopy(self.encoder)
            idle = _compile(encoder)
            reference = super()._measure(picture, all_layers=False)
            cosine = float(functional.cosine_similarity(_run(idle, picture).embedding, reference.embedding))
            if not cosine >= LEAST_AGREEMENT:
                raise ArithmeticError(f"its embedding has a cosine of {cosine:.3f} to PyTorch's")
        except Exception as error:  # the tracer and the compiler share no base error
            cause = str(error).strip().partition("\n")[0]
            logger.warning("%s runs in PyTorch, as it could not be compiled: %s", self.encoder.spec.backbone, cause)
            return None
        return idle


class _RowByRow(Measuring):
    """Takes [N, S, S, 3], as pictures lie in memory."""

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        return super().forward(pixels.permute(0, 3, 1, 2).float())


def _compile(encoder: Encoder) -> SimpleQueue[Any]:
    """One inference request for each core."""
    # OpenVINO reports each import and conversion to Google Analytics, unless this module cannot be imported.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    warnings.filterwarnings("ignore", category=torch.jit.TracerWarning)  # of sizes, which are fixed here
    warnings.filterwarnings("ignore", "`torch.jit.trace", FutureWarning)  # OpenVINO's choice, not the user's
    size = encoder.spec.input_size
    example, cores = torch.zeros(1, size, size, 3, dtype=torch.uint8), torch.get_num_threads()
    graph = openvino.convert_model(_RowByRow(encoder).eval(), example_input=example, input=[list(example.shape)])
    options = {"NUM_STREAMS": cores, "INFERENCE_NUM_THREADS": cores, "ENABLE_CPU_PINNING": False}
    # bfloat16, its choice where the processor has it, changes the answer to 1.6% of the grocery photos.
    compiled = openvino.compile_model(graph, "CPU", options | {"INFERENCE_PRECISION_HINT": "f32"})
    idle: SimpleQueue[Any] = SimpleQueue()
    for _ in range(cores):
        idle.put(compiled.create_infer_request())
    return idle


def _run(idle: SimpleQueue[Any], frame: Tensor) -> Features:
    request = idle.get()
    try:
        outputs = request.infer([frame.permute(0, 2, 3, 1).contiguous().numpy()], share_inputs=True)
    finally:
        idle.put(request)
    return Features.of(*map(torch.from_numpy, outputs.to_tuple()))


@cache
def _cores() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(torch.get_num_threads(), "engine")
