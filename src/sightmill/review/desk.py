"""Which image to show next, what to say of it, and saving what is decided."""

import getpass
import io
import os
import shlex
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import filterfalse
from pathlib import Path
from typing import Literal

from PIL import Image

from sightmill.artifacts import Decision, Label, Task, as_given, classes_in, filed_under, is_reserved, renamed, written
from sightmill.core import InputError, progress
from sightmill.core.errors import some
from sightmill.core.params import file as params_file
from sightmill.data import labels, renaming
from sightmill.data.files.trees import printable
from sightmill.data.pixels import upright_size
from sightmill.data.sources.listing import class_name
from sightmill.decisions.journal import Change, Outdated
from sightmill.inference import normalise
from sightmill.inference.classifier import label_in
from sightmill.review.leases import Leases
from sightmill.review.state import Dataset, State, stamp_of
from sightmill.review.suggestions import Suggester, Suggestions, merged
from sightmill.review.waiting import Waiting, hash_of, read
from sightmill.workspace import dataset, source
from sightmill.workspace.layout import Workspace

Pile = Literal["new", "suspects"]
_LARGE, _SMALL = 1400, 320
# Random images take these splits in turn.
_HELD_OUT = ("test", "val", "test")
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
    # These two come back with the decision: when the one that stands was made, and the source's own names.
    at: int
    source_labels: list[Label]
    task: Task = Task.ONE_LABEL
    # The classes that the model answers, if `top` is its.
    given: Sequence[str] = ()
    # Who made the decision that stands.
    by: str = ""


@dataclass(frozen=True)
class Choice:
    item: Item
    # None leaves the image out.
    label: Label | None


@dataclass(frozen=True)
class Status:
    decided: int
    # Not counting those that the page has skipped.
    left: int
    suspects: int


