"""Which image to show next, and what to say of it. A file is opened only when its turn is near."""

import hashlib
import io
import threading
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Literal

from PIL import Image

from sightmill.artifacts import ANOMALY, Decision, Index, Label, Task, Training, classes_in, count_classes, written
from sightmill.core import InputError, storage
from sightmill.core.params import file as params_file
from sightmill.data import labels
from sightmill.data.files.content import Unreadable
from sightmill.data.files.trees import File, printable
from sightmill.data.pixels import upright_size
from sightmill.data.sources.listing import class_name
from sightmill.decisions.journal import Outdated
from sightmill.inference import normalise
from sightmill.inference.classifier import label_in
from sightmill.review import candidates
from sightmill.review.suggestions import Suggester, Suggestions
from sightmill.workspace import dataset, source
from sightmill.workspace.layout import Workspace

Pile = Literal["new", "suspects"]
_EXAMPLES = 3
_LARGE, _SMALL = 1400, 200
# JPEG would smear an image that is shown much enlarged.
_LARGEST_PNG = 128


class SimilarName(InputError):
    """A new class may be meant all the same."""


@dataclass(frozen=True)
class Item:
    """An image as the page is given it."""

    digest: str
    name: str
    reason: str
    # The label that it has, if it has one.
    label: Label | None
    # None if the model has yet to be asked.
    top: Sequence[tuple[str, float | None]] | None
    # These two come back with the decision: when the one that stands was made, and what the source says.
    at: int
    source_labels: list[Label]
    task: Task = Task.ONE_LABEL
    # The classes that the model answers, if `top` is its.
    given: Sequence[str] = ()


class _Dataset:
    """What the page needs to know of the snapshot. It is read again when a run has changed it."""

    def __init__(self, workspace: Workspace) -> None:
        dataset.require_snapshot(workspace)
        self.stamp, self.index = _stamp(workspace), Index.read(workspace.index)
        self.source_labels, self.paths = labels.in_source(self.index), self.index.paths
        self.source_classes = set(count_classes(entry.label for entry in self.index.files))
        # There is none while a run is training.
        training = Training.recall(workspace.training)
        self.suspects = {s.digest: s for s in training.suspects if s.digest in self.paths} if training else {}
        # By the source's class: first those that show the least else, and then the likeliest to be right.
        self.members = defaultdict[str, list[str]](list)
        margins = {digest: suspect.margin for digest, suspect in self.suspects.items()}
        classes = {digest: classes_in(given[0]) for digest, given in self.source_labels.items()}
        for digest in sorted(classes, key=lambda d: (len(classes[d]), -margins.get(d, 1), d)):
            for name in classes[digest]:
                self.members[name].append(digest)


