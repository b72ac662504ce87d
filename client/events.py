"""Reads server-sent events, and remembers where to resume."""

from collections.abc import Iterator
from typing import get_args

from ..contract.events import Event, EventType

SILENCE_SECONDS = 45
"""The service pings every 15 s, so a longer silence is a dead connection."""


class EventReader:
    def __init__(self, after: str | None) -> None:
        self.last_id, self._unfinished = after, b""

    def reconnected(self) -> None:
        self._unfinished = b""

    def read(self, chunk: bytes) -> Iterator[Event]:
        """An event that was cut off does not move `last_id`, so it comes again."""
        *blocks, self._unfinished = (self._unfinished + chunk).replace(b"\r\n", b"\n").split(b"\n\n")
        for block in blocks:
            lines = (line.partition(":") for line in block.decode().split("\n"))
            fields = {name: value.strip() for name, _, value in lines}
            self.last_id = fields.get("id", self.last_id)
            if fields.get("event") in get_args(EventType):  # a newer service may have more types
                yield Event.model_validate_json(fields["data"])
