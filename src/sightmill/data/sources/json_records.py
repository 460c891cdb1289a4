"""Read a JSON list of objects, or JSON Lines, as a table."""

import json
import math
from typing import Any

from sightmill.data.sources.columns import NotAManifest, Table

Records = list[tuple[int, dict[str, Any]]]
_MOST_CELLS = 50_000_000


def parse(content: bytes, name: str, has_lines: bool) -> Records:
    """Each object with its line, or its place in the list."""
    if has_lines:
        records = [(n, _loaded(line, name, n)) for n, line in enumerate(content.splitlines(), 1) if line.strip()]
    else:
        document = _loaded(content, name, 1)
        records = list(enumerate(document, 1)) if isinstance(document, list) else []
    if not records or not all(isinstance(record, dict) for _, record in records):
        raise NotAManifest(
            f"{name} is not Label Studio's export, nor a list of objects such as "
            '{"file_name": "1.jpg", "label": "bolt"}. Write the labels in that form, or as a CSV file.'
        )
    return records


def table(records: Records, name: str, unit: str, kind: str) -> Table:
    header = list({key: None for _, record in records for key in record})
    if len(header) * len(records) > _MOST_CELLS:
        raise NotAManifest(f"{name} would make a table of over {_MOST_CELLS:,} cells. Keep only the paths and labels.")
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
    raise NotAManifest(f"{name}{cause}. Correct it, or export it again.")
