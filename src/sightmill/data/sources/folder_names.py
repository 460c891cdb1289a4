"""What the name of a folder or a table says about what it holds."""

import re
from collections.abc import Iterable

from sightmill.data.sources.listing import SPLIT_NAMES

_FOLDS = {"fold", "kfold", "cv", "split"}
# Numbered, these may also be classes: a factory's part_1 and part_2.
_PIECES = {"part", "batch", "set"}
_DOWNLOADS = {"shard", "chunk", "vol", "volume", "disk", "download", "archive", "upload", "export", "task", "job"}
_IMAGES = {"image", "images", "img", "imgs", "photos", "pictures", "jpegimages", "files", "data", "dataset"}
_OCCASIONS = {"day", "week", "session", "camera", "cam", "site", "run", "folder"}
_PREDICTIONS = {"pred", "predict", "prediction", "predictions", "inference"}
_ASIDE = {
    *_PREDICTIONS,
    *("sample", "samples", "example", "examples", "holdout", "heldout", "eval", "evaluation", "dev", "query"),
    *("inbox", "incoming", "todo", "submission"),
    *("demo", "extra", "extras", "misc", "new", "old", "raw", "backup", "docs", "assets", "figures", "results"),
}
_AFTER_A_SPLIT = re.compile(r"(set|data|dataset|images|imgs|photos)$")
# Google Drive ends each zip of a large download with a time and a number.
_DRIVE_PART = re.compile(r"-\d{8}T\d{6}Z(-\d+)+$")
_UNLABELLED = re.compile(
    r"(un|non?|not|notyet|without)(labell?(ed|s)?|annotated)|unsorted|to(be)?(label|labell?ed|sort|sorted|predict)"
)


def words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", name.lower())


def split_in(name: str) -> str | None:
    """As in train, seg_test, TestSet or val_annotations.txt."""
    found = (_AFTER_A_SPLIT.sub("", word) for word in re.findall(r"[a-z]+", name.lower()))
    splits = {SPLIT_NAMES[word] for word in found if word in SPLIT_NAMES}
    return splits.pop() if len(splits) == 1 else None


def is_unlabelled(name: str, beside: Iterable[str] = ()) -> bool:
    """Beside a class such as crooked_label, no_label is a class too."""
    if not _UNLABELLED.fullmatch("".join(w for w in words(name) if w not in _IMAGES and w not in SPLIT_NAMES)):
        return False
    return "label" not in words(name) or all(is_unlabelled(other) for other in beside if "label" in words(other))


def is_fold(name: str) -> bool:
    return _numbered(name) in _FOLDS


def is_part(name: str) -> bool:
    """A fold, or a part of a download."""
    return _numbered(name) in _FOLDS | _PIECES | _DOWNLOADS | _IMAGES or bool(_DRIVE_PART.search(name))


def may_be_product(name: str) -> bool:
    return _numbered(name) in _PIECES and len(words(name)) == 1


def is_wrapper(name: str) -> bool:
    return is_part(name) or "".join(words(name)) in _IMAGES


def is_storage(name: str) -> bool:
    """It says where or when the images were put, and nothing of what they show."""
    return is_wrapper(name) or _numbered(name) in _OCCASIONS


def is_prediction(name: str) -> bool:
    return not _PREDICTIONS.isdisjoint(words(name))


def is_aside(name: str) -> bool:
    return is_wrapper(name) or not _ASIDE.isdisjoint(words(name))


def _numbered(name: str) -> str | None:
    """The word that a number or a letter follows, as in images_part_1, fold-A or part 1 of 3."""
    found = words(name)
    long = [word for word in found if len(word) > 1 and word != "of"]
    return long[-1] if long and (re.search(r"\d", name) or len(found[-1]) == 1) else None
