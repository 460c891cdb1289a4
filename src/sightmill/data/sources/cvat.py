"""Read the tags in an export of the format "CVAT for images"."""

import json
from collections.abc import Mapping
from xml.etree import ElementTree

from sightmill.core import InputError
from sightmill.data.sources import words
from sightmill.data.sources.columns import WITHIN, Table

KIND = "CVAT's export"


class _WithoutEntities(ElementTree.TreeBuilder):
    def doctype(self, name: str, pubid: str | None, system: str | None) -> None:
        raise ValueError("it has a DOCTYPE, whose entities can expand without limit")


def xml(content: bytes, name: str) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(content, ElementTree.XMLParser(target=_WithoutEntities()))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{name} cannot be read as XML: {error}. Export it again.") from None


def table(content: bytes, name: str, split_names: Mapping[str, str]) -> Table:
    if (root := xml(content, name)).find("image/tag") is None:
        raise InputError(
            f"{name} has no image with a tag, and CVAT's boxes and outlines are not read. Label whole images with "
            'tags, and export them as "CVAT for images".'
        )
    records, splits = [], words.splits_of({image.get("subset", "") for image in root.iterfind("image")}, split_names)
    for number, image in enumerate(root.iterfind("image"), 1):
        tags, subset = [tag.get("label", "") for tag in image.iterfind("tag")], image.get("subset", "")
        records.append((number, [image.get("name", ""), json.dumps(tags) * bool(tags), splits.get(subset, ""), subset]))
    return Table(["path", "label", "split", WITHIN], records, "image", KIND)
