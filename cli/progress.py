"""Progress on standard error, so that standard output holds only the result."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

SECONDS_BETWEEN_LINES = 10


@contextmanager
def counting(doing: str, total: int) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with the number newly done. A terminal gets a bar, and a log a line now and then."""
    errors, last_line = Console(stderr=True), time.monotonic()
    with Progress(doing, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), console=errors) as progress:
        task = progress.add_task(doing, total=total)

        def advance(done: int) -> None:
            nonlocal last_line
            progress.advance(task, done)
            if not errors.is_terminal and time.monotonic() > last_line + SECONDS_BETWEEN_LINES:
                errors.print(progress)
                last_line = time.monotonic()

        yield advance
