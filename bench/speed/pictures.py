"""Frames of other kinds than the usual: large ones, and a real fixed camera's."""

import io
import itertools
from collections.abc import Iterator, Sequence

from PIL import Image

from ...client.images import to_bytes
from ...media.datasets.reading import LabelledImage
from ..over_http import judge
from ..served import Served
from .load import Load, run_load
from .work import CONNECTIONS, with_full_pool
from .workload import QUALITY, Row, Workload

LARGE = {"1080p JPEG": ((1920, 1080), "JPEG"), "4K JPEG": ((3840, 2160), "JPEG"), "1080p PNG": ((1920, 1080), "PNG")}
DIFFERENT = 64
"""More than the pool remembers of a camera, so that none is taken for a repeat."""
VIDEO_RATE = 10


def pictures(workload: Workload) -> Iterator[Row]:
    with workload.serving(with_full_pool(workload)) as served:

        def rate(cameras: Sequence[Sequence[bytes]]) -> str:
            load = Load(itertools.cycle(workload.of_cameras(served, cameras)), CONNECTIONS)
            return f"{run_load(served.port, load, workload.seconds).frames_a_second:.0f} frames a second"

        for name, (size, format) in LARGE.items():
            files = [_enlarged(frame, size, format) for frame in workload.frames[:DIFFERENT]]
            yield name, f"{rate([files])}; {rate([[file] for file in files[:CONNECTIONS]])} while nothing changes"
        for video in workload.videos:
            from ...media.cameras.video import recorded

            frames = [to_bytes(capture.image) for capture in recorded(video, video.name, VIDEO_RATE)]
            starts = range(0, len(frames), -(-len(frames) // CONNECTIONS))
            yield video.name, f"{rate([frames[at:] + frames[:at] for at in starts])}; {_reused(served, frames)}"


def _reused(served: Served, frames: Sequence[bytes]) -> str:
    """A frame that reuses another's features has its very scores. `evaluate` reuses nothing."""
    with served.client() as client:
        answers = judge(client, [LabelledImage("", frame, "") for frame in frames])
        exact = [one for frame in frames for one in client.evaluate([frame]).frames]
    reused = sum((one.top, one.ood_score) == (last.top, last.ood_score) for last, one in itertools.pairwise(answers))
    same = sum((one.verdict, one.label) == (own.verdict, own.label) for one, own in zip(answers, exact, strict=True))
    return f"{reused / len(frames):.0%} reused; {same / len(frames):.1%} get the answer that they would without that"


def _enlarged(frame: bytes, size: tuple[int, int], format: str) -> bytes:
    Image.open(io.BytesIO(frame)).resize(size).save(file := io.BytesIO(), format, quality=QUALITY, compress_level=1)
    return file.getvalue()
