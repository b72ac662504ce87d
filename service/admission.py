"""Refuses uploads at once when too many are waiting, beginning with the source that sends the most."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from ..contract.errors import Unavailable
from ..store import counters
from .meter import Meter


class Admission:
    """Used from the event loop alone."""

    def __init__(self, places: int, meter: Meter) -> None:
        self._places, self._meter, self._held = places, meter, Counter[tuple[str, str]]()
        self.taken = 0

    @contextmanager
    def place(self, learner: str, source: str) -> Iterator[None]:
        """A source that holds more places than are left gets no more, so some are always left for the others."""
        sender, left = (learner, source), self._places - self.taken
        if not left or self._held[sender] > left:
            self._meter.count(counters.OVERLOAD)
            raise Unavailable("Too many frames are waiting. Send this one again shortly, or lower the frame rate.")
        self._held[sender] += 1
        self.taken += 1
        try:
            yield
        finally:
            self.taken -= 1
            self._held[sender] -= 1
            if not self._held[sender]:
                del self._held[sender]
