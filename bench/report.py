"""An experiment's results as JSON, a Markdown table and plots."""

import importlib.util
import json
import statistics
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..contract.errors import InvalidInput
from .runs import Result, Results, Values, write_whole

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Column:
    key: str
    """Of a number in each result's values. A cell without it, or with None, shows a dash."""
    title: str
    decimals: int = 1


def mean_and_spread(values: Sequence[float]) -> tuple[float, float | None]:
    """The spread is the sample standard deviation, which one seed does not have."""
    return statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else None


def markdown_table(results: Results, columns: Sequence[Column], heading: str = "Method") -> str:
    rows = [[heading, *(column.title for column in columns)], ["---", *["---:"] * len(columns)]]
    rows += [[name, *(_entry(seeds, column) for column in columns)] for name, seeds in results.items()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def hardware_line(results: Results) -> str:
    every = [result for seeds in results.values() for result in seeds]
    seeds = ", ".join(map(str, sorted({result.seed for result in every})))
    machines = "; ".join(sorted({result.hardware for result in every}))
    minutes = sum(result.seconds for result in every) / 60
    return f"Mean ± standard deviation over seeds {seeds}. {machines}. {minutes:.1f} minutes in all."


def write_report(folder: Path, name: str, settings: Values, results: Results, tables: Sequence[str]) -> str:
    """Writes NAME.json and NAME.md, and returns the Markdown."""
    cells = {cell: [asdict(result) for result in seeds] for cell, seeds in results.items()}
    write_whole(folder / f"{name}.json", json.dumps({"settings": settings, "cells": cells}, indent=1).encode())
    text = "\n\n".join([*tables, hardware_line(results)]) + "\n"
    write_whole(folder / f"{name}.md", text.encode())
    return text


def require_matplotlib() -> None:
    """Call this before a long run, so that the run does not fail at its end."""
    if importlib.util.find_spec("matplotlib") is None:
        raise InvalidInput("Plots need matplotlib: run `pip install matplotlib`.")


@contextmanager
def plot(file: Path, panels: int = 1, panel_size: tuple[float, float] = (5.5, 3.4)) -> Iterator[list["Axes"]]:
    """Panels side by side on one y axis, saved when the block ends. The size is in inches."""
    require_matplotlib()
    from matplotlib.figure import Figure

    figure = Figure(figsize=(panels * panel_size[0], panel_size[1]), dpi=100, layout="constrained")
    row = list(figure.subplots(1, panels, sharey=True, squeeze=False)[0])
    for axes in row:
        axes.spines[["top", "right"]].set_visible(False)
    yield row
    figure.savefig(file)


def draw_curves(axes: "Axes", curves: Mapping[str, Sequence[Sequence[float]]], x: Sequence[float] = ()) -> None:
    """Each name has one curve a seed. Draws their mean, in a band of one standard deviation."""
    for name, seeds in curves.items():
        values = np.asarray(seeds, dtype=float)
        places, mean = list(x or range(values.shape[1])), values.mean(0)
        (line,) = axes.plot(places, mean, label=name, marker="o" if len(places) <= 12 else "", markersize=3)
        if len(values) > 1:
            spread = values.std(0, ddof=1)
            axes.fill_between(places, mean - spread, mean + spread, color=line.get_color(), alpha=0.12, linewidth=0)
    axes.grid(alpha=0.25)


def _entry(seeds: Sequence[Result], column: Column) -> str:
    values = [result.values[column.key] for result in seeds if result.values.get(column.key) is not None]
    if not values:
        return "–"
    mean, spread = mean_and_spread(values)
    return f"{mean:,.{column.decimals}f}" + ("" if spread is None else f" ± {spread:,.{column.decimals}f}")