class Desk:
    def __init__(self, workspace: Workspace, paths: Sequence[Path]) -> None:
        """With no `paths` it shows the picks and the suspects too. Files alone are shown even if they have labels."""
        self.workspace, self._suggester, self._journal = workspace, Suggester(workspace), source.journal_of(workspace)
        data = params_file.load_part(workspace.params, "data.").data
        self.is_unlabelled, self._top = data.unlabelled, workspace.resolve(data.path)
        self.bits = params_file.load_part(workspace.params, "image.bits").image.bits
        self.command = f"sightmill run -w {shlex.quote(str(workspace.root))}"
        # The source's own folder is no restriction.
        self._paths = [] if data.unlabelled and [path.resolve() for path in paths] == [self._top.resolve()] else paths
        self.waiting, self.leases, self.owner = Waiting(workspace, self._paths), Leases(), _account()
        self._shows_labelled = bool(self._paths) and all(map(Path.is_file, self._paths))
        dataset.begin_snapshot(workspace)
        self._picked, self._updating = self._journal.picks().ever, threading.Lock()
        self._state, self._read = State(Dataset(workspace, self._top), {}), list[Decision]()
        self._at_start, stored = self.state().stored, self._state.data.stored
        decided = replace(stored.reviewed, decisions=list(self._at_start.values()))
        # No error, since the source may have gained the class since the snapshot was made.
        for message in renaming.unmatched(replace(stored, reviewed=decided)).values():
            progress.heading(f"Warning: {message}")
        self.picture = lru_cache(maxsize=8)(lambda digest: self._render(digest, _LARGE))
        self.thumbnail = lru_cache(maxsize=2000)(lambda digest: self._render(digest, _SMALL))

    @property
    def task(self) -> Task:
        return self._state.data.index.task

    def state(self) -> State:
        with self._updating:
            data = self._state.data
            # DVC takes the index away for a moment when it checks out another.
            if self.workspace.index.is_file() and data.stamp != stamp_of(self.workspace):
                data = Dataset(self.workspace, self._top, data)
            if (saved := self._journal.read()) is not self._read or data is not self._state.data:
                self._state, self._read = State(data, self._journal.standing(data.stored.reviewed.decisions)), saved
            return self._state

    def first_view(self) -> Literal["grid", "new", "suspects"]:
        state = self.state()
        if not self._paths and any(map(self._conflict, state.standing.values())):
            return "suspects"
        has_picks = not state.settled.issuperset(self.waiting.picks)
        return "grid" if self.is_unlabelled and not has_picks and not self._shows_labelled else "new"

    def next(self, pile: Pile, passed: Collection[str], person: str = "") -> Item | None:
        """The first that is not decided, with someone else, or `passed`, which a page has in hand or has skipped."""
        others = self.leases.of_others(person)
        for digest in self.unlabelled() if pile == "new" else self._suspects():
            with suppress(Outdated, normalise.UnreadableImage):
                is_free = digest not in passed and digest not in others and self.picture(digest)
                # A page asks for the next while it shows one.
                if is_free and self.leases.take(person, "single", [digest], keep=1):
                    return self.item(digest)
        return self.next(pile, passed, person) if pile == "new" and self.waiting.look_again() else None

    def unlabelled(self, shuffled: bool = False) -> Iterator[str]:
        state = self.state()
        if self._shows_labelled:
            return (d for d in self.waiting.digests(()) if state.stored.get(d) == self._at_start.get(d))
        return (d for d in self.waiting.digests(state.likely_settled, shuffled) if d not in state.settled)

    def is_drawn(self, digest: str) -> bool:
        """Whether a new image will measure the model. Those that `serve` kept were chosen for being hard."""
        if not (self.is_unlabelled and is_reserved(digest)) or digest in self._picked:
            return False
        return not str(self.waiting.found.get(digest, "")).startswith(f"{self.workspace.kept}/")

    def status(self, passed: Collection[str]) -> Status:
        state, suspects = self.state(), set(self._suspects())
        if self._shows_labelled:
            left = len(set(self.unlabelled()).difference(passed))
        else:
            left = self.waiting.count(state.settled.union(passed), state.likely_settled)
        return Status(len(state.standing), left, len(suspects.difference(passed)))

    def ending(self, pile: Pile, passed: Collection[str], person: str = "") -> Iterator[str]:
        """What is still waiting when a pile has run out, and what to do next."""
        status, unreadable = self.status(passed), sorted(Path(name).name for name in self.waiting.unreadable)
        if self._paths:
            yield "That is all of the images that were named. For picks and suspects, start review with no PATH."
        elif pile == "suspects" and not self._state.data.training:
            yield "There are no suspects until a run has finished training."
        else:
            yield "That is all of the suspects." if pile == "suspects" else "That is all of the new images."
        free = self.status({*passed, *self.leases.of_others(person)})
        if (held := status.left - free.left if pile == "new" else status.suspects - free.suspects) > 0:
            yield f"Other people have {held:,} more on their screens."
        if passed:
            yield f"You skipped {len(passed):,}."
        if unreadable:
            yield f"{len(unreadable):,} of the files cannot be read: {some(unreadable)}."
        if other := (status.suspects if pile == "new" else status.left):
            yield f"{'Suspects' if pile == 'new' else 'New images'} has {other:,} more."
        yield f"To train with your decisions: {self.command}"

    def decided(self, name: str | None, start: int, count: int) -> tuple[int, list[Item]]:
        """How many have this class, or any, and some of them, the newest first. NO_CLASS has the rest."""
        standing = reversed(self.state().standing.values())
        found = [d.digest for d in standing if name is None or name in filed_under(d.label or ())]
        return len(found), list(map(self.item, found[start : start + count]))

    def classes(self) -> dict[str, list[str]]:
        return self.state().classes

    def suggest(self, digest: str) -> Suggestions:
        return self._suggester.suggest(self.content(digest), self.state().data.renames)

    def decide(self, choices: Sequence[Choice], insist: bool = False, page: str = "", person: str = "") -> list[Item]:
        """As one step. `insist` adds a class even if another has much the same name."""
        state, changes = self.state(), []
        classes, held_out = dict.fromkeys(state.classes), len(state.drawn)
        for item, label in ((choice.item, choice.label) for choice in choices):
            names = tuple(
                sorted({class_name(name, "Not saved") for name in (() if label is None else classes_in(label))})
            )
            names = renaming.to_store(names, state.had(item.digest), state.data.renames)
            if label is not None and (label := self.task.fitted(names)) is None:
                raise Outdated("Nothing was saved: the images now have one label each.")
            for new in [name for name in classes_in(renamed(names, state.data.renames)) if name not in classes]:
                alike = [name for name in classes if labels.plain_name(name) == labels.plain_name(new)]
                if alike and not insist:
                    raise SimilarName(f"There is a class called {alike[0]}, and {new} would be a different one.")
                classes[new] = None
            # The file may have gone or changed since it was shown.
            self.content(item.digest)
            is_drawn = not item.source_labels and self.is_drawn(item.digest)
            decision = Decision(
                item.digest,
                label,
                item.name,
                item.source_labels,
                picked=not item.source_labels,
                checked=item.label is not None,
                new_class=label is None or not state.data.known_to_source.issuperset(names),
                split=_HELD_OUT[held_out % len(_HELD_OUT)] if is_drawn else None,
                page=page,
                by=person or self.owner,
            )
            held_out += is_drawn
            changes.append(Change(decision, item.at, partial(self.content, item.digest)))
        times = self._journal.save(changes, state.data.stored.reviewed.decisions)
        return [replace(choice.item, at=at) for choice, at in zip(choices, times, strict=True)]

    def undo(self, items: Sequence[Item], page: str = "", person: str = "") -> list[Item]:
        """Given what `decide` returned, it returns the items to show again."""
        inherited = self.state().data.stored.reviewed.decisions
        times = self._journal.undo({item.digest: item.at for item in items}, page, inherited)
        self.leases.take(person, "undone", [item.digest for item in items])
        return [replace(item, at=at) for item, at in zip(items, times, strict=True)]

    def _suspects(self) -> Iterator[str]:
        if self._paths:
            return
        data, standing = (state := self.state()).data, state.standing
        # An image that came with no label, and is of a class that was named for it, can be in no conflict.
        doubtful = (d for d in standing.values() if not d.new_class or d.digest in data.source_labels)
        yield from (decision.digest for decision in doubtful if self._conflict(decision))
        for digest in filterfalse(state.is_merged_away, data.suspects):
            if (decision := standing.get(digest)) is None:
                # Otherwise it was picked, and its label has been taken back.
                if digest in data.source_labels:
                    yield digest
            elif not decision.checked and decision.label is not None:
                yield digest

    def _conflict(self, decision: Decision) -> str | None:
        data = self._state.data
        return labels.conflict(decision, data.source_labels.get(decision.digest, []), data.source_classes, self.task)

    def item(self, digest: str) -> Item:
        data, decision = (state := self.state()).data, state.standing.get(digest)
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
        elif earlier.split if earlier else not given and self.is_drawn(digest):
            reason, top = "It was drawn at random to measure the model, so it has no suggestion.", []
        elif label is not None and (suspect := data.suspects.get(digest)) and not state.is_merged_away(digest):
            reason = f"It is labelled {written(label)}, but the model preferred {written(suspect.alternative)}."
            top = _offers(label, suspect.alternative)
        elif earlier or given:
            reason = f"It is labelled {written(label)}." if label is not None else "It was left out."
        elif pick := self.waiting.picks.get(digest):
            reason, top = f"{pick.reason[:1].upper()}{pick.reason[1:]}.", merged(pick.top, data.renames, self.task)
            answered = classes_in(renamed(label_in(pick.answer), data.renames)) if pick.answer else ()
        else:
            reason = "It has no label."
        if given:
            name = as_given(data.paths[digest])
        else:
            name = decision.name if decision else printable(str(self.waiting.found[digest]))
        at, stored = decision.at if decision else 0, data.stored_labels.get(digest, [])
        by = decision.by if decision else ""
        return Item(digest, name, reason, label, top, at, stored, data.index.task, answered, by)

    def _render(self, digest: str, side: int) -> tuple[bytes, str]:
        try:
            return picture_of(self.content(digest), side, self.bits)
        except (Outdated, normalise.UnreadableImage):
            self.waiting.give_up(digest)
            raise

    def content(self, digest: str) -> bytes:
        """Only ever the bytes that have this hash, from whichever place still has them."""
        for file in self._places(digest):
            if file and (content := read(file)) and hash_of(content) == digest:
                return content
        raise Outdated("Nothing was saved: a file has gone or changed since it was shown.")

    def _places(self, digest: str) -> Iterator[Path | None]:
        yield self.waiting.found.get(digest)
        if path := self._state.data.paths.get(digest):
            yield self.workspace.images / path
        if decision := self.state().standing.get(digest):
            yield from (top / decision.file_name for top in dataset.copy_folders(self.workspace))
            yield Path(decision.name)
        yield self.waiting.find(digest)
        yield from (file for top in dataset.copy_folders(self.workspace) for file in top.glob(f"{digest[:16]}-*"))


def _account() -> str:
    """A container's user may have no name."""
    try:
        return getpass.getuser()
    except KeyError:
        return f"user {os.getuid()}"


def _offers(*each: Label | None) -> list[tuple[str, None]]:
    return [(name, None) for label in each if label is not None for name in classes_in(label)]


def picture_of(content: bytes, side: int, bits: int) -> tuple[bytes, str]:
    """As the model gets it, but large and in its own shape, with its media type. Raises `UnreadableImage`."""
    height, width = upright_size(content)
    scale = min(1, side / max(height, width))
    png = normalise.normalise(content, max(1, round(height * scale)), max(1, round(width * scale)), bits, False)
    if max(height, width) <= _LARGEST_PNG:
        return png, "image/png"
    Image.open(io.BytesIO(png)).save(jpeg := io.BytesIO(), "JPEG", quality=92, subsampling=0)
    return jpeg.getvalue(), "image/jpeg"
