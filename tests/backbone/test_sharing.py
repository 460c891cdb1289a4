"""Workspaces take features from each other."""

import errno
import shutil
from pathlib import Path

import numpy as np
import pytest

from sightmill.backbone.cache import FeatureCache

ONES = np.ones(3, np.float16)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return lambda name, key="key": FeatureCache(tmp_path / name / "features" / key, (3,))


@pytest.fixture
def first(cache):
    (made := cache("first")).has_room(1)
    made.write("a", ONES)
    return made


@pytest.mark.parametrize("same_disk", [True, False])
def test_what_was_taken_outlasts_the_workspace_that_it_came_from(cache, first, monkeypatch, same_disk):
    def across_disks(*_):
        raise OSError(errno.EXDEV, "")

    if not same_disk:
        monkeypatch.setattr(Path, "hardlink_to", across_disks)
    assert cache("second", "other network").checked("a") is None
    second = cache("second")
    assert second.checked("a").tolist() == ONES.tolist()
    assert (second.folder / "a").stat().st_nlink == 1 + same_disk
    shutil.rmtree(first.folder.parent)
    assert second.read(["a"]).tolist() == [ONES.tolist()]
    assert second.checked("b") is None


def test_damaged_or_discarded_features_are_not_taken(cache, first):
    second = cache("second")
    assert second.checked("a") is not None
    second.discard()
    assert cache("second").checked("a") is None
    (first.folder / "a").write_bytes(b"\0" * 10)
    assert cache("third").checked("a") is None
