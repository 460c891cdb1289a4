"""Pretrained weights that are damaged. The hub is a mock, and the cache is the test's own."""

import hashlib

import numpy as np
import pytest
from huggingface_hub import constants
from safetensors.numpy import save

from sightmill.core import InputError
from sightmill.networks import catalogue
from sightmill.networks.weight_files import read_start
from sightmill.networks.weights import download, local_file

WEIGHTS, REVISION = save({"conv1.weight": np.ones(64, np.float32)}), "a" * 40


@pytest.fixture
def served(mock_server, monkeypatch, tmp_path):
    """A list whose last item is the file that the hub sends."""
    files, headers = [WEIGHTS], {"X-Repo-Commit": REVISION, "ETag": hashlib.sha256(WEIGHTS).hexdigest()}
    address = mock_server(lambda _: (200, headers, files[-1]))
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    return files


@pytest.mark.parametrize("damaged", [b"", WEIGHTS[:-8], WEIGHTS[:-8] + bytes(8)], ids=["empty", "cut", "zeroed"])
def test_damaged_cache_is_fetched_again(served, tmp_path, damaged):
    path = download("net", "owner/net", REVISION)
    assert path.is_relative_to(tmp_path)
    path.resolve().write_bytes(damaged)
    assert download("net", "owner/net", REVISION).read_bytes() == WEIGHTS


def test_download_that_arrives_damaged_is_one_error(served):
    served.append(WEIGHTS[:-8] + bytes(8))
    with pytest.raises(InputError, match="arrived damaged"):
        download("net", "owner/net", REVISION)


@pytest.mark.parametrize("damaged", [b"", WEIGHTS[:-8], save({})], ids=["empty", "cut", "no weights"])
def test_users_own_damaged_file_is_named(tmp_path, damaged):
    (path := tmp_path / "own.safetensors").write_bytes(damaged)
    with pytest.raises(InputError, match=r"own\.safetensors is not a readable"):
        local_file(path)


def test_version_without_whole_weights_is_named(tmp_path):
    with pytest.raises(InputError, match=f"{tmp_path} are damaged"):
        read_start(catalogue.find("cnn"), tmp_path, [])
