"""What the gate found and decided. It is reports/verdict.json."""

from dataclasses import dataclass, field
from typing import Literal

from sightmill.artifacts.labels import written
from sightmill.artifacts.stored import Stored
from sightmill.core.errors import some

Outcome = Literal["promoted", "rejected", "needs approval", "experiment"]
# A class's share of the images has risen by the first, or the second has gone from some classes to others.
_NOTABLE_RISE, _NOTABLE_SHIFT = 0.05, 0.15


@dataclass(frozen=True)
class ClassChanges:
    # Today's name for each earlier class that remains. Two may have been merged into one.
    kept: dict[str, str]
    added: list[str]
    removed: list[str]
    # Classes that still exist, though most of their images now belong to another.
    relabelled: dict[str, str]

    @property
    def renamed(self) -> dict[str, str]:
        return {old: new for old, new in self.kept.items() if old != new}

    @property
    def merged(self) -> dict[str, str]:
        """The classes that now share their name with another."""
        names = list(self.kept.values())
        return {old: new for old, new in self.renamed.items() if names.count(new) > 1}

    def __str__(self) -> str:
        """Empty if nothing has changed."""
        changes = {
            "added": self.added,
            "removed": self.removed,
            "merged": [f"{old} into {new}" for old, new in self.merged.items()],
            "renamed": [f"{old} to {new}" for old, new in self.renamed.items() if old not in self.merged],
            "moved most images of": [f"{old} to {new}" for old, new in self.relabelled.items()],
        }
        return "; ".join(f"{change} {some(names)}" for change, names in changes.items() if names)


@dataclass(frozen=True)
class Tally:
    images: int
    accuracy: float
    confidence: float


@dataclass(frozen=True)
class GradeErrors:
    """Two versions' mean errors, in grades."""

    champion: float
    candidate: float
    # The 95% interval of the candidate's less the champion's.
    low: float
    high: float
    # Each grade weighs the same, however few images it has.
    balanced: bool

    @property
    def title(self) -> str:
        return f"{'balanced ' * self.balanced}mean error"


@dataclass(frozen=True)
class Comparison:
    """With another version, on the test images of shared classes that neither was trained or validated on."""

    version: int
    images: int
    champion: float
    candidate: float
    # The 95% interval of the candidate's score less the champion's.
    low: float
    high: float
    fixed: list[str]
    broken: list[str]
    # With data.label_order, these decide. An image is then fixed if its answer came nearer, and broken if further.
    grades: GradeErrors | None = None

    @property
    def gain(self) -> float:
        """By how much the candidate is better, on the figure that decides."""
        return self.grades.champion - self.grades.candidate if self.grades else self.candidate - self.champion

    @property
    def most_gain(self) -> float:
        """The top of that gain's interval."""
        return -self.grades.low if self.grades else self.high

    def __str__(self) -> str:
        if errors := self.grades:
            return (
                f"{errors.candidate - errors.champion:+.3f} grades of {errors.title} against version {self.version} "
                f"(95% interval {errors.low:+.3f} to {errors.high:+.3f}); "
                f"it is nearer on {len(self.fixed):,} and further on {len(self.broken):,} of {self.images:,} images"
            )
        return (
            f"{100 * (self.candidate - self.champion):+.1f} points against version {self.version} "
            f"(95% interval {100 * self.low:+.1f} to {100 * self.high:+.1f}); "
            f"it fixed {len(self.fixed):,} and broke {len(self.broken):,} of {self.images:,} images"
        )


@dataclass(frozen=True)
class Drift:
    """The images that arrived after the champion was trained."""

    version: int
    # Images by class: the champion's training and validation images, and the new ones.
    old_mix: dict[str, int]
    new_mix: dict[str, int]
    # The champion's answers, in the classes that it knows: for its own test images, and for new images.
    on_old: Tally | None
    on_new: Tally | None
    # How many old and new images there are. An image with several labels is in a mix once for each.
    images: tuple[int, int] | None = None

    @property
    def sizes(self) -> tuple[int, int]:
        return self.images or (sum(self.old_mix.values()), sum(self.new_mix.values()))

    def shares(self) -> list[tuple[str, float, float]]:
        """Each class's share of the old images and of the new, the largest rise first."""
        (old, new), names = self.sizes, sorted(self.old_mix | self.new_mix)
        rows = [(written(name), self.old_mix.get(name, 0) / old, self.new_mix.get(name, 0) / new) for name in names]
        return sorted(rows, key=lambda row: row[1] - row[2])

    def __str__(self) -> str:
        name, old, new = self.shares()[0]
        count = self.sizes[1]
        text = f"{count:,} image{'s' * (count > 1)} since version {self.version}"
        shift = sum(abs(now - before) for _, before, now in self.shares()) / 2
        if added := [label for label, before, _ in self.shares() if not before]:
            text += f", with {len(added):,} new class{'es' * (len(added) > 1)}: {some(added)}"
        elif new - old >= _NOTABLE_RISE or shift >= _NOTABLE_SHIFT:
            text += f", in another mix of classes: {name} is {new:.0%} of them, against {old:.0%} of the earlier images"
        else:
            text += ", in much the same mix of classes"
        if self.on_new:
            scored = "them" if self.on_new.images == count else f"{self.on_new.images:,} of them, in classes it knows"
            text += (
                f". That version is {self.on_new.accuracy:.0%} right and {self.on_new.confidence:.0%} sure on {scored}"
            )
        if self.on_new and self.on_old:
            text += f", against {self.on_old.accuracy:.0%} and {self.on_old.confidence:.0%} on its test images"
        return text


@dataclass(frozen=True)
class Ruling:
    outcome: Outcome
    reason: str
    comparison: Comparison | None = None
    classes: ClassChanges | None = None
    drift: Drift | None = None
    # A past or present champion that scores higher, and so stays the one to measure against.
    bettered_by: int | None = None


@dataclass(frozen=True, kw_only=True)
class Verdict(Ruling, Stored):
    fingerprint: str
    experiment_id: str
    run_id: str
    # None for an experiment, which is logged but not registered.
    version: int | None = None
    git_tag: str | None = None
    # The version that a short retraining went on from.
    base: int | None = None
    # A hash of the test images and the scores that the version was last given.
    evaluation: str = ""
    # A hash of the gate's params when it was judged.
    rules: str = ""
    # These describe the latest run: its test score, the champion after it, and whether it made this verdict.
    accuracy: float | None = field(default=None, compare=False)
    champion: int | None = field(default=None, compare=False)
    new: bool = field(default=True, compare=False)
    # Whether that run found the version registered already, and scored it on other test images.
    scored_again: bool = field(default=False, compare=False)
