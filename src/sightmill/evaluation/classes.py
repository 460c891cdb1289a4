"""How today's classes relate to those of an earlier model, judged by where its images are now."""

from collections import Counter
from collections.abc import Mapping, Sequence

from sightmill.artifacts import ClassChanges


def follow(before: Mapping[str, Sequence[str]], labels: Mapping[str, str], classes: Sequence[str]) -> ClassChanges:
    """`before` is the earlier model's images by class, and `labels` is each image's class today."""
    kept, removed, relabelled = {}, [], {}
    for old, digests in sorted(before.items()):
        [(new, count)] = Counter(labels.get(digest) for digest in digests).most_common(1)
        heir = new if new in classes and 2 * count > len(digests) else None
        if old in classes:
            kept[old] = old
            if heir not in (None, old):
                relabelled[old] = str(heir)
        elif heir:
            kept[old] = heir
        else:
            removed.append(old)
    return ClassChanges(kept, sorted(set(classes) - set(kept.values())), removed, relabelled)
