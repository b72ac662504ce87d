"""Labelled images from class folders, a CSV, Parquet or a Label Studio export."""

import logging
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from ..contract.errors import InvalidInput, naming_file_errors
from ..contract.values import without_controls
from .class_folders import read_class_folders
from .entries import SPLITS, TRAIN, Entry, Row, Skipped, split_named
from .label_studio import read_label_studio
from .listings import located
from .locating import Locator, visible
from .parquet import ParquetReader
from .spreadsheets import read_csv

logger = logging.getLogger(__name__)
EVERY_SPLIT = "all"
_CSV = (".csv", ".tsv", ".txt")
_KINDS = "Give a folder of class folders, a .csv, Parquet files, or a Label Studio .json."


@dataclass(frozen=True)
class LabelledImage:
    name: str
    data: bytes
    label: str


@dataclass(frozen=True)
class Dataset:
    entries: list[Entry]
    """In file order, with their pictures still unread."""
    skipped: list[Skipped]
    other_splits: list[str]


def read_dataset(path: Path, split: str = TRAIN) -> list[LabelledImage]:
    """One split, in file order. A data set that is not divided counts as `train`."""
    dataset = open_dataset(path, [split])
    if not dataset.entries:
        first = dataset.skipped[0]
        raise InvalidInput(f"{path} has no {split} images with a label. {first.name}: {first.reason}")
    for skipped in dataset.skipped:
        logger.warning("%s is skipped. %s", without_controls(skipped.name), without_controls(skipped.reason))
    with naming_file_errors("read"):
        return [LabelledImage(entry.name, entry.read(), entry.label) for entry in dataset.entries]


def open_dataset(
    path: Path, splits: Collection[str] = (TRAIN,), images: Path | None = None, label_field: str | None = None
) -> Dataset:
    """`images` is where the files that a table names are, if not beside it. `label_field` is its column of classes."""
    if not path.exists():
        raise InvalidInput(f"{path} does not exist. {_KINDS}")
    wanted = {split_named(split) for split in splits}

    def is_wanted(split: str) -> bool:
        return split in wanted or EVERY_SPLIT in wanted

    locator = Locator(images or (path if path.is_dir() else path.parent))
    rows: list[Row] = []
    with naming_file_errors("read"):
        tables = {path: None} if path.is_file() else _tables_in(path)
        parquet = ParquetReader(locator, label_field)
        for table, split in tables.items():
            if table.suffix.lower() != ".parquet":
                rows += _read_listing(table, locator, label_field)
            elif split is None or is_wanted(split):
                rows += parquet.rows(table, split)
        rows += [] if tables else read_class_folders(path)

    chosen = [row for row in rows if is_wanted(row.split)]
    found = {row.split for row in rows} | {split for split in tables.values() if split}
    others = sorted(split for split in found if not is_wanted(split))
    if missing := sorted(wanted - found - {EVERY_SPLIT}) if found else None:
        raise InvalidInput(f"{path} has no {missing[0]} images. Its splits are: {', '.join(sorted(found))}.")
    if not chosen:
        raise InvalidInput(f"{path} is empty: it has no {'rows' if tables else 'files'}.")
    entries = [row for row in chosen if isinstance(row, Entry)]
    return Dataset(entries, [row for row in chosen if isinstance(row, Skipped)], others)


def _read_listing(file: Path, locator: Locator, label_field: str | None) -> list[Row]:
    if file.suffix.lower() == ".json":
        return located(read_label_studio(file, label_field), locator)
    if file.suffix.lower() in _CSV:
        return located(read_csv(file, locator, label_field), locator)
    advice = "Save it as `CSV UTF-8`." if file.suffix.lower() in (".xlsx", ".xls", ".ods") else _KINDS
    raise InvalidInput(f"{file} is not a kind of data set that can be read. {advice}")


def _tables_in(folder: Path) -> dict[Path, str | None]:
    """The files that hold a folder's labels, each with the split that its name gives. None for class folders."""
    entries = visible(folder)
    inner = [entry for entry in entries if entry.is_dir()]
    for_tables = [entry for entry in inner if entry.name.lower() in (*SPLITS, "data")]
    nearby = entries + [entry for place in for_tables for entry in visible(place)]
    if len(inner) - len(for_tables) > 1:
        return {}
    if parquet := _with_suffix(nearby, ".parquet"):
        return {file: _split_in_name(file.relative_to(folder)) for file in parquet}
    # One folder beside a table holds its pictures, and is no class.
    listings = _with_suffix(entries, ".csv", ".tsv", ".json") if len(inner) <= 1 and not _is_split(inner) else []
    if len(listings) > 1:
        raise InvalidInput(f"{folder} has several tables: {', '.join(file.name for file in listings)}. Give one.")
    return dict.fromkeys(listings)


def _is_split(folders: list[Path]) -> bool:
    return any(folder.name.lower() in SPLITS for folder in folders)


def _with_suffix(entries: list[Path], *suffixes: str) -> list[Path]:
    return [entry for entry in entries if entry.suffix.lower() in suffixes and entry.is_file()]


def _split_in_name(file: Path) -> str | None:
    words = re.split(r"[^a-z]+", file.as_posix().lower())
    shard = re.match(r"(\w+)-\d{5}-of-\d{5}", file.name)
    return split_named(shard[1]) if shard else next((SPLITS[word] for word in words if word in SPLITS), None)
