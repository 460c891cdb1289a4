"""How today's classes relate to those of an earlier model, judged by where its images are now."""

from collections import Counter
from collections.abc import Mapping, Sequence

from sightmill.artifacts import NO_CLASS, ClassChanges, Label, classes_by_image, classes_in


def follow(before: Mapping[str, Sequence[str]], labels: Mapping[str, Label], classes: Sequence[str]) -> ClassChanges:
    """`before` is the earlier model's images by class, and `labels` is each image's label today."""
    kept, removed, relabelled, then = {}, [], {}, classes_by_image(before)
    for old in sorted(before.keys() - {NO_CLASS}):
        now = [(digest, classes_in(labels.get(digest, ()))) for digest in before[old]]
        # A class that an image has had all along is no heir, however often the two go together.
        gained = Counter(
            name for digest, names in now if old not in names for name in names if name not in then[digest]
        )
        heir = next((new for new, count in gained.most_common(1) if new in classes and 2 * count > len(now)), None)
        if old in classes:
            kept[old] = old
            if heir:
                relabelled[old] = heir
        elif heir:
            kept[old] = heir
        else:
            removed.append(old)
    return ClassChanges(kept, sorted(set(classes) - set(kept.values())), removed, relabelled)
