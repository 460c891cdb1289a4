"""A measurement beside its rival's, as a row of a Markdown table."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    work: str
    ours: str
    theirs: str
    result: str
    target: str
    met: bool

    def __str__(self) -> str:
        cells = (self.work, self.ours, self.theirs, self.result, self.target, "yes" if self.met else "no")
        return f"| {' | '.join(cells)} |"


def at_most(work: str, ours: float, theirs: float, unit: str, ratio: float) -> Figure:
    return _ratio(work, ours, theirs, unit, f"at most {ratio:g}x", ours <= ratio * theirs)


def at_least(work: str, ours: float, theirs: float, unit: str, ratio: float) -> Figure:
    return _ratio(work, ours, theirs, unit, f"at least {ratio:g}x", ours >= ratio * theirs)


def within(work: str, ours: float, theirs: float, points: float) -> Figure:
    lead = 100 * (ours - theirs)
    return Figure(work, f"{ours:.1%}", f"{theirs:.1%}", f"{lead:+.1f} points", f"at least -{points:g}", lead >= -points)


def reaches(work: str, ours: float, least: float, style: str = ".1%") -> Figure:
    return Figure(work, f"{ours:{style}}", "", "", f"at least {least:{style}}", ours >= least)


def stays_under(work: str, ours: float, most: float, style: str) -> Figure:
    return Figure(work, f"{ours:{style}}", "", "", f"at most {most:{style}}", ours <= most)


def _ratio(work: str, ours: float, theirs: float, unit: str, target: str, met: bool) -> Figure:
    shown = (f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f} {unit}".strip() for value in (ours, theirs))
    return Figure(work, next(shown), next(shown), f"{ours / theirs:.2f}x", target, met)
