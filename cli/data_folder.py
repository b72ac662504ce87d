"""Guards the data folder: private to its user, and never mistaken for a database that has moved."""

import os
from pathlib import Path

from ..contract.errors import InvalidInput
from ..store.settings import Settings

DEMO_PREFIX, LOCK = "owlstream-demo-", "serve.lock"
DATABASE_ELSEWHERE = "database-elsewhere"
"""Marks a folder that was last served with a database URL, so that any database in it is out of date."""
_OWN = ("owlstream.db*", "redis", "admin.key", "url", DATABASE_ELSEWHERE, "sample.jpg", LOCK)


def refuse_leftover_database(settings: Settings) -> None:
    if not settings.database_url and (mark := settings.data_dir / DATABASE_ELSEWHERE).exists():
        raise InvalidInput(
            f"{settings.data_dir} was last served with OWLSTREAM_DATABASE_URL. Set it here too or, to use the "
            f"folder's own database, delete {mark}."
        )


def make_private(folder: Path) -> None:
    """Also after a copy has loosened it. A folder that holds other things too, such as a home, keeps its own mode."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    own = {entry for pattern in _OWN for entry in folder.glob(pattern)}
    others = {entry for entry in folder.iterdir() if entry.name != "lost+found"} - own
    for entry in own if others else {*own, folder}:
        if (status := entry.stat()).st_uid == os.geteuid():
            entry.chmod(status.st_mode & 0o700)
