"""Fetch and check files of pretrained weights. It needs no TensorFlow."""

from pathlib import Path

from sightmill.core import InputError, progress


def local_file(path: Path) -> Path:
    from safetensors import SafetensorError, safe_open

    if not path.is_file():
        raise InputError(
            f"model.weights names {path}, which is not a file. Give a .safetensors file, auto, none or version:N."
        )
    try:
        with safe_open(path, framework="numpy"):
            return path
    except (SafetensorError, OSError) as error:
        raise InputError(f"{path} is not a readable .safetensors file ({error}). Download it again.") from None


def download(name: str, repository: str, revision: str) -> Path:
    from huggingface_hub import hf_hub_download, logging, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(repository, "model.safetensors", revision=revision), str):
        return Path(cached)
    progress.heading(f"Downloading {repository} from huggingface.co")
    # Its retries and notices would come on top of the one message below.
    logging.set_verbosity(logging.CRITICAL)
    try:
        return Path(hf_hub_download(repository, "model.safetensors", revision=revision))
    # The hub client raises its own errors and those of its HTTP library.
    except Exception as error:
        cause = str(error.__cause__ or error).strip().split("\n")[0].rstrip(".")
        raise InputError(
            f"Could not download the {name} weights ({cause}). Check the network, or fetch "
            f"https://huggingface.co/{repository}/resolve/{revision}/model.safetensors elsewhere "
            "and set model.weights to that file."
        ) from None
