"""Bring the picked images into the snapshot, where they are versioned with the source's."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from sightmill.artifacts import Decision, Example, Reviewed, Skipped
from sightmill.core import storage

# Hidden, so that no path of a source is in it, and a copy of the snapshot does not have it as a class.
FOLDER = ".reviewed"
_LOST = "Sightmill's copy is missing or damaged; give the original to `sightmill review`"


def mirror(
    reviewed: Reviewed, images: Path, origins: Sequence[Path], memory: Path, group: Callable[[Decision], str | None]
) -> Reviewed:
    """`origins` are the folders that may have a copy, and `memory` is a cache of those that were found whole."""
    wanted = {d.file_name: (d, d.label) for d in reviewed.decisions if d.picked and d.label is not None}
    for copy in (images / FOLDER).glob("*"):
        if copy.name not in wanted:
            copy.unlink()
    checked, stamps, files, lost = storage.recall(memory, dict[str, str], {}), {}, [], []
    for name, (decision, label) in wanted.items():
        copy = images / FOLDER / name
        is_known = copy.is_file() and checked.get(name) == storage.stamp_of(copy.stat())
        if is_known or _place(copy, decision.digest, [folder / name for folder in origins]):
            stamps[name] = storage.stamp_of(copy.stat())
            files.append(Example(f"{FOLDER}/{name}", decision.digest, label, None, group(decision)))
        else:
            copy.unlink(missing_ok=True)
            lost.append(Skipped(f"{FOLDER}/{name}", _LOST))
    if stamps:
        storage.save(memory, stamps)
    return replace(reviewed, files=files, lost=lost)


def _place(copy: Path, digest: str, others: Sequence[Path]) -> bool:
    whole = next((file for file in (copy, *others) if file.is_file() and storage.file_digest(file) == digest), None)
    if whole and whole != copy:
        with storage.replacing(copy) as partial:
            shutil.copyfile(whole, partial)
    return whole is not None
