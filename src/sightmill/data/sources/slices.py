"""Choose the columns of a source's tables by whose values a model is scored separately."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from sightmill.core import InputError, tables
from sightmill.core.errors import some
from sightmill.core.params.schema import DataParams
from sightmill.data.sources.columns import plain
from sightmill.data.sources.listing import Listing

BLANK = "(blank)"
# The most values in a column that is found, and in one that the user names. The first needs so many images a value.
_FEW, _MOST, _IMAGES = 20, 200, 3


def settled(listing: Listing, columns: Mapping[str, Mapping[str, str]], data: DataParams) -> Listing:
    """`columns` has each one's cells by path."""
    values = {name: _spelled_alike([cells.get(f.path, "") for f in listing.files]) for name, cells in columns.items()}
    if data.slice_columns == "auto":
        labels = [file.label for file in listing.files]
        chosen = [name for name, cells in values.items() if _has_few(cells) and not _restates(cells, labels)]
    else:
        chosen = [_named(name, values) for name in data.slice_columns]
    if not chosen:
        return listing
    rows = zip(listing.files, *([(name, cell) for cell in values[name]] for name in sorted({*chosen})), strict=True)
    return replace(listing, files=[replace(file, cells=tuple(cells)) for file, *cells in rows])


def _spelled_alike(cells: list[str]) -> list[str]:
    """Values that differ only in letter case or spacing take the commonest spelling."""
    cells = [" ".join(tables.as_written(cell).split()) or BLANK for cell in cells]
    usual = {cell.casefold(): cell for cell, _ in sorted(Counter(cells).items(), key=lambda pair: pair[::-1])}
    return [usual[cell.casefold()] for cell in cells]


def _has_few(cells: list[str]) -> bool:
    return 1 < len(set(cells)) <= min(_FEW, len(cells) // _IMAGES)


def _restates(cells: list[str], labels: list) -> bool:
    return len(set(zip(cells, labels, strict=True))) == len(set(cells)) == len(set(labels))


def _named(wanted: str, values: Mapping[str, list[str]]) -> str:
    if not (name := next((name for name in (wanted, *values) if name in values and plain(name) == plain(wanted)), "")):
        others = f"The columns to choose from are {some(sorted(values), 8)}" if values else "There is no such column"
        raise InputError(
            f"data.slice_columns names {wanted!r}. It takes a table's columns other than those of the path, label, "
            f"split and group. {others}."
        )
    if (count := len(set(values[name]))) > _MOST:
        raise InputError(f"data.slice_columns names {name!r}, which has {count:,} values. The limit is {_MOST}.")
    return name
