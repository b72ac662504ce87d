"""`owlstream bench learning`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from ..contract.errors import InvalidInput
from .bench_bowll import RESULTS, Device, Out, Seeds
from .console import say
from .pretrain import BACKBONE


def learning(
    data: Annotated[Path, typer.Argument(help="Class folders or Parquet, with train and test splits.")],
    cifar: Annotated[str | None, typer.Option(help="CIFAR-10, for the split-cifar table.")] = None,
    outliers: Annotated[str | None, typer.Option(help="Pictures of other things, for that and the gate table.")] = None,
    tables: Annotated[list[str] | None, typer.Option("--table", help="Only this one, such as `queried`.")] = None,
    backbone: str = BACKBONE,
    input_size: Annotated[int | None, typer.Option(min=32, max=1024)] = None,
    seeds: Seeds = None,
    out: Out = RESULTS,
    device: Device = "auto",
) -> None:
    """Accuracy, labels, novelty and the gate, beside scikit-learn, pytorch-ood and scikit-activeml.

    Example: owlstream bench learning data/grocery --table queried
    """
    if not all(map(find_spec, ("pytorch_ood", "skactiveml"))):
        raise InvalidInput("The peers are not installed. In the checkout, run `pip install '.[peers]'`.")
    from ..bench.learning.experiment import Sources
    from ..bench.learning.tables import run_tables
    from ..bench.runs import choose_device

    sources, folder = Sources(data, cifar, outliers), out / "learning"
    say(run_tables(sources, backbone, input_size, tables or [], seeds or [0, 1, 2], folder, choose_device(device)))


def register(app: typer.Typer) -> None:
    app.command()(learning)
