"""`owlstream bench digits`, `split-cifar`, `ablations` and `open-world`: the BOWLL paper's experiments."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .console import say

if TYPE_CHECKING:
    from ..bench.bowll.experiments import Run


class ScaleName(StrEnum):
    quick = "quick"
    small = "small"
    paper = "paper"


class BufferRule(StrEnum):
    paper = "paper"
    authors = "authors"


SOURCES = "Class folders, Parquet, or torchvision:NAME:FOLDER."
Cifar = Annotated[str, typer.Argument(help=f"CIFAR-10, with a train and a test split. {SOURCES}")]
Scale = Annotated[ScaleName, typer.Option(help="quick takes minutes on a CPU; paper needs a GPU.")]
Seeds = Annotated[list[int] | None, typer.Option("--seed", min=0, help="Repeat for several. By default 0, 1 and 2.")]
Out = Annotated[Path, typer.Option(help="Results go into a folder in here, and a stopped run resumes.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
RESULTS = Path("results")


def digits(
    data: Annotated[list[str], typer.Argument(help=f"Two or more sets of the same classes, in order. {SOURCES}")],
    scale: Scale = ScaleName.quick,
    seeds: Seeds = None,
    out: Out = RESULTS,
    device: Device = "auto",
) -> None:
    """BOWLL and its baselines on one digit set after another, such as MNIST, SVHN and USPS."""
    from ..bench.bowll import experiments

    run = _run("digits", scale, seeds, out, device)
    _show(experiments.digits(data, run), run)


def split_cifar(
    data: Cifar, scale: Scale = ScaleName.quick, seeds: Seeds = None, out: Out = RESULTS, device: Device = "auto"
) -> None:
    """BOWLL and its baselines on CIFAR-10, two new classes at a time."""
    from ..bench.bowll import experiments

    run = _run("cifar", scale, seeds, out, device)
    _show(experiments.split_cifar(data, run), run)


def ablations(
    data: Cifar,
    buffer: Annotated[BufferRule, typer.Option(help="The rule in the paper, or in its code.")] = BufferRule.paper,
    scale: Scale = ScaleName.quick,
    seeds: Seeds = None,
    out: Out = RESULTS,
    device: Device = "auto",
) -> None:
    """BOWLL on Split CIFAR-10 without its gate, its active query, or its memory."""
    from ..bench.bowll import experiments

    run = _run("cifar", scale, seeds, out, device)
    _show(experiments.ablations(data, str(buffer), run), run)


def open_world(
    data: Cifar,
    outliers: Annotated[str | None, typer.Option(help=f"Unrelated pictures to mix in. {SOURCES}")] = None,
    noise: Annotated[bool, typer.Option(help="Mix in copies with Gaussian, shot and impulse noise.")] = True,
    scale: Scale = ScaleName.quick,
    seeds: Seeds = None,
    out: Out = RESULTS,
    device: Device = "auto",
) -> None:
    """BOWLL and its baselines on Split CIFAR-10 mixed with noisy copies and outliers."""
    from ..bench.bowll import experiments

    run = _run("cifar", scale, seeds, out, device)
    _show(experiments.open_world(data, noise, outliers, run), run)


def register(app: typer.Typer) -> None:
    for command in (digits, split_cifar, ablations, open_world):
        app.command()(command)


def _run(family: str, scale: ScaleName, seeds: list[int] | None, out: Path, device: str) -> "Run":
    from ..bench.bowll.experiments import Run
    from ..bench.bowll.scales import SCALES
    from ..bench.runs import choose_device

    return Run(SCALES[family][scale], seeds or [0, 1, 2], out / f"bowll-{family}-{scale}", choose_device(device))


def _show(table: str, run: "Run") -> None:
    say(table)
    say(f"JSON, the table and plots are in {run.folder}.")
