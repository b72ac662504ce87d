"""The grid, the report and the data loader that all experiments share."""

import io
import json
import struct

import pyarrow
import pyarrow.parquet
import pytest
import torch
from PIL import Image

from owlstream.bench.data import load_images
from owlstream.bench.inspection import peers
from owlstream.bench.report import Column, markdown_table, write_report
from owlstream.bench.runs import Result, choose_device, run_grid
from owlstream.contract.errors import Conflict, InvalidInput

CPU = torch.device("cpu")
SETTINGS = {"epochs": 3, "sizes": (1, 2)}


def draw(seed, report):
    return {"drawn": float(torch.rand(()))}


def values(results):
    return {name: [result.values for result in seeds] for name, seeds in results.items()}


def png(grey):
    file = io.BytesIO()
    Image.new("L", (5, 3), grey).save(file, "PNG")
    return file.getvalue()


def test_a_stopped_run_resumes_with_the_results_of_an_unbroken_one(tmp_path):
    calls = []

    def stopped_once(seed, report):
        calls.append(seed)
        if calls == [0, 1]:
            raise KeyboardInterrupt
        return draw(seed, report)

    cells = {"A": draw, "B": stopped_once}
    with pytest.raises(KeyboardInterrupt):
        run_grid(tmp_path / "stopped", SETTINGS, cells, [0, 1, 2], CPU)
    resumed = run_grid(tmp_path / "stopped", SETTINGS, cells, [0, 1, 2], CPU)

    assert calls == [0, 1, 1, 2]
    assert values(resumed) == values(run_grid(tmp_path / "whole", SETTINGS, {"A": draw, "B": draw}, [0, 1, 2], CPU))
    assert len({result.values["drawn"] for result in resumed["A"]}) == 3


def test_other_settings_are_refused_by_name(tmp_path):
    run_grid(tmp_path, SETTINGS, {"A": draw}, [0], CPU)
    with pytest.raises(Conflict, match="epochs was 3, and is now 4"):
        run_grid(tmp_path, SETTINGS | {"epochs": 4}, {"A": draw}, [0], CPU)


def test_names_that_differ_in_punctuation_keep_their_own_results(tmp_path):
    cells = {name: lambda seed, report, name=name: {"name": name} for name in ("A", "A*", "A/")}
    assert values(run_grid(tmp_path, SETTINGS, cells, [0], CPU)) == {name: [{"name": name}] for name in cells}


def test_bad_seeds_folders_and_devices_are_refused(tmp_path):
    with pytest.raises(InvalidInput, match="none twice"):
        run_grid(tmp_path, SETTINGS, {"A": draw}, [1, 1], CPU)
    (tmp_path / "settings.json").write_text("{")
    with pytest.raises(InvalidInput, match="damaged"):
        run_grid(tmp_path, SETTINGS, {"A": draw}, [0], CPU)
    with pytest.raises(InvalidInput, match="cannot be written"):
        run_grid(tmp_path / "settings.json", SETTINGS, {"A": draw}, [0], CPU)
    for device, complaint in (("gpu", "not a device"), ("cuda:99", "no GPU")):
        with pytest.raises(InvalidInput, match=complaint):
            choose_device(device)


def test_the_report_shows_mean_and_sample_deviation(tmp_path):
    results = {
        "A": [Result("A", seed, {"x": x, "y": None}, 30, "abacus") for seed, x in enumerate((1, 3, 8))],
        "B": [Result("B", 0, {"y": 1234.4}, 30, "abacus")],
    }
    table = markdown_table(results, [Column("x", "X"), Column("y", "Y", decimals=0)])
    assert table.splitlines()[2:] == ["| A | 4.0 ± 3.6 | – |", "| B | – | 1,234 |"]

    write_report(tmp_path, "trial", SETTINGS, results, [table])
    assert "seeds 0, 1, 2. abacus. 2.0 minutes" in (tmp_path / "trial.md").read_text()
    assert json.loads((tmp_path / "trial.json").read_text())["cells"]["A"][2]["values"]["x"] == 8


def test_folders_parquet_and_torchvision_give_the_same_images(tmp_path):
    labels = [0, 0, 0, 1, 1, 2]
    for row, label in enumerate(labels):
        (tmp_path / "folders" / str(label)).mkdir(parents=True, exist_ok=True)
        (tmp_path / "folders" / str(label) / f"{row}.png").write_bytes(png(100 * label))
    rows = [{"image": {"bytes": png(100 * label)}, "label": label} for label in labels]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "all.parquet")
    raw = tmp_path / "MNIST" / "raw"
    raw.mkdir(parents=True)
    for split in ("train", "t10k"):  # with all four files there, torchvision downloads nothing
        pixels = bytes(100 * label for label in labels for _ in range(4))
        (raw / f"{split}-images-idx3-ubyte").write_bytes(struct.pack(">4i", 0x803, 6, 2, 2) + pixels)
        (raw / f"{split}-labels-idx1-ubyte").write_bytes(struct.pack(">2i", 0x801, 6) + bytes(labels))

    sources = (f"{tmp_path}/folders", f"{tmp_path}/all.parquet", f"torchvision:MNIST:{tmp_path}")
    loaded = [load_images(source, "train", 4, per_class=2) for source in sources]

    for images in loaded:
        assert images.class_names == ("0", "1", "2")
        assert images.labels.bincount().tolist() == [2, 2, 1]
        assert images.pixels.equal((100 * images.labels).byte().view(5, 1, 1, 1).expand(5, 3, 4, 4))
    assert len({images.fingerprint() for images in loaded}) == 1
    assert loaded[0].fingerprint() != loaded[0][1:].fingerprint()


def test_unusable_data_is_named(tmp_path):
    (tmp_path / "cat").mkdir()
    (tmp_path / "cat" / "notes.txt").write_text("not a picture")
    with pytest.raises(InvalidInput, match=r"cat/notes\.txt"):
        load_images(str(tmp_path), "train", 4)
    with pytest.raises(InvalidInput, match=r"not expected.*cat"):
        load_images(str(tmp_path), "train", 4, class_names=["dog"])
    with pytest.raises(InvalidInput, match="torchvision:NAME:FOLDER"):
        load_images("torchvision:MNIST", "train", 4)


def test_the_coreset_is_the_greedy_one_however_few_candidates_are_held(monkeypatch):
    monkeypatch.setattr(peers, "CANDIDATES", 16)
    points, greedy = torch.randn(300, 5, generator=torch.Generator().manual_seed(0)).double(), [0]
    while len(greedy) < 60:
        greedy.append(int(torch.cdist(points[greedy], points).amin(0).argmax()))
    assert peers.farthest_first(points, 60) == greedy
