"""Gather what all of a source's tables and lists say of its images: labels, splits and other columns."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache

from sightmill.artifacts import SPLITS, Skipped, classes_in, written
from sightmill.core import InputError
from sightmill.core.errors import some
from sightmill.core.params.schema import DataParams
from sightmill.data.files import trees
from sightmill.data.files.trees import Tree
from sightmill.data.sources import boxes, manifest, words
from sightmill.data.sources.columns import HEADLESS, Evidence, NoPaths
from sightmill.data.sources.finder import Finder, Found
from sightmill.data.sources.listing import NAMES_IMAGE, Listing, SourceFile, Undecided, ignoring, is_image, undecided
from sightmill.data.sources.manifest import Manifest

_UNREAD = (".xlsx", ".xls", ".ods", ".parquet", ".mat")
# With more than this in one folder, there is a file for each image or each class.
_MOST_TABLES = 20


@dataclass
class Tables:
    """The paths are those in the tree."""

    labelled: Listing = field(default_factory=Listing)
    # The tables that give those labels, and those that name images and give none.
    used: dict[str, Manifest] = field(default_factory=dict)
    others: dict[str, Manifest] = field(default_factory=dict)
    splits: dict[str, str] = field(default_factory=dict)
    groups: dict[str, str] = field(default_factory=dict)
    columns: dict[str, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))
    # The images in each table.
    members: dict[str, set[str]] = field(default_factory=dict)
    # Why each of the remaining files says nothing. It is the refusal if nothing else gives labels.
    unused: dict[str, InputError] = field(default_factory=dict)


def read(tree: Tree, aside: Container[str], data: DataParams, only: str | None = None) -> Tables:
    """All the tables, or `only` the one that the user gave."""
    found, placed = Tables(), dict[str, tuple[Manifest, list[Found]]]()
    finder_in = cache(lambda folder: Finder(tree.under(folder), aside if not folder else _under(aside, tree, folder)))
    paths, beside = ([only], {}) if only else _candidates(tree, aside)
    needed = []
    for path in paths:
        # A manifest in a folder such as annotations/ names images outside it.
        folder = posixpath.dirname(path)
        folder = folder if folder and any(is_image(p) for p in finder_in(folder).tree.files) and not only else ""
        finder, name = finder_in(start := posixpath.join(folder, data.images or "")), tree.name(path)
        try:
            if reason := _reason_to_pass(path, is_sole=len(paths) == 1):
                raise NoPaths(f"{name} {reason}")
            table = manifest.parse(manifest.table_in(tree, path, data, finder), name, data, finder)
            placed[path] = table, _files(table, name, finder, start, _split_of(path, data))
        except InputError as error:
            if only or isinstance(error, Undecided):
                raise
            if isinstance(error, NoPaths) and not data.label_pattern:
                _require_no_folder_labels(path, tree, data)
            if _may_matter(path, tree, finder, error):
                needed.append(path)
            found.unused[path] = error
    if needed:
        which = f"{some(needed)} do" if len(needed) > 1 else "the file does"
        raise InputError(f"{found.unused[needed[0]]} If {which} not matter, {ignoring(data, *needed)}.")
    has_labels = any(table.evidence is Evidence.NAME and not table.lack for table, _ in placed.values())
    if not has_labels and (each := boxes.of_each_image(tree, beside)):
        table = manifest.parse(each, name := f"{min(beside)} and the like", data, finder_in(""))
        placed[name] = table, _files(table, name, finder_in(""), "", None)
    found.used = _of_labels({name: table for name, (table, _) in placed.items()}, data)
    found.others = {name: table for name, (table, _) in placed.items() if name not in found.used}
    reading, names = next((table.reading for table in found.used.values()), ""), list(found.used)
    found.labelled = Listing(layout=f"{some(names, 3, ' and ')} ({reading})", tables=names)
    _gather(found, placed, tree, data)
    return found


def is_meant(name: str, table: Manifest) -> bool:
    """Whether it was plainly written to hold the labels."""
    return table.evidence is Evidence.NAME or bool(words.split_in(name)) or not words.LABELS.isdisjoint(words.of(name))


def _candidates(tree: Tree, aside: Container[str]) -> tuple[list[str], dict[str, list[str]]]:
    """The tables, and the files that are named after an image, each with the images of its name."""
    images, by_folder, beside = defaultdict(list), defaultdict(list), {}
    texts = [path for path in tree.files if path.lower().endswith(manifest.SUFFIXES + _UNREAD) and path not in aside]
    for path in (path for path in (tree.files if texts else ()) if is_image(path) and path not in aside):
        images[posixpath.basename(path).rpartition(".")[0]].append(path)
    for path in texts:
        stem = posixpath.basename(path).rpartition(".")[0]
        if stem in images and not stem.isalpha():
            beside[path] = images[stem]
        elif not re.match("read_?me|licen[cs]e", stem, re.IGNORECASE):
            by_folder[posixpath.dirname(path)].append((path, stem))
    tables = []
    for paths in by_folder.values():
        tables += [path for path, stem in paths if len(paths) <= _MOST_TABLES or stem.lower() in SPLITS]
    return tables, beside


def _under(aside: Container[str], tree: Tree, folder: str) -> set[str]:
    return {path.removeprefix(f"{folder}/") for path in (tree.files if aside else ()) if path in aside}


def _reason_to_pass(path: str, is_sole: bool) -> str | None:
    if path.lower().endswith(_UNREAD):
        return "is in a format that Sightmill does not read. If it holds labels or splits, save it as CSV."
    if "submission" in path.lower() or (not is_sole and words.OF_A_MODEL.intersection(words.of(path))):
        return "is taken for a model's answers or a competition's sample, whose labels are not true."
    return None


def _may_matter(path: str, tree: Tree, finder: Finder, error: InputError) -> bool:
    """For a table that cannot be used: whether its lines name these images, or its name says that it splits them."""
    said = set(words.of(posixpath.basename(path)))
    says_splits = any(map(words.split_in, said)) or not said.isdisjoint({"split", "splits", "setid"})
    if path.lower().endswith(_UNREAD):
        return says_splits or not said.isdisjoint(words.LABELS)
    # Only ASCII is looked for, which UTF-16 spaces out with zeros.
    start = trees.start_of(tree.files[path]).replace(b"\0", b"").decode("latin-1")
    lines = [line for line in start.splitlines() if line.strip()]
    if isinstance(error, NoPaths):
        return ("split" in said or said >= {"train", "test"}) and 2 * len(lines) > sum(map(is_image, tree.files))
    if "json" in path.lower() or path.lower().endswith(".xml"):
        return bool(NAMES_IMAGE.search(start))
    return 2 * sum(map(finder.names_image, lines[:100])) >= max(len(lines[:100]), 1)


def _require_no_folder_labels(path: str, tree: Tree, data: DataParams) -> None:
    """A table that gives something for each study or session, by the path of its folder."""
    lines = trees.start_of(tree.files[path]).decode(errors="replace").splitlines()[:100]
    named = {match[1] for line in lines if (match := re.match(r"([^,;\t]+/[^,;\t/]+)/?[,;\t]\S", line))}
    if named and 2 * len(named & _endings(set(map(posixpath.dirname, tree.files)), tree.name())) > len(lines):
        raise undecided(
            f"{tree.name(path)} has a row for each folder, such as {min(named)}, and not for each image",
            ("it holds the labels", "write a row for each image, or find them in the paths with data.label_pattern"),
            ("it does not matter", ignoring(data, path)),
        )


def _endings(folders: Iterable[str], root: str) -> set[str]:
    parts = (f"{root}/{folder}".split("/") for folder in folders)
    return {"/".join(names[start:]) for names in parts for start in range(len(names))}


def _files(table: Manifest, name: str, finder: Finder, start: str, split: str | None) -> list[Found]:
    """Each row's file. A few numbers that happen to be images' names, as in a list of classes, do not count."""
    rows, paths = [replace(row, within=row.within or split) for row in table.rows], {row.path for row in table.rows}
    by_chance = (
        not split and all(map(str.isdigit, paths)) and (len(paths) < 2 or 10 * len(paths) < len(finder.tree.files))
    )
    try:
        labelled, others = (
            iter(finder.find_all([row for row in rows if (row.label is None) == is_bare and not by_chance]))
            for is_bare in (False, True)
        )
    except InputError as error:
        raise InputError(f"{name}, {error}") from None
    files = [next(others if row.label is None else labelled, None) for row in rows]
    if not any(files) and rows:
        raise (InputError if any(finder.knows(row.path) for row in rows) and not by_chance else NoPaths)(
            f"None of the files that {name} names, such as {rows[0].path!r} on {rows[0].place}, is under "
            f"{finder.tree.name()}. Name their folder with -S data.images=DIR, or the column that holds their paths "
            "with -S data.path_column=NAME."
        )
    return [file and (posixpath.normpath(posixpath.join(start, file[0])), file[1]) for file in files]


def _split_of(path: str, data: DataParams) -> str | None:
    folder, _, file = posixpath.splitext(path)[0].rpartition("/")
    found = words.splits_of([file, folder], data.split_names)
    return found.get(file) or found.get(folder)


def _of_labels(tables: Mapping[str, Manifest], data: DataParams) -> dict[str, Manifest]:
    """Those with the best evidence, and others with their classes. The second column of test.csv may be anything."""
    labelled = {name: table for name, table in tables.items() if not table.lack}
    rank = {n: (t.evidence, is_meant(n, t), _split_of(n, data) in (None, "train")) for n, t in labelled.items()}
    best = [name for name in labelled if rank[name][:2] == max(rank.values())[:2] and rank[name] >= (Evidence.NAME,)]
    best = best or [name for name in labelled if rank[name] == max(rank.values())]
    classes = set[str]().union(*(labelled[name].classes() for name in best))
    readings = {labelled[name].reading for name in best}
    alike = (name for name, table in labelled.items() if _split_of(name, data) or table.reading in readings)
    joins = {name for name in alike if not classes.isdisjoint(labelled[name].classes())}
    return {name: table for name, table in labelled.items() if name in best or name in joins}


def _gather(found: Tables, placed: Mapping[str, tuple[Manifest, list[Found]]], tree: Tree, data: DataParams) -> None:
    files, said = dict[tuple[object, ...], SourceFile](), defaultdict[str, dict[str, set[str]]](dict)
    for name, (table, places) in placed.items():
        found.members[name] = {place[0] for place in places if place}
        # Where no row of the test split has a label, it is a competition's list of images to predict.
        with_labels = {row.split for row in table.rows if row.label} | {"train", None}
        for number, (row, place) in enumerate(zip(table.rows, places, strict=True)):
            label = row.label if name in found.used and row.split in with_labels else None
            if place is None and name in found.used:
                unread = found.labelled.unlabelled if label is None else found.labelled.skipped
                unread.append(
                    Skipped(row.path, f"no label on {row.place}" if label is None else f"no such file ({row.place})")
                )
            if place is None:
                continue
            path, content = place
            found.splits |= {path: row.split} if row.split else {}
            found.groups |= {path: row.group} if row.group else {}
            for column, cells in table.others.items():
                found.columns[f"{column} of {name}" if table.kind == HEADLESS else column][path] = cells[number]
            if label is not None:
                files[path, label, row.split, row.group] = SourceFile(content, path, label, row.split, row.group)
                said[path].setdefault(name, set()).update(classes_in(label))
            elif name in found.used and path not in found.labelled.to_label:
                found.labelled.pass_over(path, f"no label on {row.place}", content)
    # In name order, so that sorting the rows changes nothing.
    found.labelled.files.extend(files[key] for key in sorted(files, key=str))
    _require_agreement(said, tree, data)
    found.splits = _by_list(found.members, tree, data) | found.splits


def _require_agreement(said: Mapping[str, Mapping[str, set[str]]], tree: Tree, data: DataParams) -> None:
    for path, answers in said.items():
        (first, own), *others = answers.items()
        if other := next((name for name, label in others if label != own), None):
            raise undecided(
                f"In {tree.name()}, {first} says that {path} is {written(tuple(sorted(own)))}, and {other} says "
                f"{written(tuple(sorted(answers[other])))}",
                (f"{first} is right", ignoring(data, other)),
                (f"{other} is", ignoring(data, first)),
            )


def _by_list(members: Mapping[str, Iterable[str]], tree: Tree, data: DataParams) -> dict[str, str]:
    """The split of each image in a table that is named after one. A lone train.csv may list every split's folder."""
    named = {name: split for name in members if (split := _split_of(name, data))}
    stems = words.splits_of((posixpath.splitext(posixpath.basename(name))[0] for name in named), data.split_names)
    named = {name: stems.get(posixpath.splitext(posixpath.basename(name))[0], split) for name, split in named.items()}
    owners, shared = dict[str, str](), Counter[tuple[str, str]]()
    for name in sorted(named, key=lambda name: SPLITS.index(named[name])):
        for path in members[name]:
            earlier = owners.get(path, name)
            # trainval.txt holds val.txt.
            if named[earlier] != named[name] and not (named[name] == "val" and "val" in earlier):
                shared[earlier, name] += 1
            owners[path] = name
    for (first, second), count in shared.most_common(1):
        if 10 * count > len(set(members[second])) and data.split_column:
            others = [name for name in named if re.findall(r"\d+", name) != re.findall(r"\d+", min(named))] or [first]
            raise undecided(
                f"In {tree.name()}, {count:,} images are in both {first} and {second}, as they are in folds",
                ("one set of lists is to be used", f"leave out the others, as in: {ignoring(data, *others)}"),
                ("Sightmill may split the images afresh", "add -S data.split_column=null"),
            )
    return {path: named[name] for path, name in owners.items()} if set(named.values()) - {"train"} else {}
