"""Fetch and check files of pretrained weights. It needs no TensorFlow."""

import re
from pathlib import Path
from time import sleep

from sightmill.core import InputError, progress, storage

# The hub's client retries a broken connection itself, but not these answers once the file is asked for.
_PASSING = (500, 502, 503, 504)
_PAUSES = (1, 4, 15)


def local_file(path: Path) -> Path:
    if not path.is_file():
        raise InputError(
            f"model.weights names {path}, which is not a file. Give a .safetensors file, auto, none or version:N."
        )
    if fault := _fault(path):
        raise InputError(f"{path} is not a readable .safetensors file ({fault}). Download it again.")
    return path


def download(name: str, repository: str, revision: str, thorough: bool = True) -> Path:
    """A damaged copy in the cache is replaced. Unless `thorough`, only its header and length are checked."""
    from huggingface_hub import logging, try_to_load_from_cache

    cached = try_to_load_from_cache(repository, "model.safetensors", revision=revision)
    if isinstance(cached, str) and _is_whole(Path(cached), thorough):
        return Path(cached)
    damaged = isinstance(cached, str)
    progress.heading(f"Downloading {repository} from huggingface.co{', since the cached copy is damaged' * damaged}")
    # Its retries and notices would come on top of the one message below.
    logging.set_verbosity(logging.CRITICAL)
    try:
        path = _fetch(repository, revision, anew=damaged)
        # The client may have linked to a copy that it had already.
        if not _is_whole(path):
            path = _fetch(repository, revision, anew=True)
        if not _is_whole(path):
            raise OSError("the file arrived damaged")
        return path
    # The hub client raises its own errors and those of its HTTP library.
    except Exception as error:
        cause = str(error.__cause__ or error).strip().split("\n")[0].rstrip(".")
        raise InputError(
            f"Could not download the {name} weights ({cause}). Check the network, or fetch "
            f"https://huggingface.co/{repository}/resolve/{revision}/model.safetensors elsewhere "
            "and set model.weights to that file."
        ) from None


def _fetch(repository: str, revision: str, anew: bool) -> Path:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import HfHubHTTPError

    pauses = list(_PAUSES)
    while True:
        try:
            return Path(hf_hub_download(repository, "model.safetensors", revision=revision, force_download=anew))
        except HfHubHTTPError as error:
            if not pauses or error.response.status_code not in _PASSING:
                raise
        sleep(pauses.pop(0))


def _is_whole(cached: Path, thorough: bool = True) -> bool:
    if _fault(cached):
        return False
    # The cache links each file to one that is named by its SHA-256, where the file system has links.
    name = cached.readlink().name if cached.is_symlink() else ""
    return not thorough or not re.fullmatch(r"[0-9a-f]{64}", name) or storage.file_digest(cached) == name


def _fault(path: Path) -> str | None:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, framework="numpy") as file:
            return None if file.keys() else "it holds no weights"
    except (SafetensorError, OSError) as error:
        return str(error)
