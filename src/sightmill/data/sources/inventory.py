"""All of a source's files, with its archives opened, and without those that are known to be no examples."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import takewhile

from sightmill.core import InputError
from sightmill.core.params.schema import DataParams
from sightmill.data.files import archives, trees
from sightmill.data.files.content import Content
from sightmill.data.files.trees import File, Folder, Listed
from sightmill.data.sources import binaries, masks, words
from sightmill.data.sources.listing import NO_EXAMPLE, ignoring, is_image, is_notes

_ABOUT = re.compile(r"(^|/)(read_?me|licen[cs]e|citation|changelog)[^/]*$|\.(md|pdf|html|py|ipynb)$", re.IGNORECASE)
_COMPARED = 12


def take(source: Folder | File, data: DataParams) -> tuple[Listed, dict[str, str]]:
    """Also why each file that is to be set aside is no example."""
    if isinstance(source, Folder):
        tree = Listed(source.root, source.files, source)
    else:
        tree = Listed(source.text, archives.members(source, trees.printable(source.text), data.encoding))
    tree = Listed(tree.source, _with_archives_opened(tree, data), tree.outside)
    aside = ignored(tree.files, data)
    aside |= _copies({path: file for path, file in tree.files.items() if path not in aside})
    aside |= masks.find({path: file for path, file in tree.files.items() if path not in aside})
    kept = [path for path in tree.files if path not in aside and not _ABOUT.search(path)]
    tree = Listed(tree.source, tree.files_in_source, tree.outside, wrapper := _wrapper(kept))
    return tree, {path.removeprefix(f"{wrapper}/"): reason for path, reason in aside.items()}


def ignored(paths: Collection[str], data: DataParams) -> dict[str, str]:
    globs = [f"*/{pattern.strip('/')}/*" for pattern in data.ignore]
    return {path: f"{NO_EXAMPLE}: data.ignore has it" for g in globs for path in paths if fnmatchcase(f"/{path}/", g)}


def _with_archives_opened(tree: Listed, data: DataParams) -> dict[str, Content]:
    """Each stands for a folder of its name, unless it has been unpacked. An archive inside one of those stays shut."""
    files = dict(tree.files)
    packed = {path: archives.SUFFIX.sub("", path) for path in files if archives.SUFFIX.search(path)}
    packed = {path: stem for path, stem in packed.items() if not (ignored([path], data) or tree.children(stem))}
    # As in bolt-samples.zip beside nut-samples.zip.
    ending = "".join(_shared_start(posixpath.basename(stem)[::-1] for stem in packed.values()))[::-1]
    ending = re.sub(r"^[^\W_]*", "", ending) if len(packed) > 1 else ""
    for path, stem in packed.items():
        if isinstance(archive := files[path], File | archives.Member):
            try:
                members = archives.members(archive, tree.name(path), data.encoding)
            except InputError as error:
                raise InputError(f"{error} If it is no part of the dataset, {ignoring(data, path)}.") from None
            if any(is_image(name) or is_notes(name) or binaries.is_binary(name) for name in members):
                is_wrapped = all(name.startswith(f"{posixpath.basename(stem)}/") for name in members)
                folder = posixpath.dirname(stem) if is_wrapped else stem.removesuffix(ending)
                files |= {posixpath.join(folder, name): member for name, member in members.items()}
                del files[path]
    return dict(sorted(files.items()))


def _copies(files: Mapping[str, Content]) -> dict[str, str]:
    """The files of a folder that repeats the ones beside it, as when a dataset is copied or unpacked into itself."""
    repeats, counts = defaultdict(list), Counter[str]()
    for path in files:
        parts = path.split("/")
        for depth in range(min(len(parts) - 1, 3)):
            counts[folder := "/".join(parts[: depth + 1])] += 1
            places = ("/".join(parts[:depth] + parts[depth + skip :]) for skip in (1, 2)[: len(parts) - depth - 1])
            if original := next((place for place in places if place in files), None):
                repeats[folder].append((path, original))
    found, loose = dict[str, str](), Counter(map(posixpath.dirname, files) if repeats else ())
    for folder, pairs in repeats.items():
        # Where photos were sorted by copying them, each class's folder has only some of those beside it.
        sources = {posixpath.dirname(original) for _, original in pairs}
        is_whole = len(sources) > 1 or len(pairs) == loose[sources.pop()]
        if is_whole and len(pairs) == counts[folder] and not words.split_in(posixpath.basename(folder)):
            sample = sorted(pairs[:: 1 + len(pairs) // _COMPARED], key=lambda pair: files[pair[0]].position)
            copies, originals = ([trees.start_of(files[path]) for path in side] for side in zip(*sample, strict=True))
            if copies == originals:
                found |= {path: f"{NO_EXAMPLE}: it is a copy of {original}" for path, original in pairs}
    return found


def _wrapper(paths: Collection[str]) -> str:
    """The folder that holds everything, and is itself neither a class nor a split."""
    shared = _shared_start(path.split("/")[:-1] for path in paths)
    parts = list(takewhile(lambda name: words.beside_split(name) or not words.split_in(name), shared))
    has_more = any(path.count("/") > len(parts) or not is_image(path) for path in paths)
    return "/".join(parts if has_more else parts[:-1])


def _shared_start(sequences: Iterable[Sequence[str]]) -> list[str]:
    return [first for first, *_ in takewhile(lambda items: len(set(items)) == 1, zip(*sequences, strict=False))]
