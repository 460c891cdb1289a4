"""A measurement, alone or beside another, as a row of a Markdown table."""

from dataclasses import dataclass

HEADER = "| What is measured | Sightmill | Compared with | Result |\n|---|---|---|---|"


@dataclass(frozen=True)
class Figure:
    work: str
    ours: str
    theirs: str = ""
    result: str = ""

    def __str__(self) -> str:
        return f"| {self.work} | {self.ours} | {self.theirs} | {self.result} |"


def ratio(work: str, ours: float, theirs: float, unit: str) -> Figure:
    return Figure(work, _amount(ours, unit), _amount(theirs, unit), f"{ours / theirs:.2f}x")


def difference(work: str, ours: float, theirs: float) -> Figure:
    return Figure(work, f"{ours:.1%}", f"{theirs:.1%}", f"{100 * (ours - theirs):+.1f} points")


def _amount(value: float, unit: str) -> str:
    decimals = 0 if value >= 100 else 1 if value >= 10 else 2
    return f"{value:,.{decimals}f} {unit}".strip()
