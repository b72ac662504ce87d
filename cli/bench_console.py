"""`owlstream bench console`."""

from pathlib import Path
from typing import Annotated

import typer

from .console import console, say


def effort(
    data: Annotated[Path, typer.Argument(help="A labelled data set, as folders or Parquet.")],
    labels: Annotated[int, typer.Option(min=1, help="Stop after this many.")] = 200,
    frames: Annotated[int, typer.Option(min=1, help="Posted before the labelling starts.")] = 1000,
    seed: int = 0,
) -> None:
    """Count the key presses and clicks that a label takes in the console. Needs Chromium.

    Example: owlstream bench console data/grocery
    """
    from ..bench.console import measure_effort

    say(f"{'':<20} labels  classes  actions a label  once the class exists")
    with console.status("Reading the data") as status:
        for one in measure_effort(data, labels, frames, seed, status.update):
            counts = f"{one.manner:<20} {one.labels:>6} {one.classes:>8}"
            say(f"{counts} {_shown(one.actions_per_label):>16} {_shown(one.once_the_class_exists):>22}")


def _shown(actions: float | None) -> str:
    return "-" if actions is None else f"{actions:.2f}"


def register(app: typer.Typer) -> None:
    app.command("console")(effort)
