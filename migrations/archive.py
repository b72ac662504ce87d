"""A backup's file: a zip with a member of rows for each table, and a manifest that lists them.

A row is a line of JSON. Each of its binary values stands there as a length, and follows the line.
"""

import json
import time
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import IO, Any

from pydantic import BaseModel
from sqlalchemy import DateTime, LargeBinary, Table

from ..contract.errors import InvalidInput

MANIFEST = "manifest.json"
_CHUNK = 2**20


class Contents(BaseModel):
    rows: int
    last_id: int | None
    """The highest id that the table has given, which a deleted row may have had."""


class Manifest(BaseModel):
    schema_revision: str
    made_at: datetime
    tables: dict[str, Contents]


def write_rows(archive: zipfile.ZipFile, table: Table, rows: Iterable[Sequence[Any]]) -> int:
    names, binary, count = table.columns.keys(), _columns_of(table, LargeBinary), 0
    with archive.open(zipfile.ZipInfo(f"{table.name}.rows", time.gmtime()[:6]), "w", force_zip64=True) as member:
        for values in rows:
            row = dict(zip(names, values, strict=True))
            attached = {name: row[name] for name in binary if row[name] is not None}
            line = row | {name: len(data) for name, data in attached.items()}
            member.write(json.dumps(line, default=datetime.isoformat).encode() + b"\n")
            for data in attached.values():
                member.write(data)
            count += 1
    return count


def read_rows(archive: zipfile.ZipFile, table: Table) -> Iterator[tuple[dict[str, Any], int]]:
    """Each with its size in bytes."""
    binary, times = _columns_of(table, LargeBinary), _columns_of(table, DateTime)
    with archive.open(f"{table.name}.rows") as member:
        while line := member.readline():
            row = json.loads(line)
            attached = {name: member.read(row[name]) for name in binary if row[name] is not None}
            row |= attached | {name: datetime.fromisoformat(row[name]) for name in times if row[name]}
            yield row, len(line) + sum(map(len, attached.values()))


def is_backup(file: Path) -> bool:
    return file.is_file() and zipfile.is_zipfile(file) and zipfile.Path(file, MANIFEST).exists()


@contextmanager
def verified(file: Path) -> Iterator[tuple[zipfile.ZipFile, Manifest]]:
    """Reads every member against its checksum first."""
    with file.open("rb") as data:
        try:
            archive = zipfile.ZipFile(data)
            manifest = Manifest.model_validate_json(archive.read(MANIFEST))
            for name in manifest.tables:
                _read_through(archive.open(f"{name}.rows"))
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, OSError, RuntimeError, ValueError) as error:
            raise InvalidInput(
                f"{file} is damaged, cut short or not an owlstream backup, so nothing was changed. "
                "Copy it again, or use another."
            ) from error
        yield archive, manifest


def _read_through(member: IO[bytes]) -> None:
    with member:
        while member.read(_CHUNK):
            pass


def _columns_of(table: Table, kind: type) -> list[str]:
    """By name, since two databases need not hold them in one order."""
    return sorted(column.name for column in table.columns if isinstance(column.type, kind))
