"""The fast engine for x86 processors: the same pass, compiled by OpenVINO, in bfloat16 where the processor has it.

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
from torch import Tensor, nn
from torch.nn import functional

from .encoder import Encoder
from .engine import Engine
from .features import Features
from .measuring import Measuring
from .rounding import ready_for_bfloat16

logger = logging.getLogger(__name__)
LEAST_AGREEMENT = 0.998
"""The mean cosine to the reference's embeddings of the test pictures, below which a compiled network is not used."""


def fastest_engine(encoder: Encoder, device: torch.device) -> Engine:
    compiles = device.type == "cpu" and importlib.util.find_spec("openvino") is not None
    return (CompiledEngine if compiles else Engine)(encoder, device)


class CompiledEngine(Engine):
    """Compiles at its first frame, so the weights must not change after that."""

    def __init__(self, encoder: Encoder, device: torch.device) -> None:
        super().__init__(encoder, device)
        self._cores = torch.get_num_threads()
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
        pictures = _test_pictures(self.input_size)
        reference = super()._measure(pictures, all_layers=False).embedding
        for precision in _precisions():
            try:
                with self._one_pass:
                    encoder = copy.deepcopy(self.encoder)
                idle = _compile(encoder, precision, pictures, self._cores)
                found = Features.join([_run(idle, picture) for picture in pictures.split(1)]).embedding
            except Exception as error:  # the tracer and the compiler share no base error
                cause = str(error).strip().partition("\n")[0]
                continue
            if (cosine := float(functional.cosine_similarity(found, reference).mean())) >= LEAST_AGREEMENT:
                self.name = f"OpenVINO, {precision}"
                return idle
            cause = f"its embeddings have a cosine of {cosine:.3f} to PyTorch's"
        logger.warning("%s runs in PyTorch, as it could not be compiled: %s", self.encoder.spec.backbone, cause)
        return None


class _RowByRow(Measuring):
    """Takes [N, S, S, 3], as pictures lie in memory."""

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        return super().forward(pixels.permute(0, 3, 1, 2).float())


def _test_pictures(size: int) -> Tensor:
    """uint8 [4, 3, size, size]: blotches of colour, from coarse to fine."""
    seeded = torch.Generator().manual_seed(0)
    grids = (255 * torch.rand(1, 3, cells, cells, generator=seeded) for cells in (3, 6, 12, 24))
    return torch.cat([functional.interpolate(grid, size, mode="bilinear") for grid in grids]).byte()


def import_openvino() -> Any:
    # OpenVINO reports each import and conversion to Google Analytics, unless this module cannot be imported.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    return openvino


def _precisions() -> tuple[str, ...]:
    """Fastest first."""
    native = "BF16" in import_openvino().Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return ("bf16", "f32") if native else ("f32",)


def _compile(encoder: Encoder, precision: str, pictures: Tensor, cores: int) -> SimpleQueue[Any]:
    """One inference request for each core."""
    network = _RowByRow(encoder).eval()
    if precision == "bf16":
        ready_for_bfloat16(encoder, pictures)
    return requests_for(network, encoder.spec.input_size, cores, {"INFERENCE_PRECISION_HINT": precision})


def requests_for(network: nn.Module, size: int, cores: int, options: dict[str, str]) -> SimpleQueue[Any]:
    """The network takes uint8 [1, size, size, 3]."""
    warnings.filterwarnings("ignore", category=torch.jit.TracerWarning)  # of sizes, which are fixed here
    warnings.filterwarnings("ignore", "`torch.jit.trace", FutureWarning)  # OpenVINO's choice, not the user's
    openvino, example = import_openvino(), torch.zeros(1, size, size, 3, dtype=torch.uint8)
    graph = openvino.convert_model(network, example_input=example, input=[list(example.shape)])
    threads = {"NUM_STREAMS": cores, "INFERENCE_NUM_THREADS": cores, "ENABLE_CPU_PINNING": False}
    compiled = openvino.compile_model(graph, "CPU", threads | options)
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
