"""Find the images that show one patient, clip or object, and so belong in one split."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sightmill.artifacts import written
from sightmill.core import InputError
from sightmill.core.errors import some
from sightmill.core.params.schema import DataParams
from sightmill.data.files import glances, trees
from sightmill.data.sources import columns, masks, words
from sightmill.data.sources.file_names import match_in
from sightmill.data.sources.listing import Listing, SourceFile, is_image, setting, undecided
from sightmill.inference import normalise

# Roboflow calls each augmented copy SOURCE_jpg.rf.HASH.jpg.
_ROBOFLOW = r"^(.+)\.rf\.[0-9a-zA-Z]{6,}\.\w+$"
# With its slash, the first is searched for in the whole path.
_NAMED = {
    "the subject that the paths name": rf"(?i)(?<![a-z])((?:{words.SUBJECTS})[-_ ]?\d+)(?!\d)/?",
    "the clip that the file names give": r"(?i)^(.+?)[\W_]*frame[\W_]*\d",
}
# A name up to its first, second or third number, so that a patient comes before a scan of theirs. Then a name without
# its last number, and without its first.
_STARTS = [rf"((?:[^\d/]*+\d++){{{count}}})[^/]*[^\W_][^/]*\.\w+$" for count in (1, 2, 3)]
_BESIDE_A_COUNTER = (r"^(.+?)[\W_]*(?<!\d)\d+\D*\.\w+$", r"^\D*\d+(\D+\d.*)\.\w+$")
_NO_VALUE = {"", "-", "-1", "?", "na", "n/a", "nan", "none", "null", "unknown"}
_FEWEST = 4
_COMPARED = 16


class _Grouping(NamedTuple):
    what: str
    # By path.
    names: Mapping[str, str]
    # Its name says what it is. Otherwise only its values suggest it.
    is_named: bool
    column: str | None = None
    pattern: str | None = None


def settled(listing: Listing, table: Mapping[str, Mapping[str, str]], data: DataParams, to_train: bool) -> Listing:
    """`table` has the columns that nothing else uses, by path. Groups are looked for only where none are given."""
    files, layout, found = listing.files, listing.layout, list[_Grouping]()
    if data.group_column not in ("auto", None) and not any(file.group for file in files):
        raise InputError(
            f"data.group_column is {data.group_column}, but no table gives an image a group in such a column. "
            "Use a manifest that does, or set it to auto and find groups in file names with data.group_pattern."
        )
    if data.group_pattern:
        files = [replace(file, group=file.group or match_in(file.path, data.group_pattern)) for file in files]
        if len(loose := [file.path for file in files if file.group is None]) == len(files):
            raise InputError(f"data.group_pattern {data.group_pattern} matches no file name, such as {loose[0]}.")
        if loose:
            listing.warnings.append(
                f"data.group_pattern does not match {len(loose):,} of the files, such as {loose[0]}. "
                "They are in no group."
            )
    elif data.group_column and not any(file.group for file in files):
        found = list(_named(files, table)) or list(_suggested(files, table))
        found = [grouping for grouping in found if not to_train or _fits_the_splits(grouping, files)]
    # Photos of different classes may have had one name, such as 1.jpg, so the label is part of the group.
    copies = {f.path: f"{name} ({written(f.label)})" for f in files if (name := match_in(f.path, _ROBOFLOW))}
    if copies := _repeated(copies):
        found.append(_Grouping("Roboflow's copies of a photo", copies, True))
    if names := _joined([grouping.names for grouping in found]):
        files = [replace(file, group=file.group or names.get(file.path)) for file in files]
    if count := len({file.group for file in files} - {None}):
        layout += f", in {count:,} groups" + f" by {' and '.join(grouping.what for grouping in found)}" * bool(names)
    pattern = data.group_pattern or (found[0].pattern if found else None)
    return replace(listing, files=files, layout=layout, group_pattern=pattern)


def _named(files: Sequence[SourceFile], table: Mapping[str, Mapping[str, str]]) -> Iterator[_Grouping]:
    found = [_of_column(name, values, True) for name, values in table.items() if columns.is_subject(name)]
    found += [_of_pattern(what, pattern, files, True) for what, pattern in _NAMED.items()]
    scans = (file for file in files if not is_image(file.path) or file.path.lower().endswith((".dcm", ".dicom")))
    patients = {f.path: normalise.patient(trees.start_of(f.content)) for f in sorted(scans, key=_position)}
    found.append(_Grouping("DICOM's patient", {path: name for path, name in patients.items() if name}, True))
    for grouping in found:
        pairs = {(grouping.names[file.path], file.label) for file in files if file.path in grouping.names}
        # One for each class is only the class by another name.
        if _repeated(grouping.names) and len(dict(pairs)) > len({label for _, label in pairs}):
            yield grouping


def _suggested(files: Sequence[SourceFile], table: Mapping[str, Mapping[str, str]]) -> Iterator[_Grouping]:
    """Every column that behaves as groups do, and the first such level of folders or part of the names."""
    others = [_of_column(name, values, False) for name, values in table.items() if not columns.is_measure(name)]
    yield from filter(None, (_borne_out(grouping, files) for grouping in others))
    depths = range(min(max(file.path.count("/") for file in files), 6))
    patterns = [("folder", f"^((?:[^/]+/){{{depth}}}[^/]+)/") for depth in depths]
    patterns += [("file name", pattern) for pattern in (*(f"(?:^|/){start}" for start in _STARTS), *_BESIDE_A_COUNTER)]
    # The objects may be numbered afresh in each folder, as in 3_01.jpg, if their shots are too.
    shots = Counter(match_in(file.path, r"^\D*\d+(\D.*)\.\w+$") for file in files)
    if 2 * shots[None] < len(files) and _FEWEST * len(shots) <= len(files):
        patterns.append(("file name", r"^((?:.*/)?[^\d/]*\d++)[^/]+\.\w+$"))
    candidates = (_of_pattern(what, pattern, files, False) for what, pattern in patterns)
    if found := next(filter(None, (_borne_out(grouping, files) for grouping in candidates)), None):
        yield found
    # Such as 17_flipped.jpg beside 17.jpg.
    stems = {file.path: posixpath.splitext(file.path)[0] for file in files}
    known = set(stems.values())
    bases = {path: min((b for b, _ in masks.bases(stem)[:2] if b in known), key=len) for path, stem in stems.items()}
    originals = {base for path, base in bases.items() if base != stems[path]}
    bases = {path: base for path, base in bases.items() if base in originals}
    if twins := _borne_out(_Grouping("the photo that each is named after", bases, False), files):
        yield twins


def _borne_out(grouping: _Grouping, files: Sequence[SourceFile]) -> _Grouping | None:
    """Groups are many and small. They are also ids that keep to a label, or else their images look alike."""
    names = _repeated({file.path: grouping.names[file.path] for file in files if file.path in grouping.names})
    sizes = Counter(file.label for file in files)
    within = Counter((names[file.path], file.label) for file in files if file.path in names)
    large = {name for (name, label), count in within.items() if _FEWEST * count > sizes[label]}
    members = defaultdict(list)
    for file in files:
        if file.path in names and names[file.path] not in large:
            members[names[file.path]].append(file)
    if len(members) < _FEWEST:
        return None
    # Neighbours would often share a label only for being listed by class.
    pairs = [pair for group in members.values() for pair in zip(group, group[len(group) // 2 :], strict=False)]
    chance = sum((count / len(files)) ** 2 for count in sizes.values())
    keeps_to_a_label = np.mean([a.label == b.label for a, b in pairs]) > (1 + chance) / 2
    are_ids = all(re.search(r"\d[^/]*$", name) and not re.fullmatch(r"-?\d*[.,]\d+", name) for name in members)
    are_codes = all(re.fullmatch(r"(?=.*\d)(?=.*[^\W\d_])[\w-]+", name) for name in members)
    is_id_column = grouping.column and (are_codes or columns.is_id(grouping.column)) and len(members) > 2 * _FEWEST
    is_id_folder = grouping.what == "folder" and are_ids and not words.is_storage(posixpath.basename(min(members)))
    if (
        is_id_column
        or (is_id_folder and len(members) > 2 * _FEWEST)
        or (are_ids and keeps_to_a_label)
        or _look_alike(list(members.values()))
    ):
        return grouping._replace(names={file.path: name for name, group in members.items() for file in group})
    return None


def _look_alike(groups: Sequence[Sequence[SourceFile]]) -> bool:
    """Whether an image is nearly always closer to the next of its group than to one of its class in another."""
    pairs = sorted((group[:2] for group in groups if group[0].label == group[1].label), key=lambda p: str(p[0].label))
    trials = [(a, b, c) for (a, b), (c, _) in pairwise(pairs) if a.label == c.label]
    trials = trials[:: 1 + len(trials) // (2 * _COMPARED)]
    files = {file.path: file.content for trial in trials for file in trial}
    seen = {path: glance.grey.reshape(8, 8, 8, 8).mean((1, 3)) for path, glance in glances.at(files, files).items()}
    found = [[seen[file.path] for file in trial] for trial in trials if all(file.path in seen for file in trial)]
    return len(found) >= _COMPARED // 2 and np.mean([np.std(a - b) < 0.9 * np.std(a - c) for a, b, c in found]) > 0.85


def _fits_the_splits(grouping: _Grouping, files: Sequence[SourceFile]) -> bool:
    """Mere numbers that recur in every one of the source's own splits are no groups."""
    splits = defaultdict(set)
    for file in files:
        if file.split and file.path in grouping.names:
            splits[grouping.names[file.path]].add(file.split)
    shared = sorted(name for name, found in splits.items() if len(found) > 1)
    if shared and grouping.is_named:
        keeping = setting("group_column", grouping.column or "null")
        raise undecided(
            f"By {grouping.what}, {some(shared)} would be in more than one of the source's own splits, "
            "which makes the test score too high",
            ("Sightmill may split the images afresh", setting("split_column", "null")),
            ("the source's splits must be kept as they are", keeping),
        )
    return 2 * len(shared) <= sum(found != {"train"} for found in splits.values())


