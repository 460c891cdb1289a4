"""`sightmill check`: what a run on this data would find."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from sightmill.api import outputs
from sightmill.artifacts import Findings
from sightmill.core import InputError, addresses, progress
from sightmill.core.params import file as params_file
from sightmill.core.params.file import Settings
from sightmill.data.examples import Table
from sightmill.data.sources import readers
from sightmill.reports import data_report
from sightmill.workspace import dataset, presets, setup, source
from sightmill.workspace.layout import Workspace
from sightmill.workspace.survey import survey


def check(data: str | Path | None, folder: Path | None, overrides: Settings, report: Path | None = None) -> Findings:
    """In the workspace in `folder`, or else in the current folder's, unless `data` is other than its source."""
    with addresses.scratch() as downloads:
        return _check(addresses.locate(data, downloads) if data else None, folder, overrides, report)


def _check(data: Path | None, folder: Path | None, overrides: Settings, report: Path | None) -> Findings:
    workspace = Workspace.open(folder or Path()) if folder or Workspace.at(Path()).exists() else None
    if workspace and data and not folder and not source.is_source(data, workspace):
        workspace = None
    if report:
        outputs.require_page(report, "--report", [data] if data else [])
        if workspace:
            outputs.require_outside(report, workspace)
    with examples(data, workspace, overrides) as table:
        if report:
            data_report.write(report, table)
        return table.findings


@contextmanager
def examples(data: Path | None, workspace: Workspace | None, overrides: Settings) -> Iterator[Table]:
    with addresses.scratch() as downloads, _examples(data, workspace, overrides, downloads) as table:
        yield table


def _examples(
    data: Path | None, workspace: Workspace | None, overrides: Settings, downloads: Path
) -> AbstractContextManager[Table]:
    if workspace:
        plan = setup.plan(workspace, (addresses.behind(data) or str(data)) if data else None, overrides)
        making, reading = dataset.today(workspace, params_file.check(plan.current | plan.changes)), plan.reading
    elif data:
        source.refuse_workspace(data)
        listing = readers.read(data, source.located(params_file.check_part(overrides, "data.").data, downloads))
        preset = presets.with_depth(presets.choose(survey(listing), overrides), listing, overrides)
        params = params_file.check(preset.settings | overrides)
        making, reading = dataset.elsewhere(listing, params, None), listing.description()
    else:
        raise InputError("Give the folder that holds your images, or name a workspace with -w DIR.")
    if reading:
        progress.heading(reading)
    return making
