"""The `owlstream` command."""

import io
import os
import sys
from importlib.util import find_spec

import typer
from pydantic import ValidationError

from ..contract.errors import OwlstreamError, describe_invalid
from . import admin, send

IS_LIGHT = find_spec("..service", __package__) is None
app = typer.Typer(
    help="An image classifier that keeps learning after it is deployed.",
    epilog="This is the light install. `serve` and the other commands are in the full one." if IS_LIGHT else None,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _register_full_install() -> None:
    from . import (
        backups,
        bench_bowll,
        bench_console,
        bench_faults,
        bench_learning,
        bench_loop,
        bench_pcoc,
        bench_speed,
        demo,
        exporting,
        importing,
        pretrain,
        serving,
        upload,
    )

    for commands in (serving, demo, importing, exporting, backups, pretrain, upload):
        commands.register(app)
    bench = typer.Typer(help="Measure the product, and run the papers' experiments.", no_args_is_help=True)
    for experiments in (bench_learning, bench_loop, bench_speed, bench_faults, bench_console, bench_bowll, bench_pcoc):
        experiments.register(bench)
    app.add_typer(bench, name="bench")


if not IS_LIGHT:
    _register_full_install()
send.register(app)
admin.register(app)


def main() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    # The API and the workers share cores, and a thread that spins while it waits takes one from the others.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the locale cannot spell must not end a command
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="owlstream")
    except OwlstreamError as error:
        cause = getattr(error.__cause__, "orig", None)
        sys.exit(f"owlstream: {error}" + (f"\n{cause}" if cause else ""))
    except ValidationError as error:
        sys.exit(f"owlstream: invalid {error.title}: {describe_invalid(error.errors())}")


if __name__ == "__main__":
    main()
