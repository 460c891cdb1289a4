"""The folder that works without Sightmill: all that goes around the model's own file."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sightmill.artifacts import Card, Exported, ModelFormat, Training
from sightmill.core import InputError, storage
from sightmill.core.errors import some
from sightmill.inference import classifier, lite_runtime, onnx_runtime, predict

_RUNTIMES = {"onnx": onnx_runtime, "tflite": lite_runtime}
_REQUIREMENTS = {"onnx": "onnxruntime>=1.17", "tflite": "ai-edge-litert", "savedmodel": "tensorflow>=2.15"}


def furnish(folder: Path, export: Path, model_format: ModelFormat) -> None:
    """`export` is the version's own, whose way of reading images goes with it."""
    for name in (Card.FILE, Training.FILE, "normalise.py"):
        shutil.copyfile(export / name, folder / name)
    code = {"classifier.py": classifier, "predict.py": predict, "runtime.py": _RUNTIMES.get(model_format)}
    for name, module in code.items():
        if module:
            shutil.copyfile(str(module.__file__), folder / name)
    lists = {
        "labels.txt": Card.read(export).classes,
        "requirements.txt": ["numpy", "pillow>=12", "pi-heif", _REQUIREMENTS[model_format]],
    }
    if reads_dicom(export):
        lists["requirements.txt"] += ["# To read DICOM files, uncomment the next line.", "# pydicom>=3.0.1"]
    for name, lines in lists.items():
        storage.write_bytes(folder / name, "".join(f"{line}\n" for line in lines).encode())


def reads_dicom(export: Path) -> bool:
    """A version from an earlier release does not, nor PPM and PGM."""
    return "pydicom" in (export / "normalise.py").read_text("utf-8")


def contents(folder: Path) -> list[str]:
    """Without what Python and file managers leave."""
    paths = (path.relative_to(folder) for path in folder.rglob("*") if not path.is_dir() or path.is_symlink())
    return sorted(str(path) for path in paths if "__pycache__" not in path.parts and path.name != ".DS_Store")


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield an empty folder, whose files become those of `target` if the block succeeds."""
    _require_ours(target)
    # Beside it, or beside the first of its folders that has to be made, so that a failure leaves nothing.
    place = next(folder for folder in target.resolve().parents if folder.exists())
    try:
        scratch = tempfile.TemporaryDirectory(dir=target if target.is_dir() else place, prefix=".partial-")
    except OSError as error:
        raise InputError(f"Cannot write to {target}: {error.strerror}. Choose another folder.") from None
    with scratch:
        (folder := Path(scratch.name, "new")).mkdir()
        yield folder
        _require_ours(target)
        if not target.exists():
            target.resolve().parent.mkdir(parents=True, exist_ok=True)
            folder.rename(target.resolve())
            return
        # File by file, since it may be a mount, or someone's working folder.
        for old in [path for path in target.iterdir() if not path.samefile(scratch.name)]:
            old.rename(Path(scratch.name, f"old-{old.name}"))
        for new in sorted(folder.iterdir(), key=lambda path: path.name == Exported.FILE):
            new.rename(target / new.name)


def _require_ours(target: Path) -> None:
    if target.exists() and not target.is_dir():
        raise InputError(f"{target} is a file. Give a folder to export to.")
    earlier = Exported.recall(target) if target.exists() else None
    written = {*earlier.files, Exported.FILE} if earlier else set()
    if others := [name for name in contents(target) if name not in written and not name.startswith(".partial-")]:
        raise InputError(
            f"{target} holds files that an export did not write, such as {some(others)}. Give a new or empty folder."
        )
