"""What can be set for a whole installation, by OWLSTREAM_* variables."""

import socket
from pathlib import Path
from typing import Literal

from pydantic import Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from ..contract import logs
from ..contract.learners import DEFAULT_BACKBONE
from ..media.images.decode import MAX_PIXELS

PREFIX = "OWLSTREAM_"
MIB = 2**20
MAX_HEAD_BYTES = 64 * 1024
MAX_JSON_BYTES = 4 * MIB
"""Parsed, JSON takes many times its size, and holds up every other request meanwhile."""
LARGEST_REQUESTS_AT_ONCE = 8
SLOWEST_BODY = 4 * 1024
"""Bytes a second. A body that drips would otherwise keep its place in the queue for ever."""


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True, hide_input_in_errors=True)

    data_dir: Path = Field(default_factory=lambda: Path.home() / ".local/share/owlstream")
    database_url: str | None = None
    redis_url: str | None = None
    admin_key: SecretStr | None = None
    host: str = "127.0.0.1"
    port: int = Field(default=8000, ge=1, le=65535)
    api_processes: int | None = Field(default=None, ge=1, le=64)
    worker_idle: float = Field(default=600, ge=1)

    backbone: str = DEFAULT_BACKBONE
    input_size: int | None = Field(default=None, ge=32, le=1024)

    max_request_bytes: int = Field(default=64 * MIB, ge=1)
    max_model_bytes: int = Field(default=512 * MIB, ge=1)
    max_pixels: int = Field(default=MAX_PIXELS, ge=1, le=170_000_000)
    max_files: int = Field(default=256, ge=1)
    max_waiting_requests: int = Field(default=128, ge=1)
    body_timeout: float = Field(default=30, gt=0)
    stale_after: float = Field(default=2, gt=0)
    pool_bytes: int = Field(default=1024 * MIB, ge=1)
    training_lease: float = Field(default=60, ge=1)

    training_timeout: float = Field(default=900, ge=1)
    steady_frames: int = Field(default=3, ge=1, le=10_000)
    max_event_streams: int = Field(default=256, ge=1)
    metric_sources: int = Field(default=200, ge=0, le=10_000)
    log_format: logs.LogFormat = "text"
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @field_validator("log_format", "log_level", mode="before")
    @classmethod
    def _in_any_case(cls, word: str) -> str:
        return word.lower()

    def start_logging(self) -> None:
        secrets = [self.admin_key.get_secret_value()] if self.admin_key else []
        logs.configure(self.log_format, self.log_level.upper(), secrets)

    def listen(self, reuse_port: bool = False) -> socket.socket:
        """Linux shares out the connections among processes that all `reuse_port`."""
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        return socket.create_server((self.host, self.port), family=family, reuse_port=reuse_port)

    @property
    def database(self) -> str | Path:
        """The server's URL, or the embedded database's file."""
        return self.database_url or self.data_dir / "owlstream.db"
