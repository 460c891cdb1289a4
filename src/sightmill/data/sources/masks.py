"""Find segmentation masks: images of very few values, each named after a photo of its own size."""

import math
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from sightmill.data.files import glances
from sightmill.data.files.content import Content
from sightmill.data.sources.listing import NO_EXAMPLE, is_image

# What a mask's name adds to its photo's: nothing, a word or two after it, or a word before it.
_ADDITIONS = [
    re.compile(addition)
    for addition in ("^()", r"([-_. ]+[^\W_]+|(?<=\d)[a-z]+)$", r"((?:[-_. ]+[^\W_]+){2})$", r"^([^\W\d_]+[-_. ]*)")
]
_COMPARED = 6


def find(files: Mapping[str, Content]) -> dict[str, str]:
    """The reason for each. Images that are named alike in one folder are judged together, from a few of them."""
    by_stem, families = defaultdict(list), defaultdict(list)
    for path in filter(is_image, files):
        by_stem[posixpath.basename(path).rpartition(".")[0]].append(path)
    for stem, paths in by_stem.items():
        for base, addition in bases(stem):
            if len(twins := by_stem.get(base, ())) > (base == stem):
                for path in paths:
                    families[posixpath.dirname(path), addition, path.rpartition(".")[2]].append((path, twins))
    firsts = glances.at(files, [members[0][0] for members in families.values()])
    likely = [members for members in families.values() if _is_mask(firsts.get(members[0][0]))]
    samples = [[(path, _nearest(path, twins)) for path, twins in members[:_COMPARED]] for members in likely]
    seen = glances.at(files, [path for pairs in samples for pair in pairs for path in pair])

    def is_twin(mask: glances.Glance | None, photo: glances.Glance | None) -> bool:
        if not (mask and photo and _is_mask(mask)) or _is_mask(photo):
            return False
        has_shape = math.isclose(mask.size[0] * photo.size[1], mask.size[1] * photo.size[0], rel_tol=0.02)
        return mask.size == photo.size or (has_shape and _is_black_and_white(mask))

    return {
        path: f"{NO_EXAMPLE}: it is the mask of {_nearest(path, twins)}"
        for members, pairs in zip(likely, samples, strict=True)
        if 2 * sum(is_twin(seen.get(mask), seen.get(photo)) for mask, photo in pairs) > len(pairs)
        for path, twins in members
    }


def bases(stem: str) -> list[tuple[str, str]]:
    """The names that this one may be made from, each with what it adds."""
    found = (addition.search(stem) for addition in _ADDITIONS)
    return [(stem[: match.start(1)] + stem[match.end(1) :], match[1]) for match in found if match]


def _nearest(path: str, twins: Iterable[str]) -> str:
    """The one that shares the most folders with it. Where classes only number their files alike, there is none."""
    own = path.split("/")[:-1]
    ranked = sorted((-len(set(own) & set(twin.split("/"))), twin) for twin in twins if twin != path)
    return "" if len(ranked) > 1 and ranked[0][0] == ranked[1][0] else ranked[0][1]


def _is_mask(glance: glances.Glance | None) -> bool:
    return glance is not None and (len(np.unique(glance.grey)) <= 16 or _is_black_and_white(glance))


def _is_black_and_white(glance: glances.Glance) -> bool:
    """JPEG blurs the edges between the two."""
    is_black, is_white = glance.grey < 24, glance.grey > 231
    return bool(is_white.any() and (is_black | is_white).mean() > 0.95)
