"""Keep a copy of the source in the workspace, so that no stage reads files that are changing."""

import errno
import hashlib
import os
import time
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass, replace
from pathlib import Path

from sightmill.artifacts import Example, Index, Reviewed, Skipped, as_given, by_class, classes_by_image
from sightmill.core import progress, storage
from sightmill.core.errors import some
from sightmill.core.storage import stamp_of
from sightmill.data import rereading
from sightmill.data.files import downloads
from sightmill.data.files.content import Content, Unreadable
from sightmill.data.files.trees import File, on_disk, origin_of
from sightmill.data.sources.listing import Listing, SourceFile

# What was true of each file when it was last copied: source stamp, copy stamp, content hash.
_Seen = dict[str, tuple[str, str, str]]


@dataclass(frozen=True)
class _Memory:
    seen: _Seen
    # The listing's key, and the hash of the index that was made from it.
    key: str | None = None
    index: str | None = None


@dataclass(frozen=True, slots=True)
class _Copy:
    """A file of the snapshot, standing in for the archive's member."""

    file: File
    source_stamp: str
    position: int = 0

    def stamp(self) -> str:
        return self.source_stamp

    def chunks(self) -> Iterator[bytes]:
        return self.file.chunks()


@dataclass(frozen=True)
class Snapshot:
    images: Path
    index: Path
    # A cache of what was copied.
    memory: Path

    def update(self, listing: Listing, reviewed: Reviewed) -> str:
        """Make the snapshot and its index mirror the listing, and say what changed. Only that is read."""
        seen, now = storage.recall(self.memory, _Memory, _Memory({})).seen, _Seen()
        wanted = {file.path for file in listing.files} | {entry.path for entry in reviewed.files}
        self.set_aside_strays(wanted)

        def is_copied(file: SourceFile, stamp: str) -> bool:
            return file.path in seen and seen[file.path][:2] == (stamp, _stamp(self.images / file.path))

        # First, so that a download which fails leaves the snapshot as it was.
        downloads.fetch(f.content for f in listing.files if (o := origin_of(f.content)) and not is_copied(f, o.stamp))
        removed = _remove_all_but(wanted, self.images)

        def place(file: SourceFile) -> str:
            copy = self.images / file.path
            try:
                # Stamped before copying, so that a write during the copy is noticed next time.
                stamp = file.content.stamp()
                if is_copied(file, stamp):
                    now[file.path] = seen[file.path]
                else:
                    digest = _write(file.content, copy)
                    if origin := origin_of(file.content):
                        origin.keep_as(copy)
                    now[file.path] = (stamp, _stamp(copy), digest)
            except Unreadable:
                if _stamp(copy):
                    copy.unlink()
                raise
            return now[file.path][2]

        index = replace(_index(listing, place, "Copying images"), reviewed=reviewed)
        index.write(self.index)
        storage.save(self.memory, _Memory(now, listing.key, storage.file_digest(self.index)))
        copied = sum(path not in seen or seen[path][2] != digest for path, (_, _, digest) in now.items())
        changes = f"{len(index.files):,} files from {index.layout}: {copied:,} new or changed, {removed:,} removed"
        return changes if listing.files else index.layout

    def keep(self, reviewed: Reviewed) -> None:
        """With no source to mirror, only the decisions change."""
        self.set_aside_strays({entry.path for entry in reviewed.files})
        replace(Index.read(self.index), reviewed=reviewed).write(self.index)

    def set_aside_strays(self, wanted: Set[str] = frozenset()) -> None:
        """A file that someone has put into the snapshot may be their only copy, and they expect it to be used."""
        found = (f"{folder}/{name}" for folder, _, names in os.walk(self.images) for name in names if name[0] != ".")
        if not (strays := {path[len(str(self.images)) + 1 :] for path in found} - wanted):
            return
        if (index := Index.recall(self.index)) is None or not (strays := strays - {e.path for e in index.files}):
            return
        aside = self.images.with_name("not_used") / time.strftime("%Y-%m-%d_%H%M%S")
        for path in strays:
            (aside / path).parent.mkdir(parents=True, exist_ok=True)
            (self.images / path).rename(aside / path)
        progress.note(
            f"Warning: files that are put into snapshot/images are not trained on, so {some(sorted(strays))} "
            f"moved to {aside}. Add images to the folder that data.path names. If you do not have that folder, copy "
            "snapshot/images elsewhere, add them there, and run on the copy."
        )

    def preview(self, listing: Listing, links: Path | None = None) -> Index:
        """The index that `update` would make. It leaves the snapshot alone, and reads only what has changed."""
        return look_at(listing, links, storage.recall(self.memory, _Memory, _Memory({})).seen)

    def listing(self) -> Listing:
        index = Index.read(self.index)
        entries = index.files or index.reviewed.files
        files = [SourceFile(File(str(self.images / e.path)), e.path, e.label, e.split) for e in entries]
        return Listing(files, good_label=index.good_label)

    def recall(self, key: str) -> Listing | None:
        """The listing with this key, if the snapshot was made from it and is intact. It spares reading an archive."""
        memory = storage.recall(self.memory, _Memory, _Memory({}))
        if memory.key != key or not self.index.is_file() or memory.index != storage.file_digest(self.index):
            return None
        index, files = Index.read(self.index), []
        for entry in index.files:
            copy, (source_stamp, copy_stamp, _) = self.images / entry.path, memory.seen[entry.path]
            if _stamp(copy) != copy_stamp:
                return None
            content = _Copy(File(str(copy)), source_stamp)
            files.append(SourceFile(content, entry.path, entry.label, entry.split, entry.group, entry.cells))
        listing = Listing(
            files, index.skipped, index.unlabelled, index.warnings, index.layout, key, good_label=index.good_label
        )
        return replace(listing, joins_copies=index.joins_copies, group_pattern=index.group_pattern)


