"""Find labels in the names of files, with data.label_pattern."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from sightmill.core import InputError
from sightmill.core.errors import some
from sightmill.data.sources.folders import Folders
from sightmill.data.sources.listing import class_name, is_image, setting

_BEFORE_A_NUMBER = r"^(\D+?)[\W_]*\d"


def labels(paths: Iterable[str], pattern: str, folders: Folders) -> dict[str, str]:
    images = [path for path in paths if is_image(path) and "no label" not in folders.reasons.get(path, "")]
    found = {path: class_name(text, path) for path in images if (text := (match_in(path, pattern) or "").strip())}
    # A competition's test/17.jpg matches many a pattern.
    trained = {label for path, label in found.items() if folders.splits.get(path, "train") == "train"}
    labelled = {folders.splits.get(path) for path, label in found.items() if label in trained or not trained}
    if not (found := {path: label for path, label in found.items() if folders.splits.get(path) in labelled}):
        raise InputError(
            f"data.label_pattern {pattern} matches no image's name in {folders.source}"
            + (f", such as {images[0]}. Correct it." if images else ", which has no images. Give the right folder.")
        )
    if 20 < len(found) == len(set(found.values())):
        raise InputError(
            f"data.label_pattern {pattern} gives each image a class of its own, such as {min(found.values())}. "
            "Put parentheses around the label alone."
        )
    return found


def hold_labels(paths: Iterable[str]) -> list[str]:
    """The labels that these file names seem to hold, if any."""
    found = Counter(match_in(path, _BEFORE_A_NUMBER) for path in paths if is_image(path))
    names = sorted(filter(None, found))
    return names if len(names) > 1 and found.total() >= 2 * len(names) else []


def advice(paths: Iterable[str]) -> str:
    """For a source in which no labels were found."""
    if names := hold_labels(paths):
        return f"If the file names hold the labels {some(names)}, {setting('label_pattern', _BEFORE_A_NUMBER)}."
    return "If the file names hold the labels, set data.label_pattern."


def match_in(path: str, pattern: str) -> str | None:
    path = unicodedata.normalize("NFC", path)
    match = re.search(pattern, path if "/" in pattern else path.rpartition("/")[2])
    return (match[min(1, match.re.groups)] if match else None) or None
