"""Read the labels in a table's cells: names, lists of names, or a column of ones and zeros for each class."""

import ast
import json
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress

from sightmill.artifacts import Label
from sightmill.core import InputError, tables
from sightmill.data.sources import words
from sightmill.data.sources.listing import class_name

_SEPARATORS = ";|,"
# These join two labels in some tables, and are part of a name in others.
_JOINTS = ("/", "+", "&", " and ", " ")
PLACEHOLDERS = ("unlabelled", "unlabeled")
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
# As Python or NumPy prints one.
_PRINTED_LIST = re.compile(rf"[\[({{]\s*(?:(?:{_QUOTED})[\s,]*)+[\])}}]")
_YES = re.compile(r"1([.,]0*)?|true|yes|x", re.IGNORECASE)
_NO = re.compile(r"0([.,]0*)?|false|no|", re.IGNORECASE)


def label_in(cell: str, separators: Sequence[str], where: str) -> Label:
    """A tuple if the cell is a list, or if there are separators to split it at."""
    cell = tables.as_written(cell)
    if (names := list_in(cell)) is None:
        if not separators:
            return class_name(cell, where)
        names = _parts(cell, separators)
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


def separators_in(cells: Collection[str], rows_repeat: bool) -> list[str]:
    """For labels that are known to be several. Where rows repeat to give them, a space is part of a name."""
    plain = {cell for cell in cells if list_in(cell) is None}
    found = [separator for separator in _SEPARATORS if any(separator in cell for cell in plain)]
    found += [joint for joint in _JOINTS[:-1] if any(_joins(cell, [joint], plain, all) for cell in plain)]
    return found or [" "] * (not rows_repeat and _are_word_lists(plain))


def list_among(cells: Collection[str]) -> tuple[str, bool] | None:
    """A cell that seems to list other cells' labels, and whether it can be nothing else."""
    plain = {cell for cell in cells if list_in(cell) is None}
    tests = [(_SEPARATORS, all), (_SEPARATORS, any), *(([joint], all) for joint in _JOINTS)]
    for separators, enough in tests:
        if found := min((cell for cell in plain if _joins(cell, separators, plain, enough)), default=None):
            return found, (separators, enough) == tests[0]
    return None


def as_cell(label: Label, labels: Collection[Label]) -> Label:
    """For a manifest that has all these labels. A name that would be read as something else is a list of one."""
    if isinstance(label, tuple):
        return label
    is_joined = any(_joins(label, joints, labels, any) for joints in (_SEPARATORS, *([j] for j in _JOINTS[:-1])))
    is_joined = is_joined or _joins(label, " ", labels, all)
    return (label,) if is_joined or label.lower() in PLACEHOLDERS or list_in(label) is not None else label


def _joins(cell: str, separators: Sequence[str], cells: Collection[Label], enough: Callable[..., bool]) -> bool:
    return len(parts := _parts(cell, separators)) > 1 and enough(part.strip() in cells for part in parts)


def _parts(cell: str, separators: Sequence[str]) -> list[str]:
    return re.split("|".join(map(re.escape, separators)), re.sub(r"^\[(.*)\]$", r"\1", cell))


def _are_word_lists(cells: Iterable[str]) -> bool:
    """Whether the words combine freely, as those of "red apple" and "green apple" do not."""
    sets = {frozenset(cell.split()) for cell in cells if cell}
    names, several = set[str]().union(*sets), [found for found in sets if len(found) > 1]
    return bool(several) and (
        all(word.isdigit() for word in names)
        or len(sets) > len(names)
        or any(all(frozenset([word]) in sets for word in found) for found in several)
        or any(found - {word} in sets for found in several if 2 < len(found) < 50 for word in found)
    )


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
    names = [name for name in ones if not words.is_unlabelled(name, classes)]
    return as_tuple(names, where) if names or not ones else None
