"""Commands that call a running service."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from rich.table import Table

from .console import console, say
from .local import connect

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Folder = Annotated[Path | None, typer.Option("--data-dir", help="The service to call, if several run on this machine.")]
keys = typer.Typer(help="Create, list and revoke keys.", no_args_is_help=True)


class Role(StrEnum):
    camera = "camera"
    labeler = "labeler"
    viewer = "viewer"
    admin = "admin"


def status(as_json: AsJson = False, folder: Folder = None) -> None:
    """Show each learner's state.

    Example: owlstream status --json
    """
    _show(
        "/v1/learners", ["name", "model_version", "classes", "examples", "pool_size", "gate", "busy"], as_json, folder
    )


@keys.command()
def create(
    role: Role,
    name: Annotated[str | None, typer.Option(help="Who or what will hold it.")] = None,
    learner: Annotated[str | None, typer.Option(help="Limit it to this learner.")] = None,
    as_json: AsJson = False,
    folder: Folder = None,
) -> None:
    """Print a new key. It cannot be shown again.

    Example: owlstream keys create camera --name door
    """
    with connect(data_dir=folder) as client:
        issued = client.call("POST", "/v1/keys", json={"role": role, "name": name, "learner": learner})
    say(json.dumps(issued) if as_json else issued["key"])


@keys.command("list")
def list_keys(as_json: AsJson = False, folder: Folder = None) -> None:
    """List the keys, without their secrets.

    Example: owlstream keys list
    """
    _show("/v1/keys", ["id", "name", "role", "learner", "revoked_at"], as_json, folder)


@keys.command()
def revoke(key_id: int, folder: Folder = None) -> None:
    """Stop a key from working, on every replica.

    Example: owlstream keys revoke 3
    """
    with connect(data_dir=folder) as client:
        say(f"Revoked {client.call('DELETE', f'/v1/keys/{key_id}')['name']}.")


def _show(path: str, columns: list[str], as_json: bool, folder: Path | None) -> None:
    with connect(data_dir=folder) as client:
        items = client.listed(path)
    if as_json:
        return say(json.dumps(items))
    table = Table(*(column.replace("_", " ") for column in columns), box=None)
    for item in items:
        table.add_row(*("" if item[column] is None else str(item[column]) for column in columns))
    return console.print(table)


def register(app: typer.Typer) -> None:
    app.command()(status)
    app.add_typer(keys, name="keys")
