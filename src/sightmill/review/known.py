"""What the page needs to know of the snapshot. It is read again when a run has changed it."""

from collections import defaultdict
from pathlib import Path

from sightmill.artifacts import Training, classes_in, count_classes
from sightmill.core.storage import stamp_of
from sightmill.data import applying
from sightmill.workspace import dataset
from sightmill.workspace.layout import Workspace


def stamp(workspace: Workspace) -> list[str]:
    files = (workspace.index, workspace.training / Training.FILE)
    return [stamp_of(file.stat()) for file in files if file.is_file()]


class Dataset:
    def __init__(self, workspace: Workspace) -> None:
        self.stamp, self.index = stamp(workspace), dataset.index_of(workspace)
        self.source_labels = applying.source_labels(self.index.files)
        self.source_classes = set(count_classes(entry.label for entry in self.index.files))
        self.paths = self.index.paths
        self._images = workspace.images
        # There is none while a run is training.
        training = Training.recall(workspace.training)
        self.suspects = {s.digest: s for s in training.suspects if s.digest in self.paths} if training else {}
        # By the source's class: first those that show the least else, and then the likeliest to be right.
        self.members = defaultdict[str, list[str]](list)
        classes = {digest: classes_in(given[0]) for digest, given in self.source_labels.items()}
        for digest in sorted(classes, key=lambda d: (len(classes[d]), -self._margin(d), d)):
            for name in classes[digest]:
                self.members[name].append(digest)

    def file(self, digest: str) -> Path | None:
        return self._images / self.paths[digest] if digest in self.paths else None

    def _margin(self, digest: str) -> float:
        return self.suspects[digest].margin if digest in self.suspects else 1
