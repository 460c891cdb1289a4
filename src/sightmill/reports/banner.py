"""The line at the top of a report that gives the verdict. It is rewritten when the champion changes."""

import re
from html import escape
from pathlib import Path

from sightmill.artifacts import Verdict
from sightmill.core import storage

_BANNER = re.compile(rb'<p class="verdict .*?</p>', re.DOTALL)


def html(verdict: Verdict) -> str:
    outcome, number, champion = verdict.outcome, verdict.version, verdict.champion
    kind, heading, text = str(outcome), outcome.capitalize(), f"{verdict.reason[0].upper()}{verdict.reason[1:]}."
    if number is not None and number == champion and outcome != "promoted":
        kind, heading = "promoted", "Promoted by hand" if outcome == "rejected" else "Approved"
        text = f"The gate had {'rejected' if outcome == 'rejected' else 'held'} it: {verdict.reason}."
    elif outcome == "promoted" and number != champion:
        kind, heading = "replaced", "Promoted, and since replaced"
    if champion and number != champion:
        text += f" The champion is version {champion}."
    command = f" To put it in service: <code>sightmill promote {number}</code>" * (kind == "needs approval")
    return f'<p class="verdict {kind}"><b>{heading}.</b> {escape(text)}{command}</p>'


def update(report: Path, verdict: Verdict) -> None:
    if report.is_file() and verdict.run_id.encode() in (page := report.read_bytes()):
        storage.write_if_changed(report, _BANNER.sub(lambda _: html(verdict).encode(), page, count=1))
