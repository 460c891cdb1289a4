"""Read a folder or an archive whose labels are in manifests at its top."""

from sightmill.core import InputError
from sightmill.core.params.schema import DataParams
from sightmill.data.sources import folders, manifest, manifest_files, trees
from sightmill.data.sources.listing import Declined, Listing
from sightmill.data.sources.trees import Tree


def read(tree: Tree, data: DataParams) -> Listing | Declined:
    found, passed_over = {}, list[InputError]()
    for name in tree.files:
        # Kaggle's sample_submission.csv has a manifest's columns, and made-up labels.
        if "/" not in name and name.lower().endswith(manifest.SUFFIXES) and "submission" not in name.lower():
            try:
                found[name] = manifest.parse(trees.read(tree, name), tree.name(name), data)
            except manifest.NoHeader as error:
                passed_over.append(error)
    if len(found) > 1 and not all(map(manifest_files.split_of, found)):
        raise InputError(f"{tree.name()} has several manifests: {', '.join(found)}. Give the path of the one to use.")
    if not found:
        return Declined(passed_over)
    return _manifest_or_folders(tree, manifest_files.read(tree, found, data), next(iter(found)))


def _manifest_or_folders(tree: Tree, listed: Listing, name: str) -> Listing:
    """A table beside class folders may be their manifest, or something else, such as predictions."""
    sorted_by_folder = folders.listing_of(tree)
    labels = {file.path: file.label for file in sorted_by_folder.files}
    if not set(labels.values()) & {file.label for file in listed.files}:
        return listed
    for file in listed.files:
        if labels.get(file.path, file.label) != file.label:
            raise InputError(
                f"{tree.name(name)} says that {file.path} is {file.label}, and its folder says {labels[file.path]}. "
                "Give the manifest's own path to use it, or move it away to use the folders."
            )
    unlisted = labels.keys() - {file.path for file in listed.files}
    if images := sorted(filter(manifest_files.IMAGE_SUFFIX.search, unlisted)):
        sorted_by_folder.warnings.append(f"{name} is not used, as it lacks {images[0]}. Give its own path to use it.")
        return sorted_by_folder
    return listed
