"""How client commands find the service: by variables or, on the serving machine, by its data folder."""

import os
from pathlib import Path

from ..client.api import Client
from ..contract.errors import Unauthenticated
from ..contract.learners import DEFAULT_LEARNER
from ..store.settings import Settings

_ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def url_of(settings: Settings) -> str:
    host = _ANY_ADDRESS.get(settings.host, settings.host)
    return f"http://[{host}]:{settings.port}" if ":" in host else f"http://{host}:{settings.port}"


def remember_url(settings: Settings) -> None:
    (settings.data_dir / "url").write_text(url_of(settings))


def key_file(settings: Settings) -> Path:
    return settings.data_dir / "admin.key"


def read_if_there(file: Path) -> str | None:
    return file.read_text().strip() if file.is_file() else None


def connect(learner: str = DEFAULT_LEARNER) -> Client:
    settings = Settings()
    own_url = read_if_there(settings.data_dir / "url") or url_of(settings)
    url, key = os.environ.get("OWLSTREAM_URL") or own_url, os.environ.get("OWLSTREAM_KEY")
    if not key and settings.admin_key:
        key = settings.admin_key.get_secret_value()
    if not key and url.rstrip("/") == own_url:  # this machine's key goes to no other
        key = read_if_there(key_file(settings))
    if not key:
        raise Unauthenticated("Set OWLSTREAM_KEY or, on the serving machine, OWLSTREAM_DATA_DIR to its data folder.")
    return Client(url, key, learner)
