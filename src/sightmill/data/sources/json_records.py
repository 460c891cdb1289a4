"""Read a JSON list of objects, or JSON Lines, as a table."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from sightmill.data.sources.columns import NotAManifest, Table

Records = list[tuple[int, dict[str, Any]]]
_MOST_KEYS = 2000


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
    if len(header) > _MOST_KEYS:
        raise NotAManifest(f"{name} has over {_MOST_KEYS:,} different keys. Give each image an object with the same.")
    return Table(header, [(number, _cells(record, header)) for number, record in records], unit, kind)


def _cells(record: Mapping[str, Any], header: Sequence[str]) -> list[str]:
    # NaN is how pandas writes a missing value.
    values = (record.get(key) for key in header)
    return ["" if v is None or v != v else v.strip() if isinstance(v, str) else json.dumps(v) for v in values]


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
