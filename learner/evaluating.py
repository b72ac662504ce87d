"""Judges test pictures as it would frames, and finds those that are examples already."""

from collections.abc import Sequence

from torch import Tensor
from torch.nn import functional

from ..contract.evaluation import EvaluatedFrame
from ..media.images.decode import Picture, decode_stored
from ..models.similarity import CELL_NOISE, SAME_PICTURE, thumbnail_rows
from ..store.sql import frames
from ..store.sql.database import Database
from . import judging
from .judging import Decoded, PixelLimits, Upload
from .loading import Loaded


def evaluate_files(
    sql: Database, loaded: Loaded, uploads: Sequence[Upload], limits: PixelLimits, heatmaps: bool = False
) -> list[EvaluatedFrame]:
    steps = judging.decode_in_steps(loaded, uploads, limits)
    return [frame for files in steps for frame in _evaluate(sql, loaded, files, heatmaps)]


def _evaluate(sql: Database, loaded: Loaded, files: Sequence[Decoded], heatmaps: bool) -> list[EvaluatedFrame]:
    features = loaded.measure(pictures := judging.pictures_of(files))
    sources = [file.upload.source for file in files if file.picture]
    judgements = iter(loaded.verdicts(features, sources, heatmaps=heatmaps))
    examples = iter(_same_examples(sql, loaded, pictures, features.embedding))
    return [
        EvaluatedFrame(**vars(next(judgements)), example_id=next(examples))
        if file.picture
        else EvaluatedFrame(verdict="invalid", reason=file.problem)
        for file in files
    ]


def _same_examples(sql: Database, loaded: Loaded, pictures: Sequence[Picture], embeddings: Tensor) -> list[int | None]:
    """A fixed camera's frames all have close embeddings, so the thumbnails must agree too."""
    examples = loaded.judge.answers.examples
    if not len(examples):
        return [None] * len(pictures)
    cosines, rows = (functional.normalize(embeddings) @ examples.directions.T).max(1)
    nearest = examples.ids[rows].tolist()
    close = examples.ids[rows[cosines >= SAME_PICTURE]].tolist()
    stored = sql.run_read(frames.images, close) if close else {}
    thumbnails = {id_: decode_stored(image, loaded.engine.input_size).thumbnail() for id_, image in stored.items()}

    def is_same(picture: Picture, example_id: int) -> bool:
        own, other = thumbnail_rows([picture.thumbnail(), thumbnails[example_id]])
        return bool((own - other).abs().max() <= CELL_NOISE)

    return [id_ if id_ in stored and is_same(one, id_) else None for one, id_ in zip(pictures, nearest, strict=True)]
