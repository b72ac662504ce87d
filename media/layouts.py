"""Tells what a data set's folder holds: splits, tables, or class folders. Where it could be either, it asks."""

import re
from collections import defaultdict
from pathlib import Path

from ..contract.errors import InvalidInput
from .entries import ID_COLUMN, LABEL_COLUMNS, SPLITS, columns_among, split_named
from .locating import visible
from .metadata import METADATA, read_metadata

_NOT_A_LETTER = re.compile(r"[^a-z]+")


def parquet_in(folder: Path) -> dict[Path, str | None]:
    """Each file, with the split that its name gives."""
    inner = _folders_in(folder)
    if sum(entry.name.lower() not in (*SPLITS, "data") for entry in inner) > 1:
        return {}
    files = [file for place in (folder, *inner) for file in _with_suffix(place, ".parquet")]
    return {file: _split_in_name(file.relative_to(folder)) for file in files}


def listing_in(folder: Path, label_field: str | None) -> Path | None:
    """The table that holds the labels of a folder's pictures. One folder beside a table is no class."""
    inner, rows = _folders_in(folder), read_metadata(folder / METADATA).values()
    header = list({name for row in rows for name in row})
    if ID_COLUMN in header:  # an export, whose folders may have been rearranged since
        return None
    if header and (label_field or len(inner) <= 1 or columns_among(header, LABEL_COLUMNS)):
        return folder / METADATA
    if not label_field and (len(inner) > 1 or any(entry.name.lower() in SPLITS for entry in inner)):
        return None
    listings = _with_suffix(folder, ".csv", ".tsv", ".json")
    if len(listings) > 1:
        raise InvalidInput(f"{folder} has several tables: {', '.join(file.name for file in listings)}. Give one.")
    return next(iter(listings), None)


def unwrapped(root: Path) -> Path:
    """Unzipping often leaves a folder around the splits, which is no class."""
    folders = _folders_in(root)
    if len(folders) != 1 or folders[0].name.lower() in SPLITS:
        return root
    inner = unwrapped(folders[0])
    return inner if any(map(_folders_in, split_folders(inner))) else root


def split_folders(root: Path) -> list[Path]:
    """None where `train` is a class beside `car`, or `test` beside `sample`."""
    folders = _folders_in(root)
    named = [folder for folder in folders if folder.name.lower() in SPLITS]
    if len(named) == len(folders):
        return named
    if not any(map(_folders_in, named)):
        _refuse_other_names(folders)
        return []
    if len(named) > 1:
        return named
    if any(entry.is_file() and entry.name != METADATA for entry in visible(named[0])):
        return []
    raise InvalidInput(
        f"{named[0]} could be a split or a class. If it is a split, give that folder itself. "
        "If it is a class, put one of its pictures directly in it."
    )


def _refuse_other_names(folders: list[Path]) -> None:
    """Such as `seg_train` beside `seg_test`, which would be taken for two classes."""
    by_rest: defaultdict[tuple[str, ...], dict[str, Path]] = defaultdict(dict)
    for folder in folders:
        words = _NOT_A_LETTER.split(folder.name.lower())
        for split in filter(SPLITS.__contains__, words):
            by_rest[tuple(word for word in words if word != split)][SPLITS[split]] = folder
    for rest, splits in by_rest.items():
        if rest and len(splits) > 1:
            raise InvalidInput(
                f"{' and '.join(map(str, splits.values()))} look like splits. Give the one to import, or the table "
                "of its labels. If they are classes, list their pictures in a CSV."
            )


def _folders_in(folder: Path) -> list[Path]:
    return [entry for entry in visible(folder) if entry.is_dir()]


def _with_suffix(folder: Path, *suffixes: str) -> list[Path]:
    return [entry for entry in visible(folder) if entry.suffix.lower() in suffixes and entry.is_file()]


def _split_in_name(file: Path) -> str | None:
    words = _NOT_A_LETTER.split(file.as_posix().lower())
    shard = re.match(r"(\w+)-\d{5}-of-\d{5}", file.name)
    return split_named(shard[1]) if shard else next((SPLITS[word] for word in words if word in SPLITS), None)
