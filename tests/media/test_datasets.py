import json

import pyarrow
import pyarrow.parquet
import pytest

from owlstream.contract.errors import InvalidInput
from owlstream.media.datasets import read_dataset


def write(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(name.encode())


def test_a_folder_for_each_class_without_the_litter(tmp_path):
    write(
        tmp_path, "歯車/a.jpg", "crate/day 1/b.png", "crate/.DS_Store", "crate/._b.png", "crate/Thumbs.db", "notes.txt"
    )
    assert [(image.name, image.label) for image in read_dataset(tmp_path)] == [
        ("crate/day 1/b.png", "crate"),
        ("歯車/a.jpg", "歯車"),
    ]
    with pytest.raises(InvalidInput, match="no test images"):
        read_dataset(tmp_path, "test")


def test_split_folders_are_not_classes(tmp_path):
    write(tmp_path, "Train/gear/a.jpg", "test/crate/b.jpg")
    assert [[image.label for image in read_dataset(tmp_path, split)] for split in ("train", "test")] == [
        ["gear"],
        ["crate"],
    ]


def test_parquet_labels_can_be_numbers_with_names(tmp_path):
    table = pyarrow.Table.from_pylist([{"image": {"bytes": b"x", "path": None}, "label": 1}])
    described = {"info": {"features": {"label": {"names": ["gear", "crate"]}}}}
    pyarrow.parquet.write_table(
        table.replace_schema_metadata({"huggingface": json.dumps(described)}), tmp_path / "train-0.parquet"
    )
    pyarrow.parquet.write_table(table.drop_columns("label"), tmp_path / "test-0.parquet")
    assert [(image.data, image.label) for image in read_dataset(tmp_path)] == [(b"x", "crate")]
    with pytest.raises(InvalidInput, match="`label`"):
        read_dataset(tmp_path, "test")
