"""`owlstream bench speed`."""

from enum import StrEnum
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from ....contract.errors import InvalidInput
from ...supervisor.embedded_redis import find_server
from ...terminal import say
from ..pretrain import BACKBONE
from .options import RESULTS, Data, InputSize


class Table(StrEnum):
    servers = "servers"
    work = "work"
    sharing = "sharing"
    pictures = "pictures"
    commands = "commands"
    agreement = "agreement"
    growth = "growth"
    memory = "memory"


def speed(
    data: Data,
    tables: Annotated[list[Table] | None, typer.Option("--table", show_default="servers")] = None,
    seconds: Annotated[float, typer.Option(min=0.1, max=600, help="Of each load.")] = 5,
    rounds: Annotated[int, typer.Option(min=1)] = 3,
    videos: Annotated[list[Path] | None, typer.Option("--video", help="From a fixed camera, for `pictures`.")] = None,
    backbone: str = BACKBONE,
    input_size: InputSize = None,
    out: Annotated[Path, typer.Option(help="Results, and the learners that were taught, go in here.")] = RESULTS,
) -> None:
    """Frames a second and latency, beside LitServe and Mosec. Run nothing else meanwhile.

    Example: owlstream bench speed data/grocery --table servers --table work
    """
    tables = tables or [Table.servers]
    if Table.servers in tables and not (find_spec("litserve") and find_spec("mosec")):
        raise InvalidInput("The peers are not installed. In the checkout, run `pip install '.[peers]'`.")
    from ....bench.runs import choose_device, claim_folder, hardware, write_whole
    from ....bench.speed.workload import Workload

    workload = Workload(data, out / "speed", backbone, input_size, seconds, rounds, find_server(), videos or [])
    claim_folder(workload.folder, {"data": str(data.resolve()), "backbone": backbone, "input_size": input_size})
    for table in tables:
        lines = [f"{hardware(choose_device())}\n", f"| {table} | |", "|---|---|"]
        say("\n".join(lines))
        for row in getattr(import_module(f"....bench.speed.{table}", __package__), table)(workload):
            lines.append(f"| {' | '.join(row)} |")
            say(lines[-1])
            write_whole(workload.folder / f"{table}.md", "\n".join([*lines, ""]).encode())
