"""The audit with no workspace: what a first run on this data would find."""

from pathlib import Path

from sightmill.artifacts import Examples, Findings
from sightmill.core import progress
from sightmill.core.params import file as params_file
from sightmill.core.params.file import Settings
from sightmill.data import snapshot
from sightmill.data.audit.review import review
from sightmill.data.pixels import PixelCache
from sightmill.data.sources import readers
from sightmill.data.sources.survey import survey
from sightmill.workspace import presets
from sightmill.workspace.source import refuse_workspace


def audit(source: Path, overrides: Settings, scratch: Path, report: Path | None = None) -> Findings:
    """Writes only under `scratch`, and to `report`."""
    refuse_workspace(source)
    listing = readers.read(source, params_file.check_part(overrides, "data.").data)
    params = params_file.check(presets.choose(survey(listing), overrides).settings | overrides)
    progress.heading(listing.description())
    index = snapshot.link_files(listing, scratch / "images")
    pixels = PixelCache(scratch / "pixels", params.image)
    result = review(index, scratch / "images", pixels, {}, params.split, params.data.max_skipped)
    if report:
        # Only the page needs TensorFlow.
        from sightmill.data import records
        from sightmill.reports import data_report

        folders = scratch / "records", scratch / "test_records"
        records.write(Examples(result.examples), pixels, *folders)
        data_report.write(report, result, index, scratch / "images", params.image, folders)
    return result.findings
