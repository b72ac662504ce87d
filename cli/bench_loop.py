"""`owlstream bench loop`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from .console import console, say


def loop(
    data: Annotated[Path, typer.Argument(help="A data set with train and test splits, as folders or Parquet.")],
    queries: Annotated[int, typer.Option(min=1)] = 400,
    seed: int = 0,
    out: Annotated[Path, typer.Option(help="Where the figures are saved as they come.")] = Path("results/loop.json"),
) -> None:
    """Drive a fresh `owlstream serve` through the whole loop, with default settings.

    Example: owlstream bench loop data/grocery
    """
    from ..bench.loop import run_loop

    figures = {}
    with console.status("Reading the data") as status:
        for name, value in run_loop(data, queries, seed, status.update):
            say(f"{name:<42} {value:.1%}" if isinstance(value, float) else f"{name:<42} {value}")
            figures[name] = value
            out.parent.mkdir(parents=True, exist_ok=True)
            out.write_text(json.dumps(figures, indent=2))


def register(app: typer.Typer) -> None:
    app.command()(loop)
