"""A model version's contents, and their form on disk."""

import json
from dataclasses import asdict, dataclass

from pydantic import TypeAdapter

from .encoder import Encoder, EncoderSpec, untrained_network
from .output_layer import OutputLayer
from .tensorfile import TensorFile, write_parts


@dataclass(frozen=True)
class Model:
    encoder: Encoder
    output: OutputLayer | None = None
    """BOWLL's softmax layer, which the paper's train step carries from one training to the next."""

    def to_bytes(self) -> bytes:
        parts = {
            "encoder": self.encoder.network.state_dict(),
            "output": self.output.state_dict() if self.output else {},
        }
        return write_parts(parts, {"encoder": json.dumps(asdict(self.encoder.spec))})

    @classmethod
    def from_bytes(cls, data: bytes) -> "Model":
        file = TensorFile.read(data)
        spec = TypeAdapter(EncoderSpec).validate_json(file.metadata["encoder"])
        network = untrained_network(spec.backbone)
        network.load_state_dict(file.part("encoder"))
        output = file.part("output")
        return cls(Encoder(spec, network), OutputLayer(**output) if output else None)
