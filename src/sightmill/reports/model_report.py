"""A version's report: one HTML file that holds its own pictures."""

import base64
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from sightmill.artifacts import Card, Findings, History, Results, Verdict
from sightmill.data.audit import text
from sightmill.evaluation import calibration, confidence, intervals
from sightmill.inference.normalise import normalise
from sightmill.reports import banner, render

_PAIRS, _FINDINGS_NAMED = 6, 5


@dataclass(frozen=True)
class Evaluated:
    """A model, and what evaluating it found."""

    card: Card
    history: History
    results: Results
    metrics: Mapping[str, float]
    findings: Findings


def write(path: Path, name: str, verdict: Verdict, model: Evaluated, images: Path, plots: Path) -> None:
    card, results, findings, answers = model.card, model.results, model.findings, model.results.answers
    mistakes = sorted((answer for answer in answers if not answer.right), key=lambda answer: -answer.confidence)
    pairs = defaultdict(list)
    for answer in mistakes:
        pairs[answer.label, answer.predicted].append(answer)

    @cache
    def address(file: str) -> str:
        return render.thumbnail(normalise(images / file, **card.image))

    def chart(title: str) -> str:
        return f"data:image/png;base64,{base64.b64encode((plots / f'{title}.png').read_bytes()).decode()}"

    render.write(
        path,
        "report.html",
        name=name,
        verdict=verdict,
        banner=banner.html(verdict),
        **vars(model),
        bounds=intervals.bounds(answers, card.metric),
        classes=results.classes,
        matrix=results.matrix_classes,
        cells=Counter((answer.label, answer.predicted) for answer in answers),
        totals=Counter(answer.label for answer in answers),
        pairs=sorted(pairs.items(), key=lambda pair: -len(pair[1]))[:_PAIRS],
        mistakes=mistakes,
        by_path={answer.path: answer for answer in answers},
        coverage=confidence.coverage(answers),
        thresholds=[calibration.describe_threshold(*threshold) for threshold in card.thresholds.items()],
        sizes=text.sizes(findings),
        faults=list(text.faults(findings, _FINDINGS_NAMED)),
        address=address,
        chart=chart,
    )
