"""The folder that works without Sightmill: all that goes around the model's own file."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from sightmill.artifacts import Card, Exported, ModelFormat, Training
from sightmill.core import InputError, storage
from sightmill.core.errors import some
from sightmill.inference import classifier, cores, lite_runtime, onnx_runtime, predict

_SCRATCH = ".partial-export-"
_RUNTIMES = {"onnx": onnx_runtime, "tflite": lite_runtime}
_REQUIREMENTS = {"onnx": "onnxruntime>=1.17", "tflite": "ai-edge-litert", "savedmodel": "tensorflow>=2.15"}


def furnish(folder: Path, export: Path, model_format: ModelFormat) -> None:
    """`export` is the version's own, whose way of reading images goes with it."""
    for name in (Card.FILE, Training.FILE, "normalise.py"):
        shutil.copyfile(export / name, folder / name)
    code = {
        "classifier.py": classifier,
        "cores.py": cores,
        "predict.py": predict,
        "runtime.py": _RUNTIMES.get(model_format),
    }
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


def listed(exported: Exported, folder: Path) -> Exported:
    """With what the folder now holds."""
    names = contents(folder)
    return replace(exported, files=names, digests={name: storage.file_digest(folder / name) for name in names})


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield an empty folder, whose files become those of `target` if the block succeeds.

    It is elsewhere, so that a command which is killed while it converts leaves nothing at the target.
    """
    _require_ours(target)
    # Beside it, or beside the first of its folders that has to be made, so that a failure leaves nothing.
    outside = next(folder for folder in target.resolve().parents if folder.exists())
    if not storage.can_write_in(place := target if target.is_dir() else outside) or not place.is_dir():
        raise InputError(f"Cannot write to {target}: {place} is not a folder that you can write to. Choose another.")
    with tempfile.TemporaryDirectory(prefix="sightmill-") as work:
        (made := Path(work, "new")).mkdir()
        yield made
        with _scratch(place) as scratch:
            shutil.move(made, folder := scratch / "new")
            _require_ours(target)
            if not target.exists():
                target.resolve().parent.mkdir(parents=True, exist_ok=True)
                folder.rename(target.resolve())
                return
            # File by file, since it may be a mount, or someone's working folder. The list of files leaves last and
            # comes first, so that after a kill the next export still knows which are its own.
            for old in sorted(set(target.iterdir()) - {scratch}, key=lambda path: path.name == Exported.FILE):
                old.rename(scratch / f"old-{old.name}")
            for new in sorted(folder.iterdir(), key=lambda path: path.name != Exported.FILE):
                new.rename(target / new.name)


@contextmanager
def _scratch(place: Path) -> Iterator[Path]:
    """Exports take turns in a folder, so any other scratch folder there is from one that was killed."""
    with ExitStack() as stack:
        stack.callback(os.close, descriptor := os.open(place, os.O_RDONLY))
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        for left in {*place.glob(f"{_SCRATCH}*"), *(new.parent for new in place.glob(".partial-*/new"))}:
            shutil.rmtree(left, ignore_errors=True)
        yield place / Path(stack.enter_context(tempfile.TemporaryDirectory(dir=place, prefix=_SCRATCH))).name


def _require_ours(target: Path) -> None:
    if target.exists() and not target.is_dir():
        raise InputError(f"{target} is a file. Give a folder to export to.")
    earlier = Exported.recall(target) if target.exists() else None
    written = {*earlier.files, Exported.FILE} if earlier else set()
    present = [name for name in contents(target) if not name.startswith(".partial-")]
    if others := [name for name in present if name not in written]:
        raise InputError(
            f"{target} holds files that an export did not write, such as {some(others)}. Give a new or empty folder."
        )
    if earlier and (edited := [name for name in present if _is_edited(target, name, earlier)]):
        raise InputError(
            f"In {target}, {some(edited)} changed after it was exported, and would be lost. "
            "Move or delete what changed, or give another folder."
        )


def _is_edited(target: Path, name: str, earlier: Exported) -> bool:
    if name in earlier.digests:
        return storage.file_digest(target / name) != earlier.digests[name]
    # The list was the last file to be written.
    return (target / name).stat().st_mtime_ns > (target / Exported.FILE).stat().st_mtime_ns
