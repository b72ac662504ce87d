"""anomalib's models at their defaults, in this process, so they pay for no HTTP. They need defects to set a cut."""

import importlib.util
import time
from collections.abc import Sequence
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor

from ...contract.errors import InvalidInput
from ...contract.settings import GOOD
from ...media.datasets.reading import LabelledImage
from ...media.images.decode import decode
from ...models.encoder.engine import stack_pixels
from ..jobs.data import Job
from ..measures import novelty_auroc
from ..runs import Values

PEERS = {"patchcore": "PatchCore", "padim": "PaDiM"}
SIZE, BATCH, CANDIDATES = 256, 8, 1024


def require_anomalib() -> None:
    if importlib.util.find_spec("anomalib") is None:
        raise InvalidInput("The peers need anomalib: run `pip install anomalib`, or give `--method owlstream`.")


@torch.no_grad()
def run_peer(name: str, job: Job) -> Values:
    from anomalib.models import Padim, Patchcore
    from anomalib.models.components.sampling import KCenterGreedy

    peer = {"patchcore": Patchcore, "padim": Padim}[name]()

    def batches(images: Sequence[LabelledImage]) -> list[Tensor]:
        pixels = stack_pixels((decode(image.data) for image in images), SIZE)
        return [peer.pre_processor.transform(batch / 255) for batch in pixels.split(BATCH)]

    peer.model.train()
    for batch in batches(job.train):
        peer.model(batch)
    with patch.object(KCenterGreedy, "select_coreset_idxs", _coreset):
        peer.fit()
    peer.model.eval()
    started = time.perf_counter()
    scores = torch.cat([peer.model(batch).pred_score.flatten() for batch in batches(job.test)])
    rate = len(job.test) / (time.perf_counter() - started)
    return {"auroc": novelty_auroc(scores, [image.label != GOOD for image in job.test]), "rate": rate}


def _coreset(sampler: Any) -> list[int]:
    sampler.model.fit(sampler.embedding)
    return farthest_first(sampler.model.transform(sampler.embedding), sampler.coreset_size)


def farthest_first(points: Tensor, count: int) -> list[int]:
    """The greedy choice that anomalib makes. Its own reads every point for each pick, for hours on two cores."""
    chosen, distances = [0], torch.cdist(points[:1], points)[0]
    while len(chosen) < count:
        # Distances only fall, so the farthest candidate is the farthest of all until it falls below the last one's.
        own, rows = distances.topk(min(CANDIDATES, len(points)))
        between, least, picks = torch.cdist(points[rows], points[rows]), float(own[-1]), list[int]()
        while len(chosen) + len(picks) < count and own[best := int(own.argmax())] >= least:
            picks.append(int(rows[best]))
            own = own.minimum(between[best])
            own[best] = -1
        chosen += picks
        distances = distances.minimum(torch.cdist(points[picks], points).amin(0))
    return chosen
