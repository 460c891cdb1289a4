"""A pandas DataFrame as a manifest. Nothing here imports pandas: whoever has a DataFrame already has."""

import json
import posixpath
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeGuard

from sightmill.core import InputError, addresses
from sightmill.core.params.schema import DataParams
from sightmill.data.files import trees
from sightmill.data.sources import columns
from sightmill.data.sources.finder import Finder, Found, Row, without_secrets

if TYPE_CHECKING:
    from pandas import DataFrame

_NAME = "The DataFrame"


def is_frame(value: object) -> "TypeGuard[DataFrame]":
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame)


def as_csv(frame: "DataFrame") -> bytes:
    """Columns that have only numbers for names get no header, as in a list that was read without one."""
    text = _as_text(frame).to_csv(index=False, header=not all(isinstance(name, int) for name in frame.columns))
    return text.encode(errors="backslashreplace")


def images_in(frame: "DataFrame", folder: Path) -> list[trees.File]:
    """A path for each row, found as a manifest's are. One that is not found is left as it was written."""
    top = trees.at(folder) if addresses.behind(folder) else None
    text, finder = _as_text(frame), Finder(top if isinstance(top, trees.Folder) else trees.Folder(str(folder)), ())
    table = columns.Table(list(map(str, text.columns)), list(enumerate(text.to_numpy().tolist())), "row")
    try:
        place = columns.of_paths(table, _NAME, DataParams(), finder.knows)
    except InputError:
        raise InputError(
            f"No one column of the DataFrame names images in {trees.printable(str(folder.absolute()))}. Pass the "
            f"`folder` that its paths start from, or give the column alone, as in df[{table.header[0]!r}]."
        ) from None
    rows = [Row(f"Row {number}", cell) for number, cell in enumerate(table.cells(place))]
    found = zip(rows, finder.find_all(rows), strict=True)
    return [_file(folder, row, file) for row, file in found]


def _file(folder: Path, row: Row, found: Found) -> trees.File:
    if found and (origin := trees.origin_of(found[1])):
        return trees.File(origin.path, origin)
    path = posixpath.normpath(found[0]) if found else row.path or "(empty)"
    # One that a bucket lacks must not be found on the disk.
    if bucket := addresses.bucket_of(str(folder)):
        key = addresses.relative(path, str(addresses.behind(bucket))) or addresses.escaped(path)
        return trees.File(f"{bucket if addresses.is_address(path) else folder}/{key}")
    return trees.File(str(folder / path))


@contextmanager
def named(manifest: Path) -> Iterator[None]:
    """Messages speak of the DataFrame, and not of the file that stands for it."""
    try:
        yield
    except InputError as error:
        text = str(error).replace(str(manifest), _NAME)
        raise InputError(re.sub(rf"{_NAME}, line (\d+)", lambda n: f"{_NAME}, row {int(n[1]) - 2}", text)) from None


def _as_text(frame: "DataFrame") -> "DataFrame":
    if frame.empty:
        raise InputError("The DataFrame is empty. It needs a row for each image.")
    # An index of numbers is what is left of the rows' order, unless it has a name.
    if any(frame.index.names) or frame.index.dtype == object:
        frame = frame.reset_index(drop=bool(set(frame.index.names) & set(frame.columns)))
    return frame.astype(object).apply(lambda column: column.map(_cell))


def _cell(value: Any) -> str:
    """pandas turns whole numbers into floats as soon as one is missing, and class 1 must not become 1.0."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple | set | frozenset):
        return json.dumps(sorted(map(_cell, value)), ensure_ascii=False)
    if sys.modules["pandas"].isna(value) is True:
        return ""
    return without_secrets(str(int(value) if isinstance(value, float) and value.is_integer() else value))
