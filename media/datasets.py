"""Labelled images from a folder for each class, or from Parquet in the Hugging Face layout."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..contract.errors import InvalidInput

SPLITS = ("train", "val", "validation", "test")
_LITTER = {"thumbs.db", "desktop.ini", "__macosx"}


@dataclass(frozen=True)
class LabelledImage:
    name: str
    data: bytes
    label: str


def read_dataset(path: Path, split: str = "train") -> list[LabelledImage]:
    """One split, in file order. A data set that is not divided counts as `train`."""
    if not path.exists():
        raise InvalidInput(f"{path} does not exist. Give a folder of class folders, or Parquet files.")
    tables = [path] if path.is_file() else _visible(path, "*.parquet") or _visible(path, "data/*.parquet")
    if tables:
        divided = path.is_dir() and any(table.name.startswith(SPLITS) for table in tables)
        chosen = [table for table in tables if (table.name.startswith(split) if divided else split == "train")]
        images = [image for table in chosen for image in _read_parquet(table)]
    else:
        folders = {folder.name.lower(): folder for folder in _visible(path, "*") if folder.is_dir()}
        root = folders.get(split) if "train" in folders else path if split == "train" else None
        images = list(_read_class_folders(root)) if root else []
    if not images:
        raise InvalidInput(f"{path} has no {split} images. Expected {split}*.parquet or {split}/CLASS/IMAGE.")
    return images


def _visible(folder: Path, pattern: str) -> list[Path]:
    return sorted(
        entry
        for entry in folder.glob(pattern)
        if not any(part.startswith(".") or part.lower() in _LITTER for part in entry.relative_to(folder).parts)
    )


def _read_class_folders(root: Path) -> Iterator[LabelledImage]:
    for file in _visible(root, "*/**/*"):
        if file.is_file():
            name = file.relative_to(root)
            yield LabelledImage(name.as_posix(), file.read_bytes(), name.parts[0])


def _read_parquet(file: Path) -> Iterator[LabelledImage]:
    try:
        import pyarrow.parquet
    except ImportError as error:
        raise InvalidInput("Reading Parquet needs pyarrow: run `pip install pyarrow`.") from error
    try:
        table = pyarrow.parquet.read_table(file, columns=["image", "label"])
    except pyarrow.ArrowInvalid as error:
        raise InvalidInput(f"{file} is not a Parquet file with the columns `image` and `label`.") from error
    # Hugging Face stores a label as a number, and the names beside the schema.
    described = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
    names = dict(enumerate(described.get("info", {}).get("features", {}).get("label", {}).get("names", [])))
    for index, row in enumerate(table.to_pylist()):
        image, label = row["image"], row["label"]
        if not isinstance(image, dict) or not image.get("bytes") or label is None:
            raise InvalidInput(f"Row {index} of {file} needs a `label`, and an `image` that holds its `bytes`.")
        yield LabelledImage(image.get("path") or f"{file.stem}-{index}", image["bytes"], str(names.get(label, label)))
