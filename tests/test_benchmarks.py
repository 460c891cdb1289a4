"""What `make bench` says in a clone. The measurements themselves take hours, and are not run here."""

import shutil

import pytest
from support import CHECKOUT, command


def bench(shared, *arguments):
    return command("python", CHECKOUT / "benchmarks/speed", shared, *arguments, check=False)


@pytest.mark.slow
def test_missing_datasets_are_named_with_their_sources_before_anything_runs(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/cartons.tar").touch()
    result = bench(tmp_path, "--only", "cold", "several")
    assert result.returncode == 1
    assert result.stdout == ""
    assert "data/vegetables.tar" in result.stderr
    assert "GroceryStoreDataset" in result.stderr
    assert "train/CLASS/IMAGE" in result.stderr
    assert "cartons" not in result.stderr
    assert "cifar" not in result.stderr


@pytest.mark.slow
def test_archive_whose_classes_are_grouped_is_refused(tmp_path):
    for split in ("train", "test"):
        (folder := tmp_path / "photos" / split / "Milk/Oat-Milk").mkdir(parents=True)
        (folder / "1.jpg").touch()
    shutil.make_archive(tmp_path / "data/cartons", "tar", tmp_path / "photos")
    result = bench(tmp_path, "--only", "cold")
    assert result.returncode == 1
    assert "cartons.tar must hold train/CLASS/IMAGE" in result.stderr
