"""Compare what a version has said in service with what it says about its test images, and show that on a page."""

import io
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from statistics import fmean

import numpy as np
from matplotlib.dates import AutoDateLocator, DateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from sightmill.artifacts import Said, Served
from sightmill.core import InputError
from sightmill.core.params import file as params_file
from sightmill.monitoring import drift, served
from sightmill.registry import runs
from sightmill.reports import render
from sightmill.workspace.layout import Workspace
from sightmill.workspace.versions.models import trained_store

# The history is drawn as at most this many points, each of at least so many answers.
_POINTS, _IN_A_POINT = 60, 25
_SIZE = (4.4, 3.3)


@dataclass(frozen=True)
class Watched:
    name: str
    version: int
    champion: int | None
    tested: list[Said]
    # All of the version's answers that are on record, oldest first, and the last of them, which are compared.
    history: list[Served]
    recent: list[Said]
    # By their kind.
    reasons: dict[str, str]

    @cached_property
    def mix(self) -> str | None:
        """How the mix of classes has changed, which is no drift."""
        return drift.other_mix(self.tested, self.recent)

    @property
    def period(self) -> str:
        first, last = (datetime.fromtimestamp(self.history[place].time) for place in (-len(self.recent), -1))
        return f"from {first:%F %T} to {last:{'%T' if first.date() == last.date() else '%F %T'}}"

    @property
    def headline(self) -> str:
        if len(self.recent) < drift.LEAST_ANSWERS:
            return f"Too few answers to tell: it takes {drift.LEAST_ANSWERS}"
        calm = "No drift was found" + ", but the answers have changed" * bool(self.mix)
        return "Drift: the images have changed" if self.reasons else calm

    @property
    def replaced(self) -> str | None:
        if self.champion in (None, self.version):
            return None
        return f"The champion, version {self.champion}, has not answered yet. This is about version {self.version}."

    def measures(self) -> list[tuple[str, float, float]]:
        """Each for the test images, and for the recent answers."""
        sides = self.tested, self.recent
        unfamiliar = [drift.unfamiliar(side) / len(side) for side in sides]
        confidence = [fmean(answer.confidence for answer in side) for side in sides]
        return [("Unfamiliar", unfamiliar[0], unfamiliar[1]), ("Mean confidence", confidence[0], confidence[1])]


def compare(workspace: Workspace) -> Watched | None:
    """For the champion, or if it has not answered yet, for the version that answered last. None if none has."""
    window = params_file.load_part(workspace.params, "monitor.").monitor.window
    store = trained_store(workspace)
    versions, champion = store.model_versions(), store.champion()
    # A number can have been another model's, in a store that was replaced or under another registry.name.
    born = {number: version.creation_timestamp / 1000 for number, version in versions.items()}
    answers = [row for row in served.read(workspace.served) if row.version in born and row.time >= born[row.version]]
    if not answers:
        return None
    number = champion if champion and any(row.version == champion for row in answers) else answers[-1].version
    if not (baseline := runs.baseline(store, versions[number].run_id)) or not baseline.answers:
        raise InputError(
            f"There is nothing to compare the answers of version {number} with, since an earlier release made it, or "
            "its MLflow run was deleted. Train a new version with `sightmill run`, and serve that."
        )
    history = [row for row in answers if row.version == number]
    recent = [row.said for row in history[-window:]]
    return Watched(
        store.name, number, champion, baseline.answers, history, recent, drift.reasons(baseline.answers, recent)
    )


def write_page(path: Path, watched: Watched) -> None:
    charts = {
        "Confidence": _spread(watched, "confidence"),
        "Likeness to the training images": _spread(watched, "familiarity"),
    }
    if len(watched.history) >= 2 * _IN_A_POINT:
        charts["Over time"] = _over_time(watched)
    render.write(
        path,
        "monitor.html",
        watched=watched,
        linked=path.with_name("report.html").is_file(),
        enough=len(watched.recent) >= drift.LEAST_ANSWERS,
        shares=drift.shares(watched.tested, watched.recent),
        charts={title: _address(figure, title) for title, figure in charts.items()},
    )


def _spread(watched: Watched, measure: str) -> Figure:
    axes = (figure := Figure(_SIZE, layout="constrained")).subplots()
    sides = {"test images": watched.tested, "in service": watched.recent}
    values = {name: [getattr(answer, measure) or 0 for answer in side] for name, side in sides.items()}
    edges = np.histogram_bin_edges(np.concatenate(list(values.values())), 20)
    for name, found in values.items():
        axes.hist(found, list(edges), weights=np.full(len(found), 1 / len(found)), alpha=0.55, label=name)
    if measure == "confidence":
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    elif strange := [said.familiarity or 0 for side in sides.values() for said in side if not said.familiar]:
        axes.axvspan(edges[0], max(strange), color="grey", alpha=0.15, zorder=0, label="unfamiliar")
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.set_ylabel("Share of the answers")
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize="small")
    return figure


def _over_time(watched: Watched) -> Figure:
    axes, history = (figure := Figure(_SIZE, layout="constrained")).subplots(), watched.history
    parts = np.array_split(np.arange(len(history)), min(_POINTS, len(history) // _IN_A_POINT))
    times = [datetime.fromtimestamp(history[part[-1]].time) for part in parts]
    groups = [[history[place].said for place in part] for part in parts]
    lines = [drift.unfamiliar(group) / len(group) for group in groups], [fmean(s.confidence for s in g) for g in groups]
    for (name, expected, _), values, colour in zip(watched.measures(), lines, ("C3", "C2"), strict=True):
        axes.plot(np.array(times), values, ".-", color=colour, label=name.lower())
        axes.axhline(expected, color=colour, linestyle=":")
    axes.xaxis.set_major_locator(AutoDateLocator(minticks=2, maxticks=5))
    axes.xaxis.set_major_formatter(DateFormatter("%b %d" if (times[-1] - times[0]).days > 2 else "%H:%M:%S\n%b %d"))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_ylim(-0.03, 1.03)
    axes.plot([], [], ":", color="grey", label="on test images")
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize="small")
    return figure


def _address(figure: Figure, title: str) -> str:
    figure.suptitle(title)
    figure.savefig(png := io.BytesIO(), format="png", dpi=150)
    return render.data_address("png", png.getvalue())
