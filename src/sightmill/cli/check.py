"""`sightmill check`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table

from sightmill.cli.options import DATA_HELP, ReportOption, overrides_option
from sightmill.core import progress, terminal

if TYPE_CHECKING:
    from sightmill.artifacts import Findings

_NAMED_ON_SCREEN = 10
_WORKSPACE = "Show what the next run there would find, with its params, decisions and splits."


def check(
    data: Annotated[
        Path | None, typer.Argument(metavar="[DATA]", help=DATA_HELP, show_default="the workspace's own")
    ] = None,
    folder: Annotated[Path | None, typer.Option("--workspace", "-w", metavar="DIR", help=_WORKSPACE)] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every finding as JSON.")] = False,
    report: ReportOption = None,
    overrides: Annotated[list[str] | None, overrides_option("A data, split or image param.")] = None,
) -> None:
    """Audit a dataset without training: classes, bad files, duplicates and leaks."""
    from sightmill.api import audit
    from sightmill.core.params.file import parse_overrides

    findings = audit.check(data and data.expanduser(), folder, parse_overrides(overrides or ()), report)
    if as_json:
        progress.result(json.dumps(asdict(findings), indent=1))
    else:
        _print(findings)
    if report:
        progress.heading(f"Wrote {report}")
    elif not as_json:
        progress.heading("For the pictures, add --report FILE.html.")


def _print(findings: "Findings") -> None:
    from sightmill.data.audit import text

    table = Table("CLASS", box=None, pad_edge=False)
    for heading in ("images", *findings.splits):
        table.add_column(heading.upper(), justify="right")
    for name, count in findings.classes.items():
        table.add_row(name, *(f"{n:,}" for n in (count, *(split.get(name, 0) for split in findings.splits.values()))))
    terminal.console(terminal.stdout()).print(table)
    faults = [*text.faults(findings, _NAMED_ON_SCREEN), *(f"A run would stop: {error}" for error in findings.errors)]
    progress.result("\n".join(["", text.sizes(findings), *(faults or ["No bad files, duplicates or leaks found."])]))
