"""The `owlstream` command."""

import os
import sys

import typer
from pydantic import ValidationError

from ..contract.errors import OwlstreamError, describe_invalid
from . import admin, bench_bowll, bench_loop, bench_pcoc, demo, pretrain, serving, upload

app = typer.Typer(
    help="An image classifier that keeps learning after it is deployed.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
bench = typer.Typer(help="Measure the product, and run the papers' experiments.", no_args_is_help=True)
for commands in (serving, demo, admin, pretrain, upload):
    commands.register(app)
for experiments in (bench_loop, bench_bowll, bench_pcoc):
    experiments.register(bench)
app.add_typer(bench, name="bench")


def main() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    # The API and the workers share cores, and a thread that spins while it waits takes one from the others.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    try:
        app(prog_name="owlstream")
    except OwlstreamError as error:
        cause = getattr(error.__cause__, "orig", None)
        sys.exit(f"owlstream: {error}" + (f"\n{cause}" if cause else ""))
    except ValidationError as error:
        sys.exit(f"owlstream: invalid {error.title}: {describe_invalid(error.errors())}")


if __name__ == "__main__":
    main()
