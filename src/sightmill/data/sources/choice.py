"""The folders propose one reading and the tables another. Take the one that accounts for both, or refuse."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from sightmill.artifacts import Label, classes_in, written
from sightmill.core import InputError
from sightmill.core.errors import some
from sightmill.core.params.schema import DataParams
from sightmill.data.files.trees import Tree
from sightmill.data.sources import boxes, given_splits, tables, words
from sightmill.data.sources.columns import HEADLESS, Evidence
from sightmill.data.sources.folders import Folders
from sightmill.data.sources.listing import Listing, SourceFile, ignoring, naming_splits, setting, undecided
from sightmill.data.sources.tables import Tables


def of_labels(labels: Mapping[str, str], tree: Tree, layout: str) -> Listing:
    files = [SourceFile(content, path, labels[path], None) for path, content in tree.files.items() if path in labels]
    return Listing(files, layout=layout)


def between(tree: Tree, folders: Folders, found: Tables, data: DataParams) -> Listing:
    try:
        labels, doubt = folders.classes(), None
    except InputError as error:
        labels, doubt = {}, error
    layout = "split and class folders" if folders.splits else "class folders"
    by_folder = of_labels(labels, tree, layout + (f" inside {some(folders.parts)}" if folders.parts else ""))
    classes, by_table = set(labels.values()), found.labelled
    # Either setting says that the labels are in a table.
    is_chosen = data.label_column != "auto" or bool(data.images)
    has_classes = len(classes) > 1 and not is_chosen
    given = {file.path: file.label for file in by_table.files}
    names = {name for label in given.values() for name in classes_in(label)}
    is_weak = names.isdisjoint(classes) and all(table.evidence < Evidence.CELLS for table in found.used.values())
    if not found.used or (has_classes and is_weak):
        if has_classes:
            _require_no_rival(labels, found)
        elif cause := _likeliest_cause(found, doubt, is_chosen):
            raise cause
        return by_folder

    if len(classes) > 1 and given.keys().isdisjoint(labels) and folders.splits:
        # As in Tiny ImageNet, whose table is for the validation split alone.
        if names.isdisjoint(classes):
            raise InputError(
                f"The labels in {tree.name(first := next(iter(found.used)))}, such as {min(names)}, are none of the "
                f"class folders {some(sorted(classes))}. Spell them alike, or {ignoring(data, first)}."
            )
        files, layout = by_folder.files + by_table.files, f"{by_folder.layout}, and {by_table.layout}"
        return replace(by_table, files=files, layout=layout)

    are_named = [table.evidence is Evidence.NAME and table.kind != boxes.KIND for table in found.used.values()]
    if _restates(given, labels):
        if (is_chosen or any(are_named)) and labels.keys() <= given.keys():
            return by_table
        # Its numbers stand for the folders' names.
        if not names.isdisjoint(classes) or not any(are_named) or all(map(str.isdigit, names)):
            more = [file for file in by_table.files if file.path not in labels and written(file.label) in classes]
            return replace(by_folder, files=by_folder.files + more)

    is_meant = any(tables.is_meant(name, table) or table.kind == boxes.KIND for name, table in found.used.items())
    if has_classes and names.isdisjoint(classes) and (len(names) < 2 or not (is_meant or _are_few(classes))):
        return by_folder
    outranks = 2 * len(given) >= len(labels) and (all(are_named) or (is_meant and words.are_numbered(classes)))
    if has_classes and not outranks:
        raise _table_or_folders(labels, given, by_table, tree, data)
    for level in () if is_chosen else folders.levels():
        shared = {path: name for path, name in level.items() if path in given and name not in data.split_names}
        contradicts = names.issuperset(shared.values()) and _contradicted(shared, given)
        if contradicts or given_splits.may_be(shared, given, found):
            raise _table_or_folders(level, given, by_table, tree, data)
    return by_table


def _likeliest_cause(found: Tables, doubt: InputError | None, is_chosen: bool) -> InputError | None:
    """Why neither the folders nor a table gives labels."""
    lacks = (t.lack for t in found.others.values() if doubt is None or t.evidence != Evidence.NONE or is_chosen)
    return next(filter(None, [*lacks, doubt, *found.unused.values()]), None)


def _require_no_rival(labels: Mapping[str, str], found: Tables) -> None:
    """A table with several columns that may be the label, none of which is the folders by another name."""
    classes = set(labels.values())
    for name, table in found.others.items():
        is_meant = _are_few(classes) or tables.is_meant(name, table)
        is_rival = table.evidence is Evidence.RIVALS and table.kind != HEADLESS and is_meant
        if is_rival and not any(_restates(found.columns.get(column, {}), labels) for column in table.others):
            raise InputError(f"{table.lack} If it is the folders {some(sorted(classes))}, {_pattern(labels)}.")


def _restates(given: Mapping[str, Label], labels: Mapping[str, str]) -> bool:
    """It sorts the images as the class folders do, under their names or under new ones."""
    pairs = {(labels[path], classes_in(label)) for path, label in given.items() if path in labels}
    folders, names = {folder for folder, _ in pairs}, {label for _, label in pairs}
    is_swapped = any(label != (folder,) and not folders.isdisjoint(label) for folder, label in pairs)
    return 1 < len(pairs) == len(folders) == len(names) and not is_swapped


def _contradicted(level: Mapping[str, str], given: Mapping[str, Label]) -> str | None:
    """An image that is in a folder named after a class, and does not have that label."""
    names = {name for label in given.values() for name in classes_in(label)}
    return next((p for p, name in level.items() if name in names and name not in classes_in(given.get(p, name))), None)


def _table_or_folders(
    level: Mapping[str, str], given: Mapping[str, Label], by_table: Listing, tree: Tree, data: DataParams
) -> InputError:
    wrong, names = _contradicted(level, given), [name for name, _ in Counter(level.values()).most_common()]
    path = wrong or min(level.keys() & given.keys() or level)
    return undecided(
        f"In {tree.name()}, {path} is in the folder {level[path]}, and is {written(given.get(path, ()))} by "
        f"{by_table.layout}",
        ("that gives the classes", setting("images", "./")),
        (f"the folders {some(names)} are the classes", _pattern(level)),
        *[("they are the splits", naming_splits(data, names))] * (len(names) <= given_splits.MOST and not wrong),
    )


def _are_few(classes: set[str]) -> bool:
    """They could as well be splits or batches."""
    return len(classes) <= given_splits.MOST or words.are_numbered(classes)


def _pattern(level: Mapping[str, str]) -> str:
    return Folders.pattern_for({name: path for path, name in level.items()})
