"""`owlstream bench faults`."""

import signal
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..contract.errors import InvalidInput
from .console import console, say
from .embedded_redis import find_server

if TYPE_CHECKING:
    from ..bench.faults.rig import Rig

MOST_SHOWN = 20


class Shape(StrEnum):
    one = "one"
    many = "many"


def faults(
    shapes: Annotated[list[Shape] | None, typer.Option("--shape", help="Machines.", show_default="both")] = None,
    count: Annotated[
        int | None,
        typer.Option("--faults", min=1, max=500, help="For each shape.", show_default="one round of every kind"),
    ] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    only: Annotated[list[str] | None, typer.Option(help="Only the kinds whose name holds this.")] = None,
    sabotage: Annotated[bool, typer.Option("--sabotage", help="Break the product, to see the checks fail.")] = False,
    out: Annotated[Path, typer.Option(help="For figures and logs. Its runs are added up.")] = Path("results/faults"),
) -> None:
    """Start a private service, inject faults under traffic, and check every promise. Fails if one is broken.

    Example: owlstream bench faults --shape one --faults 10 --only Redis
    """
    from ..bench.faults.kinds import KINDS
    from ..bench.faults.report import tables
    from ..bench.faults.run import Outcome, rigged

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that its servers end with it
    wanted = [name for name in KINDS if not only or any(part.lower() in name.lower() for part in only)]
    if not wanted:
        raise InvalidInput(f"No kind of fault matches --only. They are: {'; '.join(KINDS)}.")
    passed = True
    for shape in shapes or Shape:
        name = f"{shape}-{'sabotage' if sabotage else seed}"
        say(f"Starting the shape `{shape}`, with its logs in {out / name}.")
        with rigged(shape.value, seed, out.resolve() / name, find_server()) as rig:
            passed &= _sabotage(rig) if sabotage else _inject(rig, wanted, count, out / f"{name}.json")
    if not sabotage:
        for table in tables([Outcome.model_validate_json(file.read_text()) for file in sorted(out.glob("*.json"))]):
            console.print(table, "")
    raise typer.Exit(0 if passed else 1)


def _inject(rig: "Rig", wanted: list[str], count: int | None, file: Path) -> bool:
    from ..bench.faults.kinds import plan, possible
    from ..bench.faults.run import run_faults

    if not rig.site.disk.can_fill:
        say("No disk will be filled: that needs the right to mount a tmpfs.")
    names = plan([name for name in possible(rig.site) if name in wanted], rig.calls.seed, count)
    outcome = run_faults(rig, names, lambda fault: say(f"{rig.ledger.during}: recovered in {fault.recovery_seconds} s"))
    file.write_text(outcome.model_dump_json(indent=2))
    for finding in outcome.findings[:MOST_SHOWN]:
        say(f"BROKEN in {finding.during}. {finding.promise}: {finding.what}")
    return not outcome.findings


def _sabotage(rig: "Rig") -> bool:
    from ..bench.faults.sabotage import run_sabotages

    all_caught = True
    for name, finding in run_sabotages(rig):
        say(f"{name}: caught. {finding.promise}: {finding.what}" if finding else f"{name}: NOT CAUGHT")
        all_caught &= finding is not None
    return all_caught


def register(app: typer.Typer) -> None:
    app.command()(faults)
