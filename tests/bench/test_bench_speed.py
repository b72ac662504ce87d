"""`owlstream bench speed` from end to end, on generated pictures. No figure of speed is asserted."""

import re

import pytest
from typer.testing import CliRunner

from owlstream.bench.speed import servers
from owlstream.cli.main import app
from support.command_line import write_files
from support.pictures import shots
from support.servers import SMALL

pytestmark = pytest.mark.slow
KINDS = ("gear", "crate", "wedge", "tag", "background")


def test_each_server_is_loaded_and_the_engines_are_compared(tmp_path, monkeypatch):
    monkeypatch.setattr(servers, "PEER_BATCHES", (8,))
    monkeypatch.setattr(servers, "MOST_PEER_WORKERS", 1)
    for seed, split in enumerate(("train", "test")):
        photos = {f"{kind}/{at}.jpg": one for kind in KINDS for at, one in enumerate(shots(kind, 6, seed))}
        write_files(tmp_path / split, photos)
    options = f"--table servers --table agreement --rounds 1 --seconds 3 --backbone {SMALL['backbone']} --input-size 64"
    done = CliRunner().invoke(app, ["bench", "speed", str(tmp_path), "--out", str(tmp_path / "out"), *options.split()])
    assert done.exit_code == 0, done.exception

    table = (tmp_path / "out/speed/servers.md").read_text()
    rates = dict(re.findall(r"\| (.+): frames a second \| (\d+)", table))
    assert list(rates) == ["owlstream", "owlstream, still scenes", *servers.PEERS, "limit"]
    assert "0" not in rates.values()
    assert "refused, and pooled | 0, and" in table
    assert re.search(r"the same top class (100|9\d)", (tmp_path / "out/speed/agreement.md").read_text())
