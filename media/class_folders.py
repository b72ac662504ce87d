"""A folder for each class, perhaps inside a folder for each split."""

import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from ..contract.errors import InvalidInput
from .entries import DETAIL_COLUMNS, ID_COLUMN, SPLITS, TRAIN, Entry, Row, Skipped, split_named
from .listings import read_text
from .locating import is_litter, visible, walk

METADATA = "metadata.jsonl"
"""Hugging Face's name for a file that describes the pictures beside it."""
LONGEST_NAME = 120
_SPLIT_WORDS = "|".join([*SPLITS, "dev", "eval", "evaluation"])
_UNSAFE = re.compile(
    rf"""[<>:"/\\|?*%\[\]]                                  # on some file system, or in a glob
    | ^[-.=+@~_] | [. ]$                                    # hidden, an option, a formula, or dropped by Windows
    | ^(?=(con|prn|aux|nul|com\w|lpt\w|con(in|out)\$)\ *(\.|$)).  # a device on Windows
    | (?<![^-._\ \d])(?=({_SPLIT_WORDS})(?![^-._\ \d])).    # Hugging Face would take the folder for a split
    """,
    re.VERBOSE | re.IGNORECASE,
)


def folder_name(label: str) -> str:
    """The label itself, with percent escapes where that would be unsafe. No two labels share one."""
    name = _UNSAFE.sub(lambda found: _escaped(found[0]), label)
    if is_litter(name) or name.lower() == METADATA:
        name = _escaped(name[0]) + name[1:]
    if len(name.encode()) > LONGEST_NAME:
        start = name.encode()[:LONGEST_NAME].decode(errors="ignore")
        return f"{start}~{hashlib.sha256(label.encode()).hexdigest()[:16]}"
    return name


def _escaped(character: str) -> str:
    return "".join(f"%{byte:02X}" for byte in character.encode())


def read_class_folders(root: Path) -> Iterator[Row]:
    splits = _split_folders(root := _unwrapped(root))
    if not splits:
        yield from _read_split(root, root, TRAIN)
        return
    for entry in visible(root):
        if entry in splits:
            yield from _read_split(root, entry, split_named(entry.name))
        else:
            yield Skipped(entry.name, "It is beside the split folders, not in one.")


def _unwrapped(root: Path) -> Path:
    """Unzipping often leaves a folder around the splits, which is no class."""
    folders = [entry for entry in visible(root) if entry.is_dir()]
    if len(folders) != 1 or folders[0].name.lower() in SPLITS:
        return root
    splits = _split_folders(inner := _unwrapped(folders[0]))
    return inner if any(entry.is_dir() for split in splits for entry in visible(split)) else root


def _split_folders(root: Path) -> list[Path]:
    """None where `train` is a class beside `car`, or `test` beside `sample`."""
    folders = [entry for entry in visible(root) if entry.is_dir()]
    named = [folder for folder in folders if folder.name.lower() in SPLITS]
    if len(named) == len(folders):
        return named
    if not any(entry.is_dir() for folder in named for entry in visible(folder)):
        return []
    if len(named) > 1:
        return named
    if any(entry.is_file() and entry.name != METADATA for entry in visible(named[0])):
        return []
    raise InvalidInput(
        f"{named[0]} could be a split or a class. If it is a split, give that folder itself. "
        "If it is a class, put one of its pictures directly in it."
    )


def _read_split(root: Path, folder: Path, split: str) -> Iterator[Row]:
    described = _read_metadata(folder / METADATA)
    # An exported picture that has been moved takes its new folder's class, and keeps its other details.
    exported = {PurePosixPath(path).name: row for path, row in described.items() if ID_COLUMN in row}
    labels = {path.partition("/")[0]: row.get("label") for path, row in described.items() if ID_COLUMN in row}
    files = list(walk(folder))
    for file in sorted(files, key=lambda file: file.name) if exported else files:  # in the order of labelling
        path, name = file.relative_to(folder), file.relative_to(root).as_posix()
        label = described.get(path.as_posix(), {}).get("label")
        if label is None and len(path.parts) > 1:
            label = labels.get(path.parts[0]) or path.parts[0]
        if not file.is_file():
            yield Skipped(name, "It cannot be opened: it is a broken link, or closed to you.", split)
        elif isinstance(label, list | dict):
            yield Skipped(name, f"Its `label` in {METADATA} holds several values. Give it one class.", split)
        elif label is not None:
            row = described.get(path.as_posix()) or exported.get(file.name, {})
            details = {column: row[column] for column in DETAIL_COLUMNS if row.get(column)}
            yield Entry(name, str(label), file.read_bytes, details, split)
        elif file.name != METADATA:
            yield Skipped(name, "It is not in a class's folder.", split)


def _read_metadata(file: Path) -> dict[str, dict[str, Any]]:
    lines = read_text(file).split("\n") if file.is_file() else []
    try:
        return {str(row["file_name"]): row for row in map(json.loads, filter(str.strip, lines))}
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InvalidInput(f"Each line of {file} must be a JSON object with a `file_name` ({error}).") from error
