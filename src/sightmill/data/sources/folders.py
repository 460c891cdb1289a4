"""Account for each level of folders: as the splits, as the classes, or as storage that says nothing."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from sightmill.core import InputError
from sightmill.core.errors import some
from sightmill.core.params.schema import DataParams
from sightmill.data.sources import words
from sightmill.data.sources.listing import class_name, ignoring, is_notes, naming_splits, setting, undecided

_DEEPEST = 12


@dataclass
class _Node:
    files: list[str] = field(default_factory=list)
    folders: dict[str, "_Node"] = field(default_factory=dict)

    def paths(self) -> Iterator[str]:
        yield from self.files
        for folder in self.folders.values():
            yield from folder.paths()

    def size(self) -> int:
        return len(self.files) + sum(folder.size() for folder in self.folders.values())

    def is_nested(self) -> bool:
        return self.size() > 2 * len(self.files)

    def add(self, other: "_Node") -> None:
        self.files += other.files
        for name, folder in other.folders.items():
            self.folders.setdefault(name, _Node()).add(folder)

    def innermost(self) -> "_Node":
        """Past any folders that hold nothing but one other."""
        return next(iter(self.folders.values())).innermost() if len(self.folders) == 1 and not self.files else self


class Folders:
    """The splits come out first, at whatever level they are. The classes are looked for in what remains."""

    def __init__(self, paths: Iterable[str], source: str, data: DataParams) -> None:
        self.source, self._data, self._split_names, root = source, data, data.split_names, _Node()
        # By path: its split, why it has no label, and the folder beside the splits that it is in.
        self.splits: dict[str, str] = {}
        self.reasons: dict[str, str] = {}
        self.strays: dict[str, str] = {}
        self.parts: list[str] = []
        for path in paths:
            node = root
            for name in path.split("/", _DEEPEST)[:-1]:
                node = node.folders.get(name) or node.folders.setdefault(name, _Node())
            if is_notes(path):
                self.reasons[path] = "not an image"
            else:
                node.files.append(path)
        self._root = self._without_splits(root, "", None)

    def classes(self) -> dict[str, str]:
        """The label of each file that has one."""
        folders = self._class_level(self._root)
        self._require_classes(folders)
        names = {name: class_name(name, self.source) for name in folders}
        return {path: names[name] for name, folder in folders.items() for path in folder.paths()}

    def levels(self) -> Iterator[dict[str, str]]:
        """For each level that is not the splits, the name of each file's folder there."""
        level = list(self._root.folders.items())
        while level:
            yield {path: name for name, folder in level for path in folder.paths()}
            level = [inner for _, folder in level for inner in folder.folders.items()]

    def _without_splits(self, node: _Node, own: str, split: str | None) -> _Node:
        self.splits |= dict.fromkeys(node.files, split) if split else {}
        folders = {name: folder for name, folder in node.folders.items() if folder.size()}
        for name in [name for name in folders if words.is_unlabelled(name, folders)]:
            self.reasons |= dict.fromkeys(folders.pop(name).paths(), f"no label: it is in {name}")
        splits = self._splits_among(folders, split)
        inner = {name: self._without_splits(f, name, splits.get(name, split)) for name, f in folders.items()}
        classes, rest = {name for held in splits for name in inner[held].folders}, _Node(list(node.files))
        for name, folder in inner.items():
            is_stray = name not in splits and "train" in splits.values() and not words.is_storage(name)
            self.strays |= dict.fromkeys(folder.paths(), name) if is_stray else {}
            has_classes = bool(splits) and not classes.isdisjoint(folder.folders)
            is_wrapper = len(inner) == 1 and own and (name == own or words.is_wrapper(name))
            if name in splits or is_wrapper or (has_classes and (is_stray or len(inner) == len(splits) + 1)):
                rest.add(folder)
            elif "train" in splits.values() and not has_classes:
                self.reasons |= dict.fromkeys(folder.paths(), "not in a train, val or test folder")
            else:
                rest.folders.setdefault(name, _Node()).add(folder)
        return rest

    def _splits_among(self, folders: Mapping[str, _Node], outer: str | None) -> dict[str, str]:
        """A class may be called train, valid or test tube, so a name needs the layout to bear it out."""
        named = words.splits_of(folders, self._split_names)
        plain = {name: s for name, s in named.items() if name in self._split_names or not words.beside_split(name)}
        inside = {name: set(folder.innermost().folders) for name, folder in folders.items()}
        others = [name for name in folders if name not in named]
        repeats = (
            not set(others).union(*(inside[name] for name in others)).isdisjoint(n for s in named for n in inside[s])
        )
        is_alone = all(words.is_aside(name) or words.is_storage(name) for name in others)
        are_alike = len(set(map(words.beside_split, named))) == 1
        if len(set(named.values())) > 1 and (are_alike or repeats or is_alone or all(map(inside.get, named))):
            return named
        if len(set(plain.values())) > 1 or plain.keys() & self._split_names.keys():
            return plain
        if outer:
            return named if not others and set(named.values()) == {outer} else {}
        return named if repeats or (is_alone and (others or plain)) else {}

    def _class_level(self, node: _Node) -> dict[str, _Node]:
        """The first level with a choice of folders, once folds and the parts of a download are joined."""
        nested = {name: folder for name, folder in node.folders.items() if folder.is_nested()}
        if len(node.folders) == 1 and nested:
            return self._class_level(*nested.values())
        # A bare part_1 is storage only if it lacks a split that another folder has. Otherwise it may be a product.
        is_uneven = len({frozenset(map(self.splits.get, folder.paths())) for folder in node.folders.values()}) > 1
        parts, joined = (
            [name for name in nested if words.is_storage(name) or (is_uneven and words.is_part(name))],
            _Node(),
        )
        for name in parts:
            joined.add(nested[name])
        others = {name: folder for name, folder in node.folders.items() if name not in parts}
        if not parts or not all(words.is_aside(name) or name in joined.folders for name in others):
            return node.folders
        folds = [name for name in parts if words.is_fold(name)]
        if len(folds) > 1 and len({self.splits.get(path) for path in nested[folds[0]].paths()}) > 1:
            raise InputError(
                f"In {self.source}, each of {some(folds)} has splits of its own, so an image may be in train in one "
                f"and held out in another. Give one of them, such as {folds[0]}."
            )
        joined.add(_Node(folders={name: folder for name, folder in others.items() if name in joined.folders}))
        self.parts += parts if len(parts) > 1 else []
        return self._class_level(joined)

    def _require_classes(self, folders: Mapping[str, _Node]) -> None:
        """Nothing in these folders, or in how they differ, may suggest that they are something else."""
        below = {name: folder if words.is_part(name) else folder.innermost() for name, folder in folders.items()}
        inside = {name: {n: f for n, f in below[name].folders.items() if not words.is_storage(n)} for name in folders}
        for name, inner in inside.items():
            if repeated := sorted(folders.keys() & inner.keys() - {name}):
                raise self._whether_a_class(folders, name, f"it has folders named after the others: {some(repeated)}")
        shared = Counter(name for names in inside.values() for name in names)
        flat = [name for name, folder in folders.items() if not (inside[name] and folder.is_nested())]
        for name, inner in inside.items():
            # Such as p17 and p18, which hold one subject each.
            are_ids = all(any(map(str.isdigit, found)) and (len(inner) > 3 or len(found) > 2) for found in inner)
            is_grid = any(2 * shared[found] > max(len(folders), 2) for found in inner)
            is_dataset = name not in flat and (len(inner) >= len(flat) or words.split_in(name))
            if (is_grid and not (are_ids and len(folders) > 3)) or (is_dataset and (flat or not are_ids)):
                every = {n: folder for own in (inner, *inside.values()) for n, folder in own.items()}
                raise self._which_level(folders, every if is_grid else inner, is_grid)
        if len(folders) > 1 and all(map(words.is_storage, folders)):
            raise undecided(
                f"In {self.source}, {some(list(folders))} seem to say only where the images were kept",
                ("they are the classes", self.pattern_for(folders)),
                ("the labels are elsewhere", "give a manifest, or find them in the file names with data.label_pattern"),
            )
        # What is only held out is never learned as a class.
        learned = {n: f for n, f in folders.items() if any(self.splits.get(p, "train") == "train" for p in f.paths())}
        for name, why in _odd_ones(learned) if len(learned) > 1 else ():
            raise self._whether_a_class(folders, name, why)

    def _whether_a_class(self, folders: Mapping[str, _Node], name: str, doubt: str) -> InputError:
        return undecided(
            f"In {self.source}, {name} may be no class, since {doubt}",
            ("it is a class", self.pattern_for(folders)),
            ("it is no part of the dataset", ignoring(self._data, name)),
            ("it is a split", naming_splits(self._data, [name])),
        )

    def _which_level(self, outer: Mapping[str, _Node], inner: Mapping[str, _Node], is_grid: bool) -> InputError:
        level = min(outer, inner, key=len)
        names = sorted(level, key=lambda name: -level[name].size())
        return undecided(
            f"In {self.source}, the classes may be {some(list(outer), 5)}, or the folders inside, {some(list(inner))}",
            ("they are the outer folders", self.pattern_for(outer)),
            ("they are the inner ones", self.pattern_for(inner)),
            *[(f"{some(names)} are the splits", naming_splits(self._data, names))] * (is_grid and len(names) < 4),
            ("one folder is the whole dataset", "give that folder"),
        )

    @staticmethod
    def pattern_for(folders: Mapping[str, _Node | str]) -> str:
        """The setting that makes these folders the classes. Each comes with its files, or one of them."""
        name, folder = next(iter(folders.items()))
        parts = (folder if isinstance(folder, str) else next(folder.paths())).split("/")[:-1]
        return setting("label_pattern", "^" + "[^/]+/" * parts.index(name) + "([^/]+)/")


def _odd_ones(folders: Mapping[str, _Node]) -> Iterator[tuple[str, str]]:
    """The folders that are unlike the classes beside them, and how."""
    owners, namesakes = defaultdict(set), defaultdict[str, Counter[str]](Counter)
    for name, folder in folders.items():
        for path in folder.paths():
            owners[posixpath.basename(path).rpartition(".")[0]].add(name)
    for a, b in (names for names in owners.values() if len(names) == 2):
        namesakes[a][b] += 1
        namesakes[b][a] += 1
    for name, folder in folders.items():
        is_split = words.split_in(name) in ("val", "test") and not words.beside_split(name)
        if len(others := namesakes[name]) > 1 and all(len(namesakes[other]) == 1 for other in others):
            if 2 * others.total() > folder.size():
                yield name, f"its files have the names of those in {some(sorted(others))}"
        elif is_split and not any(name.lower() in other.lower() for other in folders if other != name):
            yield name, "it has the name of a split"
        elif (words.is_aside(name) or name.lower() in words.IMAGES) and not all(map(words.is_aside, folders)):
            yield name, "folders of that name usually hold something else"
