"""Read JSON or JSON Lines as a table, whichever the file is called."""

import json
import math
from typing import Any

from sightmill.core import InputError
from sightmill.data.sources.columns import Table

Records = list[tuple[int, dict[str, Any]]]
_MOST_CELLS = 50_000_000


def document(content: bytes, name: str) -> Any:
    """JSON Lines become a list."""
    lines = [(number, line) for number, line in enumerate(content.splitlines(), 1) if line.strip()]
    if lines and lines[0][1].strip(b"\xef\xbb\xbf \t")[:1] == b"{" and lines[0][1].rstrip().endswith(b"}"):
        found = [_loaded(line, name, number) for number, line in lines]
        return found if len(found) > 1 or name.endswith(("l", "ndjson")) else found[0]
    return _loaded(content, name, 1)


def records_in(found: Any, name: str) -> Records:
    """Each object with its place in the list. A mapping, as of each class to its files, has one for each pair."""
    if isinstance(found, dict):
        pairs = ((key, item) for key, value in found.items() for item in (value if type(value) is list else [value]))
        found = [{"key": key} | (item if isinstance(item, dict) else {"value": item}) for key, item in pairs]
    records = list(enumerate(found, 1)) if isinstance(found, list) else []
    if not records or not all(isinstance(record, dict) for _, record in records):
        raise InputError(
            f"{name} is not Label Studio's export, nor a list of objects such as "
            '{"file_name": "1.jpg", "label": "bolt"}. Write the labels in that form, or as a CSV file.'
        )
    return records


def table(records: Records, name: str, unit: str, kind: str) -> Table:
    header = list({key: None for _, record in records for key in record})
    if len(header) * len(records) > _MOST_CELLS:
        raise InputError(f"{name} would make a table of over {_MOST_CELLS:,} cells. Keep only the paths and labels.")
    rows = [(number, [_cell(record.get(key)) for key in header]) for number, record in records]
    return Table(header, rows, unit, kind)


def _cell(value: object) -> str:
    # Where a value is missing, pandas writes NaN for it and 1.0 for each 1.
    if isinstance(value, float) and (math.isnan(value) or value.is_integer()):
        return "" if math.isnan(value) else str(int(value))
    return "" if value is None else value.strip() if isinstance(value, str) else json.dumps(value)


def _loaded(text: bytes, name: str, line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        cause = f", line {line + error.lineno - 1}, is not valid JSON: {error.msg}"
    except UnicodeDecodeError:
        cause = " is not UTF-8 text, which JSON must be whatever data.encoding says"
    except (ValueError, RecursionError):
        cause = " is nested too deeply, or has a number that is too long"
    raise InputError(f"{name}{cause}. Correct it, or export it again.")