def look_at(listing: Listing, links: Path | None, seen: _Seen | None = None) -> Index:
    """For a look that is soon over. The files appear in `links`, where those that are on disk are not copied."""
    known = {path: stamp for path, (stamp, _, _) in (seen or {}).items() if not links}
    downloads.fetch(f.content for f in listing.files if (o := origin_of(f.content)) and known.get(f.path) != o.stamp)

    def place(file: SourceFile) -> str:
        current = file.content.stamp()
        location = on_disk(file.content.file if isinstance(file.content, _Copy) else file.content) if links else None
        if links and not location:
            return _write(file.content, links / file.path)
        stamp, _, digest = (seen or {}).get(file.path, ("", "", ""))
        digest = digest if stamp == current else _hash(file.content)
        if links and location:
            (links / file.path).parent.mkdir(parents=True, exist_ok=True)
            (links / file.path).symlink_to(location.absolute())
        return digest

    return _index(listing, place, "Hashing images")


def _index(listing: Listing, place: Callable[[SourceFile], str], activity: str) -> Index:
    # A manifest may name a file twice.
    files = sorted({file.path: file for file in listing.files}.values(), key=lambda file: file.content.position)
    digests, skipped = {}, list(listing.skipped)
    for file in progress.track(files, activity, len(files)):
        try:
            digests[file.path] = place(file)
        except Unreadable as error:
            skipped.append(Skipped(as_given(file.path), str(error)))
    entries = [
        Example(f.path, digests[f.path], f.label, f.split, f.group, cells=f.cells)
        for f in listing.files
        if f.path in digests
    ]
    if listing.joins_copies:
        joined = classes_by_image(by_class((entry.digest, entry.label) for entry in entries))
        entries = [replace(entry, label=joined[entry.digest]) for entry in entries]
    index = Index(entries, skipped, listing.unlabelled, listing.warnings, listing.layout, good_label=listing.good_label)
    return replace(index, joins_copies=listing.joins_copies, group_pattern=listing.group_pattern, rules=rereading.RULES)


def _hash(content: Content) -> str:
    digest = hashlib.sha256()
    for chunk in content.chunks():
        digest.update(chunk)
    return digest.hexdigest()


def _write(content: Content, copy: Path) -> str:
    digest = hashlib.sha256()
    try:
        with storage.replacing(copy, durable=False) as partial, partial.open("wb") as file:
            for chunk in content.chunks():
                digest.update(chunk)
                file.write(chunk)
    except OSError as error:
        if error.errno == errno.ENAMETOOLONG:
            raise Unreadable("its name is too long for this file system") from None
        raise
    return digest.hexdigest()


def _stamp(path: Path) -> str:
    try:
        return stamp_of(path.stat())
    except OSError:
        return ""


def _remove_all_but(wanted: set[str], images: Path) -> int:
    removed = 0
    for folder, _, names in os.walk(images, topdown=False):
        prefix = f"{folder}/"[len(str(images)) + 1 :]
        unwanted = [name for name in names if prefix + name not in wanted]
        for name in unwanted:
            Path(folder, name).unlink()
        removed += len(unwanted)
        if not any(Path(folder).iterdir()):
            Path(folder).rmdir()
    images.mkdir(parents=True, exist_ok=True)
    return removed
