"""What the speed tables share: camera frames, and services that have been taught."""

import io
import itertools
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import psutil
from numpy.typing import NDArray
from PIL import Image

from ...client.api import Client
from ...contract.learners import DEFAULT_LEARNER, learner_path
from ...media.datasets.reading import LabelledImage, read_dataset
from ...media.images.decode import decode
from ..faults.site import frozen
from ..over_http import teach
from ..served import Served, family, wait_until_idle
from .load import request

Row = tuple[str, str]
"""What was measured, and the result."""
CAMERA, QUALITY, SENSOR_NOISE = (640, 480), 85, 3
FIXED_CAMERAS, SCENES, FRAMES_A_SCENE = 16, 4, 10
IDLE_SECONDS = 3600
# Ten usual pools hold more than the usual byte budget.
POOL_BYTES = 4 * 2**30


@dataclass
class Workload:
    data: Path
    folder: Path
    """Keeps the data folders that have been prepared."""
    backbone: str
    input_size: int | None
    seconds: float
    """Of each load."""
    rounds: int
    redis_program: str
    videos: Sequence[Path] = ()

    @cached_property
    def photos(self) -> list[LabelledImage]:
        return read_dataset(self.data, "train")

    @cached_property
    def frames(self) -> list[bytes]:
        """Each test photo as a camera would send it."""
        noise = _noise(0)
        return [_filmed(scene, noise) for scene in self._scenes()]

    @cached_property
    def fixed_cameras(self) -> list[list[bytes]]:
        """Each one's scene changes once in ten frames, at a time of its own. Every frame has new noise."""
        scenes, noises, cameras = itertools.cycle(self._scenes()), list(map(_noise, range(FRAMES_A_SCENE))), []
        for start in range(FIXED_CAMERAS):
            frames = [_filmed(scene, noise) for scene in itertools.islice(scenes, SCENES) for noise in noises]
            cameras.append(frames[start:] + frames[:start])
        return cameras

    def _scenes(self) -> Iterator[Image.Image]:
        photos = read_dataset(self.data, "test")
        return (
            decode(photos[at].data).image.resize(CAMERA) for at in np.random.default_rng(0).permutation(len(photos))
        )

    def requests(self, served: Served, sources: Sequence[str] = ("camera",)) -> list[bytes]:
        return [_post(served, name, one) for one, name in zip(self.frames, itertools.cycle(sources))]

    def of_cameras(self, served: Served, cameras: Sequence[Sequence[bytes]]) -> list[bytes]:
        """A frame from each in turn."""
        turns = zip(*cameras, strict=True)
        return [_post(served, f"fixed-{number}", one) for turn in turns for number, one in enumerate(turn)]

    def usual(self) -> Path:
        """A data folder in which every training photo is an example."""

        def teach_all(client: Client) -> None:
            client.change_settings(auto_train=False)
            teach(client, self.photos)

        return self.prepared("usual", None, teach_all)

    def prepared(self, name: str, start: Path | None, prepare: Callable[[Client], None]) -> Path:
        if not (kept := self.folder / name).exists():
            with self.serving(start) as served:
                with served.client() as client:
                    with frozen(_workers(served)):  # or they would calibrate over and over
                        prepare(client)
                    wait_until_idle(client, IDLE_SECONDS)
                served.__exit__()
                Path(str(served.settings["data_dir"])).rename(kept)
        return kept

    @contextmanager
    def stopped(self, start: Path | None) -> Iterator[Served]:
        """On a copy of a data folder."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.folder.resolve()) as scratch:
            if start:
                shutil.copytree(start, Path(scratch) / "data")
                os.sync()  # or Redis's first writes would wait for the copy's
            yield Served(Path(scratch), backbone=self.backbone, input_size=self.input_size, pool_bytes=POOL_BYTES)

    @contextmanager
    def serving(self, start: Path | None) -> Iterator[Served]:
        with self.stopped(start) as served, served:
            wait_until_quiet(served)
            yield served


def _post(served: Served, source: str, frame: bytes) -> bytes:
    path = f"{learner_path(DEFAULT_LEARNER)}/frames?source={source}"
    return request(path, {"Authorization": f"Bearer {served.key}"}, frame)


def _noise(seed: int) -> NDArray[np.int16]:
    return np.random.default_rng(seed).normal(0, SENSOR_NOISE, (CAMERA[1], CAMERA[0], 1)).round().astype(np.int16)


def _filmed(scene: Image.Image, noise: NDArray[np.int16]) -> bytes:
    return _jpeg(Image.fromarray((np.asarray(scene) + noise).clip(0, 255).astype(np.uint8)))


def _workers(served: Served) -> list[psutil.Process]:
    return [member for one in served.processes() if "worker" in one.cmdline() for member in family(one.pid)]


def other_views(photos: Sequence[LabelledImage], count: int) -> Iterator[LabelledImage]:
    """Random parts of the photos, in turn."""
    rng = np.random.default_rng(0)
    for photo in itertools.islice(itertools.cycle(photos), count):
        image = decode(photo.data).image
        left, top, right, bottom = rng.uniform(0, 0.25, 4) * (*image.size, *image.size)
        view = image.crop((left, top, image.width - right, image.height - bottom))
        yield LabelledImage(photo.name, _jpeg(view), photo.label)


def wait_until_quiet(served: Served) -> None:
    """The workers go on starting after the API answers."""

    def spent() -> float:
        return sum(sum(process.cpu_times()[:2]) for process in served.processes())

    for _ in range(IDLE_SECONDS):
        with suppress(psutil.NoSuchProcess):
            before = spent()
            time.sleep(1)
            if 0 <= spent() - before < 0.1:
                return


def api_memory(served: Served) -> float:
    """Resident, in GB."""
    return next(one for one in served.processes() if "api" in one.cmdline()).memory_info().rss / 1e9


def _jpeg(image: Image.Image) -> bytes:
    image.save(file := io.BytesIO(), "JPEG", quality=QUALITY)
    return file.getvalue()
