"""Our versions of the paper's figures 2, 3 and 5."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..report import draw_curves, plot
from ..runs import Results
from .measures import accuracy_by_timestep

Curves = dict[str, list[Sequence[float]]]


def plot_accuracy(file: Path, results: Results) -> None:
    curves: Curves = {
        name: [accuracy_by_timestep(result.values["accuracies"]) for result in seeds] for name, seeds in results.items()
    }
    _plot_curves(file, curves, "Timestep", "Accuracy on all seen so far, %")


def plot_learning_curves(file: Path, results: Results) -> None:
    curves: Curves = {name: [result.values["learning_curve"] for result in seeds] for name, seeds in results.items()}
    _plot_curves(file, curves, "Mini-batches into a timestep", "Accuracy on the new data, %")


def plot_buffers(file: Path, results: Results, class_names: Sequence[str]) -> None:
    """One panel a method: the buffer's classes after each timestep, as a mean over seeds."""
    with plot(file, len(results), panel_size=(3.2, 3.2)) as panels:
        for axes, (name, seeds) in zip(panels, results.items(), strict=True):
            counts = np.mean([result.values["buffer_classes"] for result in seeds], axis=0)
            timesteps, below = range(len(counts)), np.zeros(len(counts))
            for class_id in (counts > 0).argmax(0).argsort(kind="stable"):  # oldest at the bottom
                axes.bar(
                    timesteps, counts[:, class_id], bottom=below, label=class_names[class_id], color=f"C{class_id}"
                )
                below += counts[:, class_id]
            axes.set(title=name, xlabel="Timestep", xticks=timesteps)
        panels[0].set_ylabel("Images in the buffer")
        panels[-1].legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=8, reverse=True)


def _plot_curves(file: Path, curves: Curves, x_title: str, y_title: str) -> None:
    with plot(file, panel_size=(7.5, 3.6)) as (axes,):
        draw_curves(axes, curves)
        axes.set(xlabel=x_title, ylabel=y_title)
        axes.locator_params(axis="x", integer=True)
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=8)
