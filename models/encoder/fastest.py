"""The fast engine for processors: the same pass, compiled by OpenVINO, in bfloat16 where the processor has it."""

import copy
import importlib.util
import logging
import threading

import torch
from torch import Tensor
from torch.nn import functional

from .bfloat16 import ready_for_bfloat16
from .cuda_graphs import GraphEngine
from .engine import BATCH_SIZE, Engine, first_line, probe_pictures
from .features import Features
from .network import Encoder
from .openvino_program import Program, precisions
from .out_of_memory import is_out_of_memory
from .statistics import ROW_OUTPUTS, Measuring

logger = logging.getLogger(__name__)
LEAST_AGREEMENT = 0.998
"""The median cosine to the reference's embeddings of the probe pictures, below which a compiled network is not used.

The blandest of them can fall to 0.99 after a training, while real pictures agree to 0.9998 and get the same answers.
"""


def fastest_engine(encoder: Encoder, device: torch.device) -> Engine:
    if device.type == "cuda":
        try:
            return GraphEngine(encoder, device)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
        engine = fastest_engine(encoder, torch.device("cpu"))
        engine.fallback_reason = "The GPU had no memory free for this network. Free some, and restart this process."
    elif importlib.util.find_spec("openvino"):
        return CompiledEngine(encoder, device)
    else:
        engine = Engine(encoder, device)
        engine.fallback_reason = "OpenVINO is not installed. owlstream installs it on Linux and Windows."
    logger.warning("%s runs on a slower engine. %s", encoder.spec.backbone, engine.fallback_reason)
    return engine


class CompiledEngine(Engine):
    """Compiles at its first frame, so the weights must not change after that."""

    def __init__(self, encoder: Encoder, device: torch.device) -> None:
        self._cores = torch.get_num_threads()
        # OpenVINO runs frames singly and in order, so a larger batch would only make a camera's frame wait.
        super().__init__(encoder, device, batch_size=min(4 * self._cores, BATCH_SIZE))
        self._compiling, self._tried = threading.Lock(), False
        self._program: Program | None = None

    def _measure(self, pixels: Tensor, all_layers: bool, with_patches: bool = False) -> Features:
        program = None if all_layers else self._compiled()
        if program is None:
            return super()._measure(pixels, all_layers, with_patches)
        return self._features(program(pixels, None if with_patches else ROW_OUTPUTS))

    def _compiled(self) -> Program | None:
        with self._compiling:
            if not self._tried:
                self._program, self._tried = self._compiled_if_sound(), True
        return self._program

    def _compiled_if_sound(self) -> Program | None:
        """Users choose among a thousand architectures, and the compiler does not know them all."""
        pictures = probe_pictures(self.input_size)
        reference = super()._measure(pictures, all_layers=False).embedding
        for precision in precisions():
            try:
                with self._one_pass:
                    encoder = copy.deepcopy(self.encoder)
                program = _compile(encoder, precision, pictures, self._cores)
                cosine = float(functional.cosine_similarity(program(pictures)[0], reference).median())
                cause = f"its embeddings have a cosine of only {cosine:.3f} to PyTorch's."
            except Exception as error:  # the exporter and the compiler share no base error
                cosine, cause = 0, first_line(error)
            if cosine >= LEAST_AGREEMENT:
                self.name = f"OpenVINO, {precision}"
                return program
            self.fallback_reason = f"It could not be compiled by OpenVINO in {precision}: {cause}"
            logger.warning("%s runs on a slower engine. %s", self.encoder.spec.backbone, self.fallback_reason)
        return None


class _RowByRow(Measuring):
    """Takes [N, S, S, 3], as pictures lie in memory."""

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        return super().forward(pixels.permute(0, 3, 1, 2).float())


def _compile(encoder: Encoder, precision: str, pictures: Tensor, cores: int) -> Program:
    network = _RowByRow(encoder).eval()
    if precision == "bf16":
        ready_for_bfloat16(encoder.for_gate, pictures)
    return Program(network, encoder.spec.input_size, precision, cores)
