"""Read the tags in an export of the format "CVAT for images"."""

import json
from xml.etree import ElementTree

from sightmill.data.sources import folder_names
from sightmill.data.sources.columns import NotAManifest, Table

KIND = "CVAT's export"


class _WithoutEntities(ElementTree.TreeBuilder):
    def doctype(self, name: str, pubid: str | None, system: str | None) -> None:
        raise ValueError("it has a DOCTYPE, whose entities can expand without limit")


def table(content: bytes, name: str) -> Table:
    try:
        root = ElementTree.fromstring(content, ElementTree.XMLParser(target=_WithoutEntities()))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise NotAManifest(f"{name} cannot be read as CVAT's XML: {error}. Export it again.") from None
    if root.find("image/tag") is None:
        raise NotAManifest(
            f'{name} has no image with a tag. Label whole images with tags, and export them as "CVAT for images".'
        )
    records = []
    for number, image in enumerate(root.iterfind("image"), 1):
        tags = [tag.get("label", "") for tag in image.iterfind("tag")]
        split = folder_names.split_in(image.get("subset", "")) or ""
        records.append((number, [image.get("name", ""), json.dumps(tags) if tags else "", split]))
    return Table(["path", "label", "split"], records, "image", KIND)
