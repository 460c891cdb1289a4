"""Read the labels in a table's cells: names, lists of names, or a column of ones and zeros for each class."""

import ast
import json
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from sightmill.artifacts import Label
from sightmill.core import InputError, tables
from sightmill.data.sources import folder_names
from sightmill.data.sources.listing import class_name

_SEPARATORS = ";|,"
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
# As Python or NumPy prints one.
_PRINTED_LIST = re.compile(rf"[\[({{]\s*(?:(?:{_QUOTED})[\s,]*)+[\])}}]")
_YES = re.compile(r"1([.,]0*)?|true|yes|x", re.IGNORECASE)
_NO = re.compile(r"0([.,]0*)?|false|no|", re.IGNORECASE)


def label_in(cell: str, separators: str, where: str) -> Label:
    """A tuple if the cell is a list, or if there are separators to split it at."""
    cell = tables.as_written(cell)
    if (names := list_in(cell)) is None:
        if not separators:
            return class_name(cell, where)
        names = re.split(f"[{separators}]", re.sub(r"^\[(.*)\]$", r"\1", cell))
    elif len(names) > 2 and set(names) <= {"0", "1", "0.0", "1.0"}:
        raise InputError(f"{where}: {cell[:60]} marks classes without naming them. List their names instead.")
    return as_tuple(names, where)


def as_tuple(names: Iterable[str], where: str) -> tuple[str, ...]:
    return tuple(sorted({class_name(name, where) for name in names if name.strip()}))


def list_in(cell: str) -> list[str] | None:
    if not cell.startswith(("[", "(", "{")):
        return None
    with suppress(ValueError, RecursionError):
        return _names(json.loads(cell))
    with suppress(ValueError, SyntaxError):
        if _PRINTED_LIST.fullmatch(cell):
            return [ast.literal_eval(name) for name in re.findall(_QUOTED, cell)]
    return None


def _names(value: object) -> list[str]:
    """Label Studio writes {"choices": [...]}, and {"taxonomy": [[...]]} with a path of names for each label."""
    match value:
        case {"choices": list(names)}:
            return _names(names)
        case {"taxonomy": list(paths)} | [{"taxonomy": list(paths)}]:
            return ["/".join(_names(path)) for path in paths]
        case list(names) if all(isinstance(name, str | int | float) for name in names):
            return [str(name) for name in names]
    raise ValueError("not a list of names")


def separators_in(cells: Collection[str], rows_repeat: bool) -> str:
    """Where rows repeat to give an image its labels, a space is part of a name."""
    plain = [cell for cell in cells if list_in(cell) is None]
    found = "".join(separator for separator in _SEPARATORS if any(separator in cell for cell in plain))
    return found or (" " if not rows_repeat and _are_word_lists(plain) else "")


def _are_word_lists(cells: Iterable[str]) -> bool:
    """Whether the words combine freely, as those of "red apple" and "green apple" do not."""
    sets = {frozenset(cell.split()) for cell in cells if cell}
    words, several = set[str]().union(*sets), [found for found in sets if len(found) > 1]
    return bool(several) and (
        all(word.isdigit() for word in words)
        or len(sets) > len(words)
        or any(all(frozenset([word]) in sets for word in found) for found in several)
        or any(found - {word} in sets for found in several if 2 < len(found) < 50 for word in found)
    )


def list_among(classes: Collection[str]) -> str | None:
    """A class name that looks like a list of labels."""
    lists = {name: re.split(rf"\s*[{_SEPARATORS}]\s*", name.strip("[]")) for name in classes}
    for name, parts in sorted(lists.items()):
        if len(parts) > 1 and any(part in classes for part in parts):
            return name
    spaced = sorted(name for name in classes if " " in name)
    return spaced[0] if _are_word_lists(classes) else None


def are_marks(cells: Collection[str]) -> bool:
    return any(cells) and all(_YES.fullmatch(cell) or _NO.fullmatch(cell) for cell in cells)


def is_no(cell: str) -> bool:
    return bool(_NO.fullmatch(cell))


def marked(classes: Sequence[str], cells: Sequence[str], where: str) -> tuple[str, ...] | None:
    """None if only a column such as Roboflow's Unlabeled is marked."""
    ones = [name for name, cell in zip(classes, cells, strict=True) if _YES.fullmatch(cell)]
    has_zeros = sum(map(bool, cells)) > len(ones)
    for name, cell in zip(classes, cells, strict=True):
        if not (_YES.fullmatch(cell) or _NO.fullmatch(cell)) or (has_zeros and not cell):
            raise InputError(
                f"{where}: the column {name!r} has {cell[:60]!r}, where 1 or 0 is needed. Correct it, or if the "
                "columns are not classes, name the label's with -S data.label_column=NAME."
            )
    names = [name for name in ones if not folder_names.is_unlabelled(name, classes)]
    return as_tuple(names, where) if names or not ones else None
