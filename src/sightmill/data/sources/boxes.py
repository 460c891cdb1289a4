"""Read a detection dataset as a table, in which an image's labels are the classes of its boxes."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ruamel.yaml import YAML, YAMLError

from sightmill.core import InputError
from sightmill.data.files import trees
from sightmill.data.files.trees import Tree
from sightmill.data.sources import cvat
from sightmill.data.sources.columns import NoPaths, Table

KIND = "the classes of the boxes"
_YOLO_LINE = re.compile(rb"\s*(\d{1,6})(\s+-?\d*\.?\d+(e-?\d+)?){4,}\s*")
_YOLO_NAMES = re.compile(r"(^|/)(classes\.txt|[^/]*\.names|[^/]*\.ya?ml)$")


def of_coco(document: Mapping[str, Any], name: str) -> Table:
    if "categories" not in document or "keypoints" in posixpath.basename(name) + json.dumps(document["categories"]):
        raise NoPaths(f"{name} has COCO's captions or key points, and not its boxes.")
    try:
        classes, found = {kind["id"]: kind["name"] for kind in document["categories"]}, defaultdict(list)
        for box in document["annotations"]:
            found[box["image_id"]].append(classes[box["category_id"]])
        return _table((image["file_name"], found[image["id"]]) for image in document["images"])
    except (KeyError, TypeError):
        raise NoPaths(f"{name} is like COCO's format, but does not give each box a class. Export it again.") from None


def of_each_image(tree: Tree, beside: Mapping[str, Sequence[str]]) -> Table | None:
    """Pascal VOC's XML or YOLO's text. `beside` has each file that is named after an image, with those images."""
    found, names = {}, _yolo_names(tree) if any(path.endswith(".txt") for path in beside) else {}
    for path in sorted(beside, key=lambda path: tree.files[path].position):
        image = max(beside[path], key=lambda image: len(set(image.split("/")) & set(path.split("/"))))
        content = trees.start_of(tree.files[path])
        if path.endswith(".xml") and b"<annotation" in content:
            found[image] = [box.findtext("name", "") for box in cvat.xml(content, tree.name(path)).iterfind("object")]
        elif path.endswith(".txt") and all(lines := list(map(_YOLO_LINE.fullmatch, content.strip().splitlines()))):
            found[image] = [names.get(int(line[1]), line[1].decode()) for line in lines if line]
    return _table(found.items()) if any(found.values()) else None


def _yolo_names(tree: Tree) -> dict[int, str]:
    for path in filter(_YOLO_NAMES.search, tree.files):
        text = trees.start_of(tree.files[path]).decode("utf-8-sig", errors="replace")
        with suppress(YAMLError, TypeError, KeyError, ValueError, InputError):
            names = YAML(typ="base").load(text)["names"] if path.endswith("ml") else text.strip().splitlines()
            return {int(n): str(name) for n, name in (names.items() if isinstance(names, dict) else enumerate(names))}
    return {}


def _table(images: Iterable[tuple[str, list[str]]]) -> Table:
    records = [(number, [str(path), json.dumps(names)]) for number, (path, names) in enumerate(images, 1)]
    return Table(["path", "label"], records, "image", KIND)