def _joined(groupings: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """Images that share any of their groups are in one, which has its name from the first grouping."""
    parents: dict[tuple[int, str], tuple[int, str]] = {}

    def root(key: tuple[int, str]) -> tuple[int, str]:
        while parents.setdefault(key, key) != key:
            key = parents[key]
        return key

    firsts: dict[str, tuple[int, str]] = {}
    for number, names in enumerate(groupings):
        for path, name in names.items():
            low, high = sorted((root(firsts.setdefault(path, (number, name))), root((number, name))))
            parents[high] = low
    return {path: root(key)[1] for path, key in firsts.items()}


def _of_column(name: str, values: Mapping[str, str], is_named: bool) -> _Grouping:
    names = {path: value for path, value in values.items() if value.lower() not in _NO_VALUE}
    return _Grouping(f"the column {name!r}", names, is_named, name)


def _of_pattern(what: str, pattern: str, files: Sequence[SourceFile], is_named: bool) -> _Grouping:
    names = {file.path: name for file in files if (name := match_in(file.path, pattern))}
    return _Grouping(what, names, is_named, pattern=pattern)


def _repeated(names: Mapping[str, str]) -> dict[str, str]:
    counts = Counter(names.values())
    return {path: name for path, name in names.items() if counts[name] > 1}


def _position(file: SourceFile) -> int:
    return file.content.position
