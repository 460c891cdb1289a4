"""Read class folders, which may lie in split folders, folds or the parts of a download."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from sightmill.core import InputError
from sightmill.core.errors import some
from sightmill.data.sources import folder_names as names
from sightmill.data.sources.listing import SPLIT_NAMES, Listing, SourceFile, class_name, is_image, is_notes
from sightmill.data.sources.trees import Tree

_DEEPEST = 12
_BY_TOP = "-S 'data.label_pattern=^([^/]+)/'"
_BELOW_TOP = "-S 'data.label_pattern=^[^/]+/([^/]+)/'"
_BY_PARENT = "-S 'data.label_pattern=([^/]+)/[^/]+$'"


class TwoReadings(InputError):
    """The folders alone do not say which of them are the classes."""


@dataclass
class _Node:
    files: list[str] = field(default_factory=list)
    folders: dict[str, "_Node"] = field(default_factory=dict)

    @classmethod
    def of(cls, paths: Iterable[str]) -> "_Node":
        root = cls()
        for path in paths:
            node = root
            for name in path.split("/", _DEEPEST)[:-1]:
                node = node.folders.get(name) or node.folders.setdefault(name, cls())
            node.files.append(path)
        return root

    def paths(self) -> Iterator[str]:
        yield from self.files
        for folder in self.folders.values():
            yield from folder.paths()

    def images(self) -> int:
        return sum(map(is_image, self.paths()))

    def is_nested(self) -> bool:
        return sum(1 for _ in self.paths()) > 2 * len(self.files)

    def add(self, other: "_Node") -> None:
        self.files += other.files
        for name, folder in other.folders.items():
            self.folders.setdefault(name, _Node()).add(folder)

    def innermost(self) -> "_Node":
        """Past any folders that hold nothing but one other."""
        return next(iter(self.folders.values())).innermost() if len(self.folders) == 1 and not self.files else self

    def unwrapped(self, name: str) -> "_Node":
        """Past a folder that only repeats it, as in train/train, or that says nothing, as in val/images."""
        if len(self.folders) != 1:
            return self
        [(inner, folder)] = self.folders.items()
        repeats = inner == name or names.split_in(inner) == (names.split_in(name) or "")
        if repeats or (names.is_wrapper(inner) and not names.may_be_product(inner)):
            return _Node(self.files + folder.files, folder.folders).unwrapped(inner)
        return self


def listing_of(tree: Tree) -> Listing:
    reader = _Reader(tree)
    reader.read(_Node.of(tree.files), None)
    layout = "split and class folders" if any(split for _, split in reader.places.values()) else "class folders"
    listing = Listing(layout=layout + (f" inside {some(reader.parts)}" if reader.parts else ""))
    listing.warnings.extend(dict.fromkeys(reader.warnings))
    for path, content in tree.files.items():
        if path in reader.places:
            listing.files.append(SourceFile(content, path, *reader.places[path]))
        else:
            listing.pass_over(path, reader.reasons.get(path, "not in a class folder"), content)
    return listing


def split_folders(paths: Iterable[str]) -> dict[str, str]:
    """The split of each top folder that is one."""
    return _splits(_in_use(_Node.of(paths).folders))


def top_folders(paths: Iterable[str]) -> list[str]:
    """Those that may hold labelled images."""
    return list(_in_use(_Node.of(paths).folders))


def _in_use(folders: Mapping[str, _Node]) -> dict[str, _Node]:
    return {
        name: node
        for name, node in folders.items()
        if not names.is_unlabelled(name, folders) and not all(map(is_notes, node.paths()))
    }


def _splits(folders: Mapping[str, _Node]) -> dict[str, str]:
    """A class may be called "train", or "test tube"."""
    exact = {name: SPLIT_NAMES[name.strip().lower()] for name in folders if name.strip().lower() in SPLIT_NAMES}
    loose = {name: split for name in folders if (split := names.split_in(name))}
    holds_classes = {name for name in loose if folders[name].is_nested()}
    others = folders.keys() - loose.keys()
    # Such as train_set and test_set.
    if {"train"} < set(loose.values()) and (all(map(names.is_aside, others)) or len(holds_classes) > 1):
        return loose
    # Such as seg_train beside seg_pred.
    if {"train"} == set(map(loose.get, holds_classes)) and others and all(map(names.is_prediction, others)):
        return loose
    return exact if holds_classes & exact.keys() else {}


class _Reader:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        # By path: a label and a split, or why there are none.
        self.places: dict[str, tuple[str, str | None]] = {}
        self.reasons: dict[str, str] = {}
        self.parts: list[str] = []
        self.warnings: list[str] = []

    def read(self, node: _Node, split: str | None) -> None:
        folders = _in_use(node.folders)
        for name, folder in node.folders.items():
            if name not in folders and folder.images():
                self.reasons |= dict.fromkeys(folder.paths(), f"no label: it is in {name}")
                self.warnings.append(f"{name} is taken to hold images with no label. If it is a class, rename it.")
        splits = _splits(folders)
        if splits and (splits.keys() == folders.keys() if split else self._are_splits(folders, splits)):
            self._read_splits(folders, splits)
        elif joined := self._joined_parts(folders, _BELOW_TOP if split else _BY_TOP):
            self.read(joined, split)
        elif not split and len(folders) == 1 and (only := next(iter(folders.values()))).is_nested():
            self.read(only, split)
        else:
            self.warnings.extend(_doubts(folders))
            for name, folder in folders.items():
                self.places |= dict.fromkeys(folder.paths(), (class_name(name, self._tree.name()), split))

    def _read_splits(self, folders: Mapping[str, _Node], splits: Mapping[str, str]) -> None:
        for name, split in splits.items():
            self.read(folders[name].unwrapped(name), split)
        others = _Node(folders={name: folder for name, folder in folders.items() if name not in splits})
        if "train" not in splits.values() and len(others.folders) > 1:
            self.read(others, "train")
        else:
            self.reasons |= dict.fromkeys(others.paths(), "not in a train, val or test folder")
            classes = {label for label, _ in self.places.values()}
            self.warnings += [
                f"{name} has class folders, and is not used. If it is a split, call it train, val or test."
                for name, folder in others.folders.items()
                if classes.intersection(folder.folders)
            ]

    def _are_splits(self, folders: Mapping[str, _Node], splits: Mapping[str, str]) -> bool:
        """A lone train or test beside other folders may be a class that is sorted further inside."""
        others = {n: f.images() for n, f in folders.items() if n not in splits and not names.is_aside(n) and f.images()}
        if not others or len(set(splits.values())) > 1:
            return True
        name, split = next(iter(splits.items()))
        inner = _in_use(folders[name].unwrapped(name).folders)
        if split != "train" and (len(inner) < 2 or len(others) < 2 or inner.keys() & others.keys()):
            return True
        if len(inner) < 2:
            return False
        # Such as holdout or eval, which is sorted into the same classes.
        if any(inner.keys() & folders[other].folders.keys() for other in others):
            return True
        if 2 * max(others.values()) * len(inner) < folders[name].images():
            return True
        raise TwoReadings(
            f"In {self._tree.name()}, {name} may be a class beside {some(list(others))}, or a split whose classes are "
            f"{some(list(inner))}. For the first, add {_BY_TOP}. For the second, give the folder {name} itself."
        )

    def _joined_parts(self, folders: Mapping[str, _Node], as_classes: str) -> _Node | None:
        """What the folds or the parts of a download hold, as one folder. `as_classes` is the option against that."""
        parts = {name: folder.unwrapped(name) for name, folder in folders.items() if names.is_part(name)}
        inner = Counter(name for part in parts.values() for name in part.folders)
        if len(parts) < 2 or not inner or not all(part.is_nested() for part in parts.values()):
            return None
        joined, shown = _Node(), some(list(parts))
        for part in parts.values():
            joined.add(part)
        are_folds, others = all(map(names.is_fold, parts)), [name for name in folders if name not in parts]
        if are_folds and len(set(_splits(joined.folders).values())) > 1:
            raise TwoReadings(
                f"In {self._tree.name()}, each of {shown} has splits of its own, so an image may be in train in one "
                f"and held out in another. Give one of them, such as {self._tree.name(min(parts))}."
            )
        may_be_classes = all(map(names.may_be_product, parts))
        if (len(inner) < 2 and not joined.unwrapped("").is_nested()) or (others and may_be_classes):
            return None
        if not all(map(names.is_aside, others)) or (may_be_classes and max(inner.values()) < 2):
            raise TwoReadings(
                f"In {self._tree.name()}, the classes may be {some([*parts, *others])}, or the folders inside them, "
                f"{some(list(inner))}. For the first, add {as_classes}. For the second, add {_BY_PARENT}."
            )
        if len(inner) < 2 and may_be_classes:
            return None
        if may_be_classes:
            self.warnings.append(
                f"{shown} are read as parts of one dataset. If they are the classes, add {as_classes}."
            )
        self.parts += [name for name in parts if name not in self.parts]
        return joined


def _doubts(classes: Mapping[str, _Node]) -> Iterator[str]:
    inner = [folder.innermost().folders.keys() for folder in classes.values()]
    if len(classes) > 1 and len(shared := sorted(set(inner[0]).intersection(*inner))) > 1:
        if all(map(names.split_in, shared)):
            yield f"The folders {some(shared)} in each class are not used as splits. Put the classes inside the splits."
        elif not all(map(names.is_storage, shared)):
            yield (
                f"The classes are {some(list(classes))}, and each has the folders {some(shared)}. "
                f"If those are the classes, add {_BY_PARENT}."
            )
    elif len(classes) > 1 and all(map(names.is_storage, classes)):
        yield (
            f"The folders {some(list(classes))} are read as classes. If they are not, give a manifest, or find the "
            "labels in the file names with data.label_pattern."
        )
    for name in classes:
        if SPLIT_NAMES.get(name.lower()) in ("val", "test"):
            yield f"The folder {name} is read as a class. If it is not one, add -S data.exclude_labels={name}."
