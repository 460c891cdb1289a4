"""What the review page knows of the snapshot and of the decisions. Each is worked out again only when it changes."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path

from sightmill.artifacts import ANOMALY, Decision, Index, Label, Task, Training, classes_in, count_classes, renamed
from sightmill.core import storage
from sightmill.core.params import file as params_file
from sightmill.data import labels, renaming
from sightmill.data.files.trees import printable
from sightmill.workspace import dataset
from sightmill.workspace.layout import Workspace

_EXAMPLES = 3


class Dataset:
    def __init__(self, workspace: Workspace, top: Path, before: "Dataset | None" = None) -> None:
        self.stamp, stored = stamp_of(workspace), Index.read(workspace.index)
        data = params_file.load_part(workspace.params, "data.").data
        # Only what is saved goes by `stored`. What is shown has the new names, even before a run has used them.
        self.stored = replace(stored, reviewed=dataset.with_settings(stored.reviewed, data))
        self.index, self.renames = renaming.of_index(self.stored), renaming.in_force(self.stored.reviewed)
        self.source_labels, self.paths = labels.in_source(self.index), self.index.paths
        self.stored_labels = labels.in_source(self.stored) if self.renames else self.source_labels
        self.source_classes = set(count_classes(entry.label for entry in self.index.files))
        self.known_to_source = self.source_classes.union(count_classes(entry.label for entry in stored.files))
        self.names = {printable(str(top / e.name)) for e in self.index.files if e.digest in self.source_labels}
        # There is none while a run is training, and the last one's suspects then stand.
        self.training: Training | None = Training.recall(workspace.training) or (before.training if before else None)
        ranked = self.training.suspects if self.training else []
        doubted = (s for s in ranked if s.margin < 0 and s.digest in self.paths)
        self.suspects = {s.digest: replace(s, alternative=renamed(s.alternative, self.renames)) for s in doubted}
        # By the source's class: first those that show the least else, and then the likeliest to be right.
        self.members = defaultdict[str, list[str]](list)
        margins = {suspect.digest: suspect.margin for suspect in ranked}
        classes = {digest: classes_in(given[0]) for digest, given in self.source_labels.items()}
        for digest in sorted(classes, key=lambda d: (len(classes[d]), -margins.get(d, 1), d)):
            for name in classes[digest]:
                self.members[name].append(digest)
        self.labelled = {digest: self.source_labels[digest][0] for digest in sorted(self.source_labels)}


class State:
    def __init__(self, data: Dataset, stored: dict[str, Decision]) -> None:
        standing = {digest: renaming.of_decision(decision, data.renames) for digest, decision in stored.items()}
        self.data, self.stored, self.standing = data, stored, standing
        counting = [d for digest, d in standing.items() if d.picked or d.label is None or digest in data.paths]
        self.settled = {decision.digest for decision in counting}.union(data.source_labels)
        self.likely_settled = {decision.name for decision in counting} | data.names
        self._labelled = [decision for decision in counting if decision.label is not None]

    @cached_property
    def classes(self) -> dict[str, list[str]]:
        """Each class, with the digests of a few of its images."""
        data = self.data
        examples = {name: list[str]() for name in (*data.source_classes, *[ANOMALY] * bool(data.index.good_label))}
        for name, digests in data.members.items():
            examples[name] = list(islice((digest for digest in digests if digest not in self.standing), _EXAMPLES))
        by_label = defaultdict(list)
        for decision in self._labelled:
            by_label[decision.label].append(decision.digest)
        for label, digests in by_label.items():
            for name in classes_in(label or ()):
                examples[name] = [*examples.get(name, []), *digests[:_EXAMPLES]][:_EXAMPLES]
        return dict(sorted(examples.items(), key=lambda pair: pair[0].casefold()))

    @cached_property
    def learned(self) -> dict[str, Label]:
        """The oldest first, and those of the source before all."""
        own = {digest: label for digest, label in self.data.labelled.items() if digest not in self.standing}
        return own | self._labels(decision for decision in self._labelled if not decision.split)

    @cached_property
    def drawn(self) -> dict[str, Label]:
        return self._labels(decision for decision in self._labelled if decision.split)

    def had(self, digest: str) -> tuple[str, ...]:
        """An image's classes, under the names that they are stored with."""
        given = next(iter(self.data.stored_labels.get(digest, ())), None)
        label = self.stored[digest].label if digest in self.stored else given
        return classes_in(self.data.index.task.fitted(label) or ())

    def is_merged_away(self, digest: str) -> bool:
        """Whether a suspect's label and the model's preference have become one class."""
        names, alternative = self.data.renames, classes_in(self.data.suspects[digest].alternative)
        return not set(names.values()).isdisjoint(alternative) and renamed(self.had(digest), names) == alternative

    def _labels(self, decisions: Iterable[Decision]) -> dict[str, Label]:
        """Without those that were given for another task."""
        kind = tuple if self.data.index.task is Task.SEVERAL_LABELS else str
        return {d.digest: d.label for d in decisions if d.label is not None and isinstance(d.label, kind)}


def stamp_of(workspace: Workspace) -> list[str]:
    files = (workspace.index, workspace.training / Training.FILE)
    return [storage.stamp_of(file.stat()) for file in files if file.is_file()]
