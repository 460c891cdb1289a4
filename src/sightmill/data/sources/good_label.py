"""Decide whether a source is to be learned from its good images alone, and which label those have."""

import difflib
from collections.abc import Mapping
from dataclasses import replace

from sightmill.artifacts import ANOMALY, Task, classes_in
from sightmill.core import InputError
from sightmill.core.params.schema import DataParams
from sightmill.data.labels import plain_name
from sightmill.data.sources import task
from sightmill.data.sources.listing import Listing, SourceFile, class_name, setting


def offer(label: str) -> str:
    return f"If they are all good, and any image that differs is to be found, {setting('good_label', label)}."


def given_to_the_rest(listing: Listing, splits: Mapping[str, str], data: DataParams) -> Listing:
    """For good images that are in no folder, beside any folders of defects. What is held out stays unlabelled."""
    if data.good_label in ("auto", None):
        return listing
    label = class_name(str(data.good_label), "data.good_label")
    good = {path: content for path, content in listing.to_label.items() if splits.get(path, "train") == "train"}
    names = {plain_name(name) for file in listing.files for name in classes_in(file.label)}
    names |= set(map(plain_name, task.classes_used((file.label for file in listing.files), data)))
    # With a label like it, or only a few strays, it is more likely misspelt.
    if difflib.get_close_matches(plain_name(label), names, cutoff=0.7) or len(good) <= len(listing.files) / 5:
        return listing
    return replace(
        listing,
        files=[*listing.files, *(SourceFile(content, path, label, None) for path, content in good.items())],
        unlabelled=[file for file in listing.unlabelled if file.path not in good],
        to_label={path: content for path, content in listing.to_label.items() if path not in good},
        layout=f"{listing.layout if listing.files else 'a folder'}, with the {len(good):,} unlabelled taken as {label}",
    )


def settled(listing: Listing, source: str, data: DataParams) -> Listing:
    training = [file.label for file in listing.files if file.split in (None, "train")]
    names = sorted(task.classes_used(training, data))
    is_one_each = Task.of(training) is Task.ONE_LABEL
    if data.good_label is None or (data.good_label == "auto" and not (len(names) == 1 and is_one_each)):
        return listing
    if not is_one_each:
        raise InputError(
            f"data.good_label needs one label an image, and those in {source} have several. Set it to null."
        )
    wanted = names[0] if data.good_label == "auto" else class_name(data.good_label, "data.good_label")
    good = _among(data.renames.get(wanted, wanted), names)
    if good == ANOMALY:
        raise InputError(f"The good images cannot be labelled {ANOMALY}, which is the answer for all others.")
    return replace(listing, good_label=good)


def _among(wanted: str, names: list[str]) -> str:
    alike = [name for name in names if plain_name(name) == plain_name(wanted)]
    if wanted in names or len(alike) == 1:
        return wanted if wanted in names else alike[0]
    nearest = "".join(f" Did you mean {name}?" for name in difflib.get_close_matches(wanted, names, 1, 0))
    raise InputError(
        f"data.good_label is {wanted}, and no training image has that label.{nearest} "
        "To train a classifier, set it to null."
    )
