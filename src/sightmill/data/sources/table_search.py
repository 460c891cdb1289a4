"""Find the tables in a folder or an archive, and choose those that hold its labels."""

import posixpath
from collections.abc import Iterable, Mapping

from sightmill.core import InputError
from sightmill.core.params.schema import DataParams
from sightmill.data.sources import folder_names, folders, manifest, trees
from sightmill.data.sources.columns import NoLabels, NoPaths, NotAManifest
from sightmill.data.sources.listing import NAMES_IMAGE, SPLIT_NAMES, is_image
from sightmill.data.sources.manifest import Manifest
from sightmill.data.sources.manifest_files import split_of
from sightmill.data.sources.trees import Tree

_UNREAD_SUFFIXES = (".xlsx", ".xls", ".ods", ".parquet", ".mat")
_OF_LABELS = {"label", "labels", "annotation", "annotations", "classes", "gt", "truth"}
_OF_TABLES = _OF_LABELS | {"meta", "metadata", "lists", "splits"}
_OF_A_MODEL = {"pred", "preds", "prediction", "predictions", "result", "results", "output", "scores"}
# With more than this in one folder, there is a file for each image.
_MOST_TABLES = 20


def tables_in(tree: Tree) -> list[str]:
    """Those at the top and one or two folders down. A README is none."""
    stems = {posixpath.splitext(path)[0] for path in tree.files if is_image(path)}
    by_folder: dict[str, list[str]] = {}
    for path in tree.files:
        if path.lower().endswith(manifest.SUFFIXES + _UNREAD_SUFFIXES) and path.count("/") < 3:
            by_folder.setdefault(posixpath.dirname(path), []).append(path)
    return [
        path
        for folder, paths in by_folder.items()
        for path in paths
        if (not folder and path.lower().endswith(manifest.CSV_SUFFIXES))
        or (len(paths) <= _MOST_TABLES and posixpath.splitext(path)[0] not in stems and _is_table(tree, path))
    ]


def _is_table(tree: Tree, path: str) -> bool:
    if path.lower().endswith(manifest.CSV_SUFFIXES + _UNREAD_SUFFIXES):
        return True
    # Only ASCII is looked for, which UTF-16 spaces out with zeros.
    start = trees.start_of(tree, path).replace(b"\0", b"").decode("latin-1")
    if path.lower().endswith(".txt"):
        lines = [line for line in start.splitlines() if line.strip()]
        return 2 * sum(bool(NAMES_IMAGE.search(line)) for line in lines) >= max(len(lines), 1)
    return bool(NAMES_IMAGE.search(start)) or "<annotations" in start or path.lower().endswith(".jsonl")


def search(tree: Tree, data: DataParams) -> tuple[dict[str, Manifest], dict[str, InputError]]:
    """The manifests to use, and why each other table is not used."""
    found, unused, tables = {}, dict[str, InputError](), tables_in(tree)
    if any("/" in name for name in tables) and _is_wrapped(tree):
        tables = [name for name in tables if "/" not in name]
    for name in tables:
        if reason := _reason_to_pass(name):
            unused[name] = (NoPaths if _is_submission(name) else NoLabels)(f"{tree.name(name)} {reason}")
            continue
        try:
            found[name] = manifest.parse(tree, name, data)
        except InputError as error:
            if "/" not in name and name.lower().endswith(manifest.CSV_SUFFIXES) and not isinstance(error, NotAManifest):
                raise
            unused[name] = error
    chosen = _choose(found, tree)
    for name in found.keys() - chosen.keys():
        unused[name] = NoLabels(
            f"{tree.name(name)} is passed over for {' and '.join(chosen)}. Give its path to use it."
        )
    if (splits := set(map(split_of, chosen))) and None not in splits:
        for name, fault in unused.items():
            # Without it, a whole split would be lost.
            if split_of(name) not in (*splits, None) and not isinstance(fault, NoLabels):
                raise fault
    # The first may become the refusal, so it is the likeliest to have been meant for training.
    order = sorted(unused, key=lambda n: (bool(_reason_to_pass(n)), split_of(n) in ("val", "test"), n))
    return chosen, {name: unused[name] for name in order}


def is_meant(name: str, found: Manifest) -> bool:
    """Whether it was plainly written to hold the labels."""
    words = set(folder_names.words(posixpath.splitext(name)[0].rpartition("/")[2]))
    says_so = bool(words & (_OF_LABELS | SPLIT_NAMES.keys())) or ("metadata" in words and not found.is_guessed)
    return found.is_export or (says_so and not words & _OF_A_MODEL)


def _is_wrapped(tree: Tree) -> bool:
    tops = {path.partition("/")[0] for path in tree.files if "/" in path}
    return len(tops) == 1 and not folders.split_folders(tree.files)


def _is_submission(name: str) -> bool:
    return "submission" in name.lower()


def _reason_to_pass(name: str) -> str | None:
    if _is_submission(name):
        return "is taken for a competition's sample submission, whose labels are made up."
    if name.lower().endswith(_UNREAD_SUFFIXES):
        return "is in a format that Sightmill does not read. If it holds the labels, save it as CSV."
    for folder in name.split("/")[:-1]:
        of_labels = _OF_TABLES.intersection(folder_names.words(folder))
        if not (folder_names.split_in(folder) or folder_names.is_storage(folder) or of_labels):
            return f"lies in {folder}, which may be a class. If it holds the labels, give its own path."
    return None


def _choose(found: Mapping[str, Manifest], tree: Tree) -> dict[str, Manifest]:
    """A plain manifest at the top comes first, then what is meant for labels. Others may add a split."""
    # Beside train.csv, the second column of test.csv may be anything.
    trained = set[str]().union(*(table.classes() for name, table in found.items() if split_of(name) == "train"))
    names = [
        name
        for name, table in found.items()
        if not (table.is_guessed and trained and split_of(name) and trained.isdisjoint(table.classes()))
    ]
    plain = [name for name in names if "/" not in name and found[name].is_plain]
    meant = [name for name in names if is_meant(name, found[name])]
    by_split = list(filter(split_of, meant))
    chosen = plain or (by_split if "train" in map(split_of, by_split) else meant) or names
    if all(splits := set(map(split_of, chosen))):
        chosen = chosen + [name for name in by_split if split_of(name) not in splits]
    if len(chosen) > 1 and not _are_pieces(chosen):
        raise InputError(f"{tree.name()} has several manifests: {', '.join(chosen)}. Give the path of the one to use.")
    return {name: found[name] for name in chosen}


def _are_pieces(names: Iterable[str]) -> bool:
    """Each is for a split or a folder of its own."""
    places = [(posixpath.dirname(name), split_of(name)) for name in names]
    return len(set(places)) == len(places) and all(map(any, places))