class Desk:
    def __init__(self, workspace: Workspace, paths: Sequence[Path]) -> None:
        """With no `paths` it shows the picks and the suspects too. Files alone are shown even if they have labels."""
        self.workspace, self._suggester = workspace, Suggester(workspace)
        self._shows_suspects, self._shows_labelled = not paths, bool(paths) and all(map(Path.is_file, paths))
        files, picks = candidates.files(workspace, paths), [] if paths else source.journal_of(workspace).picks().picks
        self._bits = params_file.load_part(workspace.params, "image.bits").image.bits
        self._dataset, self._journal = _Dataset(workspace), source.journal_of(workspace)
        self._at_start = self._standing()
        self._picks = {pick.digest: pick for pick in picks}
        self._unopened = chain(((pick.file, pick) for pick in picks), ((file, None) for file in files))
        self._found, self._finding = dict[str, Path](), threading.Lock()
        self.picture = lru_cache(maxsize=8)(lambda digest: self._render(digest, _LARGE))
        self.thumbnail = lru_cache(maxsize=2000)(lambda digest: self._render(digest, _SMALL))

    def next(self, pile: Pile, passed: Collection[str]) -> Item | None:
        """The first that is neither decided nor `passed`, which a page has in hand or has skipped."""
        standing = self._standing()
        with self._finding:
            for digest in self._new(standing) if pile == "new" else self._suspects(standing):
                with suppress(Outdated, normalise.UnreadableImage):
                    if digest not in passed and self.picture(digest):
                        return self._item(digest, standing.get(digest))
        return None

    def has_conflicts(self) -> bool:
        return self._shows_suspects and any(map(self._conflict, self._standing().values()))

    def classes(self) -> dict[str, list[str]]:
        """Each class, with the digests of a few of its images."""
        standing = self._standing()
        examples = {
            name: list(islice((d for d in digests if d not in standing), _EXAMPLES))
            for name, digests in self._dataset.members.items()
        }
        for name in (*self._dataset.source_classes, *[ANOMALY] * bool(self._dataset.index.good_label)):
            examples.setdefault(name, [])
        for digest, decision in standing.items():
            if decision.label is not None and (decision.picked or digest in self._dataset.source_labels):
                for name in classes_in(decision.label):
                    examples[name] = [*examples.get(name, []), digest][:_EXAMPLES]
        return dict(sorted(examples.items(), key=lambda pair: pair[0].casefold()))

    def suggest(self, digest: str) -> Suggestions:
        return self._suggester.suggest(self._content(digest))

    def decide(self, item: Item, label: Label | None, insist: bool = False) -> Item:
        """None leaves the image out. `insist` adds a class even if another has much the same name."""
        names = () if label is None else tuple(sorted({class_name(name, "Not saved") for name in classes_in(label)}))
        classes = self.classes() if names else {}
        if label is not None and (label := self._dataset.index.task.fitted(names)) is None:
            raise Outdated("Nothing was saved: the images now have one label each.")
        for new in () if insist else [name for name in names if name not in classes]:
            plain = labels.plain_name(new)
            if alike := [name for name in (*classes, *names) if name != new and labels.plain_name(name) == plain]:
                raise SimilarName(f"There is a class called {alike[0]}, and {new} would be a different one.")
        decision = Decision(
            item.digest,
            label,
            item.name,
            item.source_labels,
            picked=not item.source_labels,
            checked=item.label is not None,
            new_class=label is None or not self._dataset.source_classes.issuperset(names),
        )
        at = self._journal.save(decision, self._content(item.digest), item.at, self._dataset.index.reviewed.decisions)
        return replace(item, at=at)

    def undo(self, item: Item) -> Item:
        """Given what `decide` returned, it returns the item to show again."""
        return replace(item, at=self._journal.undo(item.digest, item.at, self._dataset.index.reviewed.decisions))

    def _standing(self) -> dict[str, Decision]:
        # DVC takes the index away for a moment when it checks out another.
        if self.workspace.index.is_file() and self._dataset.stamp != _stamp(self.workspace):
            self._dataset = _Dataset(self.workspace)
        return self._journal.standing(self._dataset.index.reviewed.decisions)

    def _new(self, standing: Mapping[str, Decision]) -> Iterator[str]:
        found, index = chain(list(self._found), self._open_more()), self._dataset.index
        if self._shows_labelled:
            return (digest for digest in found if standing.get(digest) == self._at_start.get(digest))
        settled = labels.settled(replace(index, reviewed=replace(index.reviewed, decisions=list(standing.values()))))
        return (digest for digest in found if digest not in settled)

    def _open_more(self) -> Iterator[str]:
        for file, pick in self._unopened:
            digest = (content := _read(file)) and _hash(content)
            # A pick's file may have gone or changed.
            if digest and digest not in self._found and (pick is None or pick.digest == digest):
                self._found[digest] = file.absolute()
                yield digest

    def _suspects(self, standing: Mapping[str, Decision]) -> Iterator[str]:
        if self._shows_suspects:
            yield from (digest for digest, decision in standing.items() if self._conflict(decision))
            for digest in self._dataset.suspects:
                if (decision := standing.get(digest)) is None:
                    # Otherwise it was picked, and its label has been taken back.
                    if digest in self._dataset.source_labels:
                        yield digest
                elif not decision.checked and decision.label is not None:
                    yield digest

    def _conflict(self, decision: Decision) -> str | None:
        data = self._dataset
        given = data.source_labels.get(decision.digest, [])
        return labels.conflict(decision, given, data.source_classes, data.index.task)

    def _item(self, digest: str, decision: Decision | None) -> Item:
        data = self._dataset
        given = data.source_labels.get(digest, [])
        # A correction to an image that the source has dropped says nothing any more.
        earlier = decision if decision and (given or labels.needs_no_source(decision)) else None
        label = data.index.task.fitted(earlier.label if earlier else next(iter(given), None))
        top: Sequence[tuple[str, float | None]] | None = None
        answered: Sequence[str] = ()
        if earlier and (conflict := self._conflict(earlier)):
            reason, top = f"It was {conflict}.", _offers(label, *given) if given else None
        elif not earlier and len(given) > 1:
            reason, top = f"Its copies are labelled {' and '.join(map(written, given))}.", _offers(*given)
        elif label is not None and (suspect := data.suspects.get(digest)):
            doubt = "but the model preferred" if suspect.margin < 0 else "and the model agreed. Its next choice was"
            reason = f"It is labelled {written(label)}, {doubt} {written(suspect.alternative)}."
            top = _offers(label, suspect.alternative)
        elif earlier or given:
            reason = f"It is labelled {written(label)}." if label is not None else "It was left out."
        elif pick := self._picks.get(digest):
            reason, top = f"{pick.reason[:1].upper()}{pick.reason[1:]}.", pick.top
            answered = classes_in(label_in(pick.answer)) if pick.answer else ()
        else:
            reason = "It has no label."
        name = data.paths[digest] if given else earlier.name if earlier else printable(str(self._found[digest]))
        return Item(digest, name, reason, label, top, decision.at if decision else 0, given, data.index.task, answered)

    def _render(self, digest: str, side: int) -> tuple[bytes, str]:
        return picture_of(self._content(digest), side, self._bits)

    def _content(self, digest: str) -> bytes:
        """Only ever the bytes that have this hash, from whichever place still has them."""
        path = self._dataset.paths.get(digest)
        copies = (file for top in dataset.copy_folders(self.workspace) for file in top.glob(f"{digest[:16]}-*"))
        for file in chain(
            filter(None, [self._found.get(digest), self.workspace.images / path if path else None]), copies
        ):
            if (content := _read(file)) and _hash(content) == digest:
                return content
        raise Outdated("Nothing was saved: that file has gone or changed, or the server has been started again.")


def _stamp(workspace: Workspace) -> list[str]:
    files = (workspace.index, workspace.training / Training.FILE)
    return [storage.stamp_of(file.stat()) for file in files if file.is_file()]


def _offers(*each: Label | None) -> list[tuple[str, None]]:
    return [(name, None) for label in each if label is not None for name in classes_in(label)]


def _read(file: Path) -> bytes | None:
    try:
        return b"".join(File(str(file)).chunks())
    except Unreadable:
        return None


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def picture_of(content: bytes, side: int, bits: int) -> tuple[bytes, str]:
    """As the model gets it, but large and in its own shape, with its media type. Raises `UnreadableImage`."""
    height, width = upright_size(content)
    scale = min(1, side / max(height, width))
    png = normalise.normalise(content, max(1, round(height * scale)), max(1, round(width * scale)), bits, False)
    if max(height, width) <= _LARGEST_PNG:
        return png, "image/png"
    Image.open(io.BytesIO(png)).save(jpeg := io.BytesIO(), "JPEG", quality=92, subsampling=0)
    return jpeg.getvalue(), "image/jpeg"
